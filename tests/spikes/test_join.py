# SPDX-License-Identifier: MIT
"""Checks the labels against simulations, in which a second pass without the SMIs is the truth."""

from dataclasses import replace

import numpy as np
import pytest

from smiscope_analysis.readers.sample_log import parse_sample_log
from smiscope_analysis.stats.sampled import sampled_timeline, sources
from smiscope_analysis.stats.sources import Source
from smiscope_analysis.stats.spikes.join import Label, OwnCounts, Reason, Spikes, attribute
from smiscope_analysis.stats.spikes.overlap import Windows
from smiscope_core.model import MS, SECOND, US
from support.sampled_machine import sample
from support.spiking import every, exact, finished, merged, sampled, scattered, spikes_of

SECONDS = 60
BEAT = 64 * MS + 13 * US
SMIS = every(BEAT, 200 * US, SECONDS)
SOURCE = Source(BEAT / US, 200, 200, len(SMIS[0]), 1)


def wakeups(smis, stalls, seed=0, interval=500 * US, threshold=50 * US):
    """Returns a timer's late wake-ups, and the latency that each would have had without SMIs."""
    due = np.arange(MS, (SECONDS - 1) * SECOND, interval)
    work = np.random.default_rng(seed).integers(4 * US, 12 * US, len(due))
    spikes, over = spikes_of(due, finished(due, work, merged(smis, stalls)), threshold)
    return spikes, (finished(due, work, stalls) - due)[over]


def share_right(found, without):
    truth = np.where(without > found.spikes.threshold_ns, Label.NOT_SMI, Label.SMI)
    return np.mean(found.label == truth)


def unrelated(rng, count, length, seconds=SECONDS):
    starts = rng.integers(SECOND, (seconds - 1) * SECOND, count)
    return Spikes(starts, starts + length, length // 2, 10 * US)


def one(start, length, threshold=MS, usual=100 * US, **more):
    return Spikes(np.array([start]), np.array([start + length]), threshold, usual, **more)


@pytest.mark.parametrize("period", [None, 250 * US])
def test_smis_and_stalls_of_equal_length_are_told_apart(period):
    stalls = scattered(np.random.default_rng(1), 16, 200 * US, SECONDS)
    spikes, without = wakeups(SMIS, stalls)
    timeline = sampled(SMIS, SECONDS, period, SOURCE) if period else exact(SMIS, SECONDS)
    found = attribute(spikes, [timeline])
    assert min(found.count(Label.SMI), found.count(Label.NOT_SMI)) > 250
    assert share_right(found, without) >= 0.99
    assert found.beyond_chance
    slack = 10 * US  # The bounds do not go under the usual latency.
    inside = (found.without_min_ns <= without + slack) & (without <= found.without_max_ns)
    assert inside.mean() >= 0.99


@pytest.mark.parametrize("period", [MS, 10 * MS])
@pytest.mark.parametrize("source", [SOURCE, None])
def test_wide_windows_give_doubt_and_few_wrong_labels(period, source):
    starts, lengths = scattered(np.random.default_rng(2), 16, 200 * US, SECONDS)
    apart = abs(starts[:, None] - SMIS[0]).min(axis=1) > 220 * US
    stalls = starts[apart], lengths[apart]
    spikes, without = wakeups(SMIS, stalls)
    found = attribute(spikes, [sampled(SMIS, SECONDS, period, source)])
    was_smi = without <= spikes.threshold_ns
    assert not (was_smi & (found.label == Label.NOT_SMI)).any()
    assert (~was_smi & (found.label == Label.SMI)).mean() < (0.015 if period == MS else 0.04)
    # A stall is cleared unless it falls in a window.
    cleared = np.mean(found.label[~was_smi] == Label.NOT_SMI)
    assert cleared == pytest.approx(1 - period / BEAT, abs=0.05)
    assert period > MS or share_right(found, without) > 0.98
    assert found.beyond_chance


def test_a_short_smi_inside_a_long_spike_does_not_explain_it():
    smis = np.array([SECOND + MS]), np.array([60 * US])
    found = attribute(one(SECOND, 5 * MS), [exact(smis, 2)])
    assert found.reason.tolist() == [Reason.TOO_SHORT]
    assert found.without_min_ns.tolist() == found.without_max_ns.tolist() == [4940 * US]
    # Nor does it when it happens to carry the spike over the threshold.
    barely = attribute(one(SECOND, 5 * MS, threshold=4990 * US), [exact(smis, 2)])
    assert barely.reason.tolist() == [Reason.TOO_SHORT]


def test_a_spike_that_only_an_unusually_long_smi_would_explain_is_unsure():
    spike = one(int(SMIS[0][100]) // MS * MS - 50 * US, 900 * US, threshold=300 * US)
    found = attribute(spike, [sampled(SMIS, SECONDS, MS, SOURCE)])
    assert found.reason[0] == Reason.COULD_BE_CHANCE
    assert found.without_min_ns[0] == 100 * US
    longer = replace(spike, end_ns=spike.start_ns + 5 * MS)
    assert attribute(longer, [sampled(SMIS, SECONDS, MS, SOURCE)]).reason[0] == Reason.TOO_SHORT


def test_several_smis_in_one_request_add_up():
    smis = SECOND + np.arange(1, 9) * 500 * US, np.full(8, 300 * US)
    found = attribute(one(SECOND, 5 * MS, threshold=3 * MS, usual=2500 * US), [exact(smis, 2)])
    assert (found.reason[0], found.without_max_ns[0]) == (Reason.HELD, 2600 * US)


def test_smis_that_every_request_meets_explain_no_excess():
    smis, rng = every(MS, 200 * US, 20, phase=0), np.random.default_rng(3)
    due = np.arange(SECOND, 18 * SECOND, 17 * MS)
    work = np.where(rng.random(len(due)) < 0.05, 96 * MS, 80 * MS)
    spikes, _ = spikes_of(due, finished(due, work, smis), 110 * MS)
    found = attribute(spikes, [exact(smis, 20)])
    assert found.count(Label.NOT_SMI) == len(spikes.start_ns) > 30
    assert found.by_chance == pytest.approx(len(spikes.start_ns))
    untimed = attribute(spikes, [sampled(smis, 20, 10 * MS)])
    assert untimed.count(Label.UNSURE) == len(spikes.start_ns)
    assert not untimed.beyond_chance


def served(due, work, pauses):
    """Returns when each request ends, if one server takes them in turn."""
    ends, free = np.empty_like(due), 0
    for index in range(len(due)):
        free = ends[index] = finished(max(due[index], free), work, pauses)
    return ends


def test_requests_that_queue_take_the_label_of_what_held_them_up():
    rng = np.random.default_rng(4)
    smis, stalls = every(250 * MS, 5 * MS, 6), every(250 * MS, 5 * MS, 6, phase=130 * MS)
    due = np.sort(rng.integers(MS, 5 * SECOND, 12_000))
    spikes, over = spikes_of(due, served(due, 200 * US, merged(smis, stalls)), 2 * MS)
    found = attribute(spikes, [exact(smis, 6)])
    assert np.count_nonzero(found.reason == Reason.QUEUED) > 100
    assert share_right(found, (served(due, 200 * US, stalls) - due)[over]) >= 0.99


@pytest.mark.parametrize("period", [None, MS, 10 * MS])
@pytest.mark.parametrize("periodic", [True, False])
def test_unrelated_spikes_are_blamed_no_more_than_chance_allows(period, periodic):
    rng = np.random.default_rng(5)
    smis = SMIS if periodic else scattered(rng, 16, 200 * US, SECONDS)
    timeline = sampled(smis, SECONDS, period) if period else exact(smis, SECONDS)
    overlapped, expected, alarms = 0, 0, 0
    for _ in range(12):
        spikes = unrelated(rng, 300, 250 * US)
        found = attribute(spikes, [timeline])
        met = (spikes.start_ns[:, None] < timeline.end_ns) & (
            spikes.end_ns[:, None] > timeline.start_ns
        )
        overlapped, expected = overlapped + met.any(axis=1).sum(), expected + found.by_chance
        alarms += found.beyond_chance
        assert found.count(Label.SMI) <= (1 if period else found.by_chance + 2)
    assert abs(overlapped - expected) < 3 * expected**0.5
    assert alarms <= 2


def test_events_with_the_smis_own_period_are_one_piece_of_evidence():
    """At some phases every event meets a window, and that must not count as hundreds of hits."""
    smis = every(60 * MS, 200 * US, 20)
    timeline, blamed, overlapped = sampled(smis, 20, 10 * MS), 0, []
    for phase in np.arange(30) * 2 * MS + 900 * US:
        starts = np.arange(SECOND, 19 * SECOND, 120 * MS) + phase
        found = attribute(Spikes(starts, starts + 200 * US, 100 * US, 10 * US), [timeline])
        blamed += found.count(Label.SMI) + found.beyond_chance
        overlapped.append(found.count(Label.UNSURE))
    assert (min(overlapped), max(overlapped), blamed) == (0, 150, 0)
    assert found.by_chance == pytest.approx(np.mean(overlapped), rel=0.05)


def test_a_few_long_smis_stand_out_among_many_chance_overlaps():
    rng = np.random.default_rng(6)
    long = scattered(rng, 0.1, 20 * MS, SECONDS)
    smis = merged(every(4 * MS, 60 * US, SECONDS), long)
    others = unrelated(rng, 1000, 5 * MS)
    starts, ends = np.r_[long[0], others.start_ns], np.r_[long[0] + 20 * MS, others.end_ns]
    found = attribute(Spikes(starts, ends, MS, 100 * US), [exact(smis, SECONDS)])
    assert found.by_chance == pytest.approx(1006, rel=0.01)
    assert (found.label[:6] == Label.SMI).all()
    assert found.explained_by_chance < 4
    assert found.beyond_chance


def test_whole_seconds_place_only_rare_smis():
    rng = np.random.default_rng(7)
    rare = every(200 * SECOND + 77 * MS, 5 * MS, 2000, phase=90 * SECOND)
    smis = merged(every(4 * MS + 7, 60 * US, 2000), rare)
    starts = np.r_[rare[0], rng.integers(2 * SECOND, 1990 * SECOND, 20)] // SECOND * SECOND
    starts += SECOND // 2
    spikes = Spikes(starts, starts + 5100 * US, MS, 100 * US, slack_ns=SECOND // 2)
    found = attribute(spikes, [exact(smis, 2000)])
    assert (found.reason[:10] == Reason.FITS).all()
    assert (found.reason[10:] == Reason.TOO_SHORT).all()
    frequent = attribute(spikes, [exact(every(250 * MS, 5 * MS, 2000), 2000)])
    assert (frequent.reason == Reason.COULD_BE_CHANCE).all()


def test_time_that_is_recorded_never_or_twice_is_unsure():
    none = np.zeros(0, np.int64), np.zeros(0, np.int64)
    starts = np.array([500, 1999, 2999, 3500, 4500, 5500, 7000]) * MS
    pieces = [exact(none, last, first * SECOND) for first, last in ((1, 2), (2, 3), (4, 6), (5, 6))]
    found = attribute(Spikes(starts, starts + 2 * MS, MS, US), iter(pieces))
    assert (found.label == Label.NOT_SMI).tolist() == [0, 1, 0, 0, 1, 0, 0]
    assert set(found.reason) == {Reason.NO_SMI, Reason.UNRECORDED}
    nothing = attribute(one(SECOND, 2 * MS), [])
    assert (nothing.label[0], nothing.by_chance, nothing.p_value) == (Label.UNSURE, None, None)


def test_a_pause_without_a_count_leaves_doubt():
    timeline = exact((np.array([SECOND]), np.array([2 * MS])), 3)
    timeline = replace(timeline, smis=np.array([0]))
    starts = np.array([SECOND, 2 * SECOND])
    found = attribute(Spikes(starts, starts + 2 * MS, MS, US), [timeline])
    assert found.reason.tolist() == [Reason.UNCOUNTED, Reason.NO_SMI]


def test_each_spike_gets_the_source_of_its_longest_smi_across_timelines():
    slow, fast = Source(250_000, 3000, 3000, 1), Source(4000, 60, 60, 1)
    pieces = []
    for second, both in enumerate(((slow, fast), (fast, slow))):
        smis = second * SECOND + np.array([MS, 2 * MS]), np.array([60 * US, 3 * MS])
        numbers = np.array([both.index(fast), both.index(slow)])
        piece = exact(smis, second + 1, second * SECOND)
        pieces.append(replace(piece, source=numbers, sources=both))
    starts = np.array([SECOND + MS, 500 * MS, MS])
    found = attribute(Spikes(starts, starts + 4 * MS, MS, 900 * US), pieces)
    assert [source.period_us for source in found.sources] == [250_000, 4000]
    assert found.source.tolist() == [0, -1, 0]


@pytest.mark.parametrize("with_timeline", [False, True])
def test_own_counts_label_spikes(with_timeline):
    stalls = scattered(np.random.default_rng(8), 16, 200 * US, SECONDS)
    spikes, without = wakeups(SMIS, stalls)
    ends = SMIS[0] + SMIS[1]
    smis = ends.searchsorted(spikes.end_ns) - ends.searchsorted(spikes.start_ns - 490 * US)
    spikes = replace(spikes, counts=OwnCounts(smis, 500 * US, SECOND / BEAT))
    found = attribute(spikes, [sampled(SMIS, SECONDS, 10 * MS)] if with_timeline else [])
    assert share_right(found, without) >= 0.99
    assert found.by_chance == pytest.approx(len(smis) * 0.63 / 64, rel=0.1)


def test_own_counts_that_chance_explains_are_unsure():
    spikes = unrelated(np.random.default_rng(9), 500, 5 * MS)
    smis = (np.arange(500) % 40 == 0).astype(np.int64)
    found = attribute(replace(spikes, counts=OwnCounts(smis, MS, 4)), [])
    assert [found.count(label) for label in Label] == [0, 487, 13]
    assert not found.beyond_chance


def test_no_spikes():
    none = np.zeros(0, np.int64)
    assert attribute(Spikes(none, none, MS, US), [exact(SMIS, SECONDS)]).count(Label.SMI) == 0


@pytest.mark.parametrize("slack", [0, 300 * US, 20 * MS])
def test_the_bounds_hold_the_true_time_in_smm(slack):
    rng = np.random.default_rng(10)
    smis = merged(scattered(rng, 100, 150 * US, 5), scattered(rng, 10, 3 * MS, 5))
    starts = rng.integers(0, 5 * SECOND, 2000)
    ends = starts + rng.integers(US, 8 * MS, 2000)
    moved = rng.integers(-slack, slack + 1, 2000)[:, None]
    shared = np.minimum(ends[:, None] + moved, smis[0] + smis[1])
    truth = (shared - np.maximum(starts[:, None] + moved, smis[0])).clip(0).sum(axis=1)
    for timeline in exact(smis, 5), sampled(smis, 5, MS), sampled(smis, 5, 10 * MS):
        windows = Windows.of_smis(timeline)
        assert (windows.min_inside(starts, ends, slack) <= truth).all()
        assert (windows.max_inside(starts, ends, slack) >= truth).all()
    if not slack:
        windows = Windows.of_smis(exact(smis, 5))
        assert (windows.min_inside(starts, ends) == windows.max_inside(starts, ends)).all()


def sampled_by_the_agent(smis, stalls, seconds):
    text = sample(np.array(smis), 1, np.array(stalls), period_us=10_000, seconds=seconds)
    return sampled_timeline(parse_sample_log(text.encode()))


def test_stalls_that_delay_samples_do_not_blur_a_periodic_source():
    smis = every(BEAT, 200 * US, 299)
    timeline = sampled_by_the_agent(
        smis, scattered(np.random.default_rng(0), 16, 200 * US, 299), 300
    )
    assert len(timeline.smis) == len(smis[0])
    assert (timeline.start_ns <= smis[0]).all()
    assert (smis[0] + smis[1] <= timeline.likely_end_ns).all()
    assert np.median(timeline.likely_end_ns - timeline.start_ns) < 500 * US


def test_a_long_recording_keeps_its_rare_sources(monkeypatch):
    monkeypatch.setattr(sources, "_LONG_SMIS", 1000)
    fast, slow = every(BEAT, 200 * US, 299), every(11 * SECOND + 7 * MS, 300 * US, 299, 40 * MS)
    none = fast[0][:0], fast[1][:0]
    found = sampled_by_the_agent(merged(fast, slow), none, 300).sources
    assert found[0].period_us == pytest.approx(BEAT / US, rel=1e-4)
    assert found[0].count >= 0.99 * len(fast[0])
    assert found[1].period_us == pytest.approx(11_007_000, rel=1e-3)


@pytest.mark.parametrize("share", [0, 0.5])
def test_wide_windows_still_give_the_number_of_spikes_that_were_smis(share):
    rng = np.random.default_rng(3)
    smis = scattered(rng, 16, 200 * US, SECONDS)
    caused = smis[0][rng.random(len(smis[0])) < share]
    starts = np.r_[caused, scattered(rng, 16, 200 * US, SECONDS)[0]] - 10 * US
    spikes = Spikes(starts, starts + 220 * US, 150 * US, 20 * US)
    found = attribute(spikes, [sampled_by_the_agent(smis, (caused[:0], caused[:0]), SECONDS + 1)])
    assert found.count(Label.SMI) < 20
    assert found.by_smi_estimate == (pytest.approx(len(caused), rel=0.1) if share else None)

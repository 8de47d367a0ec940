# SPDX-License-Identifier: MIT
"""Tick traces of a modelled CPU, whose right answers are known."""

import random
import struct

import numpy as np
import pytest

from smiscope_analysis.readers.ticks import ftrace, systemtap
from smiscope_analysis.stats.ticks.summary import summarise
from smiscope_analysis.stats.ticks.totals import TickTotals
from smiscope_core.model import MS, SECOND, US, SmiscopeError
from smiscope_core.raw_files import WINDOW_BEGIN, WINDOW_END, RawFiles
from support.runs import START_NS
from support.ticking import (
    JIFFIES,
    PERIOD,
    STOP,
    TICK,
    ftrace_pages,
    simulate,
    systemtap_blocks,
    tick_files,
)

LONG = [(301 * MS, 104 * MS)]
both = pytest.mark.parametrize("tracer", ["systemtap", "ftrace"])


@pytest.fixture
def analyse(tmp_path):
    def analyse(files, hz=250):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        summary = summarise(
            RawFiles(tmp_path), "ftrace" if "ticks-ftrace.txt" in files else "SystemTap", hz
        )
        return summary, TickTotals.of([summary.cpus.values()])

    return analyse


@both
def test_a_long_smi_is_one_late_tick_and_a_catch_up(analyse, tracer):
    summary, totals = analyse(tick_files(tracer, [simulate(LONG)], LONG))
    assert totals.gaps.max_us == 107_001
    assert (totals.late, totals.late_smi, totals.early) == (1, 1, 1)
    assert (totals.ticks, totals.missed, totals.catchup_max) == (225, 25, 26)
    assert summary.catchup_excerpt["jiffies_added"].tolist() == [1, 1, 26, 1, 1, 1]
    assert summary.catchup_excerpt["smi_count"].diff().tolist()[1:] == [0, 1, 0, 0, 0]
    assert not summary.notices


@both
def test_a_short_smi_makes_a_late_tick_and_an_early_one_only_if_it_covers_a_tick(analyse, tracer):
    pauses = [(102 * MS - 20 * US, 110 * US), (203 * MS, 110 * US)]
    _, totals = analyse(tick_files(tracer, [simulate(pauses)], pauses))
    assert (totals.late_smi, totals.early, totals.missed, totals.catchup_max) == (1, 1, 0, 1)
    assert (totals.gaps.quantile(0), totals.gaps.max_us) == (3_909, 4_091)


@both
def test_a_sleep_is_not_jitter_and_its_smis_are_counted(analyse, tracer):
    pauses = [(n * 10 * MS + 300 * MS, 110 * US) for n in range(31)]
    events = simulate(pauses, [(295 * MS, 400 * MS)])
    summary, totals = analyse(tick_files(tracer, [events], pauses))
    assert (totals.gaps.max_us, totals.catchup_max) == (4_000, 1)
    assert (totals.late, totals.early, totals.missed, totals.sleeps) == (0, 0, 0, 1)
    assert totals.slept_through == 31
    assert summary.sleep_excerpt.query("slept")[["gap_ms", "smis_in_gap"]].values.tolist() == [
        [404, 31]
    ]


@both
def test_an_smi_just_after_waking_counts_without_the_sleep(analyse, tracer):
    events = simulate(LONG, [(99 * MS, 201 * MS)])
    _, totals = analyse(tick_files(tracer, [events], LONG))
    assert (totals.gaps.max_us, totals.late_smi, totals.catchup_max) == (105_001, 1, 26)


@both
@pytest.mark.parametrize(("stopped", "late"), [("1", 0), ("", 3)])
def test_a_cpu_that_never_changes_state_is_judged_by_the_timer_list(analyse, tracer, stopped, late):
    rare = [(START_NS + n * 250 * MS, TICK, 1000) for n in range(4)]
    _, totals = analyse(tick_files(tracer, [simulate(), rare], stopped=stopped))
    assert (totals.late, totals.late_other) == (late, late)


@both
def test_a_stall_is_not_an_smi(analyse, tracer):
    _, totals = analyse(tick_files(tracer, [simulate(LONG, stall=True)], LONG, stall=True))
    assert (totals.late, totals.late_stall, totals.late_smi) == (1, 1, 0)


TEN = [((10 + 90 * n) * MS, 9 * MS) for n in range(10)]


def listing(files, rows):
    head, *lines = files["events.txt"].splitlines(keepends=True)
    return files | {"events.txt": head + "".join(lines[rows])}


@both
@pytest.mark.parametrize(
    ("rows", "dropped"),
    [(slice(6, None), 6), (slice(6, None), 0), (slice(4), 0)],
    ids=["wrapped in the window", "wrapped after it", "the end is lost"],
)
def test_stalls_that_are_not_listed_are_not_blamed_on_the_kernel(analyse, tracer, rows, dropped):
    files = tick_files(tracer, [simulate(TEN, stall=True)], TEN, stall=True, dropped=dropped)
    summary, totals = analyse(listing(files, rows))
    assert (totals.late_stall, totals.late_unknown, totals.late_other) == (4, 6, 0)
    assert [notice.code for notice in summary.notices] == ["pauses-not-listed"]


@both
def test_a_late_tick_among_the_listed_stalls_still_has_another_cause(analyse, tracer):
    events = simulate([*TEN, (900 * MS, 9 * MS)], stall=True)
    files = tick_files(tracer, [events], TEN, stall=True, dropped=6)
    _, totals = analyse(listing(files, slice(6, None)))
    assert (totals.late_stall, totals.late_unknown, totals.late_other) == (4, 6, 1)


@pytest.mark.parametrize(("tracer", "smi", "unknown"), [("systemtap", 10, 0), ("ftrace", 4, 6)])
def test_smis_that_are_not_listed_need_the_counter(analyse, tracer, smi, unknown):
    files = tick_files(tracer, [simulate(TEN)], TEN, dropped=6)
    summary, totals = analyse(listing(files, slice(6, None)))
    assert (totals.late_smi, totals.late_unknown, totals.late_other) == (smi, unknown, 0)
    assert summary.notices[0].code == "pauses-not-listed"


def test_pauses_dropped_before_the_window_do_not_matter(analyse):
    pauses = [(-30 * MS, MS), (-20 * MS, MS), *LONG]
    files = tick_files("ftrace", [simulate(pauses, stall=True)], pauses, stall=True, dropped=1)
    summary, totals = analyse(listing(files, slice(1, None)))
    assert (totals.late, totals.late_stall, summary.notices) == (1, 1, ())


@both
def test_an_smi_that_ended_before_the_tick_was_due_is_not_blamed(analyse, tracer):
    pauses = [(299 * MS, 110 * US)]
    events = [e for e in simulate(pauses) if abs(e[0] - START_NS - 302 * MS) > MS]
    _, totals = analyse(tick_files(tracer, [events], pauses))
    assert (totals.late, totals.late_other, totals.missed) == (1, 1, 1)


@pytest.mark.parametrize(("tracer", "smi", "unknown"), [("systemtap", 1, 0), ("ftrace", 0, 1)])
def test_the_firmwares_own_smi_needs_the_counter(analyse, tracer, smi, unknown):
    events = simulate(LONG, first_count=2**32 - 1)
    _, totals = analyse(tick_files(tracer, [events], smi_count=1001))
    assert (totals.late_smi, totals.late_unknown, totals.late_other) == (smi, unknown, 0)


@pytest.mark.parametrize("reading", [0, -1])
def test_a_dead_counter_leaves_the_cause_unknown(analyse, reading):
    events = simulate(LONG, [(500 * MS, 100 * MS)])
    events = [(tsc, kind, v if kind == JIFFIES else reading) for tsc, kind, v in events]
    _, totals = analyse(tick_files("systemtap", [events], counted=False))
    assert (totals.late, totals.late_unknown, totals.slept_through) == (1, 1, None)


def test_unlisted_smis_in_a_sleep_that_outlasts_the_window_are_counted(analyse):
    asleep = [(START_NS + 10 * MS, STOP, 1000)]
    files = tick_files("systemtap", [simulate(LONG), asleep], smi_count=1001)
    summary, _ = analyse(files)
    assert [cpu.slept_through for cpu in summary.cpus.values()] == [0, 1]


def test_an_smi_that_spared_a_cpu_is_not_blamed_there(analyse):
    spared = simulate(LONG, stall=True, keeps_time=False)
    summary, totals = analyse(tick_files("systemtap", [simulate(LONG), spared], LONG))
    assert (totals.late_smi, totals.late_other) == (1, 1)
    assert [cpu.catchup_max for cpu in summary.cpus.values()] == [26, None]


@both
def test_only_the_window_counts_and_it_is_found_without_the_driver_or_hz(analyse, tracer):
    files = tick_files(tracer, [simulate([(-30 * MS, 20 * MS), (500 * MS, 9 * MS)])])
    files[WINDOW_BEGIN], files[WINDOW_END] = f"now_ns: {START_NS}", f"now_ns: {START_NS + SECOND}"
    summary, totals = analyse(files, hz=None)
    assert (summary.hz, totals.late, totals.gaps.max_us) == (250, 1, 11_001)


@pytest.mark.parametrize("keep_bytes", [0, 700])
def test_a_lost_or_torn_block_is_counted_and_is_no_gap(analyse, keep_bytes):
    blocks = list(systemtap_blocks(0, simulate(sleeps=[(300 * MS, 20 * MS)])))
    blocks[1] = blocks[1][:keep_bytes]
    summary, totals = analyse(tick_files("systemtap", []) | {"ticks.bin": b"".join(blocks)})
    assert (totals.gaps.max_us, totals.catchup_max) == (4_000, 1)
    assert "lost 126 tick records" in summary.notices[0].text


def test_overwritten_ftrace_pages_are_counted_and_are_no_gap(analyse):
    events = simulate()
    pages = list(ftrace_pages(events))
    pages[2] = pages[2][:11] + b"\x80" + pages[2][12:]
    files = tick_files("ftrace", [events[100:]]) | {"ticks-cpu0.ftrace": b"".join(pages[::2][:2])}
    files["ticks-ftrace.txt"] += "read: 200\nlost: 100\n"
    summary, totals = analyse(files)
    assert (totals.gaps.max_us, totals.catchup_max) == (4_000, 1)
    assert [notice.text[:23] for notice in summary.notices] == ["ftrace lost 100 tick re"]


@both
def test_a_trace_cut_short_says_so(analyse, tracer):
    files = tick_files(tracer, [simulate()])
    name = "ticks.bin" if tracer == "systemtap" else "ticks-cpu0.ftrace"
    summary, _ = analyse(files | {name: files[name][:5000]})
    assert summary.notices[0].code == "tick-trace-cut-short"


@both
def test_silent_probes_are_never_an_empty_success(analyse, tracer):
    summary, totals = analyse(tick_files(tracer, [simulate(keeps_time=False)]))
    assert totals.catchup_max is None
    assert summary.notices[0].code == "catch-ups-unknown"
    with pytest.raises(SmiscopeError, match="recorded no tick"):
        analyse(tick_files(tracer, [[]]))


def test_thinning_keeps_every_kind_of_spike(analyse):
    quiet = simulate(keeps_time=False)
    short = [(602 * MS - US, 70 * US)]
    cpus = [simulate(LONG), simulate(short, keeps_time=False), *[quiet] * 14]
    summary, totals = analyse(tick_files("systemtap", cpus, smi_count=1002))
    assert len(summary.points) < totals.ticks / 5
    assert set(summary.points["gap_us"].round()) == {999, 3_930, 4_000, 4_070, 107_001}


@pytest.mark.parametrize("seed", range(6))
def test_every_due_tick_is_seen_or_missed_and_the_tracers_agree(analyse, seed):
    draw = random.Random(seed)
    starts = sorted(draw.sample(range(20 * MS, 900 * MS, 40 * MS), 12))
    pauses = [(s + draw.randrange(PERIOD), draw.randrange(100 * US, 30 * MS)) for s in starts]
    found = [analyse(tick_files(t, [simulate(pauses)], pauses))[1] for t in ("systemtap", "ftrace")]
    assert found[0].ticks + found[0].missed == 250
    assert found[0].late == found[0].late_smi == found[1].late_smi
    assert np.array_equal(found[0].gaps.values_us, found[1].gaps.values_us)


def test_ftrace_skips_padding_and_foreign_records_and_follows_absolute_stamps():
    def tick(delta, event=1501):
        return struct.pack("<IHHIQ", 4 | delta << 5, event, 0, 0, 0)

    stamp = 2**40 + 7
    body = tick(5) + struct.pack("<II8x", 29 | 1 << 5, 12) + tick(9, event=77) + tick(1)
    body += struct.pack("<II", 31 | (stamp & (2**27 - 1)) << 5, stamp >> 27) + tick(0)
    page = (struct.pack("<QQ", 1000, len(body)) + body).ljust(4096, b"\xff")
    trace = ftrace.read({"id_tick": "1501", "value_offset": "16"}, [(0, page)])
    assert trace.cpus[0].tsc.tolist() == [1005, 1015, stamp]


@pytest.mark.parametrize("seed", range(10))
def test_noise_never_hangs_or_crashes_a_reader(seed):
    draw = random.Random(seed)
    blocks = list(systemtap_blocks(0, simulate()))
    noise = b"TCK1" + draw.randbytes(9000)
    assert len(systemtap.read(noise + noise.join(blocks)).cpus[0].tsc) == len(simulate()) + 2
    assert not ftrace.read({"id_tick": "1", "value_offset": "16"}, [(0, noise)]).complete

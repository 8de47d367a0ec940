# SPDX-License-Identifier: MIT
"""The sampler's arithmetic and `detect --passive`, on modelled machines whose SMIs are known."""

import numpy as np
import pandas as pd
import pytest

from smiscope.cli.injection import read_trace
from smiscope_analysis import load
from smiscope_analysis.readers.sample_log import parse_sample_log
from smiscope_analysis.report.run_report import write_report
from smiscope_analysis.report.sections.detect import answers
from smiscope_analysis.stats.sampled import sampled_timeline, time_in_smm
from smiscope_core.model import SECOND, US, Facts, SmiscopeError
from smiscope_core.model.detection import METHOD
from smiscope_core.model.sampling import SMIS
from support.cli import finish, start
from support.detections import HARDWARE
from support.runs import simple_run
from support.sampled_machine import NONE, at_random, periodic, sample, together

TIMER = periodic(64_000, 200)


def log_of(smis, seed=0, **machine):
    return parse_sample_log(sample(smis, seed, **machine).encode())


def passive_run(folder, text, limit="150us", facts=HARDWARE, duration="30s"):
    files = {SMIS: text, METHOD: "counter: the msr device\n"}
    options = {"limit": limit, "passive": True, "duration": duration}
    return simple_run(folder, "detect", [("detect", files)], options=options, facts=facts)


def answer(folder, text, **options):
    return answers(load(passive_run(folder, text, **options)))[0].fields()


def long_stalls(seed):
    lengths_us = np.minimum(50 + 100 * np.random.default_rng(seed).pareto(1, 300), 20_000)
    return together(at_random(300, lengths_us, seed + 99))


MACHINES = {
    "a timer": lambda seed: (TIMER, {}, 0.15),
    "deep C-states": lambda seed: (TIMER, {"wake_us": (80, 100)}, 0.2),
    "stalls as long": lambda seed: (TIMER, {"stalls": together(at_random(468, 200, seed))}, 0.15),
    "in step": lambda seed: (periodic(1000, 50), {}, 0.1),
    "longer than the period": lambda seed: (periodic(64_000, 30_000), {}, 0.02),
    "lengths that vary": lambda seed: (
        together(at_random(400, 5 + np.random.default_rng(seed).exponential(300, 400), seed + 1)),
        {},
        0.35,
    ),
}


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 40), marks=pytest.mark.full)])
@pytest.mark.parametrize("name", MACHINES)
def test_the_time_in_smm_is_right_and_every_smi_is_in_its_window(name, seeds):
    outside, misplaced, total = 0, 0, 0
    for seed in seeds:
        smis, machine, within = MACHINES[name](seed)
        log = log_of(smis, seed + 1000, **machine)
        found, timeline = time_in_smm(log), sampled_timeline(log)
        truth = smis[1].sum() / log.elapsed_ns
        assert found.smi_count == smis.shape[1]
        assert found.fraction == pytest.approx(truth, rel=within)
        outside += not found.low <= truth <= found.high
        window = np.repeat(np.arange(len(timeline.smis)), timeline.smis)
        is_inside = (timeline.start_ns[window] <= smis[0]) & (
            timeline.end_ns[window] >= smis.sum(0)
        )
        misplaced, total = misplaced + np.count_nonzero(~is_inside), total + len(window)
    assert outside <= len(seeds) // 20
    assert misplaced <= total / 1000


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.full)])
def test_long_stalls_that_meet_short_smis_do_not_fail_the_machine(seeds):
    smis = periodic(64_000, 20)
    logs = [log_of(smis, seed + 1000, stalls=long_stalls(seed)) for seed in seeds]
    assert any(log.column("late_ns").max() > 150 * US for log in logs)
    assert sum(log.smi_max_ns > 150 * US for log in logs) <= len(seeds) // 20


def test_waking_from_a_deep_c_state_is_no_smis_length():
    log = log_of(periodic(4000, 5), wake_us=(2, 300))
    assert log.smi_max_ns < 10 * US
    assert time_in_smm(log).high >= 5 / 4000


def test_each_source_gets_its_period_and_length(tmp_path):
    smis = together(periodic(16_000, 60), periodic(250_000, 1200, phase_us=7000))
    found = answer(tmp_path, sample(smis, 1))
    figures = [(source["period_us"], source["p50_us"]) for source in found["sources"]]
    assert np.array(figures) == pytest.approx(np.array([(16_000, 60), (250_000, 1200)]), rel=0.05)
    assert (found["method"], found["verdict"]) == ("sampler", "fail")
    assert 1100 < found["max_us"] <= 1260


@pytest.mark.parametrize("smis", [periodic(64_137, 200), at_random(400, 200, 1)])
def test_an_smi_between_a_samples_time_and_its_count_is_in_its_window(smis):
    log = parse_sample_log(sample(smis, 1, read_us=20).encode())
    timeline, first = sampled_timeline(log), np.r_[0, log.column("smis").cumsum()[:-1]]
    ends_ns = smis.sum(axis=0)[first]
    assert np.count_nonzero(ends_ns > log.column("end_ns")) >= 3
    assert (ends_ns <= timeline.likely_end_ns + 25 * US).all()


def test_a_part_of_the_recording_has_its_own_time_in_smm():
    log = log_of(periodic(16_000, 400, seconds=15))
    assert time_in_smm(log, 0, 10 * SECOND).fraction == pytest.approx(0.025, rel=0.05)
    assert time_in_smm(log, 20 * SECOND, 25 * SECOND).high == 0
    assert time_in_smm(log, 20 * SECOND, 31 * SECOND) is None


@pytest.mark.parametrize(
    ("smis", "options", "verdict", "reason"),
    [
        (NONE, {}, "pass", "no SMI"),
        (TIMER, {}, "fail", "at least"),
        (TIMER, {"limit": "2ms"}, "pass", "No SMI was over"),
        # Each of these may have been as long as the time between two samples.
        (periodic(64_000, 20), {}, None, "untimed"),
        (periodic(64_000, 1), {}, None, "untimed"),
        (NONE, {"duration": "60s"}, None, "ended after"),
        (NONE, {"facts": Facts(platform="virtual", hypervisor="KVM")}, None, "needs a count"),
        (
            TIMER,
            {"limit": "2ms", "facts": Facts(platform="virtual", hypervisor="KVM")},
            None,
            "guest",
        ),
    ],
)
def test_a_pass_needs_every_smi_to_be_within_the_limit(tmp_path, smis, options, verdict, reason):
    found = answer(tmp_path, sample(smis, 1), **options)
    assert found["verdict"] == verdict
    assert reason in found["reason"]


def test_one_long_smi_that_no_sample_hit_blocks_a_pass(tmp_path):
    text = next(
        text
        for seed in range(50)
        if not parse_sample_log((text := sample(at_random(1, 400, 3), seed)).encode()).smi_max_ns
    )
    found = answer(tmp_path, text)
    assert (found["verdict"], found["max_us"], found["smm_fraction"]) == (None, None, None)
    assert found["unbounded_max_us"] > 400


def test_a_counter_that_stands_still_through_long_pauses_gives_no_pass(tmp_path):
    assert answer(tmp_path, sample(NONE, 1, stalls=periodic(1e6, 5000)))["verdict"] is None


def test_a_passive_run_lists_its_smis_and_is_no_trace(tmp_path):
    folder = passive_run(tmp_path, sample(TIMER, 1))
    rows = pd.read_csv(write_report(folder).with_name("smis.csv"))
    early_us = (1.8e9 + TIMER[0] / SECOND - rows["start_unix_s"]) * 1e6
    assert early_us.between(-1, rows["window_us"] - 199).all()
    with pytest.raises(SmiscopeError, match="--passive"):
        read_trace(folder, "run")


def test_lower_bounds_are_not_compared_as_lengths(tmp_path):
    runs = [passive_run(tmp_path / str(seed), sample(TIMER, seed), limit="2ms") for seed in (1, 2)]
    assert finish(start("compare", *runs, "--fail-above", "50%"))[0] == 4


@pytest.mark.parametrize("cut", [1, 50, 200])
def test_a_stream_that_broke_off_counts_up_to_its_last_totals(cut):
    text = sample(TIMER, 1)
    more = "30000100000 30001100000 1 0 0\n" + text.splitlines()[-1][:cut]
    assert len(parse_sample_log((text + more).encode()).windows) == TIMER.shape[1]


def test_a_file_that_lacks_a_window_is_damaged():
    header, _, *rest = sample(TIMER, 1).splitlines(keepends=True)
    with pytest.raises(ValueError, match="lists 465 SMIs"):
        parse_sample_log("".join([header, *rest]).encode())

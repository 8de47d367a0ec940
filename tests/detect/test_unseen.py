# SPDX-License-Identifier: MIT
"""How SMIs that went untimed enter the sources and the timeline."""

import random

import pytest
from matplotlib.figure import Figure

import smiscope_analysis as sa
from smiscope_analysis.stats.detect.summary import summarise
from smiscope_core.model.detection import CALL_TOTALS, CALLS, GAPS, OTHER_CALLS
from support.detections import detect_run, gap, stream, train


def run_of(tmp_path, records, **files):
    gaps = stream(sorted(records, key=lambda record: record[1]), counter="msr")
    return sa.load(detect_run(tmp_path / "run", {GAPS: gaps} | files))


def sources(tmp_path, records):
    run = run_of(tmp_path, records)
    return [(s.count, s.period_us) for s in summarise(run, run.finished[0]).sources]


def partly_unseen(pattern):
    """Returns an SMI every 20 ms, of which those at an `x` in the pattern fall in a time slice."""
    return [
        gap(20_000 * n + 9000, 4000, "unseen")
        if pattern[n % len(pattern)] == "x"
        else gap(20_000 * n + 10_000, 100)
        for n in range(480)
    ]


@pytest.mark.parametrize("pattern", [".x", ".xx", "..xx", ".xxx", "...x"])
def test_a_source_keeps_its_period_when_some_beats_always_go_unseen(tmp_path, pattern):
    timed = 480 * pattern.count(".") // len(pattern)
    assert sources(tmp_path, partly_unseen(pattern)) == [(timed, pytest.approx(20_000))]


def test_another_source_stays_apart(tmp_path):
    slow = [gap(3000 + 1e6 * n, 900) for n in range(10)]
    found = sources(tmp_path, [*partly_unseen(".x"), *slow])
    assert found == [(240, pytest.approx(20_000)), (10, pytest.approx(1e6))]


def test_unseen_smis_off_the_beat_do_not_halve_a_period(tmp_path):
    chance = random.Random(1)
    strays = [gap(40_000 * n + chance.uniform(21_000, 55_000), 4000, "unseen") for n in range(240)]
    assert sources(tmp_path, [*train(240, 40_000, 100), *strays]) == [(240, pytest.approx(40_000))]


def test_the_timeline_draws_an_unseen_smi_no_longer_than_its_call(tmp_path):
    windows = [gap(1e6, 30_000, "unseen", smis=2), gap(2e6, 9000, "unseen", smis=3)]
    calls = "".join(
        f"{start_us * 1000},{length_us * 1000},1,efi,Set,sh\n"
        for start_us, length_us in ((1_001_000, 2300), (1_020_000, 60), (2_001_000, 70))
    )
    files = {
        CALLS: f"start_ns,length_ns,smis,kind,what,process\n{calls}",
        CALL_TOTALS: "kind,what,calls,time_ns\nefi,Set,3,2430000\n",
    }
    ax = sa.draw(run_of(tmp_path, windows, **files), "detect-1-timeline", Figure().add_subplot())
    drawn = {line.get_label(): sorted(line.get_ydata()) for line in ax.lines}
    assert drawn["SMI in a traced call of this length (3)"] == [60, 70, 2300]
    assert drawn["Unwatched time that held SMIs of unknown length (2)"] == [9000]


def test_the_timeline_takes_no_bound_from_a_call_that_was_matched_only_by_time(tmp_path):
    header = "start_ns,length_ns,smis,kind,what,process\n"
    files = {
        CALLS: header,
        OTHER_CALLS: f"{header}1001000000,60000,unknown,efi,Set,sh\n",
        CALL_TOTALS: "kind,what,calls,time_ns\nefi,Set,1,60000\n",
    }
    run = run_of(tmp_path, [gap(1e6, 30_000, "unseen", smis=1)], **files)
    summary = summarise(run, run.finished[0])
    assert [cause.matched_by_time for cause in summary.causes] == [1]
    ax = sa.draw(run, "detect-1-timeline", Figure().add_subplot())
    drawn = {line.get_label(): list(line.get_ydata()) for line in ax.lines[:-1]}
    assert drawn == {"Unwatched time that held SMIs of unknown length (1)": [30_000]}
    assert summary.unbounded_max_us == 30_000

# SPDX-License-Identifier: MIT
"""The report's parts on ticks, accounting and drift, from small modelled runs."""

import pytest
from matplotlib.figure import Figure

from smiscope_analysis import load
from smiscope_analysis.report import sections
from smiscope_analysis.report.sections import accounting, drift, ticks
from smiscope_analysis.report.sections.ticks import locked_phases
from smiscope_analysis.stats import measures
from smiscope_analysis.stats.ticks.totals import cases_of
from smiscope_core.model import BASELINE, MS, SECOND, SmiscopeError
from support.runs import LONG, START_NS, plan_run, window
from support.ticking import simulate, tick_files


def run_of(tmp_path, files, **options):
    return load(plan_run(tmp_path / "run", files, conditions=(LONG,), blocks=2, **options))


def metrics(source, run, condition):
    stored = next(s for s in run.finished if s.trial.condition == condition)
    return {metric.name: metric.value for metric in source.measure(run, stored).metrics}


def drawn(chart):
    ax = Figure().add_subplot()
    chart.draw(ax)
    return ax


def traced(trial):
    pauses = [] if trial.condition == BASELINE else [(301 * MS, 104 * MS)]
    noisy = [(601 * MS, 2 * MS)] if trial.target == "$noisy$" else []
    tracer = "ftrace" if noisy else "systemtap"
    cpus = [simulate(pauses + noisy), simulate(pauses, [(99 * MS, 800 * MS)], keeps_time=False)]
    return tick_files(tracer, cpus, pauses)


@pytest.mark.parametrize("name", ["ticks", "accounting", "drift"])
def test_a_run_without_the_probe_has_no_section(tmp_path, name):
    run = run_of(tmp_path, lambda trial: {})
    assert getattr(sections, name).section(run) is None
    assert getattr(measures, name).measure(run, run.finished[0]) is None


def test_targets_stand_side_by_side_with_their_tracers_named(tmp_path):
    run = run_of(tmp_path, traced, targets=("vm", "$noisy$"))
    section = ticks.section(run)
    tables = {table.name: table.frame for table in section.tables}
    largest = tables["ticks-side-by-side"].query("figure == 'gap_max_us'")
    assert largest[["vm", "$noisy$"]].values.tolist() == [[4000, 5001], [107_001, 107_001]]
    assert tables["ticks"]["tracer"].unique().tolist() == ["SystemTap", "ftrace"]
    assert tables["ticks-by-cpu"]["smis_slept_through"].tolist()[:4] == [0, 0, 0, 2]
    assert any("vm is steadier" in finding for finding in section.findings)
    assert set(ticks.tails(run)) == {f"{t}, {c}" for t in run.targets for c in run.conditions}
    assert max(max(line.get_ydata()) for line in drawn(section.charts[-1]).lines) == 804
    assert all(drawn(chart).lines for chart in section.charts[:2])


def test_tick_metrics(tmp_path):
    found = metrics(measures.ticks, run_of(tmp_path, traced), "long")
    assert next(iter(found.items())) == ("tick_gap_max", 107_001)
    assert (found["jiffies_catchup_max"], found["ticks_late_smi"]) == (26, 1)


@pytest.mark.parametrize(
    ("keys", "locked"),
    [
        ({"period": "2ms"}, True),
        ({"period": "1s"}, True),
        ({"period": "2.5ms"}, True),
        ({"period": "2.01ms"}, False),
        ({"period": "2ms", "timing": "random"}, False),
        ({"period": "1s", "duration": "5ms"}, False),
    ],
)
def test_warns_when_short_pauses_keep_their_phase_against_the_tick(tmp_path, keys, locked):
    load_table = LONG | {"duration": "110us"} | keys
    run = load(plan_run(tmp_path / "run", traced, conditions=[load_table], blocks=1))
    notices = locked_phases(run, cases_of(run))
    assert [notice.code for notice in notices] == ["phase-locked"] * locked


def test_one_silent_trial_does_not_take_the_section_with_it(tmp_path):
    run = run_of(tmp_path, lambda t: traced(t) | ({"ticks.bin": b""} if t.index == 1 else {}))
    assert len(ticks.section(run).tables[0].frame) == 2
    with pytest.raises(SmiscopeError, match="recorded no tick"):
        measures.ticks.measure(run, run.finished[0])


def accounted(trial):
    pauses = [] if trial.condition == BASELINE else [(n * 300 * MS, 100 * MS) for n in (1, 2)]
    charged = SECOND - sum(length for _, length in pauses)
    life = f"{START_NS} {START_NS + SECOND}"
    text = (
        f"clock {START_NS - SECOND} {START_NS - SECOND}\n# thread pid ...\n"
        f"thread 7 7 {START_NS - 9} {START_NS - 1} 4000000 0 4000000 4000000 0 before\n"
        f"thread 8 8 {life} {charged * 3 // 4} {charged // 4} {SECOND} {SECOND} 2 two words\n"
        f"clock {START_NS + 2 * SECOND} {START_NS + 2 * SECOND}\n"
    )
    files = tick_files("systemtap", [], pauses)
    return {name: files[name] for name in files if "ticks" not in name} | {"accounting.txt": text}


def test_time_in_smm_is_billed_though_ticks_miss_it(tmp_path):
    run = run_of(tmp_path, accounted)
    assert list(metrics(measures.accounting, run, "long").values()) == pytest.approx(
        [1, 0.8, 1, 0.8]
    )
    section = accounting.section(run)
    assert section.tables[0].frame["long"].tolist() == [600, 800, 1000, 750, 1000, 800]
    assert "billed 1 s of CPU time and ran for 800 ms" in section.findings[0]
    assert len(drawn(section.charts[0]).patches) == 8


def test_pauses_that_later_ones_pushed_off_the_list_are_still_taken_off(tmp_path):
    def files(trial):
        starts = (START_NS + SECOND + n * 200 * MS for n in (1, 2))
        rows = (f"{seq} {at} {100 * MS} 1 {at}\n" for seq, at in enumerate(starts, 3))
        head = "seq start_ns length_ns count_delta start_tsc\n"
        return accounted(trial) | {"events.txt": head + "".join(rows)}

    run = run_of(tmp_path, files)
    assert metrics(measures.accounting, run, "long")["cpu_time_ran"] == pytest.approx(0.8)


def test_threads_are_placed_by_the_tsc_whatever_the_drivers_clock_says(tmp_path):
    def files(trial):
        own = accounted(trial)
        for name in "window-begin.txt", "window-end.txt":
            own[name] = own[name].replace("now_ns: ", "now_ns: 9")
        return own

    assert metrics(measures.accounting, run_of(tmp_path, files), "long")["cpu_time_billed"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("clock 1 1\n", "cut short"), ("clock 1 1\nclock 9 9\n", "saw no thread")],
)
def test_empty_accounting_is_an_error(tmp_path, text, message):
    run = run_of(tmp_path, lambda trial: {"accounting.txt": text})
    with pytest.raises(SmiscopeError, match=message):
        measures.accounting.measure(run, run.finished[0])
    assert accounting.section(run) is None


def drifting(lost_ns, step_ns=0):
    def files(trial):
        if trial.condition == BASELINE:
            return {"drift.txt": "begin: 50 1000 3000 7\nend: 55 5000001000 5000003000 7\n"}
        end_ns = 5 * SECOND - lost_ns
        text = f"begin: 50 1000 3000 7\nend: 55 {end_ns + 1000} {end_ns + 3000} {7 + step_ns}\n"
        return window(4 * SECOND, 4, 400 * MS) | {"drift.txt": text}

    return files


@pytest.mark.parametrize(("lost_ns", "words"), [(MS, "kept time"), (384 * MS, "lost 768 ms")])
def test_drift_is_told_from_crystal_error(tmp_path, lost_ns, words):
    run = run_of(tmp_path, drifting(lost_ns))
    error_us = max(lost_ns / 1000 - 3002, 0)
    found = list(metrics(measures.drift, run, "long").values())
    assert found == pytest.approx([error_us, -lost_ns / 1000, 2])
    section = drift.section(run)
    assert words in section.findings[0]
    assert drawn(section.charts[0]).lines[1].get_ydata()[-1] == -2 * lost_ns / SECOND


def test_the_steps_of_a_clock_that_counts_ticks_are_no_drift(tmp_path):
    outcome = {"outcome.txt": "clocksource_before: jiffies\nclocksource_after: jiffies\n"}
    run = run_of(tmp_path, lambda trial: drifting(4 * MS)(trial) | outcome)
    assert metrics(measures.drift, run, "long")["clock_error"] == 0
    assert "kept time" in drift.section(run).findings[0]


def test_a_stepped_clock_and_a_missing_reading_are_reported(tmp_path):
    run = run_of(tmp_path, drifting(0, step_ns=SECOND))
    assert measures.drift.measure(run, run.finished[1]).notices[0].code == "clock-stepped"
    run.finished[0].raw.path("drift.txt").write_text("begin: 50 1000 3000 7\n")
    with pytest.raises(SmiscopeError, match="lacks a reading"):
        measures.drift.measure(run, run.finished[0])

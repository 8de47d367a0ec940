# SPDX-License-Identifier: MIT
"""A trial that was cut short can fail a limit, but never passes one, whoever reads it."""

import pytest

import smiscope_analysis
from smiscope.cli.progress import StatusLine
from smiscope.plan import read_plan
from smiscope.run.follow import Progress
from smiscope.run.pending import new_run
from smiscope.targets import parse_targets
from smiscope_analysis.report.sections.budget import budget_verdict
from smiscope_analysis.stats.budget import budgets
from smiscope_analysis.stats.limits import checks
from smiscope_analysis.stats.series import all_series
from smiscope_core.model import SECOND, Result
from smiscope_core.store import Store
from support.commands import Commands
from support.runs import EMULATED, window, write_trial
from support.wakeups import record_files

PLAN = 'blocks = {}\n[[workloads]]\nname = "cyclictest"\nseconds = 100\ndeadline = "100us"\n'
COMMAND = """blocks = 1
[[workloads]]
name = "command"
run = "true"
samples = "times.txt"
samples_unit = "us"
[[limits]]
metric = "{}"
{}
"""
CUT = Result(status="partial", error="It was interrupted.")


def cyclictest_files(seconds, late=()):
    return window(seconds * SECOND) | record_files(seconds, late)


def cut_run(folder, files, plan=None, whole=()):
    """Stores a trial for each of `whole`, and then one that was cut with these files."""
    folder.with_suffix(".toml").write_text(plan or PLAN.format(1 + len(whole)))
    store = new_run(read_plan(str(folder.with_suffix(".toml")))[0], parse_targets(["vm"]), [])
    store = store.store(folder)
    store.record_facts("vm", EMULATED)
    *others, last = store.trials()
    for stored, own in zip(others, whole, strict=True):
        write_trial(stored, own)
    last.start()
    for name, text in files.items():
        last.append(name, text.encode())
    last.keep(CUT)
    return folder


@pytest.fixture
def commands(tmp_path, monkeypatch):
    return Commands(tmp_path, monkeypatch)


@pytest.mark.parametrize(("late", "verdict"), [((), "unsure"), ([(20, 250)], "fail")])
def test_the_first_half_is_reported_and_judged(commands, late, verdict):
    folder = cut_run(commands.folder(), cyclictest_files(50, late))
    run = smiscope_analysis.load(folder)
    assert [check.verdict for check in checks(run)] == [verdict]
    rows = smiscope_analysis.trials(run).set_index("metric")
    assert set(rows.status) == {"partial"}
    assert rows.value["latency_max"] == (250 if late else 5)
    assert rows.value["latency_samples"] == round(50 / 311e-6)
    assert "its first 0:00:50 only" in commands("report", folder).text


def test_compare_gives_no_pass_with_a_partial_trial_on_either_side(commands):
    whole, again = (commands.run(PLAN.format(3), lambda *_: cyclictest_files(100)) for _ in "ab")
    cut = cut_run(commands.folder(), cyclictest_files(99), whole=[cyclictest_files(100)] * 2)
    assert whole.status == commands.compare(whole.run, again.run).status == 0
    assert commands.compare(whole.run, cut).status == commands.compare(cut, whole.run).status == 4


def test_a_search_finds_no_budget_in_partial_trials(commands):
    def files(trial, load):
        pause_us = load.longest_ns // 1000 if load else 0
        dose = window(100 * SECOND, 100, pause_us * 100_000) if load else window(100 * SECOND)
        return dose | record_files(100, [(1, pause_us)] if pause_us > 5 else [])

    search = commands.budget(PLAN.format(1), files, "--period", "1s")
    assert search.status == 0
    for stored in Store.open(search.run).trials():
        (stored.folder / "result.json").unlink()
        stored.keep(CUT)
    (budget,) = budgets(smiscope_analysis.load(search.run))
    assert budget_verdict(budget).outcome == "unsure"


def test_a_partial_count_fails_a_limit_and_stays_out_of_the_mean(commands):
    folder = cut_run(
        commands.folder(), cyclictest_files(9, [(1, 250)]), whole=[cyclictest_files(100)]
    )
    run = smiscope_analysis.load(folder)
    series = {one.metric.name: one for one in all_series(run)["vm", "cyclictest"]}
    assert [check.verdict for check in checks(run)] == ["fail"]
    assert len(series["latency_samples"].points["baseline"]) == 1
    assert len(series["latency_max"].points["baseline"]) == 2


@pytest.mark.parametrize(
    ("metric", "limit", "verdict"),
    [
        ("elapsed", 'max = "20s"', "unsure"),
        ("elapsed", 'min = "20s"', "unsure"),
        ("latency_samples", "min = 1000", "unsure"),
        ("latency_min", 'min = "9us"', "fail"),
        ("latency_min", 'max = "2us"', "unsure"),
        ("latency_max", 'max = "50us"', "unsure"),
        ("latency_max", 'max = "6us"', "fail"),
    ],
)
def test_a_part_fails_only_what_the_rest_could_not_have_mended(commands, metric, limit, verdict):
    files = window(10 * SECOND) | {"times.txt": "7\n5\n6\n1"}  # The last line is cut.
    run = smiscope_analysis.load(cut_run(commands.folder(), files, COMMAND.format(metric, limit)))
    assert [check.verdict for check in checks(run)] == [verdict]


@pytest.mark.parametrize(
    ("late", "options", "status"), [([(20, 250)], (), 3), ((), (), 0), ((), ("--skip-cut",), 4)]
)
def test_resuming_repeats_a_cut_trial_unless_it_failed(
    commands, monkeypatch, late, options, status
):
    def run_targets(store, *_):
        for stored in store.trials():
            if stored.result is None:
                write_trial(stored, cyclictest_files(100))
        return {}

    monkeypatch.setattr("smiscope.cli.run.run_targets", run_targets)
    folder = cut_run(commands.folder(), cyclictest_files(50, late))
    ended = commands("run", folder.with_suffix(".toml"), "--out", folder, "--resume", *options)
    (stored,) = Store.open(folder).trials()
    assert (ended.status, stored.result.status) == (status, "partial" if status else "ok")
    assert (folder / "trials/0001-cut1/raw/wakeups.txt").exists() == (status == 0)


def test_stopping_on_a_failure_needs_a_limit(commands):
    assert commands("run", "quick", "--stop-on-fail", "--dry-run").status == 2


def test_the_status_line_names_the_worst_host_and_counts_no_unknown_as_zero():
    line = StatusLine()
    line.latest["a"] = Progress(90_061, 259_200, 12, None)
    assert line.text() == "a: 25:01:01 of 72:00:00, worst 12 us, SMIs: unknown"
    line.latest["b"] = Progress(90_100, 259_200, 1500, 3)
    assert line.text() == "2 hosts: 25:01:01 of 72:00:00, worst 1,500 us on b, SMIs: at least 3"


def test_a_guests_partial_trial_is_reported_without_its_hosts_files(commands):
    folder = cut_run(commands.folder(), cyclictest_files(50, [(20, 250)]))
    manifest = Store.open(folder).manifest.model_copy(update={"injectors": {"vm": "host"}})
    (folder / "manifest.json").write_text(manifest.model_dump_json())
    assert "breaks a limit" in commands("report", folder).text
    assert smiscope_analysis.trials(smiscope_analysis.load(folder)).smi_count.isna().all()

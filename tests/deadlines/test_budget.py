# SPDX-License-Identifier: MIT
"""`smiscope budget` on a stand-in for a machine, whose answer is known."""

import itertools
import json
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope_analysis.stats.budget import lengths_ns
from smiscope_core.model import SECOND, US, MachineLost, Result
from support.runs import window, write_trial

PLAN = """
[[workloads]]
name = "command"
run = "loop"
pattern = "(.+)"
metric = "wait_max"
unit = "us"
better = "lower"

[[limits]]
metric = "wait_max"
max = "{}"
"""


@pytest.fixture
def budget(tmp_path, monkeypatch):
    """Runs the command. `wait_us(pause_us, trial)` is the program's figure; None fails it."""

    def run(limit, *options, wait_us=lambda pause_us, _: 100 + pause_us):
        def run_one(stored, condition):
            stored.start()
            pause_ns = condition.load.pause_ns if condition else 0
            figure = wait_us(pause_ns / US, stored.trial)
            fired = 2 * SECOND // condition.load.period_ns if condition else 0
            files = window(2 * SECOND, fired, fired * pause_ns)
            result = Result(status="failed", error="It died.") if figure is None else None
            write_trial(stored, files | {"stdout.txt": str(figure)}, result)

        @contextmanager
        def ready_for(*_):
            yield run_one

        machines = nullcontext([SimpleNamespace(name="vm")])
        monkeypatch.setattr("smiscope.run.search.ready_for", ready_for)
        monkeypatch.setattr("smiscope.cli.budget.connect_group", lambda *_: machines)
        monkeypatch.setattr("smiscope.cli.report.write_report", lambda _: "page")
        (tmp_path / "plan.toml").write_text(PLAN.format(limit))
        words = ["budget", str(tmp_path / "plan.toml"), "--out", str(tmp_path / "run"), "--json"]
        result = CliRunner().invoke(main, [*words, *options], catch_exceptions=False)
        rows = json.loads(result.stdout)["budgets"] if result.stdout else []
        return SimpleNamespace(
            status=result.exit_code, rows=rows, said=" ".join(result.stderr.split())
        )

    return run


def ends(row):
    return row["longest_ok_us"], row["shortest_failing_us"]


@pytest.mark.parametrize("longest_ns", [1000, 1001, 90_000, 900_000_000, 64 * SECOND])
def test_neighbouring_lengths_differ_by_under_a_tenth(longest_ns):
    lengths = lengths_ns(longest_ns)
    assert (lengths[0], lengths[-1]) == (1000, longest_ns)
    assert all(1 < longer / one < 1.085 for one, longer in itertools.pairwise(lengths))


@pytest.mark.parametrize("true_us", [3, 140, 3600, 700_000])
def test_it_brackets_the_answer_in_eight_steps_and_confirms_both_ends(budget, tmp_path, true_us):
    done = budget(f"{true_us + 100}us", "--period", "1s")
    (row,) = done.rows
    kept, failing = ends(row)
    assert (done.status, row["period_us"]) == (0, 1e6)
    assert kept <= true_us < failing < 1.1 * kept
    assert row["steps"] <= 8
    checks = sa.limits(sa.load(tmp_path / "run")).set_index("value")
    assert list(checks.n[[100 + kept, 100 + failing]]) == [3, 3]


def test_a_lucky_first_trial_is_found_out(budget):
    def wait_us(pause_us, trial):
        return pause_us * (1 if trial.block == 1 else 1.5)

    kept, failing = ends(budget("3ms", "--period", "1s", wait_us=wait_us).rows[0])
    assert kept <= 2000 < failing < 1.1 * kept


def test_one_stray_trial_is_named(budget):
    def wait_us(pause_us, trial):
        return 9000 if trial.index == 4 else pause_us

    assert "in only 1 of 3 trials" in budget("3ms", "--period", "1s", wait_us=wait_us).said


@pytest.mark.parametrize(
    ("limit", "options", "wanted"),
    [
        ("99us", (), (3, "baseline", None, 0)),
        ("100us", (), (3, "none", None, 1)),
        ("1s", (), (0, "capped", 9000, None)),
        ("1s", ("--allow-heavy",), (0, "capped", 9900, None)),
        ("1s", ("--longest", "2ms"), (0, "capped", 2000, None)),
    ],
)
def test_searches_that_find_no_boundary_say_so(budget, limit, options, wanted):
    done = budget(limit, "--period", "10ms", *options)
    assert (done.status, done.rows[0]["outcome"], *ends(done.rows[0])) == wanted


def test_a_failed_trial_gives_no_figure(budget):
    done = budget("1s", "--period", "1s", wait_us=lambda us, _: None if us > 5000 else us)
    assert (done.status, ends(done.rows[0])) == (1, (None, None))
    assert "It died." in done.said


def test_a_cut_search_resumes_to_the_same_answer(budget, tmp_path):
    def dying(pause_us, trial):
        if trial.index == 6:
            raise MachineLost("vm has stopped answering.")
        return 100 + pause_us

    cut = budget("3.7ms", "--period", "1s", "--period", "100ms", wait_us=dying)
    assert cut.status == 1
    assert "--resume" in cut.said
    assert all("unfinished" in text for text in sa.findings(sa.load(tmp_path / "run")))
    assert "another plan" in budget("4ms", "--resume").said
    assert "other options" in budget("3.7ms", "--resume", "--period", "2s").said
    assert list(map(ends, budget("3.7ms", "--resume").rows)) == [(3400, 3650)] * 2
    labels = [line.get_label() for line in sa.draw(sa.load(tmp_path / "run"), "budget").lines]
    assert "BITS' limit, 150 us (published)" in labels


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("quick --period 1s", 1, "no limit to keep"),
        ("control", 2, "--period 1s"),
        ("control --period 1min", 1, "may miss it"),
        ("control --period 50us", 1, "100us or more"),
        ("control --period 1s --longest 3s", 1, "--allow-heavy"),
        ("control --period 1s --target vm --target local", 2, "one --target"),
    ],
)
def test_refusals_touch_nothing(tmp_path, words, status, said):
    result = CliRunner().invoke(main, ["budget", *words.split(), "--out", str(tmp_path / "run")])
    assert (result.exit_code, said in result.stderr) == (status, True)
    assert not (tmp_path / "run").exists()

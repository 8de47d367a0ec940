# SPDX-License-Identifier: MIT
import json
import random

import pytest
from click.testing import CliRunner

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope_analysis.report import figures
from smiscope_analysis.stats import measures
from smiscope_analysis.stats.measures import Measure
from smiscope_core.model import MS, US, Metric, Reading, Result, SmiscopeError
from smiscope_core.model.detection import COUNTS
from support.detections import detect_run
from support.runs import COMMAND, EMULATED, LONG, plan_run, twin
from support.ticking import simulate, tick_files

LONGER = LONG | {"duration": "300ms"}


@pytest.fixture
def make(tmp_path):
    def make(name, *args, **keys):
        keys = {"conditions": [LONG], "seed": sum(name.encode())} | keys
        return plan_run(tmp_path / name, *args, **keys)

    return make


@pytest.fixture
def compare(monkeypatch):
    """The command, without the time that drawing takes."""
    monkeypatch.setattr(figures, "save", lambda chart, png, svg: png.touch())
    return lambda *words: CliRunner().invoke(main, ["compare", *map(str, words)])


def warnings(comparison):
    return " ".join(notice.text for notice in sa.notices(comparison))


def test_exit_status_follows_the_limit_and_the_direction(make, compare):
    a, again, longer = make("a"), make("again"), make("longer", conditions=[LONGER])
    assert compare(a, again, "--fail-above", "10%").exit_code == 0
    failed = compare(a, longer, "--fail-above", "10%")
    assert failed.exit_code == 3
    assert "Fail: B is worse than A by more than 10% in elapsed" in failed.stdout
    assert "The loads differ" in failed.stderr
    assert compare(longer, a, "--fail-above", "10%").exit_code == 0
    assert compare(a, longer, "--fail-above", "50%").exit_code == 0
    assert compare(a, longer).exit_code == 0


@pytest.mark.parametrize("limit", ["10", "0.1", "-5%", "nan%", "ten%", "5%%"])
def test_a_limit_must_be_a_percentage(compare, limit):
    result = compare("a", "b", "--fail-above", limit)
    assert result.exit_code == 2
    assert "like 10%" in result.stderr


def test_json_is_all_that_is_printed(make, compare):
    other = EMULATED.model_copy(update={"kernel": "6.12.0-rt", "hz": 1000})
    result = compare(make("a", blocks=1), make("b", blocks=1, facts=other), "--json")
    answer = json.loads(result.stdout, parse_constant=pytest.fail)
    assert {fact["fact"]: fact["b"] for fact in answer["facts"]} == {
        "kernel": "6.12.0-rt",
        "hz": "1000",
    }
    assert [row["ci_low"] for row in answer["differences"]] == [None, None]
    assert answer["verdict"] is None
    assert answer["warning_codes"][0] == "single-trial"


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("before", [[LONG], []])
def test_a_heavier_load_fails_under_any_name(make, before, blocks):
    a = make("a", conditions=before, blocks=blocks)
    b = make("b", conditions=[LONGER | {"name": "new"}], blocks=blocks, targets=["elsewhere"])
    assert sa.compare(a, b, 0.1).verdict == "fail"


def test_renamed_conditions_pair_by_their_load(make):
    a = make("a", conditions=[LONG, LONGER | {"name": "x"}])
    b = make("b", conditions=[LONGER | {"name": "y"}, LONG | {"name": "z"}])
    comparison = sa.compare(a, b, 0.1)
    assert comparison.pairing.conditions[1:] == (("x", "y"), ("long", "z"))
    assert comparison.verdict == "pass"


def test_noise_past_the_limit_is_neither_a_pass_nor_a_failure(make):
    def scores(*values):
        return lambda trial: {"stdout.txt": str(values[trial.block - 1])}

    keys = {"pattern": "(.+)", "unit": "op/s", "better": "higher"}
    plan = {"workloads": [COMMAND | keys], "conditions": []}
    comparison = sa.compare(
        make("a", scores(70, 100, 140), **plan), make("b", scores(60, 80, 110), **plan), 0.1
    )
    assert comparison.verdict == "unsure"
    assert "Use more blocks" in sa.findings(comparison)[0]


def test_comparing_nothing_never_passes(make, compare, tmp_path):
    a = make("a", blocks=1)
    idle = make("idle", workloads=[{"name": "idle"}], blocks=1)
    empty = make("empty", lambda trial: None)
    failure = Result(status="failed", error="It hung.")
    hung = make("hung", lambda trial: failure if trial.condition == "long" else {}, blocks=1)
    for first, second, status, words in (
        (a, idle, 1, "no metric in common"),
        (a, empty, 1, "no trial with a result"),
        (a, hung, 4, "B has no result for command under long"),
        (idle, twin(idle, tmp_path / "idle2"), 4, "better one way"),
        (a, a / "nowhere", 1, "is not a run"),
    ):
        result = compare(first, second, "--fail-above", "10%")
        assert result.exit_code == status
        assert words in result.stderr
    with pytest.raises(SmiscopeError, match="Choose from elapsed"):
        sa.compare(a, a, 0.1, ("throughput",))


def test_unlike_runs_are_warned_of(make):
    silicon = EMULATED.model_copy(update={"platform": "hardware"})
    b = make("b", facts=silicon, probes=["drift"], workloads=[COMMAND | {"run": "ls"}], blocks=1)
    text = warnings(sa.compare(make("a", blocks=1), b))
    for words in ("differ in platform", "probes differ", "run (true in A, ls in B)"):
        assert words in text


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0, 600, "fail"), (600, 0, "pass"), (0, 0, "pass"), (7, 8, "unsure"), (600, 900, "fail")],
)
def test_single_measurements_before_and_after(tmp_path, before, after, verdict):
    a, b = (
        detect_run(tmp_path / name, {COUNTS: f"elapsed_s smi_count\n0 0\n60 {count}\n"})
        for name, count in (("a", before), ("b", after))
    )
    assert sa.compare(a, b, 0.1).verdict == verdict


def measuring(monkeypatch, metrics):
    """A probe that gives `metrics(run's name, trial)`."""

    def measure(run, stored):
        return Reading(tuple(metrics(run.store.folder.name, stored.trial)))

    meter = Measure("meter", ("plan",), measure, probes=("meter",))
    monkeypatch.setattr(measures, "MEASURES", (meter,))


def with_tick_gap(gap_us):
    """Under a load, one pause begins 3 ms after a tick and leaves that gap."""

    def files(trial):
        pauses = [(301 * MS, (gap_us - 3_001) * US)] * (trial.condition == "long")
        return tick_files("systemtap", [simulate(pauses)], pauses)

    return files


@pytest.mark.parametrize(
    ("gap_us", "verdict"), [(8_900, "unjudged"), (9_300, "unsure"), (11_000, "fail")]
)
def test_one_trials_tick_gap_may_differ_by_a_period(make, gap_us, verdict):
    a, b = make("a", with_tick_gap(5_100), blocks=1), make("b", with_tick_gap(gap_us), blocks=1)
    rows = sa.compare(a, b, 0.1).table.set_index(["metric", "condition_b"])
    assert rows.verdict.fillna("unjudged")["tick_gap_max", "long"] == verdict


def test_one_outlier_in_a_does_not_hide_a_far_longer_maximum(make, monkeypatch):
    def maxima(name, trial):
        most = {"a": (30, 90, 400), "b": (5_000, 5_010, 5_020)}[name][trial.block - 1]
        return [Metric(f"cpu{n}_max", most, "us", "lower", "max") for n in range(8)]

    measuring(monkeypatch, maxima)
    a, b = (make(name, conditions=[]) for name in "ab")
    comparison = sa.compare(a, b, 0.1, tuple(f"cpu{n}_max" for n in range(8)))
    assert comparison.verdict == "fail"
    row = comparison.table.iloc[0]
    assert 1 < row["ci_low"] < row["ratio"] == 5_020 / 400 < row["ci_high"]


def test_many_noisy_figures_seldom_fail_two_like_runs(make, monkeypatch):
    """Judged one by one, twenty such figures would fail a third of these comparisons."""
    generator = random.Random(1)
    measuring(
        monkeypatch,
        lambda *_: [
            Metric(f"m{n}", generator.lognormvariate(0, 0.3), "us", "lower") for n in range(20)
        ],
    )
    a, b = (make(name, conditions=[]) for name in "ab")
    names = tuple(f"m{n}" for n in range(20))
    assert sum(sa.compare(a, b, 0.1, names).verdict == "fail" for _ in range(40)) <= 3


def test_tails_are_overlaid_on_log_axes(make):
    a, b = make("a", with_tick_gap(5_100), blocks=1), make("b", with_tick_gap(9_300), blocks=1)
    ax = sa.draw(sa.compare(a, b), "tails-ticks", axes())
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert {line.get_label(): line.get_xdata()[-1] for line in ax.lines} == {
        "A: baseline": 4_000,
        "B: baseline": 4_000,
        "A: long": 5_100,
        "B: long": 9_300,
    }


def axes():
    return figures.Figure().add_subplot()


def test_a_commands_metric_gets_no_allowance_for_its_name(make):
    def run(name, value):
        keys = {"pattern": "(.+)", "metric": "tick_gap_mean", "unit": "us", "better": "lower"}
        return make(
            name,
            lambda trial: {"stdout.txt": str(100 if trial.condition == "baseline" else value)},
            workloads=[COMMAND | keys],
            blocks=1,
        )

    assert sa.compare(run("a", 100), run("b", 3_000), 0.1).verdict == "fail"


def ticking(lacking=()):
    def files(trial):
        own = tick_files("systemtap", [simulate()])
        lost = {"ticks.bin": b""} if trial.index in lacking else {}
        return {name: own[name] for name in own if name.startswith("ticks")} | lost

    return files


@pytest.mark.parametrize("lacking", [range(1, 7), [4]], ids=["every trial", "one trial"])
def test_a_probes_lost_data_is_named_and_does_not_pass(make, compare, lacking):
    whole, lost = (
        make(name, ticking(some), probes=["ticks"]) for name, some in (("a", ()), ("b", lacking))
    )
    assert compare(whole, twin(whole, whole.with_name("c")), "--fail-above", "10%").exit_code == 0
    for first, second, letter in ((whole, lost, "B"), (lost, whole, "A")):
        result = compare(first, second, "--fail-above", "10%")
        assert result.exit_code == 4
        assert f"{letter} has no result for the probe ticks" in result.stderr
    assert sa.compare(whole, lost, 0.1, ("elapsed",)).verdict == "pass"


def test_a_probe_without_any_file_is_missed_only_where_it_was_planned(make):
    whole = make("a", ticking(), probes=["ticks"])
    assert sa.compare(whole, make("b"), 0.1).verdict == "pass"
    planned = make("c", probes=["ticks-ftrace"])
    assert sa.compare(whole, planned, 0.1).verdict == "incomplete"
    assert "probe ticks-ftrace left no data" in warnings(sa.load(planned))


def test_a_condition_is_missed_only_for_the_workloads_that_a_plan_gave_it(make):
    both = [COMMAND, COMMAND | {"label": "other", "run": ":"}]
    some = [LONG | {"workloads": ["other"]}]
    a, b = (make(name, workloads=both, conditions=some) for name in "ab")
    comparison = sa.compare(a, b, 0.1)
    assert (comparison.verdict, warnings(comparison)) == ("pass", "")
    narrowed = sa.compare(make("all", workloads=both), b, 0.1)
    assert narrowed.verdict == "incomplete"
    assert "B has no result for command under long" in warnings(narrowed)


def test_a_main_metric_that_one_side_no_longer_gives_does_not_pass(make, monkeypatch):
    def watts(name, trial):
        return [Metric(m, 9, "W", "lower") for m in ("pkg_power", "ram_power")[name == "b" :]]

    measuring(monkeypatch, watts)
    comparison = sa.compare(make("a", probes=["meter"]), make("b", probes=["meter"]), 0.1)
    assert comparison.verdict == "incomplete"
    assert "B has no result for pkg power" in warnings(comparison)


def test_a_fact_that_an_earlier_release_did_not_record_is_no_difference(make):
    tuned = EMULATED.model_copy(update={"rt_throttling": False, "kernel": "6.18"})
    old, new = make("old"), make("new", facts=tuned)
    assert list(sa.compare(old, new).facts["fact"]) == ["kernel", "rt_throttling"]
    manifest = json.loads((old / "manifest.json").read_text())
    for facts in manifest["facts"].values():
        del facts["rt_throttling"]
    (old / "manifest.json").write_text(json.dumps(manifest))
    assert list(sa.compare(old, new).facts["fact"]) == ["kernel"]

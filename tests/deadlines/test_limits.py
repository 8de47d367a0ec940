# SPDX-License-Identifier: MIT
"""Verdicts on limits, and the advice about loads, on runs whose latencies are known."""

import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import smiscope_analysis as sa
from smiscope_analysis.models.worst_phase import worst_response
from smiscope_analysis.report.wording import change
from smiscope_analysis.stats.intervals import Interval, share_at_most
from smiscope_analysis.text import supported
from smiscope_core.model import Facts, Result
from support.runs import plan_run, window

LOOP = {"name": "command", "run": "loop", "samples": "lat", "samples_unit": "us", "deadline": "1ms"}
QUIET = [200] * 1000


def load(duration, period="1s", **keys):
    return {"name": "it", "generator": "delay", "period": period, "duration": duration} | keys


def run_of(folder, loaded, limits=(), *, under=None, workload=LOOP, base=QUIET, **options):
    """`loaded` is the latencies under the load, or gives a block's, or its raw files."""

    def files(trial):
        own = loaded(trial.block) if callable(loaded) else loaded
        own = base if trial.condition == "baseline" else own
        return {"lat": "\n".join(map(str, own))} if isinstance(own, list) else own

    limits = [{"workload": "command"} | limit for limit in limits]
    keys = {"workloads": [workload], "conditions": [under or load("300us")], "limits": limits}
    return sa.load(plan_run(folder, files, noise=0, **keys, **options))


def verdict(run):
    """Of the limit that the plan states, which comes before the one that its deadline implies."""
    row = next(sa.limits(run).query("condition == 'it'").itertuples())
    return row.verdict if pd.isna(row.doubt) else row.doubt


P99, MOST = ({"metric": f"latency_{name}", "max": "1ms"} for name in ("p99", "max"))
NO_MISSES = {"metric": "deadline_misses", "max": 0}
CASES = {
    "at the limit": ([200] * 999 + [1000], MOST, "pass"),
    "just past it": ([200] * 999 + [1000.001], MOST, "fail"),
    "0.5% late": (([200] * 199 + [5000]) * 5, P99, "pass"),
    "as many in a row": ([200] * 995 + [5000] * 5, P99, "few samples"),
    "1% late": ([200] * 990 + [5000] * 10, P99, "few samples"),
    "over 1% late": ([200] * 989 + [5000] * 11, P99, "fail"),
    "one miss in one trial": (lambda b: [200, 1001 if b == 2 else 200], NO_MISSES, "fail"),
    "one bad trial": (lambda b: [200] * 980 + [5000 if b == 2 else 200] * 20, P99, "fail"),
    "near and noisy": (lambda b: [[400, 990, 990][b - 1]] * 1000, P99, "trials vary"),
    "too few for a p99": ([200] * 99, P99, "few samples"),
    "too few for a rate": (QUIET, {"metric": "deadline_miss_rate", "max": 0.09}, "few samples"),
    "enough for a rate": (QUIET, {"metric": "deadline_miss_rate", "max": "0.1%"}, "pass"),
    "a failed trial": (
        lambda b: QUIET if b > 1 else Result(status="failed"),
        P99,
        "trials missing",
    ),
    "no trial": (lambda _: None, P99, "no figure"),
    "no pause": (lambda _: {"lat": "200"} | window(10**9), MOST, "no pause"),
    "a floor": (QUIET, {"metric": "latency_samples", "min": 1001}, "fail"),
    "a band": (QUIET, {"metric": "latency_samples", "min": 10, "max": 999}, "fail"),
}


@pytest.mark.parametrize("case", CASES)
def test_verdicts(tmp_path, case):
    latencies, limit, wanted = CASES[case]
    assert verdict(run_of(tmp_path, latencies, [limit])) == wanted


@pytest.mark.parametrize("limit", [MOST, NO_MISSES])
@pytest.mark.parametrize(("duration", "wanted"), [("790us", "pass"), ("810us", "worst phase")])
def test_trials_that_never_met_the_worst_phase_do_not_pass(tmp_path, limit, duration, wanted):
    assert verdict(run_of(tmp_path, QUIET, [limit], under=load(duration))) == wanted


@pytest.mark.parametrize(
    ("period", "wanted"), [("100ms", "worst phase"), ("100.3ms", "pass"), ("2s", "pass")]
)
def test_a_locked_load_could_hit_every_time(tmp_path, period, wanted):
    """Each pause would make one cycle of 10 ms late: a tenth of them, or 1 in 200."""
    locked = {"under": load("900us", period), "workload": LOOP | {"period": "10ms"}}
    assert verdict(run_of(tmp_path, QUIET, [P99], **locked)) == wanted


@given(st.integers(1, 60), st.integers(1, 12), st.integers(1, 12))
def test_the_worst_response_is_that_of_a_simulation_at_every_phase(work, pause, rest):
    def response(phase):
        now = done = 0
        while done < work:
            done += (now + phase) % (pause + rest) >= pause
            now += 1
        return now

    assert worst_response(work, pause, pause + rest) == max(map(response, range(pause + rest)))


@given(st.integers(0, 5), st.integers(6, 2000))
def test_the_bound_on_a_share_leaves_a_chance_of_one_in_twenty(seen, among):
    share = share_at_most(seen, among)
    terms = (math.comb(among, k) * share**k * (1 - share) ** (among - k) for k in range(seen + 1))
    assert sum(terms) == pytest.approx(0.05)


def test_the_page_opens_with_the_limits_and_says_what_no_misses_proves(tmp_path):
    late = [200] * 500 + [3000, 2000, 1001] + [200] * 496 + [1500]
    run = run_of(tmp_path, late, [NO_MISSES, P99], under=load("3ms", name="<b>=it"))
    page = sa.write_report(run).read_text()
    assert page.index("loads against limits") < page.index(">Findings<")
    assert "<b>" not in page
    table = pd.read_csv(tmp_path / "report/limits.csv")
    assert table[["limit", "value", "unit", "verdict"]].to_numpy().tolist() == [
        [0, 0, "count", "pass"],
        [1000, 200, "us", "pass"],
        [0, 4, "count", "fail"],
        [1000, 200, "us", "pass"],
    ]
    (finding,) = sa.findings(run, "deadlines")
    assert "12 of 3,000 cycles missed the deadline of 1 ms (0.4%)" in finding
    assert "up to 3 in a row" in finding
    assert f"under {100 * (1 - 0.05 ** (1 / 3000)):.3g}%" in finding
    assert not sa.charts(run, "throughput").keys() - {"throughput", "smi-count-command"}


def test_a_load_that_costs_no_speed_is_not_recommended_if_it_lengthens_the_tail(tmp_path):
    served = {"pattern": "([0-9]+)", "metric": "served", "unit": "op/s", "better": "higher"}
    p99 = {"pattern": "p99 (.*)", "metric": "wait_p99", "unit": "us", "better": "lower"}
    workload = {"name": "command", "run": "x", "metrics": [served | {"pattern": "ok (.*)"}, p99]}

    def files(trial):
        return {"stdout.txt": f"ok 1000\np99 {174 if trial.condition == 'it' else 100}\n"}

    run = sa.load(plan_run(tmp_path, files, workloads=[workload], conditions=[load("1ms")]))
    (finding,) = sa.findings(run, "effects")
    assert "past the tolerance of 5%: 99th-percentile wait rose from 100 us to 174 us" in finding


@pytest.mark.parametrize(("period", "recommended"), [("10ms", False), ("10.007ms", True)])
def test_a_locked_load_is_never_recommended(tmp_path, period, recommended):
    keys = {"under": load("100us", period), "workload": LOOP | {"period": "1ms"}}
    run = run_of(tmp_path, QUIET, **keys)
    assert ("is within the tolerance" in sa.findings(run, "effects")[0]) == recommended
    assert any(notice.code == "phase-locked" for notice in sa.notices(run)) != recommended


def test_a_closed_loop_quantile_is_labelled_and_passes_no_limit(tmp_path):
    files = {
        "stdout.txt": "Failed requests: 0\nRequests per second: 900\n",
        "percentiles.csv": "99,0.5\n100,0.9\n",
    }
    keys = {"workloads": [{"name": "http"}], "limits": [P99 | {"workload": "http"}]}
    run = sa.load(plan_run(tmp_path, lambda _: files, conditions=[load("1us")], **keys))
    assert verdict(run) == "closed loop"
    assert "latency_p99 (closed loop)" in set(sa.tables(run)["other-metrics"].Metric)
    assert any(notice.code == "closed-loop" for notice in sa.notices(run))


@pytest.mark.parametrize(
    ("a", "b", "wanted"),
    [
        ((0, 0, 0), (10, 10, 10), "fail"),
        ((0, 0, 0), (30, 0, 0), "unsure"),
        ((0,), (10,), "fail"),
        ((0, 0, 0), (1, 0, 0), "unsure"),
        ((5, 40, 9), (30, 8, 35), "unsure"),
        ((100, 101, 99), (104, 105, 106), "pass"),
        ((10, 10, 10), (0, 0, 0), "pass"),
    ],
)
def test_compare_fails_a_clear_rise_in_misses(tmp_path, a, b, wanted):
    def side(name, counts):
        def latencies(block):
            return [1001, 1000] * counts[block - 1] + [1000] * (1000 - 2 * counts[block - 1])

        return run_of(tmp_path / name, latencies, blocks=len(counts))

    comparison = sa.compare(side("a", a), side("b", b), 0.1)
    rows = comparison.table.set_index(["metric", "condition_b"])
    assert rows.verdict["deadline_misses", "it"] == wanted
    assert comparison.verdict == wanted


def test_longer_trials_may_have_more_misses(tmp_path):
    cycles = [1001] * 10 + [1000] * 990
    runs = (run_of(tmp_path / str(times), cycles * times) for times in (1, 5))
    assert sa.compare(*runs, 0.1, ("deadline_misses",)).verdict == "pass"


@pytest.mark.parametrize(
    ("ends", "texts"),
    [
        ((0.8998, 0.8989, 0.9007), ("-10.02%", "-10.11% to -9.93%")),
        ((0.8972, 0.8871, 0.9073), ("-10.3%", "-11.3% to -9.3%")),
        ((0.8972, 0.8313, 0.9684), ("-10%", "-17% to -3%")),
        ((38.24, 21.37, 68.41), ("x38", "x21 to x68")),
    ],
)
def test_a_change_has_the_digits_that_its_interval_supports(ends, texts):
    assert change(Interval(*ends), "ratio", "us") == texts


@given(st.floats(1e-6, 1e12), st.floats(1e-6, 1e12))
def test_rounding_stays_well_inside_the_margin_and_keeps_two_digits(value, margin):
    assert abs(supported(value, margin) - value) <= min(margin / 5, value / 19) + value * 1e-12


@pytest.mark.parametrize(("clock", "cpus"), [("exact", 2), ("exact", 1), ("real", 2)])
def test_several_cpus_on_the_exact_clock_get_a_warning(tmp_path, clock, cpus):
    run = run_of(tmp_path, QUIET, facts=Facts(platform="emulated", clock=clock, cpus=cpus))
    warned = any(notice.code == "emulated-cpus-take-turns" for notice in sa.notices(run))
    assert warned == ((clock, cpus) == ("exact", 2))

# SPDX-License-Identifier: MIT
import math
import re

import pytest

import smiscope_analysis as sa
from smiscope_analysis.report import effect_tables
from smiscope_analysis.stats import measures
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.measures import Measure
from smiscope_core.model import MS, SECOND, Metric, Quantile, Reading, Result, SmiscopeError
from support.runs import COMMAND, LONG, SHORT, ideal_window, plan_run, sham_of, window
from support.ticking import simulate, tick_files

STALL = LONG | {"name": "held", "generator": "stall"}


def printing(metric, unit, better="lower"):
    return COMMAND | {"pattern": "(.+)", "metric": metric, "unit": unit, "better": better}


def effects(folder, metric="elapsed"):
    table = sa.effects(sa.load(folder))
    return table[table["metric"] == metric].set_index("condition")


def warnings(folder):
    return " ".join(f"{notice.text} {notice.remedy}" for notice in sa.notices(sa.load(folder)))


def test_openssl_loses_the_time_in_smm(tmp_path):
    def files(trial):
        return {"stderr.txt": "+DT:sha512:2:16384\n+R:1000:sha512:2.0\n"}

    plan_run(tmp_path, files, workloads=[{"name": "openssl", "seconds": 2}])
    table = effects(tmp_path, "throughput")
    assert list(table.index) == ["baseline", "short", "long"]
    long = table.loc["long"]
    assert (long["unit"], long["better"], long["n"]) == ("B/s", "higher", 3)
    assert long["ratio"] == pytest.approx(long["value"] / long["baseline"])
    assert long["ci_low"] < 0.9 < long["ci_high"] < long["ci_low"] + 0.02
    assert (long["smi_count"], long["smm_fraction"]) == pytest.approx((2, 0.1))
    assert warnings(tmp_path) == ""


def test_one_block_claims_no_interval(tmp_path):
    table = effects(plan_run(tmp_path, blocks=1, conditions=[LONG]))
    assert table.loc["long", "ratio"] == pytest.approx(1 / 0.9, rel=0.01)
    assert table[["ci_low", "ci_high"]].isna().all(axis=None)
    assert "single-block" in [notice.code for notice in sa.notices(sa.load(tmp_path))]


def test_failed_unreadable_and_missing_trials_are_named_and_never_zero(tmp_path):
    endings = {2: Result(status="failed", error="It timed out."), 4: {"stdout.txt": ""}, 8: None}
    plan_run(
        tmp_path,
        lambda trial: endings.get(trial.index, {"stdout.txt": "7"}),
        workloads=[printing("score", "op/s", "higher")],
        conditions=[LONG],
        blocks=4,
    )
    long = effects(tmp_path, "score").loc["long"]
    assert (long["n"], long["value"], long["ratio"]) == (1, 7, 1)
    bad = sa.trials(sa.load(tmp_path)).query("status != 'ok'")
    assert dict(zip(bad["trial"], bad["status"], strict=True)) == {
        2: "failed",
        4: "failed",
        8: "not run",
    }
    assert bad["value"].isna().all()
    for words in ("Trial 2 (command, long) failed", "timed out", "matches nothing", "--resume"):
        assert words in warnings(tmp_path)


def test_a_load_without_a_finished_baseline_has_a_value_and_no_ratio(tmp_path):
    plan_run(tmp_path, lambda trial: {} if trial.condition == "long" else None, blocks=1)
    long = effects(tmp_path).loc["long"]
    assert long["value"] == pytest.approx(2, rel=0.01)
    assert math.isnan(long["ratio"])


def test_a_metric_that_can_be_zero_is_compared_by_differences(tmp_path):
    def files(trial):
        return {"stdout.txt": str(0 if trial.condition == "baseline" else 9 + trial.block)}

    plan_run(tmp_path, files, workloads=[printing("drops", "count")], conditions=[LONG])
    long = effects(tmp_path, "drops").loc["long"]
    assert (long["baseline"], long["value"], long["difference"]) == (0, 11, 11)
    assert long["difference_high"] - 11 == pytest.approx(4.303 / math.sqrt(3), rel=1e-3)
    assert long[["ratio", "ci_low"]].isna().all()


def test_a_maximum_is_the_largest_of_any_trial(tmp_path):
    def files(trial):
        return {"stdout.txt": "900" if trial.index == 4 else "10"}

    plan_run(tmp_path, files, workloads=[printing("wait_max", "us")], conditions=[LONG])
    long = effects(tmp_path, "wait_max").loc["long"]
    assert (long["value"], long["ratio"], long["summary"]) == (900, 90, "largest")


def test_a_measures_quantiles_are_pooled_and_its_faults_become_warnings(tmp_path, monkeypatch):
    def waits(stored):
        return Distribution.from_samples([1] * 7 + [50 if stored.trial.block == 1 else 1] * 3)

    def measure(run, stored):
        if stored.trial.index == 6:
            raise SmiscopeError("waits.txt is damaged.")
        return Reading(
            (Metric("wait_p80", waits(stored).quantile(0.8), "us", "lower", Quantile("wait", 0.8)),)
        )

    own = Measure("waits", ("plan",), measure, lambda run, stored: {"wait": waits(stored)})
    monkeypatch.setattr(measures, "MEASURES", (own,))
    plan_run(tmp_path, conditions=[LONG])
    table = effects(tmp_path, "wait_p80")
    assert list(table["value"]) == [1, 1]
    assert list(table["n"]) == [3, 2]
    assert set(table["summary"]) == {"pooled quantile"}
    assert "Trial 6 (command, long): waits.txt is damaged." in warnings(tmp_path)


@pytest.mark.parametrize(
    ("status", "words", "count"),
    [
        (window(2 * SECOND, 20, 200 * MS, smi_count=1050), "did not raise", 50),
        (window(2 * SECOND, 20, 200 * MS, smi_count=1005), "raised no SMI", 5),
        (window(2 * SECOND, 20, 200 * MS, missed=3), "missed periods", 20),
        (window(2 * SECOND, 20, 200 * MS, counted=False), "No SMI counter", 20),
        (window(2 * SECOND), "No injected pause", 0),
        (window(2 * SECOND, 20, 0, generator="chipset"), "length of the injected", 20),
    ],
)
def test_a_dose_that_is_not_the_planned_one_is_warned_of(tmp_path, status, words, count):
    plan_run(
        tmp_path, lambda t: status if t.condition == "long" else {}, conditions=[LONG], blocks=1
    )
    assert words in warnings(tmp_path)
    assert effects(tmp_path).loc["long", "smi_count"] == count


def test_without_a_counter_the_baselines_count_is_unknown(tmp_path):
    plan_run(tmp_path, lambda trial: window(SECOND, counted=False), conditions=[], blocks=1)
    assert math.isnan(effects(tmp_path).loc["baseline", "smi_count"])


def test_a_stall_is_never_called_an_smi(tmp_path):
    run = sa.load(plan_run(tmp_path, conditions=[STALL], blocks=2))
    held = effects(tmp_path).loc["held"]
    assert (held["smi_count"], held["fired"], held["generator"]) == (0, 2, "stall")
    assert "held (stall, not an SMI)" in list(sa.tables(run)["summary"]["Condition"])
    assert all("not SMIs" in text and "in SMM" not in text for text in sa.findings(run))
    assert sa.notices(run) == []


def test_a_peers_dose_is_measured_and_checked(tmp_path):
    def files(trial):
        loaded = window(2 * SECOND, 2, 200 * MS, missed=1)
        peer = ideal_window({}) if trial.condition == "baseline" else loaded
        return ideal_window({}) | {f"peer1/{name}": text for name, text in peer.items()}

    plan_run(tmp_path, files, conditions=[LONG | {"on": "peer"}], peers=["other"], blocks=2)
    long = effects(tmp_path).loc["long"]
    assert list(long[["smm_fraction", "peer_smm_fraction", "peer_smi_count"]]) == [0, 0.1, 2]
    assert "On the peer other: The driver missed" in warnings(tmp_path)
    assert "No injected pause" not in warnings(tmp_path)


def test_short_smis_that_cost_less_are_not_hidden_by_the_long_ones(tmp_path):
    def half_hidden(trial):
        return ideal_window(SHORT, cost=0.5) if trial.condition == "short" else {}

    (finding,) = sa.findings(sa.load(plan_run(tmp_path, half_hidden)), "throughput")
    loss = re.search(r"With 110 us SMIs it is ([0-9.]+)%", finding)[1]
    assert float(loss) == pytest.approx(0.5, abs=0.01)


def test_the_tolerance_picks_the_heaviest_bearable_load(tmp_path):
    plan_run(tmp_path, conditions=[LONG, SHORT])
    for tolerance, words in ((0.01, "No tested load"), (0.08, 'is "short"'), (0.2, 'is "long"')):
        assert words in sa.findings(sa.load(tmp_path, tolerance), "effects")[0]


def test_the_fit_finds_the_cost_of_one_smi(tmp_path):
    slower = SHORT | {"name": "slower", "period": "4ms"}
    plan_run(tmp_path, conditions=[SHORT, sham_of(SHORT), slower, sham_of(slower), LONG], cost=1.5)
    cost = sa.tables(sa.load(tmp_path))["smi-cost"].set_index("pauses")
    assert list(cost.index) == ["110 us SMIs", "100 ms SMIs"]
    short = cost.loc["110 us SMIs"]
    assert short["cost_low_us"] < 165 < short["cost_high_us"] < 175
    assert short["length_us"] == pytest.approx(110, rel=0.01)
    assert list(cost["loss_per_smm"]) == pytest.approx([1.5, 1.5], rel=0.03)


def test_trials_that_are_mostly_noise_are_warned_of_and_prove_no_tolerance(tmp_path):
    run = sa.load(plan_run(tmp_path, noise=0.3))
    assert "vary too much in elapsed time to show that any load" in sa.findings(run, "effects")[0]
    assert not sa.findings(run, "throughput")
    assert sa.notices(run)[0].code == "noisy-trials"


def test_a_few_targets_stand_side_by_side_in_a_sentence_each(tmp_path):
    def slower_on_b(trial):
        slower = (trial.target, trial.condition) == ("b", "short")
        return ideal_window(SHORT, cost=3) if slower else {}

    run = sa.load(plan_run(tmp_path, slower_on_b, targets=["a", "b", "c"]), tolerance=0.08)
    b, c = sa.findings(run, "targets")
    assert b.startswith('b against a: elapsed time of command under "short" is worse')
    assert c == "c against a: no main metric clearly differs by more than 8%."
    (joint,) = sa.findings(run, "effects")
    assert joint.endswith('"short" (110 us SMIs, 500 a second) on a and c; none on b.')
    (table,) = effect_tables.brief(run)
    assert list(table.shown()) == ["Condition", "a", "b", "c"]


def test_many_targets_are_ranked_worst_first_with_the_dead_last(tmp_path):
    def files(trial):
        return None if trial.target == "n2" else window((1 + (trial.target == "n4")) * SECOND)

    plan_run(tmp_path, files, targets=[f"n{n}" for n in range(1, 6)], conditions=[], blocks=1)
    ranking = sa.tables(sa.load(tmp_path))["ranking-command"]
    assert list(ranking["Target"]) == ["n4", "n1", "n3", "n5", "n2"]
    assert list(ranking["Value"]) == ["2 s", "1 s", "1 s", "1 s", "unknown"]
    assert list(ranking["number"]) == pytest.approx([2, 1, 1, 1, math.nan], nan_ok=True)
    assert list(ranking.iloc[-1][["Rank", "SMIs"]]) == ["", ""]


def test_two_targets_stand_side_by_side(tmp_path):
    def files(trial):
        return window((2 if trial.target == "rt" else 1) * SECOND + trial.block * MS)

    run = sa.load(plan_run(tmp_path, files, targets=["stock", "rt"], conditions=[], blocks=2))
    assert "rt against stock: elapsed time of command is worse" in sa.findings(run, "targets")[0]
    assert {"stock", "rt"} <= set(sa.tables(run)["targets"])
    row = sa.tables(run)["targets"].iloc[0]
    assert (row["stock"], row["rt"]) == ("1.001 s", "2.001 s, +99.9% (+99.2% to +101%)")
    numbers = row[["stock number", "rt number", "rt ratio"]]
    assert list(numbers) == pytest.approx([1.0015, 2.0015, 2.0015 / 1.0015])


def test_a_table_of_text_has_its_numbers_beside_it(tmp_path):
    run = sa.load(plan_run(tmp_path, conditions=[LONG], noise=0))
    long = sa.tables(run)["summary"].iloc[1]
    assert list(long)[:9] == [
        *("command", "elapsed", "long", "2 s", "+11.11%", "+11.11% to +11.11%", "2", "10%", 3)
    ]
    numbers = long[["number", "ratio", "ci_low", "smi_count", "smm_fraction"]]
    assert (list(numbers), long["unit"]) == (pytest.approx([2, 1 / 0.9, 1 / 0.9, 2, 0.1]), "s")


@pytest.mark.parametrize(
    ("name", "unit", "keys", "value", "summed"),
    [
        ("requests_per_min", "op/s", {}, 100, "geometric mean"),
        ("requests_max", "op/s", {}, 100, "geometric mean"),
        ("min", "count", {}, 350 / 3, "mean"),
        ("busy_time_per_min", "s", {}, 100, "geometric mean"),
        ("build_min", "s", {"scale": 60}, 6_000, "geometric mean"),
        ("wait_min", "us", {}, 50, "smallest"),
        ("max", "s", {}, 200, "largest"),
    ],
)
def test_only_a_commands_time_is_summed_up_by_its_name(tmp_path, name, unit, keys, value, summed):
    def files(trial):
        return {"stdout.txt": str(25 * 2**trial.block)}

    plan_run(tmp_path, files, workloads=[printing(name, unit) | keys], conditions=[LONG])
    long = effects(tmp_path, name).loc["long"]
    assert (long["value"], long["summary"]) == (pytest.approx(value), summed)


@pytest.mark.parametrize(
    ("name", "unit", "better", "speed"),
    [
        ("requests_per_min", "op/s", "higher", "requests per min"),
        ("rate_p50", "op/s", "higher", "median rate"),
        ("wait_p99", "us", "lower", "elapsed time"),
        ("wait_max", "us", "lower", "elapsed time"),
    ],
)
def test_a_rate_is_a_speed_whatever_its_name(tmp_path, name, unit, better, speed):
    plan_run(tmp_path, lambda t: {"stdout.txt": "7"}, workloads=[printing(name, unit, better)])
    assert f"trial's {speed}," in sa.charts(sa.load(tmp_path))["smi-count-command"].caption


def test_a_commands_metric_never_takes_a_probes_samples(tmp_path):
    def files(trial):
        return tick_files("systemtap", [simulate()]) | {"stdout.txt": "7"}

    plan_run(tmp_path, files, workloads=[printing("tick_gap_p99", "us")], conditions=[])
    assert effects(tmp_path, "tick_gap_p99").loc["baseline", "value"] == 7
    probes = effects(tmp_path, "ticks_tick_gap_p99").loc["baseline"]
    assert (probes["value"], probes["summary"]) == (4_000, "pooled quantile")

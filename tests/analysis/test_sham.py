# SPDX-License-Identifier: MIT
"""Effects net of the sham, on made-up runs whose truth is known."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import smiscope_analysis as sa
from smiscope_core.model import BASELINE, SECOND, Result
from support.runs import LONG, SHORT, plan_run, sham_of, sham_window, window

SMI_S, GENERATOR_S, RATE_HZ = 115e-6, 9e-6, 500
SHAM = sham_of(SHORT)
ASYNC = {"name": "async", "generator": "chipset", "period": "64ms", "duration": "30ms"}
BURST = {"name": "burst", "generator": "delay", "period": "1s", "duration": "5ms", "burst": 8}


def fixed_work(generator_s=GENERATOR_S, sham_rate_hz=RATE_HZ, seed=0):
    """Ten seconds of work, from which each SMI and each firing of the generator take their time."""
    chance = np.random.default_rng(seed)

    def files(trial):
        lost_s = {"short": SMI_S + generator_s, SHAM["name"]: generator_s}.get(trial.condition, 0)
        elapsed_s = 10 / (1 - RATE_HZ * lost_s) * chance.lognormal(0, 1e-4)
        elapsed_ns, fired = round(elapsed_s * SECOND), round(elapsed_s * RATE_HZ)
        if trial.condition == SHAM["name"]:
            return sham_window(elapsed_ns, round(elapsed_s * sham_rate_hz))
        return window(elapsed_ns, *((fired, round(fired * SMI_S * SECOND)) if lost_s else ()))

    return files


def speed_run(folder, files=None, conditions=(SHORT, SHAM), **options):
    return sa.load(plan_run(folder, files or fixed_work(), conditions=conditions, **options))


def test_the_cost_of_one_smi_leaves_out_the_generator(tmp_path):
    run = speed_run(tmp_path)
    (cost,) = sa.tables(run, "throughput")["smi-cost"].itertuples()
    assert (cost.cost_us, cost.generator_cost_us) == pytest.approx((115, 9), abs=0.3)
    rows = sa.effects(run).set_index("condition")
    assert rows.ratio["short"] == pytest.approx(1 / (1 - 0.062), rel=2e-4)
    assert rows.net_ratio["short"] == pytest.approx((1 - 0.0045) / (1 - 0.062), rel=2e-4)
    assert rows.net_ci_low["short"] < rows.net_ratio["short"] < rows.net_ci_high["short"]
    assert rows.net_ratio.drop("short").isna().all()
    effect, throughput = sa.findings(run, "effects", "throughput")
    assert "with the sham to" in effect
    assert "own share (+0.4" in effect
    assert "is subtracted" in throughput
    assert not sa.notices(run)
    for name in sa.charts(run, "throughput"):
        labels = sa.draw(run, name, Figure().add_subplot()).get_legend_handles_labels()[1]
        assert "the generator alone (sham)" in labels


def test_the_net_interval_covers_the_truth(tmp_path):
    truth, covered = (1 - 0.0045) / (1 - 0.062), 0
    for seed in range(40):
        row = sa.effects(speed_run(tmp_path / str(seed), fixed_work(seed=seed))).iloc[1]
        covered += row.net_ci_low <= truth <= row.net_ci_high
    assert covered >= 34  # A true 95% interval misses this once in 300 seeds.


def test_without_a_sham_the_ratios_stay_and_the_findings_say_what_they_include(tmp_path):
    def lost(trial):
        return Result(status="failed") if "sham" in trial.condition else fixed_work()(trial)

    for run in (
        speed_run(tmp_path / "none", conditions=[SHORT]),
        speed_run(tmp_path / "lost", lost),
        speed_run(tmp_path / "stopped", fixed_work(sham_rate_hz=100)),
    ):
        rows = sa.effects(run).set_index("condition")
        assert rows.ratio["short"] == pytest.approx(1 / (1 - 0.062), rel=2e-4)
        assert rows.net_ratio.isna().all()
        (cost,) = sa.tables(run, "throughput")["smi-cost"].itertuples()
        assert np.isnan(cost.cost_us)
        assert cost.with_generator_us == pytest.approx(124, abs=0.3)
        for finding in sa.findings(run, "effects", "throughput"):
            assert "includes the generator's" in finding
            assert "is subtracted" not in finding


def test_a_limit_is_judged_on_the_absolute_value(tmp_path):
    # Net of the sham, the work would take 10.61 s.
    limit = {"workload": "command", "metric": "elapsed", "max": "10.63s"}
    verdicts = sa.limits(speed_run(tmp_path, limits=[limit])).set_index("condition").verdict
    assert dict(verdicts) == {BASELINE: "pass", "short": "fail", "short (sham)": "pass"}


def test_a_load_is_not_called_tolerable_when_its_generator_could_hide_its_effect(tmp_path):
    folder = plan_run(tmp_path, fixed_work(generator_s=400e-6), conditions=(SHORT, SHAM))
    (finding,) = sa.findings(sa.load(folder, tolerance=0.1), "effects")
    assert "no load is shown to stay within 10%" in finding


def test_a_run_with_shams_compares_with_one_without(tmp_path):
    new, old = speed_run(tmp_path / "new"), speed_run(tmp_path / "old", conditions=[SHORT])
    for a, b in (new, old), (old, new):
        comparison = sa.compare(a, b, limit=0.01)
        assert (comparison.verdict, comparison.notices) == ("pass", [])


def idle_run(folder, table, kernel, wakeups=(0, 0), with_sham=True):
    """`kernel` has each CPU's C1 and C6 in percent, under the load and under its sham."""
    twin = sham_of(table)
    pause_ns = {"async": 30e6, "burst": 5e6, "long": 100e6, "short": 110e3}.get(table["name"], 0)
    fired = {"burst": 80, "long": 10, "short": 5000}.get(table["name"], 156)

    def snapshot(now_s, cpus, entries):
        lines = [f"now_ns: {now_s * SECOND}", f"time_of_day: {now_s}.0"]
        for cpu, percents in enumerate(cpus):
            for number, (name, percent) in enumerate(zip(("C1", "C6"), percents, strict=True)):
                state = f"/sys/devices/system/cpu/cpu{cpu}/cpuidle/state{number}"
                lines += [f"{state}/name:{name}", f"{state}/time:{round(percent * 1e5)}"]
                lines += [f"{state}/usage:{entries if (cpu, name) == (0, 'C6') else 0}"]
        return "\n".join(lines) + "\n"

    def files(trial):
        cpus, entries, own = [(0, 99)] * len(kernel[0]), 0, window(10 * SECOND)
        if trial.condition == table["name"]:
            own = window(10 * SECOND, fired, round(fired * pause_ns), generator=table["generator"])
            cpus, entries = kernel[0], wakeups[0]
        elif trial.condition == twin["name"]:
            cpus, entries, own = kernel[1], wakeups[1], sham_window(10 * SECOND, fired)
        log = "Time_Of_Day_Seconds\tCPU\tTSC_MHz\tIRQ\tSMI\n{0}.000000\t0\t250\t1\t0\n"
        return own | {
            "turbostat.txt": "".join(log.format(second) for second in range(100, 111)),
            "cpuidle-begin.txt": snapshot(100, [(0, 0)] * len(cpus), 0),
            "cpuidle-end.txt": snapshot(110, cpus, entries),
        }

    conditions = [table, twin] if with_sham else [table]
    idle = [{"name": "idle"}]
    return sa.load(
        plan_run(folder, files, workloads=idle, conditions=conditions, probes=["turbostat"])
    )


def residency(run, condition, state="c6"):
    rows = sa.effects(run).query("condition == @condition").set_index("metric").value
    return rows[f"cpuidle_{state}"], rows[f"cpuidle_{state}_without_smm"]


@pytest.mark.parametrize(
    ("table", "real", "sham", "true_c6"),
    [
        (ASYNC, [(0, 100)], [(0, 100)], 53.2),
        (ASYNC, [(0, 50)], [(0, 50)], 26.6),  # The CPU is busy for the other half.
        (LONG, [(0, 89)], [(0, 99)], 89),  # After MWAIT, the kernel has it right.
        (LONG, [(0, 99)], [(0, 99)], 89),  # After HLT, it counts the SMIs as sleep,
        (LONG, [(0, 94)], [(0, 99)], 89),  # or some of them.
        (LONG, [(0, 80)], [(0, 99)], 80),  # A loss beyond the time in SMM is kept.
        (LONG, [(0, 90), (0, 100)], [(0, 100), (0, 100)], 90),  # CPU 1 sleeps through each.
        (BURST, [(3.5, 95.5)], [(0, 99)], 95),  # Seven of the eight find the CPU in C1.
    ],
)
def test_the_time_in_smm_is_taken_out_of_sleep_exactly_once(tmp_path, table, real, sham, true_c6):
    by_kernel, without_smm = residency(idle_run(tmp_path, table, (real, sham)), table["name"])
    assert by_kernel == pytest.approx(np.mean([c6 for _, c6 in real]))
    assert without_smm == pytest.approx(true_c6)


def test_residency_under_timer_driven_smis_is_unknown_without_a_sham(tmp_path):
    run = idle_run(tmp_path, LONG, ([(0, 99)], None), with_sham=False)
    assert residency(run, "long") == pytest.approx((99, np.nan), nan_ok=True)
    assert not sa.findings(run, "power")
    assert "sham-missing" in [notice.code for notice in sa.notices(run)]


def test_the_report_has_the_kernels_figure_and_the_wakeups_of_one_smi(tmp_path):
    run = idle_run(tmp_path, ASYNC, ([(0, 100)], [(0, 99)]), wakeups=(200 + 2 * 156, 200))
    row = sa.tables(run, "power")["power-net"].iloc[1]
    assert (row.kernel_percent, row.residency_percent) == pytest.approx((100, 53.2))
    assert (row.net_points, row.wakeups_per_smi) == pytest.approx((53.2 - 99, 2))
    assert any("reports 100.0% in that state, of which 53.2%" in f for f in sa.findings(run))
    marks = sa.draw(run, "power-wakeups-idle", Figure().add_subplot()).lines
    assert marks[1].get_xydata()[0] == pytest.approx((15.6, 31.2))
    assert marks[-1].get_xydata()[0] == pytest.approx((15.6, 20))


def test_a_state_that_the_generator_empties_is_neither_blamed_on_smis_nor_called_safe(tmp_path):
    run = idle_run(tmp_path, SHORT, ([(99, 0)], [(99, 0)]))
    row = sa.tables(run, "power")["power-net"].iloc[1]
    assert (row.masked, row.generator_points) == (True, -99)
    assert np.isnan(row.net_points)
    assert "the generator's timer takes residency" in sa.findings(run, "power")[0]
    assert "hidden" in sa.tables(run, "effects")["summary"]["Net change"].tolist()


def test_smis_of_unknown_length_have_wakeups_but_no_residency_without_smm(tmp_path):
    table = {"name": "untimed", "generator": "chipset", "period": "64ms"}
    run = idle_run(tmp_path, table, ([(0, 99)], [(0, 99)]), wakeups=(156, 0))
    row = sa.tables(run, "power")["power-net"].iloc[1]
    assert (row.smis_per_s, row.kernel_percent, row.wakeups_per_smi) == pytest.approx((15.6, 99, 1))
    assert np.isnan([row.residency_percent, row.net_points]).all()
    assert "sham-missing" not in [notice.code for notice in sa.notices(run)]

# SPDX-License-Identifier: MIT
"""The real turbostat and cyclictest, under real SMIs."""

import pytest

from smiscope_analysis import load
from smiscope_analysis.report.sections import power
from smiscope_analysis.stats.power import subjects
from smiscope_analysis.stats.trials import measured
from support.logs import values

CONDITION = """
[[conditions]]
name = "smi"
generator = "delay"
period = "{}"
duration = "{}"
sham = false
"""


def results(folder):
    trials = measured(load(folder))
    assert [one.error for one in trials] == [None] * len(trials)
    return {(one.trial.workload, one.trial.condition): one for one in trials}


@pytest.mark.vm
def test_turbostat_counts_the_smis_and_the_rest_is_called_unavailable(vm, run_plan):
    plan = 'blocks = 1\nprobes = ["turbostat"]\n[[workloads]]\nname = "idle"\nseconds = 2\n'
    folder = run_plan(plan + CONDITION.format("10ms", "100us"), vm())
    rates = {key[1]: values(one.readings["power"]) for key, one in results(folder).items()}
    assert rates["baseline"]["smis"] == 0
    assert rates["smi"]["smis"] == pytest.approx(100, abs=1)
    intervals = subjects(load(folder))[0].intervals.query("condition == 'smi'")
    assert len(intervals) >= 6
    assert intervals["smis"].between(24, 27).all(), "an interval lies outside the window"
    assert "busy" not in rates["smi"]
    (notice,) = power.section(load(folder)).notices
    assert "counters, the running frequency, power and the kernel's" in notice.text


@pytest.mark.full
@pytest.mark.vm
def test_cyclictest_meets_periodic_smis_and_measures_those_past_its_histogram(vm, run_plan):
    plan = 'blocks = 1\n[[workloads]]\nname = "cyclictest"\nseconds = 1\n'
    plan += CONDITION.format("16ms", "150us")
    plan += CONDITION.format("100ms", "5ms").replace('"smi"', '"long"')
    found = {
        k[1]: values(one.readings["workload"]) for k, one in results(run_plan(plan, vm())).items()
    }
    # Not the maxima: now and then the stock kernel holds a thread up for 300 us by itself.
    assert found["baseline"]["latency_p999"] < 100
    assert 120 < found["smi"]["latency_p999"] < 250
    assert 4700 < found["long"]["latency_p999"] <= found["long"]["latency_max"] < 5200
    assert "latency_overflows" not in found["long"]


@pytest.mark.full
@pytest.mark.vm("vm:cpus=2")
def test_cyclictest_under_stress_on_another_cpu(vm, run_plan):
    plan = 'blocks = 1\n[[workloads]]\nname = "cyclictest"\nseconds = 1\ninterval = "2003us"\n'
    machine = vm("vm:cpus=2")
    (one,) = results(run_plan(plan + "stress = true\nisolate = true\n", machine)).values()
    assert 100 < values(one.readings["workload"])["latency_samples"] <= 500
    assert "dispatching hogs" in one.stored.raw.text("stress-ng.txt")
    assert "stress-ng" not in machine.shell.run("cat /proc/[0-9]*/comm", check=False).text


@pytest.mark.full
@pytest.mark.vm("vm:kernel=rt")
def test_the_guests_own_hwlatdetect_runs(vm):
    done = vm("vm:kernel=rt").shell.run("hwlatdetect --duration=1 --threshold=10000", check=False)
    assert "SMIs during run: 0" in done.text, done.stderr

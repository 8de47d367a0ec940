# SPDX-License-Identifier: MIT
"""The workload `cyclictest` and the latency section, without a machine."""

import pytest
from matplotlib.figure import Figure
from pydantic import ValidationError

from smiscope_analysis import load
from smiscope_analysis.report.sections import latency
from smiscope_core.model import BASELINE, Facts, SmiscopeError
from smiscope_workloads.base import Site
from smiscope_workloads.cyclictest import Cyclictest
from support.jobs import EMULATED, run_script
from support.logs import HWLATDETECT, OSNOISE_TOP, TIMERLAT_HIST, cyclictest_histogram
from support.runs import SHORT, plan_run, simple_run

FOUR = Site(Facts(platform="hardware", cpus=4))
ISOLATED = Site(Facts(platform="hardware", cpus=4, isolated_cpus="2-3"))


def job(site, **keys):
    return Cyclictest(name="cyclictest", **keys).job(site)


@pytest.mark.parametrize(
    ("site", "keys", "place", "warning"),
    [
        (FOUR, {}, "--smp", ""),
        (FOUR, {"cpus": [1, 3]}, "--affinity=1,3 --threads=2 --priority", ""),
        (FOUR, {"isolate": True}, "--affinity=3 --threads=1 --mainaffinity=0,1,2", "isolcpus=3"),
        (ISOLATED, {}, "--affinity=2,3 --threads=2 --mainaffinity=0,1", ""),
        (ISOLATED, {"isolate": False}, "--affinity=0,1,2,3 --threads=4 --priority", ""),
        (EMULATED, {"isolate": True}, "--affinity=0 --threads=1 --priority", "vm:cpus=2"),
    ],
)
def test_places_the_threads(site, keys, place, warning):
    found = job(site, **keys)
    assert place in found.command
    assert [warning in notice.remedy for notice in found.notices] == [True] * bool(warning)


@pytest.mark.parametrize(
    "keys",
    [{"cpus": "3-1"}, {"cpus": "0; reboot"}, {"interval": "10us"}, {"stress": "yes"}],
)
def test_refuses_bad_keys(keys):
    with pytest.raises(ValidationError):
        job(FOUR, **keys)


def test_refuses_a_cpu_that_the_machine_lacks():
    with pytest.raises(SmiscopeError, match="no CPU 7"):
        job(FOUR, cpus="7")


def test_a_load_that_ends_early_fails_the_trial_and_its_options_stay_text(tmp_path):
    tools = {"stress-ng": 'echo "$@"', "cyclictest": "/bin/sleep 0.1", "sleep": "/bin/sleep 0.1"}
    ran = run_script(job(FOUR, stress="--cpu 1 $(id);").command, tmp_path, tools)
    assert ran.status == 1
    assert "stress-ng ended before" in ran.output.stderr
    assert "--cpu 1 $(id);" in ran.output.stderr


def planned(folder, interval):
    def files(trial):
        slow = trial.condition != BASELINE and trial.target == "b"
        return {"stdout.txt": cyclictest_histogram({5: 98}, [3000 + trial.block] * 2 * slow)}

    workloads = [{"name": "cyclictest", "interval": interval}]
    return load(plan_run(folder, files, workloads=workloads, conditions=[SHORT], targets="ab"))


def test_pools_blocks_and_sets_targets_side_by_side(tmp_path):
    run = planned(tmp_path, "311us")
    section = latency.section(run)
    table = section.tables[0].saved().set_index("Series")
    # Each of the six late samples stands for nine more wake-ups, so the 99th percentile of all
    # 354 is the fourth longest.
    assert list(table.loc["short, b", ["Samples", "99% (us)", "Most (us)"]]) == ["300", 3002, 3003]
    assert table.loc["short, b", "samples"] == 300
    assert "3.003 ms on b and 5 us on a" in section.findings[1]
    assert latency.tails(run)["cyclictest, short, b"].quantile(0.99) == 3002
    assert not section.notices
    ax = Figure().add_subplot()
    section.charts[-1].draw(ax)
    assert [steps.get_data().values.sum() for steps in ax.patches] == [294, 300 + 6 * 9]


def test_warns_when_the_periods_lock(tmp_path):
    (notice,) = latency.section(planned(tmp_path, "1ms")).notices
    assert "lock in phase" in notice.text


def test_imported_logs_of_each_kind_are_drawn(tmp_path):
    logs = (("hwlat", HWLATDETECT), ("rtla", TIMERLAT_HIST), ("rtla", OSNOISE_TOP))
    run = load(simple_run(tmp_path, "import", [(tool, {"log.txt": text}) for tool, text in logs]))
    section = latency.section(run)
    kinds = [chart.name.split("-")[1] for chart in section.charts]
    assert kinds == ["tail", "histogram", "timeline", "tail", "histogram", "maxima"]
    for chart in section.charts[2:]:
        chart.draw(ax := Figure().add_subplot())
        assert ax.has_data()
    assert "the longest gap was 131 us" in section.findings[0]
    assert latency.tails(run)["rtla, thread latency"].max_us == 480


def test_wide_buckets_are_drawn_as_wide_as_they_are(tmp_path):
    log = "Index CPU-000\n0 50\n20 49\n60 1\nover: 0\ncount: 100\nmin: 0\navg: 10\nmax: 60\n"
    section = latency.section(load(simple_run(tmp_path, "import", [("rtla", {"log.txt": log})])))
    section.charts[1].draw(ax := Figure().add_subplot())
    counts, edges, _ = ax.patches[0].get_data()
    assert (list(counts), list(edges)) == ([50, 0, 49, 0, 1], [0, 19, 20, 39, 60, 79])


def test_a_histogram_without_its_count_still_has_a_finding(tmp_path):
    log = "Index Thr-000\n3 50\n4 1\nover: 0\nmax: 4\n"
    section = latency.section(load(simple_run(tmp_path, "import", [("rtla", {"log.txt": log})])))
    assert "the longest thread latency was 4 us" in section.findings[0]

# SPDX-License-Identifier: MIT
"""The probe `smis` in a plan, on made-up trials whose pauses are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import smiscope_analysis as sa
from smiscope.plan.reading import check_plan
from smiscope_analysis.readers.smis_probe import monotonic_window
from smiscope_analysis.report.run_report import report_sections
from smiscope_analysis.stats.limits import checks
from smiscope_analysis.stats.trials import measured
from smiscope_core.model import MS, SECOND, US, Samples, SmiscopeError, Window
from smiscope_core.raw_files import RawFiles
from smiscope_workloads import deadlines
from support import spiking
from support.qualifying import NO_PAUSES, SECONDS, SERVER, START_NS, probe_files, stalls
from support.runs import plan_run
from support.sampler_output import OFFSET_NS

CONTROL = {"name": "control", "work": "200us", "deadline": "500us"}
COMMAND = {"name": "command", "run": "true", "samples": "out.csv", "deadline": "500us"}
LONG_SMIS = spiking.every(500 * MS + 37 * US, 5 * MS, SECONDS)
DUE_NS = np.arange(1, SECONDS * 1000 - 20) * MS


def latencies_us(smis, others=NO_PAUSES):
    """Returns those of a task that works for 200 us each millisecond, and never skips a cycle."""
    pauses = spiking.merged(smis, others, ([SECONDS * SECOND], [0]))
    ends = spiking.finished(DUE_NS, 200 * US, pauses)
    for cycle in range(1, len(ends)):
        if ends[cycle - 1] > DUE_NS[cycle]:
            ends[cycle] = spiking.finished(ends[cycle - 1 : cycle], 200 * US, pauses)[0]
    return (ends - DUE_NS) / US


def control_files(smis, others=NO_PAUSES, **probe):
    first_ns, last_ns = START_NS + DUE_NS[[0, -1]]
    return probe_files(smis, **probe) | {
        "stdout.txt": f"samples: {len(DUE_NS)}\nfirst_due_ns: {first_ns}\nlast_due_ns: {last_ns}\n",
        "latencies.txt": "latency_us\n" + "".join(f"{us}\n" for us in latencies_us(smis, others)),
    }


def probed(folder, files, workload=CONTROL, limits=()):
    limits = [{"workload": workload["name"]} | limit for limit in limits]
    options = {"workloads": [workload], "conditions": (), "probes": ["smis"], "facts": SERVER}
    return sa.load(plan_run(folder / "run", lambda _: files, blocks=1, limits=limits, **options))


def figures(run):
    return {metric.name: metric.value for _, metric in measured(run)[0].metrics()}


def test_misses_are_divided_by_cause_and_a_backlog_belongs_to_its_smi(tmp_path):
    run = probed(tmp_path, control_files(LONG_SMIS, stalls(5000, 1)))
    found = figures(run)
    assert found["late_by_smi"] == (latencies_us(LONG_SMIS) > 500).sum()
    assert found["late_not_smi"] == found["deadline_misses"] - found["late_by_smi"] > 0
    assert found["late_unsure"] == 0
    sections = report_sections(run)
    assert f"{found['late_by_smi']:.0f} came from SMIs" in sections["limits"].findings[0]
    assert (len(sections["smis"].charts), len(sections["smis"].tables)) == (2, 2)


def test_a_machines_own_smis_get_a_count_and_a_time_in_smm(tmp_path):
    run = probed(tmp_path, control_files(LONG_SMIS))
    row, found = sa.trials(run).iloc[0], figures(run)
    assert row["smi_count"] == row["own_smi_count"] == 16
    assert row["smm_fraction"] == pytest.approx(0.01, rel=0.1)
    assert found["smi_time_lost_low"] <= 1 <= found["smi_time_lost_high"]
    assert not measured(run)[0].notices


@pytest.mark.parametrize(
    ("smis", "recorded_s", "most", "verdict"),
    [
        (NO_PAUSES, SECONDS, 0, "pass"),
        (NO_PAUSES, SECONDS // 2, 0, "unsure"),
        (LONG_SMIS, SECONDS // 2, 0, "fail"),
    ],
)
def test_a_limit_cannot_pass_while_unsure_misses_could_break_it(
    tmp_path, smis, recorded_s, most, verdict
):
    files = control_files(smis, stalls(5000), recorded_s=recorded_s)
    (check,) = checks(probed(tmp_path, files, limits=[{"metric": "late_by_smi", "max": most}]))
    assert check.verdict == verdict
    assert check.doubt == ("unsure events" if verdict == "unsure" else None)


def test_a_recording_that_ended_early_gives_no_count(tmp_path):
    run = probed(tmp_path, control_files(LONG_SMIS, recorded_s=2))
    assert figures(run)["smi_count"] is None
    assert [notice.code for notice in measured(run)[0].notices] == ["smis-partly-recorded"]


def test_a_limit_on_the_time_in_smm_needs_the_whole_interval(tmp_path):
    found = figures(probed(tmp_path / "a", control_files(LONG_SMIS)))
    limit = {"metric": "smi_time_lost", "max": found["smi_time_lost_high"] - 1e-6}
    (check,) = checks(probed(tmp_path, control_files(LONG_SMIS), {"name": "control"}, [limit]))
    assert check.doubt == "wide interval"


@pytest.mark.parametrize("column", ["start", "end", "finished", "request"])
def test_a_command_gives_times_in_a_column(tmp_path, column):
    values_us = latencies_us(LONG_SMIS)
    times_ns = OFFSET_NS + START_NS + DUE_NS
    if column != "start":
        times_ns = times_ns + (values_us * US).astype(np.int64)
    rows = (
        f"{t // SECOND}.{t % SECOND:09},{us}\n" for t, us in zip(times_ns, values_us, strict=True)
    )
    files = probe_files(LONG_SMIS) | {"out.csv": f"{column},latency_us\n{''.join(rows)}"}
    run = probed(
        tmp_path, files, COMMAND | ({"samples_end": column} if column == "finished" else {})
    )
    expected = "late_unsure" if column == "request" else "late_by_smi"
    assert figures(run)[expected] == figures(run)["deadline_misses"] == (values_us > 500).sum()
    codes = [notice.code for notice in measured(run)[0].notices]
    assert codes == (["late-events-untimed"] if column == "request" else [])


@given(st.lists(st.integers(0, 20), min_size=1, max_size=30))
def test_the_worst_events_are_listed_and_the_rest_are_counted(values):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deadlines, "MIN_LATE_EVENTS", 2)
        patch.setattr(deadlines, "MAX_LATE_EVENTS", 5)
        events = deadlines.worst_events(Samples(values, 10), lambda number: number)
    assert [values[number] * US for number in events.due_ns] == events.latency_ns
    late = sum(ns > 10 * US for ns in events.latency_ns)
    assert late + events.unlisted == sum(value > 10 for value in values)
    rest = [value * US for number, value in enumerate(values) if number not in events.due_ns]
    assert events.unlisted_max_ns == max(rest, default=None)
    assert min(events.latency_ns) >= max(rest, default=0)


def test_the_drivers_window_is_moved_to_the_samplers_clock(tmp_path):
    (tmp_path / "smis-clocks.txt").write_text("7 5000 1000 0 9\n8 15100 11000 0 9\n")
    window = Window.between("now_ns: 2000\ntsc: 1", "now_ns: 10000\ntsc: 2")
    assert monotonic_window(RawFiles(tmp_path), window) == (6010, 14090)


def test_a_limit_on_the_causes_needs_the_probe_and_a_deadline():
    plan = {"workloads": [CONTROL], "limits": [{"metric": "late_by_smi", "max": 0}]}
    assert check_plan("p", plan | {"probes": ["smis"]}, "p").limits
    for faulty in (plan, plan | {"probes": ["smis"], "workloads": [{"name": "cyclictest"}]}):
        with pytest.raises(SmiscopeError, match=r'deadline and probes = \["smis"\]'):
            check_plan("p", faulty, "p")

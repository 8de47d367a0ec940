# SPDX-License-Identifier: MIT
"""What `run`, `budget`, `import` and `rimm check` need for a pass."""

import json
import math
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import smiscope_analysis as sa
from smiscope.cli.injection import read_trace
from smiscope.plan import read_plan
from smiscope.plan.schedule import place_longest_pause
from smiscope_analysis.stats.intervals import late_share_at_most
from smiscope_analysis.stats.samples import late_runs
from smiscope_core.model import MS, SECOND, Periodic, Samples, SmiscopeError
from smiscope_core.model.detection import GAPS
from smiscope_workloads.base import Output
from smiscope_workloads.command import Command
from smiscope_workloads.cyclictest import Cyclictest
from support import truths
from support.detections import gap, stream, train
from support.logs import HWLATDETECT, cyclictest_summary, turbostat_interval, values
from support.runs import EMULATED, LONG, plan_run, window
from support.truths import CYCLICTEST, JOB, LOOP, column, delivered, plan

DEADLINE = LOOP + 'deadline = "1ms"'
ONE_MISS = [200] * 999 + [1001]


def always(latencies, **keys):
    return lambda _, load: column(latencies) | delivered(load, **keys)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        (plan(DEADLINE), 3),
        (plan(DEADLINE, ("latency_p99", "5ms")), 3),
        (plan(DEADLINE, ("deadline_miss_rate", "1%")), 0),
        (plan(DEADLINE, ("deadline_misses", "1")), 0),
        (plan(LOOP), 0),
    ],
    ids=["alone", "beside another limit", "a rate allowed", "a miss allowed", "no deadline"],
)
def test_a_deadline_means_no_misses_unless_the_plan_limits_them(smiscope, text, status):
    assert smiscope.run(text, always(ONE_MISS)).status == status


def test_one_trial_past_the_limit_fails_whatever_the_mean(smiscope):
    def files(trial, load):
        return delivered(load, 900 if trial.block == 2 else 1)

    done = smiscope.run(plan(JOB, ("elapsed", "10s"), load=""), files)
    assert done.status == 3
    assert "in 1 of 3 trials, at worst 900 s" in done.text


@pytest.mark.parametrize(
    ("text", "files", "words"),
    [
        (
            plan(DEADLINE, load='period = "1s"\nduration = "50ms"'),
            always([200] * 99),
            "worst phase",
        ),
        (plan(DEADLINE), lambda *_: column([200]) | window(SECOND), "no pause fell"),
        (plan(DEADLINE), always([200], smi_count=1000), "counter shows 0 of 20 SMIs"),
        (plan(DEADLINE), always([200], share=0.1), "2 pauses came where at least 19"),
        (plan(JOB, ("elapsed", "10s"), blocks=1), always([200]), "three blocks"),
        (plan(LOOP, ("latency_p99", "1ms"), blocks=1), always([200] * 297 + [2000] * 3), "samples"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_too_little_evidence_is_status_4_with_the_reason(smiscope, text, files, words):
    done = smiscope.run(text, files, "--no-report")
    assert (done.status, words in done.text) == (4, True)


def test_the_machines_own_smis_lead_the_findings_and_their_time_is_unknown(smiscope):
    text = plan(LOOP, ("latency_max", "100us"), load="", blocks=1)
    run = sa.load(smiscope.run(text, always([1142], smi_count=1018)).run)
    first = sa.findings(run)[0]
    assert "18 SMIs of the machine's own" in first
    assert "injected" not in first
    row = sa.effects(run).iloc[0]
    assert (row["smi_count"], row["own_smi_count"], math.isnan(row["smm_fraction"])) == (
        18,
        18,
        True,
    )


@given(st.integers(400, 900_000), st.integers(50, 2000), st.integers(0, 999_999))
def test_cyclictest_figures_cover_every_wakeup_that_was_due(pause_us, interval_us, phase_us):
    load = Periodic.from_args(f"generator=delay period=1s duration={pause_us}us")
    recorded, due = truths.wakeups(load, 2, interval_us, phase_us)
    workload = Cyclictest(name="cyclictest", interval=f"{interval_us}us", deadline="200us")
    found = values(workload.parse(Output(truths.cyclictest_output(recorded), "", 2, lambda _: "")))
    # A pause at the very end also holds up wake-ups that were due after the last of these.
    after = np.arange(due[-1] - interval_us, 0, -interval_us)
    due = np.r_[due, after]
    assert found["deadline_misses"] == pytest.approx((due > 200).sum(), abs=0)
    assert found["deadline_miss_rate"] == pytest.approx(100 * (due > 200).mean(), rel=0.005)
    p99_us = np.quantile(due, 0.99, method="inverted_cdf")
    assert found["latency_p99"] == pytest.approx(p99_us, abs=interval_us)
    assert found["latency_mean"] == pytest.approx(due.mean(), abs=1, rel=0.005)
    assert found["latency_samples"] == len(recorded)


def test_a_budget_for_cyclictest_allows_no_long_freeze(smiscope):
    def files(_, load):
        output = truths.cyclictest_output(truths.wakeups(load)[0])
        return {"stdout.txt": output} | delivered(load)

    text = plan(CYCLICTEST, ("latency_p99", "200us"), load="")
    (row,) = smiscope.budget(text, files, "--period", "1s").json["budgets"]
    # A pause of 10 ms a second makes 1% late, and six of them leave a margin of doubt.
    assert 3000 < row["longest_ok_us"] < 10_200


@pytest.mark.parametrize(("size", "runs"), [(1, 30), (12, 9), (12, 3)])
def test_the_bound_on_the_miss_rate_holds_when_misses_come_in_runs(size, runs):
    rng, held = np.random.default_rng(size + runs), 0
    for _ in range(2000):
        late = np.repeat(rng.random(9000 // size) < runs * size / 9000, size)
        held += late_share_at_most(late_runs(Samples(late), 0.5), size) >= runs * size / 9000
    assert held >= 0.95 * 2000


def test_samples_without_a_unit_fail_a_new_trial_and_block_a_stored_one(tmp_path):
    keys = {"name": "command", "run": "x", "samples": "lat", "deadline": "1ms"}
    with pytest.raises(SmiscopeError, match="samples_unit"):
        Command(**keys).parse(Output("", "", 1, lambda name: "0.2\n7.5\n"))
    run = plan_run(tmp_path, lambda _: {"lat": "0.2\n7.5\n"}, workloads=[keys], conditions=[])
    assert list(sa.limits(sa.load(run)).doubt) == ["data missing"]


def test_the_first_trial_of_a_limited_replay_meets_the_longest_pause(tmp_path):
    rows = "".join(f"{n * 1_000_000},{9000 if n == 417 else 50}\n" for n in range(600))
    (tmp_path / "trace.csv").write_text(f"start_us,length_us\n{rows}")
    offsets = []
    for workload in (DEADLINE, LOOP):
        (tmp_path / "plan.toml").write_text(plan(workload, load='trace = "trace.csv"'))
        read, _ = read_plan(str(tmp_path / "plan.toml"), read_trace)
        load = place_longest_pause(read, read.conditions[0], read.workloads[0], 3).load
        offsets.append(load.for_trial(random.Random(1)).offset)
    assert 417 * SECOND - offsets[0] == pytest.approx(1500 * MS, rel=0.01)
    assert abs(417 * SECOND - offsets[1]) > 3 * SECOND


@pytest.mark.parametrize("source", ["folder", "table", "hwlat"])
def test_a_trace_with_guessed_lengths_passes_no_limit(with_pages, source):
    records = sorted([*train(200, 50_000, 100), gap(5_030_000, 9000, "unseen")], key=lambda g: g[1])
    path = with_pages.detect({GAPS: stream(records)}).run
    if source == "hwlat":
        (path := path / "hwlat.txt").write_text(HWLATDETECT)
    path = path / "report/pauses.csv" if source == "table" else path
    text = plan(LOOP, ("latency_max", "1s"), load=f"trace = {json.dumps(str(path))}")
    done = with_pages.run(text, lambda *_: column([200]) | window(SECOND, 9, 9 * MS), "--no-report")
    assert done.status == 4
    assert sa.limits(sa.load(done.run)).doubt.iloc[-1] == "data missing"


def test_no_load_is_called_tolerable_on_a_modelled_link(tmp_path):
    facts = EMULATED.model_copy(update={"link": "20 Mbit/s"})
    run = sa.load(plan_run(tmp_path, peers=["peer"], facts=facts, cost=0, conditions=[LONG]))
    (finding,) = sa.findings(run, "effects")
    assert "cannot show which load is tolerable" in finding


def test_ticks_that_linux_put_off_after_a_burst_are_put_down_to_smis():
    ticks = sa.tick_intervals(sa.load(sa.reference("guests")))
    worst = ticks.query("target == 'vm:guest=kvm' and condition == 'eight' and interval_us > 30e3")
    assert list(worst["verdict"]) == ["late_smi"] * 4


CLEAN = "hwlatdetect:  test duration 60 seconds\nLatency threshold: 10us\nSamples recorded: 0\n"


@pytest.mark.parametrize(
    ("log", "limit", "status"),
    [
        (cyclictest_summary(most=40), "40us", 0),
        (cyclictest_summary(most=41), "40us", 3),
        (cyclictest_summary(thread=1), "1ms", 4),
        (cyclictest_summary() + "# Break value: 900\n", "1ms", 4),
        (HWLATDETECT, "5us", 3),
        (CLEAN, "10us", 0),
        (CLEAN, "9us", 4),
        (CLEAN + "interrupted\n", "10us", 4),
        ("# tracer: hwlat\n# entries-in-buffer/entries-written: 0/0   #P:2\n", "1s", 4),
        (turbostat_interval(), "1s", 4),
    ],
    ids=range(10),
)
def test_import_judges_the_largest_latency_or_gap(smiscope, log, limit, status):
    word = {0: "pass", 3: "fail", 4: "unsure"}[status]
    done = smiscope.import_log(log, "--limit", limit, "--json", keep=True)
    assert (done.status, done.json[0]["verdict"]) == (status, word)
    assert done.json[0]["reason"] in sa.findings(sa.load(done.run))[0]
    assert smiscope.import_log(log, "--json").json[0]["verdict"] is None


def test_rimm_check_tells_of_a_failed_command_in_its_json(smiscope):
    done = smiscope.rimm_check("--during", "nosuch", files={"during-status.txt": "127\n"})
    assert (done.status, done.json["verdict"], done.json["changed"]) == (1, "unsure", [])
    assert "status 127" in done.json["error"]


def test_limits_csv_is_written_for_a_deadline_alone(with_pages):
    run = with_pages.run(plan(DEADLINE), always(ONE_MISS)).run
    assert list(pd.read_csv(run / "report/limits.csv").verdict) == ["fail", "fail"]


def test_a_pause_that_holds_every_thread_is_one_event():
    threads = [[10] * 99 + [1000, 500], [10] * 99 + [900]]
    workload = Cyclictest(name="cyclictest", interval="100us", deadline="200us")
    reading = workload.parse(Output(truths.cyclictest_output(*threads), "", 2, lambda _: ""))
    late = next(metric.events for metric in reading.metrics if metric.name == "deadline_misses")
    # The runs are 8 and 3 wake-ups long on one thread, and 7 on the other.
    assert (late.count, late.largest, late.variance) == (18, 15, 15**2 + 3**2)


def test_a_report_is_drawn_where_the_machine_has_smis_of_its_own(with_pages):
    def files(_, load):
        return delivered(load, 2.2 if load else 2, smi_count=1100)

    done = with_pages.run(plan(JOB), files)
    assert done.status == 0
    assert list(sa.effects(sa.load(done.run)).own_smi_count) == [100, 78]

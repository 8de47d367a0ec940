# SPDX-License-Identifier: MIT
"""Latencies under real SMIs, against what queueing alone predicts."""

import json

import pandas as pd
import pytest

import smiscope_analysis as sa
from support.cli import finish, start


def under(**durations):
    """Conditions of a duration and a period each, by name."""
    return "".join(
        f'[[conditions]]\nname = "{name}"\ngenerator = "delay"\n'
        f'duration = "{duration}"\nperiod = "{period}"\nsham = false\n'
        for name, (duration, period) in durations.items()
    )


def values(run):
    assert [result.error for _, result in run.outcomes if result.error] == []
    return sa.effects(run).set_index(["workload", "condition", "metric"]).value.sort_index()


@pytest.mark.vm
@pytest.mark.full
def test_requests_are_timed_from_when_they_were_due(vm, run_plan):
    plan = (
        'blocks = 1\nworkloads = [{ name = "http", rate = 200, deadline = "10ms", seconds = 4 }]\n'
    )
    plan += under(long=("30ms", "1s"), one=("20ms", "1s"), twenty=("1ms", "50ms"))
    figures = values(sa.load(run_plan(plan, vm())))["http"]
    print(figures.unstack("condition"))
    # Six requests fall due in a pause and wait 25 to 30 ms, 20 to 25 ms and so on. The worst 1% are
    # the first two of each pause, and four wait over 10 ms. Serving the backlog adds to both.
    backlog_us = 6 * figures["baseline", "latency_p50"]
    assert backlog_us < 5000
    assert 15_000 < figures["long", "latency_p99"] < 25_000 + backlog_us
    assert 1.75 <= figures["long", "deadline_miss_rate"] <= 2.5
    assert figures["baseline", "deadline_misses"] == 0
    assert figures["long", "latency_samples"] == 800
    assert figures["one", "latency_p99"] > 3 * figures["twenty", "latency_p99"]


@pytest.mark.full
@pytest.mark.vm
def test_a_rate_that_the_baseline_cannot_hold_is_named(vm, run_plan):
    plan = 'blocks = 1\nworkloads = [{ name = "http", rate = 100000, seconds = 1 }]'
    notices = sa.notices(sa.load(run_plan(plan, vm())))
    assert any(notice.code == "server-overloaded" for notice in notices)


@pytest.mark.full
@pytest.mark.vm
def test_a_control_loop_misses_what_its_slack_cannot_absorb(vm, run_plan):
    plan = 'blocks = 1\nworkloads = [{ name = "control", work = "200us", seconds = 2 }]\n'
    plan += under(short=("500us", "10ms"), long=("10ms", "250ms"))
    run = sa.load(run_plan(plan, vm()))
    figures = values(run)["control"]
    print(figures.unstack("condition"))
    usual_us = figures["baseline", "latency_p50"]
    assert 200 < usual_us < 240
    # The load is locked to the loop's period, and still the worst phase is met.
    assert figures["short", "latency_max"] == pytest.approx(usual_us + 500, abs=80)
    assert figures["short", "deadline_misses"] == figures["baseline", "deadline_misses"] == 0
    # After 10 ms the first cycle is 8.2 to 9.2 ms over, and each one gains 0.8 ms on that.
    assert figures["long", "longest_miss_run"] in (11, 12)
    pauses = sa.trials(run).query("condition == 'long'").fired.iloc[0]
    assert 11 * (pauses - 1) <= figures["long", "deadline_misses"] <= 12 * pauses


@pytest.mark.vm("own")
@pytest.mark.full
def test_a_users_program_breaks_its_limit(tmp_path):
    (tmp_path / "my data").mkdir()
    (tmp_path / "my data/count").write_text("served 42\n")
    (tmp_path / "loop.pl").write_text(
        "#!/usr/bin/perl\nuse Time::HiRes qw(time);\n$last = time;\n"
        'for (1..2000) { $n = 0; $n++ while $n < 500; printf "%.4f\\n", 1e3 * (time - $last); '
        "$last = time }\n"
    )
    (tmp_path / "loop.pl").chmod(0o755)
    (tmp_path / "plan.toml").write_text(f"""
        blocks = 1
        [[workloads]]
        name = "command"
        files = ["loop.pl", "my data"]
        run = "./loop.pl > cycles.txt; cat 'my data/count'"
        samples = "cycles.txt"
        samples_unit = "ms"
        deadline = "5ms"
        [[workloads.metrics]]
        metric = "served"
        pattern = 'served (.+)'
        unit = "count"
        better = "higher"
        [[limits]]
        metric = "latency_max"
        max = "5ms"
        {under(long=("10ms", "100ms"))}""")
    status, printed = finish(start("run", tmp_path / "plan.toml", "--out", tmp_path / "run"))
    assert status == 3
    assert printed.index("loads against limits") < printed.index("Limit broken")
    limits = pd.read_csv(tmp_path / "run/report/limits.csv").set_index(["metric", "condition"])
    assert dict(limits.loc["deadline_misses"].verdict) == {"baseline": "pass", "long": "fail"}
    limits = limits.loc["latency_max"]
    assert dict(limits.verdict) == {"baseline": "pass", "long": "fail"}
    assert 10_000 < limits.value["long"] < 11_500
    run = sa.load(tmp_path / "run")
    assert values(run)["command", "long", "served"] == 42
    assert len(sa.samples(run)) == 4000
    assert not list(tmp_path.glob("run/trials/*/raw/loop.pl"))


@pytest.mark.full
@pytest.mark.vm("own")
def test_the_budget_of_a_longest_gap_is_a_little_under_it(tmp_path):
    (tmp_path / "plan.toml").write_text(
        'workloads = [{ name = "gaps", seconds = 1 }]\n'
        'limits = [{ metric = "gap_max", max = "3.7ms" }]'
    )
    options = ("--period", "250ms", "--out", tmp_path / "run", "--json")
    status, printed = finish(start("budget", tmp_path / "plan.toml", *options))
    (row,) = json.loads(printed[printed.index("{\n") :])["budgets"]
    assert status == 0
    assert 3300 < row["longest_ok_us"] < 3700
    assert row["shortest_failing_us"] < 1.1 * row["longest_ok_us"]
    assert printed.count("Warming up") == 1
    assert (tmp_path / "run/report/figures/budget.png").exists()

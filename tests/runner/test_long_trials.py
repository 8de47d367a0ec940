# SPDX-License-Identifier: MIT
"""Long trials on the real cyclictest, ended in each way that one can end."""

import os
import signal

import pytest

import smiscope_analysis
from smiscope.run.follow import Follower
from smiscope_analysis.stats.limits import checks
from smiscope_analysis.stats.trials import WORKLOAD, measured
from smiscope_core.model import MS, SECOND, MachineLost
from smiscope_core.store import Store
from support.cli import finish, start, wait_for
from support.servers import as_servers, calm_down, keep_busy, wait_until_tidy

pytestmark = pytest.mark.vm

CYCLICTEST = """blocks = 1
[[workloads]]
name = "cyclictest"
seconds = 259200
deadline = "50ms"
stress = "--timer 1 --timer-freq 10"
"""
COMMAND = """blocks = 2
[[workloads]]
name = "command"
run = '''
echo time,latency_us > times.csv
while :; do echo 1,$(cat /run/latency) >> times.csv; sleep 0.2; done
'''
expected = "1h"
samples = "times.csv"
deadline = "1ms"
"""
RUNNING = "ps -e -o comm= | grep -E 'cyclictest|stress-ng|^control|smiscope-agent'; ls /dev/shm"
STALL = "echo start generator=stall period=1s duration=80ms timeout=3s > /proc/smidriver/control"


@pytest.fixture
def server(vm, tmp_path, monkeypatch):
    guest = vm()
    keep_busy(guest)
    with as_servers([guest], tmp_path, monkeypatch) as (link,):
        yield guest, link
    if guest.emulator.process.poll() is None:
        calm_down(guest)


def start_run(folder, plan, *options, hosts="node1"):
    """Returns the process once its trial has kept something."""
    (folder / "plan.toml").write_text(plan)
    words = ("run", folder / "plan.toml", "--out", folder / "run", "--no-report", *options)
    process = start(*words, "--target", f"ssh://{hosts}")
    wait_for(lambda: any(folder.glob("run/trials/*/partial.json")), process)
    return process


def first_trial(folder):
    run = smiscope_analysis.load(folder / "run")
    (trial,) = (one for one in measured(run) if one.status == "partial")
    return trial, [check.verdict for check in checks(run)]


def assert_tidy(guest):
    wait_until_tidy(guest)
    assert guest.shell.run(RUNNING, check=False).text == ""


@pytest.mark.parametrize("ending", [KeyboardInterrupt, MachineLost])
def test_nothing_is_left_running_with_or_without_the_clients_help(
    vm, run_plan, monkeypatch, ending
):
    """After MachineLost, as after `kill -9`, the target only sees its connection close."""
    guest, poll, kept = vm(), Follower.poll, []

    def poll_and_end(follower):
        poll(follower)
        if follower.stored.partial:
            kept.append(follower.stored)
            raise ending("cut")

    monkeypatch.setattr(Follower, "poll", poll_and_end)
    with pytest.raises(ending):
        run_plan(CYCLICTEST.partition("stress")[0], guest)
    assert_tidy(guest)
    assert kept[0].raw.has("outcome.txt") == (ending is KeyboardInterrupt)


@pytest.mark.full
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGKILL", "link"])
def test_each_ending_keeps_the_part_and_leaves_nothing_running(server, tmp_path, ending):
    guest, link = server
    # Several hosts are run by threads, which see no signal themselves.
    process = start_run(
        tmp_path, CYCLICTEST, hosts="node1,dead" if ending == "SIGTERM" else "node1"
    )
    assert "cyclictest" in guest.shell.run(RUNNING).text
    if ending == "link":
        link.cut(tell_server=True)
    else:
        os.killpg(process.pid, getattr(signal, ending))
    status, printed = finish(process)
    assert status == (-signal.SIGKILL if ending == "SIGKILL" else 1)
    assert "of 72:00:00" in printed
    assert_tidy(guest)
    trial, verdicts = first_trial(tmp_path)
    assert set(verdicts) == {"unsure"}
    assert trial.stored.raw.has("outcome.txt") == (ending in ("SIGINT", "SIGTERM"))
    assert trial.metric("latency_samples").value > 100
    assert ending == "SIGKILL" or "of 72:00:00, worst" in printed


@pytest.mark.full
def test_the_first_breach_stops_the_trial_and_has_its_time(server, tmp_path):
    guest, _ = server
    process = start_run(tmp_path, CYCLICTEST, "--stop-on-fail")
    before_s = float(guest.shell.run(f"cat /proc/uptime; {STALL}").text.split()[0])
    status, printed = finish(process)
    assert status == 3
    assert "stopped at the first latency past the limit" in printed
    assert_tidy(guest)
    trial, verdicts = first_trial(tmp_path)
    events = trial.readings[WORKLOAD].late_events
    pairs = zip(events.due_ns, events.latency_ns, strict=True)
    late_s = [due_ns / SECOND for due_ns, ns in pairs if 79 * MS < ns < 82 * MS]
    assert verdicts == ["fail"]
    assert late_s
    assert all(before_s < due_s < before_s + 4 for due_s in late_s)


@pytest.mark.full
def test_a_commands_first_breach_leaves_out_the_other_trials(server, tmp_path):
    guest, _ = server
    guest.shell.run("echo 40 > /run/latency")
    process = start_run(tmp_path, COMMAND, "--stop-on-fail")
    guest.shell.run("echo 4000 > /run/new; mv /run/new /run/latency")
    status, printed = finish(process)
    assert status == 3
    assert "worst 40 us" in printed
    assert_tidy(guest)
    assert first_trial(tmp_path)[0].metric("latency_max").value == 4000
    assert not Store.open(tmp_path / "run").trials()[1].started


@pytest.mark.full
def test_a_control_loop_that_is_killed_keeps_its_cycles(server, tmp_path):
    guest, _ = server
    process = start_run(tmp_path, 'blocks = 1\n[[workloads]]\nname = "control"\nseconds = 600')
    process.kill()
    finish(process)
    assert_tidy(guest)
    trial, verdicts = first_trial(tmp_path)
    assert verdicts != ["pass"]
    assert 200 <= trial.metric("latency_p50").value < 300
    assert 500 < trial.metric("latency_samples").value < 1000 * trial.dose.elapsed_s + 100


@pytest.mark.full
def test_a_followed_trial_that_runs_to_its_end_is_whole_and_passes(tmp_path, server):
    tables = (
        f'[[workloads]]\nname = "{name}"\nseconds = 3\n' for name in ("control", "cyclictest")
    )
    (tmp_path / "plan.toml").write_text("blocks = 1\n" + 'deadline = "50ms"\n'.join([*tables, ""]))
    words = ("run", tmp_path / "plan.toml", "--out", tmp_path / "run", "--no-report")
    assert finish(start(*words, "--target", "ssh://node1", "--stop-on-fail"))[0] == 0
    trials = {one.trial.workload: one for one in measured(smiscope_analysis.load(tmp_path / "run"))}
    assert trials["control"].metric("latency_samples").value == 3000
    assert trials["cyclictest"].readings[WORKLOAD].covered_s >= 3
    assert not any(one.stored.partial for one in trials.values())


@pytest.mark.full
def test_a_crash_keeps_the_breach_and_resuming_does_not_hide_it(server, boots, tmp_path):
    guest, link = server
    process = start_run(tmp_path, CYCLICTEST)
    try:
        guest.shell.run(STALL)
        wait_for(lambda: first_trial(tmp_path)[1] == ["fail"], process)
        guest.emulator.process.kill()
        guest.emulator.process.wait()
        link.cut()
        assert finish(process)[0] == 3
    finally:
        process.kill()
        boots.release()
    status, printed = finish(
        start("run", tmp_path / "plan.toml", "--out", tmp_path / "run", "--resume")
    )
    assert status == 3
    assert "kept and not repeated" in printed
    assert "partial" in (tmp_path / "run/report/index.html").read_text()

# SPDX-License-Identifier: MIT
"""Slurm's steps with root, in a guest whose slurmd tracks them by cgroups."""

import signal

import pytest

import smiscope_analysis as sa
from smiscope.session import open_session
from smiscope.session.driver import STATUS, read_status
from smiscope.targets import connect, parse_targets
from smiscope.targets.shell import terminating
from smiscope_core.model import SmiscopeError
from support.cli import finish, start, wait_for
from support.servers import keep_busy, leftovers
from support.slurm import as_user, in_guest

pytestmark = pytest.mark.vm

LOAD = "generator=delay period=100ms duration=1ms"
UNTIL_LOADED = f"until grep -qs 'state: running' {STATUS}; do sleep 0.2; done"
# An srun has a child of its own name, which outlives it to kill the step.
KILL_SRUNS = """for pid in $(pidof srun); do
    read -r _ _ _ parent _ < /proc/$pid/stat && read -r name < /proc/$parent/comm
    [ "$name" = srun ] || chosen="$chosen $pid"
done
kill -KILL $chosen"""
TRACING = "/sys/kernel/tracing"
PROBES = f"cat {TRACING}/kprobe_events; ls {TRACING}/instances"
PLAN = """
blocks = 1
probes = ["ticks-ftrace"]
[[workloads]]
name = "command"
run = "! grep -qs 'state: running' /proc/smidriver/status || [ -e /run/quick ] || sleep 300"
after = "touch /run/after-ran"
[[conditions]]
name = "long"
generator = "delay"
period = "100ms"
duration = "1ms"
sham = false
"""


@pytest.fixture(scope="module")
def cluster(vm, boots, tmp_path_factory):
    guest = vm()
    keep_busy(guest)
    with (
        pytest.MonkeyPatch.context() as patch,
        in_guest(guest, tmp_path_factory.mktemp("slurm"), patch) as job,
    ):
        yield guest, job
    boots.release()  # Other tests get a guest without Slurm's cgroups.


def once_loaded(guest, process, script=""):
    """The guest itself waits for the load, as its clock does not keep pace with ours."""
    with guest.shell.spawn(f"{UNTIL_LOADED}\nsleep 0.3\n{script}") as waiting, terminating(waiting):
        wait_for(lambda: waiting.poll() is not None, process, within_s=300)


def probes(guest):
    return guest.shell.run(PROBES, check=False).text


def test_a_killed_srun_leaves_a_load_that_stops_and_the_next_command_clears(cluster, tmp_path):
    guest, _ = cluster
    detect = ("detect", "--target", "slurm:", "--out")
    process = start(*detect, tmp_path / "killed", "--inject", LOAD, "--duration", "1h")
    once_loaded(guest, process, KILL_SRUNS)
    status, printed = finish(process)
    assert status in (1, 3)  # It fails, if the SMIs so far have arrived.
    assert "The connection to slurm://n1 was lost" in printed
    driver = read_status(guest.shell)
    assert (driver["state"], driver["stopped_by"]) == ("stopped", "lease")
    assert int(driver["fired"]) > 0
    assert "state: stopped" in guest.shell.run("cat /proc/smidriver/detector").text
    assert "smiscope_calls" in probes(guest)
    in_steps = "ps -eo cgroup:200,stat,args | grep '/step_[0-9]*/use[r]'"
    assert guest.shell.run(in_steps, check=False).text == ""

    status, _ = finish(start(*detect, tmp_path / "next", "--count-only", "--duration", "100ms"))
    assert status == 0
    assert (leftovers(guest), probes(guest)) == ("", "")


@pytest.mark.full
def test_a_run_cleans_up_after_ctrl_c_and_after_a_kill_and_resumes(cluster, tmp_path):
    guest, _ = cluster
    (tmp_path / "plan.toml").write_text(PLAN)
    run = ("run", tmp_path / "plan.toml", "--out", tmp_path / "run", "--no-report")
    process = start(*run, "--target", "slurm:")
    once_loaded(guest, process, "rm -f /run/after-ran")
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == 1
    assert (leftovers(guest), probes(guest)) == ("", "")
    guest.shell.run("rm /run/after-ran")  # The trial was not killed.

    process = start(*run, "--resume")
    once_loaded(guest, process, KILL_SRUNS)
    assert finish(process)[0] == 1
    assert "smiscope_ticks" in probes(guest)
    assert read_status(guest.shell)["stopped_by"] == "lease"

    guest.shell.run("touch /run/quick")
    assert finish(start(*run, "--resume"))[0] == 0
    assert (leftovers(guest), probes(guest)) == ("", "")
    assert [result.status for _, result in sa.load(tmp_path / "run").outcomes] == ["ok", "ok"]


@pytest.mark.full
def test_qualify_fails_a_node_whose_smis_break_the_limit(cluster, tmp_path):
    limit = ("--duration", "1s", "--limit", "500us", "--no-stress", "--inject", LOAD)
    status, printed = finish(start("qualify", "--target", "slurm:", *limit, "--out", tmp_path))
    assert status == 3
    assert "FAIL" in printed
    assert leftovers(cluster[0]) == ""


@pytest.mark.full
def test_a_daemon_of_the_setup_lasts_until_the_machine_is_released(cluster):
    guest, _ = cluster
    daemon, alive = (
        "setsid sleep 900 > /dev/null 2>&1 & echo $! > /run/daemon",
        "kill -0 $(cat /run/daemon)",
    )
    with connect(*parse_targets(["slurm:"]), print) as node, open_session(node, print) as session:
        session.shell.run(daemon)
        wait_for(lambda: guest.shell.run(alive, check=False).status, within_s=30)
        session.run_keeping_daemons(daemon)
        session.shell.run(alive)
        with pytest.raises(SmiscopeError, match="status 7:\n  no good"):
            session.run_keeping_daemons("echo no good; exit 7")
    wait_for(lambda: guest.shell.run(alive, check=False).status, within_s=30)


@pytest.mark.full
def test_a_cancelled_job_stops_the_load_at_once(cluster, tmp_path):
    """The time limit ends a job in the same way. This ends the allocation, so it comes last."""
    guest, job = cluster
    asked = ("--inject", LOAD, "--duration", "1h", "--out", tmp_path / "run")
    process = start("detect", "--target", "slurm:", *asked)
    once_loaded(guest, process)
    as_user(guest, f"scancel {job}")
    status, printed = finish(process)
    assert status in (1, 3)  # It fails, if the SMIs so far have arrived.
    assert "its job is cancelled" in printed
    assert "Killed" not in printed
    assert (leftovers(guest), probes(guest)) == ("", "")

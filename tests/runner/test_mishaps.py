# SPDX-License-Identifier: MIT
"""What befalls ssh targets and peers in mid-trial.

None of it may leave a load running or lose a finished trial, and the run must resume.
"""

import os
import re
import signal
from contextlib import ExitStack

import pytest

from smiscope.session.driver import read_status
from smiscope.targets import connect, parse_targets
from smiscope_core.store import Store
from support.cli import finish, start, wait_for
from support.servers import as_servers, calm_down, keep_busy, leftovers, wait_until_tidy

pytestmark = pytest.mark.vm

# The baseline comes first. The loaded trial waits for as long as /run/hold is there.
PLAN = """
blocks = 1
seed = 2
[[workloads]]
name = "command"
run = '''
if grep -q '^state: running' /proc/smidriver/status; then
    : > /run/waiting
    while [ -e /run/hold ]; do sleep 0.1; done
    sleep 0.3
fi
echo done
'''
[[conditions]]
name = "loaded"
on = "{side}"
generator = "delay"
period = "100ms"
duration = "1ms"
"""
LOST = "During trial 2 (command, loaded, block 1): The connection to ssh://node1 was lost."
FULL = "ssh://node{} cannot write to /var/lib/smiscope-work:\n.*No space left on device"
FILL = "fallocate -l 8G /var/filler; cat /dev/zero > /var/filler2; true"


def until_held(guest):
    guest.shell.run("until [ -e /run/waiting ]; do sleep 0.2; done", timeout_s=300)


class HeldRun:
    """A run on node1 that has finished one trial, and waits under load in the second."""

    def __init__(self, folder, guest, *peers):
        self.folder, self.guest = folder / "run", guest
        (folder / "plan.toml").write_text(PLAN.format(side="all" if peers else "target"))
        self.command = ("run", folder / "plan.toml", "--out", self.folder, "--no-report")
        guest.shell.run("rm -f /run/waiting; : > /run/hold")
        self.process = start(*self.command, "--target", "ssh://node1", *peers)
        wait_for((self.folder / "trials/0002/started.json").exists, self.process)
        until_held(guest)
        self.first = self._first_trial()

    def _first_trial(self):
        files = (self.folder / "trials/0001").rglob("*.*")
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}

    def let_go(self):
        self.guest.shell.run("rm -f /run/hold")

    def error(self):
        status, printed = finish(self.process)
        assert status == 1
        assert "--resume" in printed
        first, second = Store.open(self.folder).trials()
        assert (first.result.status, second.result) == ("ok", None)
        return printed

    def resume(self, meanwhile=lambda: None):
        process = start(*self.command, "--resume")
        meanwhile()
        status, printed = finish(process)
        assert status == 0
        assert "trial 2 (command, loaded, block 1) was cut short" in printed
        assert self._first_trial() == self.first
        windows = [stored.raw.window() for stored in Store.open(self.folder).trials()]
        assert windows[0].smi_count == 0
        assert windows[1].smi_count == windows[1].fired >= 3
        assert leftovers(self.guest) == ""


@pytest.fixture
def server(vm, tmp_path, monkeypatch):
    guest = vm()
    keep_busy(guest)
    with as_servers([guest], tmp_path, monkeypatch) as (link,):
        yield guest, link
    if guest.emulator.process.poll() is None:
        guest.shell.run("rm -f /run/hold /var/filler*")
        calm_down(guest)


@pytest.mark.full
def test_a_link_that_is_reset_and_comes_back_at_once(server, tmp_path):
    guest, link = server
    run = HeldRun(tmp_path, guest)
    link.cut(tell_server=True, stays_down=False)
    assert f"{LOST} ssh://node1 answers again and has not restarted" in run.error()
    wait_until_tidy(guest)
    run.let_go()
    run.resume()


@pytest.mark.parametrize("silent", [False, pytest.param(True, marks=pytest.mark.full)])
def test_resume_takes_over_from_a_trial_that_never_heard_of_the_cut(server, tmp_path, silent):
    guest, link = server
    run = HeldRun(tmp_path, guest)
    link.cut(tell_client=not silent)
    cause = "ssh://node1 has stopped answering" if silent else f"{LOST} ssh://node1 does not answer"
    assert cause in run.error()
    assert read_status(guest.shell)["state"] == "running"
    guest.shell.run("rm /run/waiting")
    link.up = True

    def let_the_repeat_go():
        until_held(guest)
        assert guest.shell.run("pgrep -cf '[w]ork/job.sh' -P $(pgrep -d, timeout)").text == "1\n"
        run.let_go()

    run.resume(let_the_repeat_go)


@pytest.mark.full
def test_a_target_that_reboots(server, boots, tmp_path):
    guest, link = server
    run = HeldRun(tmp_path, guest)
    try:
        guest.shell.run("sync")
        guest.emulator.qmp("set-action", {"reboot": "reset"})
        run.process.send_signal(signal.SIGSTOP)  # so that it looks only when the boot is over
        link.cut(tell_client=False, stays_down=False)  # A reset says no goodbye.
        guest.emulator.qmp("system_reset")
        wait_for(lambda: "smiscope: ready" in guest.console(), within_s=300)
        wait_for(guest.shell.is_alive, within_s=120)
        keep_busy(guest)
        link.cut(stays_down=False)  # The new kernel refuses the old connection.
        run.process.send_signal(signal.SIGCONT)
        assert f"{LOST} ssh://node1 has restarted." in run.error()
        assert leftovers(guest) == "/var/lib/smiscope-work\n"
        run.resume()
    finally:
        run.process.kill()
        boots.release()


def test_a_full_disk_stops_the_run_and_fails_no_trial(server, tmp_path):
    guest, _ = server
    run = HeldRun(tmp_path, guest)
    guest.shell.run(FILL)
    run.let_go()
    assert re.search(FULL.format(1), run.error())
    assert leftovers(guest) == ""
    guest.shell.run("rm /var/filler*")
    run.resume()


def test_a_trial_that_succeeds_on_a_disk_that_was_full_does_not_count(vm, run_plan):
    workload = f'name = "command"\nrun = "{FILL}"\nafter = "rm /var/filler*"'
    folder = run_plan(f"blocks = 1\n[[workloads]]\n{workload}", vm())
    (stored,) = Store.open(folder).trials()
    assert stored.result.status == "failed"
    assert "The disk filled up during the trial" in stored.result.error


@pytest.mark.parametrize("mishap", ["Ctrl-C", pytest.param("link", marks=pytest.mark.full)])
def test_an_interrupted_scan_blames_no_code(server, tmp_path, monkeypatch, mishap):
    guest, link = server
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    folder = tmp_path / "scan"
    command = ("scan", "--codes", "0x10-0x12", "--repeats", 20, "--out", folder)
    process = start(*command, "--target", "ssh://node1")
    wait_for(lambda: any(tmp_path.glob("state/smiscope/scan/*/0x11")), process)
    if mishap == "Ctrl-C":
        os.killpg(process.pid, signal.SIGINT)
    else:
        link.cut(stays_down=False)
    status, printed = finish(process)
    assert status == 1
    assert f"repeat this command with --out {folder}" in printed
    assert ("Interrupted" if mishap == "Ctrl-C" else "the link broke. The code 0x1") in printed
    assert not any(tmp_path.glob("state/smiscope/scan/*/0x*"))
    if mishap == "Ctrl-C":
        assert leftovers(guest) == ""
    first = (folder / "trials/0001/result.json").stat().st_mtime_ns

    assert finish(start(*command, "--target", "ssh://node1"))[0] == 0
    assert (folder / "trials/0001/result.json").stat().st_mtime_ns == first
    for stored in Store.open(folder).trials():
        assert len(stored.raw.text("events.txt").splitlines()) == 1 + 20
    assert leftovers(guest) == ""


@pytest.fixture
def switch_on():
    """Starts a further guest, which lasts until the test ends."""
    with ExitStack() as stack:

        def start_guest():
            guest = stack.enter_context(connect(*parse_targets(["vm"]), print))
            keep_busy(guest)
            return guest

        yield start_guest


@pytest.mark.full
@pytest.mark.pair
@pytest.mark.vm("own")
@pytest.mark.parametrize("victim", [1, 0], ids=["peer", "target"])
def test_one_of_two_machines_dies(switch_on, tmp_path, monkeypatch, victim):
    guests = [switch_on(), switch_on()]
    survivor, name = guests[1 - victim], f"ssh://node{victim + 1}"
    with monkeypatch.context() as patch, as_servers(guests, tmp_path, patch) as links:
        run = HeldRun(tmp_path, guests[0], "--peer", "ssh://node2")
        assert [read_status(guest.shell)["state"] for guest in guests] == ["running"] * 2
        links[victim].up = False
        guests[victim].emulator.process.terminate()
        # The target's job is never let go, as one that waits for a dead peer never ends.
        assert f"block 1): The connection to {name} was lost. {name} does not answer" in run.error()
        wait_until_tidy(survivor)

    guests[victim] = switch_on()
    run.guest = guests[0]
    run.let_go()
    with as_servers(guests, tmp_path, monkeypatch):
        run.resume()
    assert Store.open(run.folder).trials()[1].peer_raw(1).window().smi_count >= 1
    assert leftovers(guests[1]) == ""


@pytest.mark.full
@pytest.mark.pair
@pytest.mark.vm("own")
@pytest.mark.parametrize("mishap", ["link", "disk"])
def test_a_peer_loses_its_link_or_its_room(switch_on, tmp_path, monkeypatch, mishap):
    target, peer = switch_on(), switch_on()
    with as_servers([target, peer], tmp_path, monkeypatch) as (_, link):
        run = HeldRun(tmp_path, target, "--peer", "ssh://node2")
        if mishap == "link":
            link.cut(tell_server=True, stays_down=False)
            assert "ssh://node2 answers again and has not restarted" in run.error()
        else:
            peer.shell.run(FILL)
            run.let_go()
            assert re.search(FULL.format(2), run.error())
        wait_until_tidy(target)
        wait_until_tidy(peer)
        peer.shell.run("rm -f /var/filler*")
        run.let_go()
        run.resume()
    assert leftovers(peer) == ""


# The warm-up has neither option. The agent starts cyclictest for a long trial.
@pytest.mark.full
@pytest.mark.parametrize(("seconds", "option"), [(60, "--duration=60"), (600, "--secaligned")])
def test_a_killed_client_leaves_no_shared_memory_of_cyclictest(server, tmp_path, seconds, option):
    guest, _ = server
    running = f"pgrep -f '^cyclictest .*{option}' && ls /dev/shm/cyclictest*"
    (tmp_path / "plan.toml").write_text(f'[[workloads]]\nname = "cyclictest"\nseconds = {seconds}')
    words = ("run", tmp_path / "plan.toml", "--out", tmp_path / "run", "--target", "ssh://node1")
    process = start(*words)
    try:
        wait_for(lambda: not guest.shell.run(running, check=False).status, process, within_s=300)
    finally:
        process.kill()
    finish(process)
    wait_until_tidy(guest)
    assert guest.shell.run("ls /dev/shm").text == ""

# SPDX-License-Identifier: MIT
"""`ssh://` and `local`, with the VM standing in for somebody's server."""

import json
import shlex

import pytest

from smiscope.session.driver import read_status
from smiscope.targets.files import fetch, send
from smiscope_core.store import Store
from support.cli import finish, start, wait_for
from support.guest_python import PYTHON, install
from support.servers import SUDOERS, add_user, as_servers, calm_down, keep_busy, leftovers

SERVER = "vm:cpus=2,clock=real"

PLAN = """
blocks = {blocks}
[[workloads]]
name = "idle"
seconds = {seconds}
[[conditions]]
name = "long"
generator = "delay"
period = "500ms"
duration = "20ms"
"""
TYPE_ONCE = b"""import os, pty, sys
answers = [b"\\x03", b"secret\\n"]
def read(terminal):
    shown = os.read(terminal, 4096)
    if b"password for" in shown:
        os.write(terminal, answers.pop())
    return shown
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:], read)))
"""
"""Runs a command on a terminal. It types the password, and Ctrl-C if asked again."""


@pytest.fixture
def stranger(vm, tmp_path, monkeypatch, request):
    """`ssh://node1` has no module installed, unless the test's parameter says so."""
    guest = vm(*request.node.get_closest_marker("vm").args)
    keep = "cp" if getattr(request, "param", None) == "installed" else "mv"
    guest.shell.run(f"{keep} /etc/modprobe.d/smidriver.conf /root/")
    if exact := guest.name != SERVER:
        keep_busy(guest)
    with as_servers([guest], tmp_path, monkeypatch) as (relay,):
        yield guest, relay
    if exact:
        calm_down(guest)
    guest.shell.run("mv /root/smidriver.conf /etc/modprobe.d/")


# An emulated target takes minutes to compile the module.
@pytest.mark.parametrize(
    "stranger", ["installed", pytest.param("built", marks=pytest.mark.full)], indirect=True
)
@pytest.mark.vm(SERVER)
def test_a_cut_link_stops_the_driver_and_resume_finishes(stranger, tmp_path):
    guest, relay = stranger
    (tmp_path / "plan.toml").write_text(PLAN.format(blocks=1, seconds=6))
    command = ("run", tmp_path / "plan.toml", "--out", tmp_path / "run", "--no-report")
    process = start(*command, "--target", "ssh://node1,dead")
    wait_for(lambda: any((tmp_path / "run").glob("trials/*")), process)
    wait_for(lambda: read_status(guest.shell).get("state") == "running", process)
    relay.cut()
    status, printed = finish(process)
    assert status == 1
    assert "ssh://node1: During trial" in printed
    assert "Cannot log in to ssh://dead" in printed
    wait_for(lambda: read_status(guest.shell)["state"] == "stopped", within_s=30)

    relay.up = True
    assert finish(start(*command, "--resume", "--target", "ssh://node1"))[0] == 0
    trials = [s for s in Store.open(tmp_path / "run").trials() if s.trial.target == "ssh://node1"]
    counts = {stored.trial.condition: stored.raw.window().smi_count for stored in trials}
    assert counts["baseline"] == 0
    assert counts["long"] >= 12
    assert leftovers(guest) == ""


@pytest.mark.vm
@pytest.mark.full
def test_doctor_on_many_hosts(stranger):
    status, printed = finish(start("doctor", "--target", "ssh://dead,node1", "--json"))
    dead, alive = json.loads(printed)
    works = {check["name"]: (check["works"], check["detail"]) for check in alive["checks"]}
    assert works["smidriver"] == (True, "can be built")
    assert works["delay"][0] is True
    assert (status, dead["checks"]) == (1, [])
    assert "Cannot log in" in dead["error"]


@pytest.mark.vm
def test_a_login_without_sudo_is_refused(stranger, tmp_path):
    guest, _ = stranger
    add_user(guest, sudo=False)
    status, printed = finish(start("run", "quick", "--target=ssh://node1", "--out", tmp_path / "o"))
    assert status == 1
    assert "Measuring ssh://node1 needs root:\n  sudo: a password is required" in printed
    assert "sudo without a password" in printed
    assert not (tmp_path / "o").exists()
    assert leftovers(guest) == ""


def run_inside(guest, wheel, user, start="", seconds=1):
    """Runs a plan on `local` in the guest, into /tmp/local/run."""
    install(guest, wheel)
    guest.shell.run("rm -rf /tmp/local; mkdir -m 777 /tmp/local")
    plan = PLAN.format(blocks=1, seconds=seconds).encode()
    send(guest.shell, {"plan.toml": plan, "type.py": TYPE_ONCE}, "/tmp/local")
    command = f"{start} {PYTHON} -m smiscope run plan.toml --target local --out run --no-report"
    return guest.shell.run(f"cd /tmp/local && su {user} -c {shlex.quote(command)}", check=False)


@pytest.mark.vm
@pytest.mark.full
def test_local_without_sudo_is_refused(vm, wheel):
    add_user(vm(), sudo=False)
    done = run_inside(vm(), wheel, "guest")
    assert done.status == 1
    assert "needs root. Run as root, or set up sudo" in done.stderr
    assert "Traceback" not in done.stderr
    assert vm().shell.run("ls /tmp/local/run; rm -r /tmp/local").text == ""
    assert leftovers(vm()) == ""


@pytest.mark.vm(SERVER)
@pytest.mark.parametrize("user", [pytest.param("root", marks=pytest.mark.full), "guest"])
def test_local_inside_the_vm(vm, wheel, tmp_path, user):
    guest = vm(SERVER)
    add_user(guest)
    done = run_inside(guest, wheel, user)
    assert done.status == 0, done.stderr
    assert guest.shell.run("stat -c %U /tmp/local/run/trials/*/raw/*").text.split()[0] == user
    fetch(guest.shell, "/tmp/local/run", tmp_path / "run")
    store = Store.open(tmp_path / "run")
    windows = {stored.trial.condition: stored.raw.window() for stored in store.trials()}
    assert store.manifest.facts["local"].platform == "emulated"
    assert windows["long"].smi_count == windows["long"].fired >= 2
    assert leftovers(guest) == ""


@pytest.mark.full
@pytest.mark.vm(SERVER)
@pytest.mark.parametrize("minutes", ["0.05", "0"])
def test_a_run_outlasts_the_real_sudos_password(vm, wheel, minutes):
    guest = vm(SERVER)
    add_user(guest)
    rules = f"Defaults timestamp_timeout={minutes}, use_pty\nguest ALL=ALL"
    guest.shell.run(f"echo guest:secret | chpasswd -c SHA512; echo '{rules}' > {SUDOERS}")
    done = run_inside(guest, wheel, "guest", start="python3 type.py", seconds=4)
    assert (done.status, done.text.count("password for guest")) == (0, 1), done.text
    assert len(guest.shell.run("ls /tmp/local/run/trials/*/result.json").text.split()) == 2
    assert leftovers(guest) == ""
    wait_for(lambda: guest.shell.run("pgrep -f 'root-[h]elper'", check=False).status, within_s=20)

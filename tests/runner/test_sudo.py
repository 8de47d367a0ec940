# SPDX-License-Identifier: MIT
"""A user whose sudo asks for a password, with a stand-in for sudo."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from smiscope.targets import connect, local, parse_targets
from smiscope.targets.connection import connect_preferring_root
from smiscope.targets.names import LocalTarget
from smiscope.targets.shell import NeedsRoot, terminating
from support.cli import wait_for

LOCAL = LocalTarget("local")
SUDO = """#!/bin/sh
cd "${0%/*}"
while :; do case $1 in -n) silent=1 ;; -k) fresh=1 ;; *) break ;; esac; shift; done
if [ ! -e nopasswd ] && { [ "$fresh" ] || [ ! -e cached ]; }; then
    if [ "$silent" ] || ! rm password; then echo 'sudo: a password is required' >&2; exit 1; fi
    [ -e caches-nothing ] || : > cached
fi
SUDO_USER=someone exec "$@"
"""
"""The user types the password once, and is then away."""


@pytest.fixture
def sudo(tmp_path, monkeypatch):
    """The folder whose files steer the stand-in."""
    (tmp_path / "sudo").write_text(SUDO)
    (tmp_path / "sudo").chmod(0o755)
    (tmp_path / "password").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    yield tmp_path
    local._start_helper.cache_clear()


@pytest.fixture
def shell(sudo):
    with connect(LOCAL, print) as machine:
        yield machine.shell


@pytest.mark.parametrize("policy", ["caches", "caches-nothing", "nopasswd"])
def test_root_is_kept_once_sudo_has_forgotten_the_password(sudo, policy):
    (sudo / policy).touch()
    for _ in range(2):  # `budget` connects for each step.
        with connect(LOCAL, print) as machine:
            assert machine.shell.run("echo $SUDO_USER").text == "someone\n"
            (sudo / "cached").unlink(missing_ok=True)
            assert machine.shell.run("echo $SUDO_USER").text == "someone\n"


def test_a_refusal_comes_before_any_script(sudo):
    (sudo / "password").unlink()
    with pytest.raises(NeedsRoot, match="Run as root, or set up sudo"), connect(LOCAL, print):
        pass


@pytest.mark.parametrize(("cached", "user"), [(False, ""), (True, "someone")])
def test_without_leave_to_ask_only_a_cached_password_is_used(sudo, cached, user):
    if cached:
        (sudo / "cached").touch()
    with connect_preferring_root(LOCAL, print, may_ask=False) as machine:
        (sudo / "cached").unlink(missing_ok=True)
        assert machine.shell.run("echo $SUDO_USER").text == f"{user}\n"
    assert (sudo / "password").exists()


def test_a_script_has_its_streams_and_status_and_no_way_to_root(shell):
    script = f"cat; echo é >&2; ls /proc/self/fd; exit 42 #{'x' * 130_000}"
    done = shell.run(script, b"\0in\n", check=False)
    assert (done.stdout, done.stderr, done.status) == (b"\0in\n0\n1\n2\n3\n", "é\n", 42)
    assert shell.run("kill -KILL $$", check=False).status == 137


def test_a_script_that_is_ended_is_waited_for(shell):
    script = "trap 'sleep 0.2; echo tidied; exit 7' TERM; echo; while :; do sleep 0.05; done"
    with shell.spawn(script) as process:
        with terminating(process):
            shell.read_line(process)
        assert (process.returncode, process.stdout.read()) == (7, b"tidied\n")


def test_a_script_that_is_ended_while_it_is_sent_is_waited_for():
    size = 10_000_000  # This is more than a socket holds, so the requester is still sending.
    helper, control = socket.socketpair()
    client = f"""from smiscope.targets.root_helper import request
raise SystemExit(request({control.fileno()}, b"x" * {size}))"""
    argv = [sys.executable, "-c", client]
    with helper, control, subprocess.Popen(argv, pass_fds=[control.fileno()]) as process:
        *streams, descriptor = socket.recv_fds(helper, 1, 4)[1]
        for stream in streams:
            os.close(stream)
        process.terminate()
        with socket.socket(fileno=descriptor) as link, link.makefile("rb") as reader:
            assert (int(reader.readline()), len(reader.read())) == (size, size)
            link.send(bytes([7]))
    assert process.returncode == 7


def test_a_killed_smiscope_leaves_the_script_to_tidy_up_and_no_helper(sudo):
    script = "echo $PPID; read -r _; sleep 0.2; : > tidied"
    client = f"""import os
from smiscope.targets.local import LocalShell
os.geteuid = lambda: 1000
holder = LocalShell("local", as_root=True).spawn({f"cd {sudo}; {script}"!r})
print(holder.stdout.readline().decode(), flush=True)
input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", client], **pipes) as process:
        helper = Path(f"/proc/{int(process.stdout.readline())}/cwd")
        assert helper.exists()
        process.kill()
    wait_for(lambda: (sudo / "tidied").exists() and not helper.exists(), within_s=20)


def test_a_lost_helper_is_an_error_and_no_hang(shell):
    for script in ("kill -KILL $PPID", "true"):
        done = shell.run(script, check=False, timeout_s=20)
        assert (done.status, "no longer root" in done.stderr) == (1, True)


def test_over_ssh_a_password_cached_by_another_login_is_not_relied_on(sudo):
    (sudo / "ssh").write_text(
        """#!/bin/sh
        case " $*" in *' -O '*) exit ;; *' -G '*) exec echo hostname there ;; esac
        for command; do :; done
        exec sh -c "$command"
        """
    )
    (sudo / "id").write_text("#!/bin/sh\necho 1000")
    for name in ("ssh", "id", "cached"):
        (sudo / name).touch()
        (sudo / name).chmod(0o755)
    (target,) = parse_targets(["ssh://there"])
    with pytest.raises(NeedsRoot, match="sudo without a password"), connect(target, print):
        pass
    (sudo / "nopasswd").touch()
    with connect(target, print) as machine:
        assert machine.shell.run("echo $SUDO_USER").text == "someone\n"

# SPDX-License-Identifier: MIT
"""Logging in, with a stand-in for `ssh` that reaches no machine."""

import os
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from smiscope.targets import connect, fan_out, parse_targets, scratch
from smiscope.targets.local import ROOT_ENVIRONMENT, LocalShell
from smiscope.targets.ssh import SshShell
from smiscope_core.model import SmiscopeError

LOGIN_SHELLS = ("bash", "dash", "tcsh", "bsd-csh", "fish")
SPECIAL = st.sampled_from("'\"\\!\n$`%{*#~ c0")


class LoginShell(SshShell):
    """Hands the command to a login shell as sshd does."""

    def __init__(self, program, home):
        super().__init__(program, [], "nowhere", sudo=False)
        self._start = ["env", f"HOME={home}", program, "-c"]

    def argv(self, script):
        return [*self._start, super().argv(script)[-1]]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / ".local/share/fish/generated_completions").mkdir(parents=True)
    return folder


@pytest.fixture
def fake_ssh(tmp_path, monkeypatch):
    """Installs a stand-in whose login to $host is the given script."""

    def install(login):
        (tmp_path / "ssh").write_text(
            f"""#!/bin/sh
            cd {tmp_path}
            case " $*" in *' -O exit '*) exit ;; *' -G '*) exec echo hostname there ;; esac
            while [ "$1" != -- ]; do shift; done
            host=$2
            {login}
            echo 0
            """
        )
        (tmp_path / "ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return install


def log_in(target):
    with connect(target, print) as machine:
        return machine.address


@pytest.mark.parametrize("program", LOGIN_SHELLS)
@settings(max_examples=20)
@given(st.text(SPECIAL | st.characters(codec="utf-8", min_codepoint=1)))
@example("".join(map(chr, range(1, 256))) + "!! \\\n\\c '1")
@example("é'!\\\n" * 2000)
def test_every_login_shell_passes_the_script_on_unchanged(program, home, text):
    script = f"printf %s {shlex.quote(text)}\necho $# >&2; cat\nexit 42"
    done = LoginShell(program, home).run(script, b"input", check=False)
    assert (done.stdout, done.stderr, done.status) == (text.encode() + b"input", "0\n", 42)


@pytest.mark.parametrize("program", LOGIN_SHELLS)
def test_a_plans_longest_command_fits(program, home):
    text = random.Random(1).randbytes(50_000).hex("\n", 20)
    assert LoginShell(program, home).run(f"echo '{text}'").text == f"{text}\n"


def test_a_posix_login_shell_takes_all_that_an_argument_holds(home):
    shell = LoginShell("dash", home)
    room = 128 * 1024 - 1 - len(shlex.join(["sh", "-c", f"{ROOT_ENVIRONMENT}echo x"]))
    assert shell.run("echo x" + "!" * room).text == "x" + "!" * room + "\n"
    with pytest.raises(SmiscopeError, match=r"131,072 bytes.*in a file"):
        shell.run("echo x" + "!" * (room + 1))
    with pytest.raises(SmiscopeError, match="at most 131,071"):
        LocalShell("here", as_root=False).run("#" * 200_000)


def test_local_runs_nothing_when_sudo_refuses(tmp_path, monkeypatch):
    (tmp_path / "sudo").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    with pytest.raises(SmiscopeError, match=r"needs root\. Run as root, or set up sudo"):
        LocalShell("local", as_root=True).run(f": > {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


def test_a_jump_host_never_sees_ten_logins_at_once(fake_ssh):
    fake_ssh(
        """: > "login.$host"; set -- login.*
        sleep 0.2; rm "login.$host"
        [ $# -le 10 ] || { echo 'Connection closed by UNKNOWN port 65535' >&2; exit 255; }"""
    )
    results = fan_out(parse_targets(["ssh://node[01-64]"]), log_in)
    assert [str(result) for _, result in results] == ["there"] * 64


def test_dead_hosts_do_not_hold_up_the_logins(fake_ssh, monkeypatch):
    monkeypatch.setattr("smiscope.targets.ssh._LOGIN_SLOT_S", 0.1)
    fake_ssh(
        """case $host in
        dead*) timeout 20 sh -c 'until [ -e reached ]; do sleep 0.1; done' && echo late >&2
            exit 255 ;;
        *) : > reached ;;
        esac"""
    )
    *dead, (_, last) = fan_out(parse_targets(["ssh://dead[1-9]", "ssh://alive"]), log_in)
    assert last == "there"
    assert ["late" in str(error) for _, error in dead] == [True] * 9


def test_only_the_folders_of_a_killed_smiscope_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "PARENT", tmp_path)
    holder = f"""from smiscope.targets import scratch
scratch.PARENT = scratch.Path({str(tmp_path)!r})
with scratch.scratch_folder() as folder:
    print(folder, flush=True)
    input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", holder], **pipes) as process:
        theirs = Path(process.stdout.readline().strip())
        shutil.copytree(theirs, tmp_path / "elsewhere")
        (tmp_path / "smiscope-link").symlink_to("elsewhere")
        (tmp_path / "smiscope-notes").mkdir()
        with scratch.scratch_folder():
            assert theirs.exists()
        process.kill()
    with monkeypatch.context() as other_user:
        other_user.setattr("os.geteuid", lambda: os.getuid() + 1)
        with scratch.scratch_folder():
            assert theirs.exists()
    with scratch.scratch_folder():
        pass
    kept = {path.name for path in tmp_path.iterdir()}
    assert kept == {"elsewhere", "smiscope-link", "smiscope-notes"}
    assert any((tmp_path / "elsewhere").iterdir())

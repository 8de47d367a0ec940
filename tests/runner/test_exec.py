# SPDX-License-Identifier: MIT
"""`exec:COMMAND`, with small scripts for the command. They all lead to this machine."""

import shlex
import shutil
import sys
import time

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope.plan import read_plan
from smiscope.run.pending import new_run, resumed_run
from smiscope.targets import command, connect, parse_targets
from smiscope.targets.files import fetch, send
from smiscope.targets.shell import terminating
from smiscope_core.model import MachineLost, SmiscopeError
from support.cli import finish, start, wait_for

LIKE_KUBECTL = """echo 'Defaulted container "a"' >&2
"$@" || { status=$?; echo "command terminated with exit code $status" >&2; exit $status; }"""
LIKE_SSH = 'exec sh -c "$*"'
ON_A_TERMINAL = f"exec {sys.executable} -c 'import pty, sys; pty.spawn(sys.argv[1:])' \"$@\""


def typed(*texts):
    return parse_targets(texts, typed=True)


@pytest.fixture
def tool(tmp_path):
    def tool(script, arguments=""):
        (tmp_path / "tool").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "tool").chmod(0o755)
        return f"exec:{tmp_path}/tool {arguments}"

    return tool


def reach(text):
    return connect(*typed(text), print, as_root=False)


@pytest.mark.parametrize("script", [LIKE_KUBECTL, LIKE_SSH, '"$@"; exit 0'])
def test_a_script_keeps_its_text_its_streams_and_its_status(tool, tmp_path, script):
    text = "a  'b' \"c\" $d `e` \\n ! *"
    with reach(tool(script)) as machine:
        said = f"printf %s {shlex.quote(text)}"
        done = machine.shell.run(f"{said}; cat; {said} >&2; exit 3", b"\0\r\n", check=False)
        assert (done.status, done.text, done.stderr) == (3, f"{text}\0\r\n", text)
        send(machine.shell, {"all": bytes(range(256))}, f"{tmp_path}/there")
        fetch(machine.shell, f"{tmp_path}/there", tmp_path / "back")
    assert (tmp_path / "back/all").read_bytes() == bytes(range(256))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('exec "$@" < /dev/null', "does not pass standard input on. Add -i"),
        (ON_A_TERMINAL, "allocates a terminal.* Leave out -t"),
        ("echo the input device is not a TTY >&2; exit 1", "not a TTY\nLeave out -t"),
        ('echo Welcome; exec "$@"', "text of its own on standard output:\nWelcome"),
        ('"$@"; echo Goodbye', "text of its own on standard output:\nGoodbye"),
        ('exec "$@" 2>&1', "standard error"),
        ('echo "pod not found" >&2; exit 1', "Cannot reach .*: pod not found"),
        ("exit 0", "It ran nothing"),
    ],
)
def test_a_command_that_will_not_do_is_refused_with_the_fix(tool, script, message):
    with pytest.raises(SmiscopeError, match=message), reach(tool(script)):
        pass


@pytest.mark.full
@pytest.mark.parametrize(
    ("script", "message"),
    [("sleep 60", "did not answer"), ('{ cat; sleep 60; } | "$@"', "the end of standard input")],
)
def test_a_command_that_hangs_is_given_up(tool, monkeypatch, script, message):
    monkeypatch.setattr(command, "ANSWER_WITHIN_S", 2)
    # The second would wait as long for the first question, which needs no input.
    first = 'case $* in *joined) exec "$@" ;; esac\n' if "cat" in script else ""
    with pytest.raises(SmiscopeError, match=message), reach(tool(first + script)):
        pass


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exec:", "needs a command"),
        ("exec:tool 'hunter22", "open quote"),
        ("exec:TOKEN=hunter22 tool", "Put env before"),
        ("exec:kubectl --token=... exec", "replace each"),
        ("exec:no-such-program-anywhere hunter22", "not on the PATH"),
    ],
)
def test_bad_commands(text, message):
    with pytest.raises(SmiscopeError, match=message) as caught, reach(text):
        pass
    assert "hunter22" not in str(caught.value)


def test_a_failure_of_the_command_is_never_taken_for_the_scripts(tool):
    with reach(tool('shift 2; exec "$@"', "--token=hunter22 opensesame")) as machine:
        tool('echo "Unauthorized: $1 $2" >&2; exit 1')
        with pytest.raises(MachineLost, match=r"lost\. Unauthorized: --token=\.\.\. \.+$"):
            machine.shell.run("false", check=False)
        tool("exit 0")
        with pytest.raises(MachineLost):
            machine.shell.run("true")
        tool('shift 4; exec sh -c "$(echo "$1" | sed s/boot_id/uuid/)"')
        with pytest.raises(MachineLost, match="another machine"):
            machine.shell.run("true")


def test_ending_a_script_closes_its_input_and_waits_before_any_kill(tool, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "TIDY_WITHIN_S", 1)
    with reach(tool('exec "$@"')) as machine:
        tidy = machine.shell.spawn(f"echo; read -r _; sleep 0.2; touch {tmp_path}/tidied")
        deaf = machine.shell.spawn(f"echo; exec flock {tmp_path}/lock sleep 60")
        started = time.monotonic()
        for process in (tidy, deaf):
            with process, terminating(process):
                process.stdout.readline()
    assert (tmp_path / "tidied").exists()
    assert time.monotonic() - started < 30
    with reach(tool('exec "$@"')) as machine:
        machine.shell.run(f"flock -n {tmp_path}/lock true")


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("kubectl exec -i -n lab pod/a --", "kubectl exec -i -n lab pod/a --"),
        ("kubectl --token=hunter22 exec -i a --", "kubectl --token=... exec -i a --"),
        ("oc --token hunter22 exec -i a --", "oc --token ... exec -i a --"),
        ("oc exec -i a -- login hunter22", "oc exec -i a -- ..."),
        ("docker exec -i -e KEY=hunter22 box", "docker exec -i -e ... box"),
        ("docker exec -i -eKEY=hunter22 box", "docker exec -i ... box"),
        ("kubectl -s https://me:hunter22@api exec -i a --", "kubectl -s ... exec -i a --"),
        ("ssh me:hunter22@host", "ssh ..."),
        ("nsenter -t 1 -m -u", "nsenter -t 1 -m -u"),
        ("sshpass -p hunter22 ssh host", "sshpass ..."),
        ("env TOKEN=hunter22 kubectl exec -i a --", "env ..."),
    ],
)
def test_a_name_has_only_the_words_that_say_where_it_leads(given, name):
    (target,) = typed(f"exec:{given}")
    assert (target.name, target.argv) == (f"exec:{name}", tuple(given.split()))
    assert "hunter22" not in repr(target)


def test_commands_with_one_name_are_numbered_and_the_same_one_twice_is_refused():
    names = [target.name for target in typed("exec:hop a", "exec:hop b")]
    assert names == ["exec:hop ... (1)", "exec:hop ... (2)"]
    with pytest.raises(SmiscopeError, match="2 times"):
        typed("exec:hop a", "exec:hop a")


def test_neither_a_run_nor_a_plan_can_make_smiscope_run_a_command(tmp_path):
    plan, targets = read_plan("quick", None)[0], typed("exec:docker exec -i box")
    folder = new_run(plan, targets, []).store(tmp_path / "run").folder
    with pytest.raises(SmiscopeError, match="on the command line"):
        resumed_run(plan, folder, [], [])
    assert resumed_run(plan, folder, targets, []).targets == targets
    (tmp_path / "plan.toml").write_text('targets = ["exec:true"]\n[[workloads]]\nname = "idle"')
    done = CliRunner().invoke(main, ["run", str(tmp_path / "plan.toml"), "--dry-run"])
    assert "runs no command that a plan" in " ".join(done.output.split())


@pytest.mark.full
def test_detect_with_only_busybox_and_a_secret_that_reaches_no_file(tool, tmp_path):
    """A private PID namespace keeps smiscope from locking or changing this machine."""
    (tmp_path / "bin").mkdir()
    script = f"""echo "using $1" >&2; shift
        [ -e {tmp_path}/bin/sh ] || busybox --install -s {tmp_path}/bin
        exec {shutil.which("unshare")} --map-root-user --pid --fork --mount-proc \\
            env -i PATH={tmp_path}/bin "$@"
    """
    options = ("--without-module", "--no-causes", "--duration", "300ms", "--out", tmp_path / "run")
    process = start("detect", "--target", tool(script, "--token=hunter22"), *options)
    wait_for(lambda: process.poll() is not None, within_s=120)
    status, printed = finish(process)
    assert status != 1
    assert "hides the host's real-time tasks" in printed
    files = [path for path in (tmp_path / "run").rglob("*") if path.is_file()]
    assert {"gaps.txt", "index.html"} <= {path.name for path in files}
    assert not any(
        b"hunter22" in text for text in (printed.encode(), *(f.read_bytes() for f in files))
    )

# SPDX-License-Identifier: MIT
"""Reaches a machine through a local command that runs its arguments there, such as kubectl.

Such commands differ from ssh in three ways, which this module hides. They print messages of their
own, their exit status does not tell their failures from the script's, and some kill the script
when they are ended, so that it cannot clean up.
"""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock

from smiscope.targets.local import ROOT_ENVIRONMENT, SUDO_NEVER_ASKS
from smiscope.targets.scratch import scratch_folder
from smiscope.targets.shell import TRANSPORT_FAILED, NeedsRoot, Shell, Stream, raise_if_interrupted
from smiscope.targets.ssh import ANSWER_WITHIN_S, login_line
from smiscope_core.model import SmiscopeError, last_lines, parse_status
from smiscope_core.model.redaction import hidden_words, redact_output

TIDY_WITHIN_S = 45
"""A script whose input was closed gets this long to end, once its machine is no longer needed."""

_RELAY = Path(__file__).with_name("relay.sh")
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_FRAME = """read -r boot < {boot_file}
[ "$boot" = {boot_id} ] || {{ echo "It has restarted, or this is another machine." >&2; exit 1; }}
echo {mark} begin >&2
trap 'trap "" HUP TERM; {pass_signal_on}; exit 1' HUP TERM
exec 3<&0
sh -c {script} <&3 3<&- &
wait $!
echo "{mark} status $?" >&2"""
_SIGNAL_SCRIPT = "kill $!; wait"
_SIGNAL_STEP = "sleep 0.5; kill 0; wait; sleep 5"
"""Slurm may signal only a step's first process, and kills the rest as soon as that has ended.

If it has signalled them all, the first pause lets them begin to clean up. The second is for a
trial, which the lock's own step ends. A step has a process group to itself.
"""

_HELLO = "smiscope-hello"
_ARGUMENT_TEST = ("sh", "-c", f"true; echo {_HELLO}", "joined")
"""The last word is printed only if a shell parses the arguments again."""
_SURVEY = f"""echo {_HELLO}
echo {_HELLO} >&2
echo "user: $(id -u)"
echo "host: $(uname -n)"
echo "boot: $(cat {_BOOT_ID})"
[ "$(id -u)" = 0 ] || echo "sudo: $({SUDO_NEVER_ASKS} < /dev/null > /dev/null 2>&1 && echo yes)"
read -r line
echo "input: $line"
cat > /dev/null
echo "closed: yes"
"""
_NO_TERMINAL = "Leave out -t or --tty."


@dataclass(frozen=True)
class Transport:
    """This says how a command carries scripts to one machine."""

    argv: Sequence[str]
    advice: str
    """This ends the error when the command cannot reach the machine."""
    environment: Mapping[str, str] | None = None
    """The command gets this instead of smiscope's own environment."""
    prelude: str = ""
    """This shell code goes before every script."""
    joins_arguments: bool | None = None
    """This tells whether a shell parses the arguments again, as with ssh. None means unknown."""
    kills_daemons: bool = False
    usual_causes: str = ""
    """This ends the error when a script is cut short."""
    secrets: Sequence[str] = ()
    """These words of the command are kept out of its messages."""

    def command(self, script: str, *, sudo: bool = False) -> list[str]:
        if self.joins_arguments:
            return [*self.argv, login_line(script, sudo)]
        return [*self.argv, *(("sudo", "-n") if sudo else ()), "sh", "-c", script]

    def quote(self, said: bytes) -> str:
        """Returns the end of what the command printed, without the credentials it was given."""
        hidden = redact_output(said, shlex.join(self.argv), self.secrets)
        return last_lines(hidden.decode(errors="replace"), 5).strip()


class _Script(subprocess.Popen[bytes]):
    """Ending this only closes the script's input, as ending ssh does. Its shell reaps it later."""

    is_abandoned = False

    def terminate(self) -> None:
        if self.stdin:
            with suppress(OSError):
                self.stdin.close()
        if self.poll() is None:
            self.is_abandoned, self.returncode = True, -signal.SIGTERM

    def is_reaped(self) -> bool:
        if not self.is_abandoned:
            return self.returncode is not None
        self.is_abandoned = not os.waitpid(self.pid, os.WNOHANG)[0]
        return not self.is_abandoned


class CommandShell(Shell):
    def __init__(
        self, name: str, transport: Transport, found: Mapping[str, str], folder: Path, sudo: bool
    ) -> None:
        super().__init__(name)
        self.hostname = found["host"]
        self.kills_daemons = transport.kills_daemons
        self._transport = transport
        self._boot_id = found["boot"]
        self._sudo = sudo
        self._mark = f"smiscope-{secrets.token_hex(8)}"
        self._last_words = folder / "last-words"
        self._scripts: list[_Script] = []
        self._listing = Lock()

    def argv(self, script: str) -> list[str]:
        framed = _FRAME.format(
            boot_file=_BOOT_ID,
            boot_id=shlex.quote(self._boot_id),
            mark=self._mark,
            pass_signal_on=_SIGNAL_STEP if self.kills_daemons else _SIGNAL_SCRIPT,
            script=shlex.quote(ROOT_ENVIRONMENT + self._transport.prelude + script),
        )
        command = self._transport.command(framed, sudo=self._sudo)
        return ["sh", str(_RELAY), self._mark, str(self._last_words), *command]

    def start(
        self, argv: Sequence[str], stdin: Stream, stdout: Stream, stderr: Stream
    ) -> subprocess.Popen[bytes]:
        # Without a terminal, a command that wants a password fails instead of waiting.
        script = _Script(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=self._transport.environment,
            start_new_session=True,
        )
        with self._listing:
            self._scripts = [*self._unreaped(), script]
        return script

    def is_alive(self) -> bool:
        none = subprocess.DEVNULL
        argv, environment = self.argv("true"), self._transport.environment
        return _run_briefly(argv, environment, none, none, none) == 0

    def loss(self, status: int | None) -> str | None:
        if status != TRANSPORT_FAILED:
            return None
        said = b""
        with suppress(OSError):
            said = self._last_words.read_bytes()
        text = " ".join(self._transport.quote(said).split()).rstrip(".")
        parts = (text and f"{text}.", self._transport.usual_causes)
        return " ".join([f"The connection to {self.name} was lost.", *filter(None, parts)])

    def close(self) -> None:
        """Gives the scripts that are still running time to clean up, and then kills them."""
        deadline = time.monotonic() + TIDY_WITHIN_S
        with self._listing:
            for script in self._scripts:
                script.terminate()
            try:
                while self._unreaped() and time.monotonic() < deadline:
                    time.sleep(0.05)
            finally:
                for script in self._unreaped():
                    _kill_group(script.pid)
                    os.waitpid(script.pid, 0)
                self._scripts = []

    def _unreaped(self) -> list[_Script]:
        return [script for script in self._scripts if not script.is_reaped()]


def _kill_group(leader: int) -> None:
    """Ends a command and its children. The leader is not reaped yet, so its number is ours."""
    # srun needs SIGTERM, to end its step.
    for number, pause_s in ((signal.SIGTERM, 1), (signal.SIGKILL, 0)):
        with suppress(OSError):
            os.killpg(leader, number)
        time.sleep(pause_s)


def _run_briefly(
    argv: Sequence[str],
    environment: Mapping[str, str] | None,
    stdin: Stream,
    stdout: Stream,
    stderr: Stream,
) -> int | None:
    """Returns the exit status of a command that has nothing to clean up, or None if it hangs."""
    deadline = time.monotonic() + ANSWER_WITHIN_S
    with subprocess.Popen(
        argv, stdin=stdin, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
    ) as process:
        try:
            while process.poll() is None and time.monotonic() < deadline:
                raise_if_interrupted()
                time.sleep(0.02)
            return process.returncode
        finally:
            if process.returncode is None:
                _kill_group(process.pid)


def _greet(name: str, transport: Transport, argv: Sequence[str]) -> tuple[str, str]:
    """Returns the output and the errors of a script that begins by printing the greeting."""
    with ExitStack() as stack:
        source, stdout, stderr = (stack.enter_context(TemporaryFile()) for _ in range(3))
        source.write(f"{_HELLO}\n".encode())
        source.seek(0)
        status = _run_briefly(argv, transport.environment, source, stdout, stderr)
        stdout.seek(0)
        stderr.seek(0)
        output, errors = stdout.read(), stderr.read()
    before, greeting, after = output.rpartition(_HELLO.encode())
    if not greeting:
        silence = f"It did not answer in {ANSWER_WITHIN_S} s." if status is None else ""
        said = f"{transport.quote(output + errors)}\n{silence}".strip()
        advice = _NO_TERMINAL if "tty" in said.lower() else transport.advice
        raise SmiscopeError(f"Cannot reach {name}: {said or 'It ran nothing.'}\n{advice}")
    if b"\r\n" in after:
        raise SmiscopeError(f"{name} allocates a terminal, which would garble data. {_NO_TERMINAL}")
    if not output.startswith(greeting):
        raise _chatter_error(name, transport, output.partition(greeting)[0] or before)
    return output.removeprefix(greeting).decode(errors="replace"), errors.decode(errors="replace")


def _chatter_error(name: str, transport: Transport, text: bytes) -> SmiscopeError:
    return SmiscopeError(
        f"{name} prints text of its own on standard output:\n{transport.quote(text)}\n"
        "Silence it, with an option such as --quiet, or have it print on standard error."
    )


def _joins_arguments(name: str, transport: Transport) -> bool:
    printed = _greet(name, transport, [*transport.argv, *_ARGUMENT_TEST])[0]
    return printed.startswith(f" {_ARGUMENT_TEST[-1]}")


def _survey(name: str, transport: Transport) -> dict[str, str]:
    """Returns what the survey printed. Raises unless the three streams get through unchanged."""
    printed, errors = _greet(name, transport, transport.command(ROOT_ENVIRONMENT + _SURVEY))
    found = parse_status(printed)
    if found.get("input") != _HELLO:
        raise SmiscopeError(
            f"{name} does not pass standard input on. Add -i, as in `kubectl exec -i POD --` or "
            "`docker exec -i CONTAINER`."
        )
    _, closed, after = printed.partition("closed: yes\n")
    if not closed:
        raise SmiscopeError(
            f"{name} does not pass on the end of standard input, by which smiscope stops its "
            "scripts. Start a container that stays, and reach it by `kubectl exec -i` or the like."
        )
    if after:
        raise _chatter_error(name, transport, after.encode())
    if _HELLO not in errors:
        raise SmiscopeError(
            f"{name} does not pass standard error on by itself. Leave out any redirection of it, "
            "and -t or --tty."
        )
    if not (found.get("user", "").isdecimal() and found.get("host") and found.get("boot")):
        raise SmiscopeError(
            f"{name} lacks id, uname, cat or a mounted /proc. Use a Linux machine or an image "
            "that has at least busybox."
        )
    return found


@contextmanager
def open_command(name: str, transport: Transport, *, as_root: bool) -> Iterator[CommandShell]:
    """Tries the command out. Unless it gives root, `as_root` puts sudo before every script."""
    if not shutil.which(transport.argv[0]):
        raise SmiscopeError(
            f"Cannot reach {name}: its program is not on the PATH of this machine. Install it, "
            "or give its full path."
        )
    if transport.joins_arguments is None:
        transport = replace(transport, joins_arguments=_joins_arguments(name, transport))
    found = _survey(name, transport)
    sudo = as_root and found["user"] != "0"
    if sudo and not found.get("sudo"):
        raise NeedsRoot(
            f"Measuring {name} needs root. Allow this user sudo without a password there, or "
            "reach it as root. `smiscope detect` works without."
        )
    with scratch_folder() as folder:
        shell = CommandShell(name, transport, found, folder, sudo)
        try:
            yield shell
        finally:
            shell.close()


def exec_transport(argv: Sequence[str]) -> Transport:
    advice = "Make the command work without questions when `sh -c true` is put after it."
    return Transport(argv, advice, secrets=hidden_words(argv))

# SPDX-License-Identifier: MIT
"""Runs shell scripts, which is all that a machine is ever asked to do."""

import os
import selectors
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from tempfile import TemporaryFile
from threading import Event
from typing import IO

from smiscope_core.model import MachineLost, SmiscopeError, last_lines

Stream = IO[bytes] | int | None

QUIET_S = 30.0
"""After a command has taken this long, the machine is asked whether it is alive."""
_ASK_EVERY_S = 15.0
TRANSPORT_FAILED = 255
"""ssh and relay.sh exit with this status when they fail. Over ssh, a script may too."""
MAX_ARGUMENT_BYTES = 128 * 1024 - 1
"""This is Linux's MAX_ARG_STRLEN, less the final NUL. A script is one argument."""

interrupted: ContextVar[Event] = ContextVar("interrupted")
"""Worker threads get this event, as they never see a Ctrl-C themselves."""


class NeedsRoot(SmiscopeError):
    """The machine can be reached, but only as an ordinary user."""


def raise_if_interrupted() -> None:
    if (event := interrupted.get(None)) and event.is_set():
        raise KeyboardInterrupt


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Lets a worker thread finish its work after a Ctrl-C."""
    token = interrupted.set(Event())
    try:
        yield
    finally:
        interrupted.reset(token)


def _by_standard_input(script: str) -> tuple[str, bytes]:
    """Returns a short script that runs `script`, and the input that it must be given first.

    Arguments show in `ps` and in sudo's log, and standard input does not. The braces keep a text
    that arrives only in part from running at all.
    """
    text = os.fsencode(f"{{\n{script}\n}}")
    read = f"dd bs={len(text)} count=1 iflag=fullblock 2> /dev/null"
    return f'eval "$({read})"', text


@contextmanager
def terminating(process: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    """Terminates the child when the block ends, and kills it if that fails."""
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


@dataclass(frozen=True)
class ScriptResult:
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


class Shell(ABC):
    """Runs POSIX shell on one machine."""

    kills_daemons = False
    """This tells whether the processes that a script leaves are killed as it ends."""

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def argv(self, script: str) -> list[str]:
        """Returns the local command that runs `script` on the machine."""

    def pass_fds(self) -> tuple[int, ...]:
        """Returns the descriptors that the command of `argv` must inherit."""
        return ()

    def is_alive(self) -> bool:
        """Tells whether the machine still answers. It may take a while to find out."""
        return True

    def is_connected(self) -> bool:
        """Tells whether the connection that earlier commands used is still open."""
        return True

    def loss(self, status: int | None) -> str | None:
        """Says that the connection was lost, if that is why a script ended with this status."""
        if status == TRANSPORT_FAILED and not (self.is_connected() and self.is_alive()):
            return f"The connection to {self.name} was lost."
        return None

    def spawn(
        self,
        script: str,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
    ) -> subprocess.Popen[bytes]:
        """Starts a script, in its own process group so that Ctrl-C is ours to act on."""
        argv = self.argv(script)
        if (size := max(len(os.fsencode(word)) for word in argv)) > MAX_ARGUMENT_BYTES:
            raise SmiscopeError(
                f"The commands for {self.name} come to {size:,} bytes, and Linux passes on at most "
                f"{MAX_ARGUMENT_BYTES:,}. Put the long ones in a file on that machine."
            )
        return self.start(argv, stdin, stdout, stderr)

    def start(
        self, argv: Sequence[str], stdin: Stream, stdout: Stream, stderr: Stream
    ) -> subprocess.Popen[bytes]:
        """Starts a command that `argv` returned."""
        return subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=self.pass_fds(),
            process_group=0,
        )

    def spawn_private(
        self, script: str, stderr: Stream = subprocess.PIPE
    ) -> subprocess.Popen[bytes]:
        """Starts a script that may hold a secret. The rest of standard input is the script's."""
        loader, text = _by_standard_input(script)
        process = self.spawn(loader, stderr=stderr)
        assert process.stdin
        with suppress(BrokenPipeError):  # Its exit status tells why it has ended.
            os.write(process.stdin.fileno(), text)
        return process

    def wait(
        self,
        process: subprocess.Popen[bytes],
        timeout_s: float | None = None,
        quiet_s: float = QUIET_S,
        watch: Callable[[], None] = lambda: None,
    ) -> int:
        """Returns a spawned script's exit status. Nothing is sent to the machine for `quiet_s`.

        `watch` is called meanwhile, and may end the wait by raising.
        """

        def ended() -> bool:
            watch()
            return process.poll() is not None

        self._wait_until(ended, timeout_s, quiet_s)
        if loss := self.loss(process.returncode):
            raise MachineLost(loss)
        return process.returncode

    def read_line(
        self,
        process: subprocess.Popen[bytes],
        quiet_s: float = QUIET_S,
        watch: Callable[[], None] = lambda: None,
    ) -> str:
        """Returns the next line that a spawned script prints, or "" if it ends without one."""
        assert process.stdout

        def has_come() -> bool:
            watch()
            return bool(pipe.select(0))

        with selectors.DefaultSelector() as pipe:
            pipe.register(process.stdout, selectors.EVENT_READ)
            self._wait_until(has_come, None, quiet_s, pipe.select)
        return process.stdout.readline().decode(errors="replace")

    def read_reply(self, process: subprocess.Popen[bytes]) -> bytes:
        """Returns the one line, of any length, that a script was asked for, or b"" if it ends."""
        assert process.stdout
        descriptor, chunks = process.stdout.fileno(), []
        with selectors.DefaultSelector() as pipe:
            pipe.register(descriptor, selectors.EVENT_READ)
            while True:
                self._wait_until(lambda: bool(pipe.select(0)), None, QUIET_S, pipe.select)
                chunks.append(os.read(descriptor, 1 << 20))
                if not chunks[-1]:
                    return b""
                if chunks[-1].endswith(b"\n"):
                    return b"".join(chunks)

    def _wait_until(
        self,
        done: Callable[[], bool],
        timeout_s: float | None,
        quiet_s: float,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        started = time.monotonic()
        ask_at = started + quiet_s
        while not done():
            raise_if_interrupted()
            now = time.monotonic()
            if timeout_s and now - started > timeout_s:
                raise SmiscopeError(f"A command on {self.name} took over {timeout_s:.0f} s.")
            if now > ask_at:
                if not self.is_alive():
                    raise MachineLost(f"{self.name} has stopped answering.")
                ask_at = time.monotonic() + _ASK_EVERY_S
            # Ever fewer wake-ups, as this may be the machine that is being measured.
            sleep(min(max((now - started) / 20, 0.005), 1.0))

    def run(
        self,
        script: str,
        stdin: bytes = b"",
        *,
        private: bool = False,
        check: bool = True,
        timeout_s: float | None = None,
        quiet_s: float = QUIET_S,
        output: IO[bytes] | None = None,
        watch: Callable[[], None] = lambda: None,
    ) -> ScriptResult:
        """Runs a script to its end. With `output`, standard output goes to that file.

        A `private` script may hold a secret, as for `spawn_private`.
        """
        script, text = _by_standard_input(script) if private else (script, b"")
        with ExitStack() as stack:
            # Files, not pipes: a daemon that the script leaves would hold a pipe open.
            source, stdout, stderr = (stack.enter_context(TemporaryFile()) for _ in range(3))
            source.write(text + stdin)
            source.seek(0)
            process = self.spawn(script, source, output or stdout, stderr)
            status = self.wait(stack.enter_context(terminating(process)), timeout_s, quiet_s, watch)
            stdout.seek(0)
            stderr.seek(0)
            done = ScriptResult(status, stdout.read(), stderr.read().decode(errors="replace"))
        if check and status:
            tail = last_lines(f"{done.text}\n{done.stderr}")
            raise SmiscopeError(f"A command on {self.name} failed with status {status}:\n{tail}")
        return done

# SPDX-License-Identifier: MIT
"""Keeps a host's script in step with its guest's, and synchronises their clocks.

The scripts synchronise before the guest's timed window and after it. Each then runs the agent's
`clock`, and the client reads the two in turn. Nothing is sent in between.
"""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from smiscope import agent
from smiscope.run.script import Steps, trial_script
from smiscope.session import Session
from smiscope.targets import Shell
from smiscope.targets.shell import QUIET_S, terminating
from smiscope_core.raw_files import CLOCKS, CLOCKS_HEADER, RawFiles

_ROUNDS = 8


def clock_sync_script() -> str:
    """Returns shell that tells the client the time, over standard input and output."""
    return f'(\n{agent.prelude()}\nunpack_agent\nexec "$agent" clock\n)'


@dataclass(frozen=True)
class RunningScript:
    shell: Shell
    process: subprocess.Popen[bytes]

    def read_line(self, quiet_s: float = QUIET_S, watch: Callable[[], None] = lambda: None) -> str:
        """Returns its next line, which is empty if it has ended."""
        return self.shell.read_line(self.process, quiet_s, watch)

    def send(self, byte: bytes) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # `read_line` then finds that it has ended
            self.process.stdin.write(byte)
            self.process.stdin.flush()

    def resume(self) -> None:
        self.send(b"\n")


@contextmanager
def running_script(shell: Shell, script: str) -> Iterator[RunningScript]:
    """Starts a script, and ends it after the block. Raises MachineLost if its machine has gone."""
    process = shell.spawn_private(script, stderr=subprocess.DEVNULL)
    assert process.stdin
    with suppress(BrokenPipeError), process, terminating(process):
        yield RunningScript(shell, process)
        with suppress(BrokenPipeError):
            process.stdin.close()
        shell.wait(process)


@dataclass
class HostTrial:
    """The window of a host's trial encloses the guest's. If either script ends, both give up."""

    script: RunningScript
    readings: list[str] = field(default_factory=list)
    syncs: int = 0

    def begin(self, guest: RunningScript) -> bool:
        """Synchronises with the waiting guest, arms the host, and then lets the guest resume."""
        if not (self.script.read_line() and self._sync(guest) and self.script.read_line()):
            return False
        guest.resume()
        return True

    def disarm(self) -> None:
        self.script.resume()

    def end(self, guest: RunningScript) -> None:
        """Synchronises with the waiting guest for the second time, after `disarm`."""
        if self.script.read_line() and self._sync(guest):
            guest.resume()

    def save(self, raw: RawFiles) -> None:
        raw.path(CLOCKS).write_text("".join([f"{CLOCKS_HEADER}\n", *self.readings]))

    def _sync(self, guest: RunningScript) -> bool:
        self.syncs += 1
        for name, asked in [("guest", guest), ("host", self.script)] * _ROUNDS + [("guest", guest)]:
            asked.send(b"?")
            if not (answer := asked.read_line()):
                return False
            self.readings.append(f"{self.syncs} {name} {answer}")
        self.script.resume()
        return True


@contextmanager
def host_trial(session: Session, steps: Steps) -> Iterator[HostTrial]:
    """However the block is left, the load stops."""
    script = trial_script(steps, session.mark, clock_sync_script())
    with running_script(session.shell, script) as started:
        yield HostTrial(started)

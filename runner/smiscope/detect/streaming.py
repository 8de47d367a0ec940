# SPDX-License-Identifier: MIT
"""Runs a script of this folder on a machine, and yields its output as it comes."""

import os
import re
import selectors
import shlex
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen

from smiscope import agent
from smiscope.detect.request import Progress, Request
from smiscope.run.clock_sync import clock_sync_script
from smiscope.session import Session
from smiscope.session.driver import CONTROL, command_script, lease_script
from smiscope.session.during import during_functions, read_during, without_reports
from smiscope.targets import Shell
from smiscope.targets.shell import raise_if_interrupted, terminating
from smiscope_core.model import MachineLost, Notice, SmiscopeError, last_lines
from smiscope_core.raw_files import RawFiles

QUIET_S = 300.0
"""A machine that is silent for this much longer than expected is given up."""
_POLL_S = 0.25
_DETECTOR = "/proc/smidriver/detector"
_STEAL = re.compile(rb"steal:([ 0-9=]*)\n")

Handshake = Callable[[Popen[bytes]], None]


def script_file(name: str) -> str:
    return (Path(__file__).parent / name).read_text("utf-8")


def script_text(name: str, args: Sequence[str], prelude: str = "") -> str:
    return f"set -- {shlex.join(args)}\n{prelude}\n{script_file(name)}"


def detect_script(
    session: Session, args: Sequence[str], start_load: str = "", during: str | None = None
) -> str:
    """Returns detect.sh. `args` are `watch` and the detector's settings, or the agent's own."""
    starts = {CONTROL: start_load and f"{start_load}\n{lease_script('load')}"}
    prelude = during_functions(session, during)
    if args[0] == "watch":
        watch = command_script(f"start {args[1]}", _DETECTOR, _DETECTOR)
        starts[_DETECTOR] = f"{watch}\n{lease_script('detector')}"
    else:
        prelude += f"\n{agent.prelude()}"
        args = (*args, *agent.counter_options(session.facts))
    body = (f'{start}\nstarted="{file} $started"\n' for file, start in starts.items() if start)
    return script_text("detect.sh", args, f"{prelude}\nstart_driver() {{\n:\n{''.join(body)}}}")


def steal_in(stderr: bytes | bytearray) -> dict[str, str]:
    """Returns each CPU's steal time at the start and the end, as detect.sh has printed it."""
    found = [ticks.decode().strip() for ticks in _STEAL.findall(stderr)]
    return {"steal_begin": found[0], "steal_end": found[-1]} if len(found) > 1 else {}


@dataclass
class Measurement:
    """This is one run of detect.sh, with the request's load and `--during` command."""

    session: Session
    request: Request
    raw: RawFiles
    stop: threading.Event
    progress: Callable[[Progress], None]
    start_load: str
    handshake: Handshake | None
    """A guest has this, and its script then begins by synchronising its clock."""
    totals: dict[str, str] = field(default_factory=dict)
    """These are the newest totals, by the spinner's names for them."""
    stderr: bytearray = field(default_factory=bytearray)

    def lines(
        self, args: Sequence[str], *stops: threading.Event, every_s: float = 1.0
    ) -> Iterator[bytes]:
        script = detect_script(self.session, args, self.start_load, self.request.during)
        if self.handshake:
            script = f"{clock_sync_script()} || exit\n{script}"
        stops = (self.stop, *stops)
        return stream_lines(self.session.shell, script, stops, every_s, self.stderr, self.handshake)

    def save_during(self) -> list[Notice]:
        """Stores what became of the `--during` command, and returns the warnings about it."""
        if not self.request.during:
            return []
        during = read_during(_STEAL.sub(b"", self.stderr), self.request.during)
        return during.save(self.raw, self.session.say)


def stream_lines(
    shell: Shell,
    script: str,
    stops: Sequence[threading.Event],
    every_s: float,
    stderr: bytearray,
    handshake: Handshake | None = None,
) -> Generator[bytes, None, None]:
    """Yields runs of whole lines, and adds standard error to `stderr`.

    Any of `stops` asks the script to finish. `handshake` talks to it before that.
    """
    with shell.spawn_private(script) as process, terminating(process):
        if handshake:
            handshake(process)
        yield from _follow(process, stops, stderr, every_s + QUIET_S)
        status = shell.wait(process)
    if status:
        text = without_reports(_STEAL.sub(b"", stderr)).decode(errors="replace")
        cause = last_lines(text) or f"Exit status {status}."
        raise SmiscopeError(f"The measurement on {shell.name} failed. {cause}")


def _follow(
    process: Popen[bytes], stops: Sequence[threading.Event], stderr: bytearray, quiet_s: float
) -> Iterator[bytes]:
    assert process.stdin and process.stdout and process.stderr  # noqa: PT018
    rest, last_read = b"", time.monotonic()
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.register(process.stderr, selectors.EVENT_READ)
        while pipes.get_map():
            raise_if_interrupted()
            if any(stop.is_set() for stop in stops):
                process.stdin.close()
            if time.monotonic() - last_read > quiet_s:
                raise MachineLost(
                    f"The machine has not answered for {quiet_s:.0f} s. Look at its console."
                )
            for pipe, _ in pipes.select(_POLL_S):
                chunk, last_read = os.read(pipe.fd, 1 << 16), time.monotonic()
                if not chunk:
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is process.stderr:
                    stderr += chunk
                else:
                    lines, newline, rest = (rest + chunk).rpartition(b"\n")
                    yield lines + newline

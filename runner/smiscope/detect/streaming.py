# SPDX-License-Identifier: MIT
"""Runs a script of this folder on a machine and hands on its output as it comes."""

import os
import re
import selectors
import shlex
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from subprocess import Popen

from smiscope import agent
from smiscope.detect.request import Request
from smiscope.session import Session
from smiscope.session.during import during_functions, read_during, without_reports
from smiscope.targets import Shell
from smiscope.targets.shell import ending, raise_if_interrupted
from smiscope_core.model import MachineLost, Notice, SmiscopeError, last_lines
from smiscope_core.raw_files import RawFiles

QUIET_S = 300.0
"""A machine that is silent for this much longer than expected is given up."""
_POLL_S = 0.25
_STEAL = re.compile(rb"steal:([ 0-9=]*)\n")

Handshake = Callable[[Popen[bytes]], None]


def script_text(name: str, arguments: Sequence[str], prelude: str = "") -> str:
    text = (Path(__file__).parent / name).read_text("utf-8")
    return f"set -- {shlex.join(arguments)}\n{prelude}\n{text}"


def detect_script(session: Session, request: Request, arguments: Sequence[str]) -> str:
    """Returns detect.sh with the request's load and command. `arguments` begin with the mode."""
    by_module = arguments[0] == "watch"
    load = request.generator_args(with_detector=by_module)
    prelude = during_functions(session, request.during)
    if not by_module:
        prelude += f"\n{agent.prelude()}"
        arguments = (*arguments, *agent.counter_options(session.facts))
    return script_text("detect.sh", (load, *arguments), prelude)


def stream_lines(
    shell: Shell,
    script: str,
    *stops: threading.Event,
    every_s: float = 1.0,
    complaints: bytearray,
    handshake: Handshake | None = None,
) -> Generator[bytes, None, None]:
    """Yields runs of whole lines, and adds standard error to `complaints`.

    Any of `stops` asks the script to finish. `handshake` has the first word with it.
    """
    with shell.spawn_private(script) as process, ending(process):
        if handshake:
            handshake(process)
        yield from _follow(process, stops, complaints, every_s + QUIET_S)
        status = shell.wait(process)
    if status:
        cause = last_lines(_own_words(complaints)) or f"Exit status {status}."
        raise SmiscopeError(f"The measurement on {shell.name} failed. {cause}")


def _own_words(complaints: bytearray) -> str:
    return without_reports(_STEAL.sub(b"", complaints)).decode(errors="replace")


def steal_of(complaints: bytearray) -> dict[str, str]:
    """For method.txt: each CPU's steal time at the start and the end, as /proc/stat has it."""
    found = [words.decode().strip() for words in _STEAL.findall(complaints)]
    return {"steal_begin": found[0], "steal_end": found[-1]} if len(found) > 1 else {}


def save_during(
    session: Session, request: Request, complaints: bytearray, raw: RawFiles
) -> list[Notice]:
    """Stores what became of the `--during` command, and returns the warnings about it."""
    if not request.during:
        return []
    return read_during(_STEAL.sub(b"", complaints), request.during).save(raw, session.say)


def _follow(
    process: Popen[bytes], stops: Sequence[threading.Event], complaints: bytearray, quiet_s: float
) -> Iterator[bytes]:
    assert process.stdin and process.stdout and process.stderr  # noqa: PT018
    rest, heard = b"", time.monotonic()
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ)
        pipes.register(process.stderr, selectors.EVENT_READ)
        while pipes.get_map():
            raise_if_interrupted()
            if any(stop.is_set() for stop in stops):
                process.stdin.close()
            if time.monotonic() - heard > quiet_s:
                raise MachineLost(
                    f"The machine has not answered for {quiet_s:.0f} s. Look at its console."
                )
            for pipe, _ in pipes.select(_POLL_S):
                chunk, heard = os.read(pipe.fd, 1 << 16), time.monotonic()
                if not chunk:
                    pipes.unregister(pipe.fileobj)
                elif pipe.fileobj is process.stderr:
                    complaints += chunk
                else:
                    lines, newline, rest = (rest + chunk).rpartition(b"\n")
                    yield lines + newline

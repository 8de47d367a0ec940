# SPDX-License-Identifier: MIT
"""Runs a script of this folder on a machine and hands on its output as it comes."""

import os
import re
import selectors
import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from subprocess import Popen

from smiscope.targets import Shell
from smiscope.targets.shell import ending, raise_if_interrupted
from smiscope_core.model import MachineLost, Notice, SmiscopeError, last_lines

QUIET_S = 300.0
"""A machine that is silent for this much longer than expected is given up."""
_POLL_S = 0.25


def script_text(name: str, arguments: Sequence[str], prelude: str = "") -> str:
    text = (Path(__file__).parent / name).read_text("utf-8")
    return f"set -- {shlex.join(arguments)}\n{prelude}\n{text}"


def stream_lines(
    shell: Shell,
    script: str,
    *stops: threading.Event,
    every_s: float = 1.0,
    complaints: bytearray,
) -> Iterator[bytes]:
    """Yields runs of whole lines, and adds standard error to `complaints`.

    Any of `stops` asks the script to finish.
    """
    with shell.spawn(script) as process, ending(process):
        yield from _follow(process, stops, complaints, every_s + QUIET_S)
        status = shell.wait(process)
    if status:
        cause = last_lines(complaints.decode(errors="replace")) or f"Exit status {status}."
        raise SmiscopeError(f"The measurement on {shell.name} failed. {cause}")


def during_notices(command: str | None, complaints: bytearray) -> Iterator[Notice]:
    """A suspect that did not run must not pass for an innocent one."""
    ended = re.search(r"(?s)(.*)during ended with (\d+)", complaints.decode(errors="replace"))
    if command and not ended:
        yield Notice("The command of --during was still running at the end, and was stopped.")
    elif ended and ended[2] != "0":
        said = f" Its output ends:\n{last_lines(ended[1], 5)}" if ended[1].strip() else ""
        yield Notice(f"The command of --during failed with status {ended[2]}.{said}")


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

# SPDX-License-Identifier: MIT
"""Runs the user's `--during` command beside a measurement, and ends all of it afterwards."""

import base64
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from smiscope.session.lock import Session
from smiscope.session.processes import end_processes, mark_processes
from smiscope_core.model import Notice, Say, last_lines
from smiscope_core.model.detection import (
    DURING_OUTPUT,
    DURING_RUNNING,
    DURING_STATUS,
    during_notice,
)
from smiscope_core.model.redaction import redact_output
from smiscope_core.raw_files import RawFiles

MAX_OUTPUT_BYTES = 1 << 20
_REPORT = re.compile(rb"during (status|output) ([\w+/=]*)\n")


@dataclass(frozen=True)
class During:
    """What became of the command."""

    status: str | None
    """Its exit status, or `running` if it had to be stopped. None if nothing was heard of it."""
    output: bytes

    def save(self, raw: RawFiles, say: Say) -> list[Notice]:
        """Stores it with the trial. Its output stays out of the warnings, which go on the page."""
        raw.path(DURING_OUTPUT).write_bytes(self.output)
        raw.path(DURING_STATUS).write_text(f"{self.status or 'unknown'}\n")
        if self.output:
            say(f"The output of --during is in {raw.path(DURING_OUTPUT)}")
        if self.status == DURING_RUNNING:
            return [
                Notice(
                    "during-stopped",
                    "The command of --during was still running at the end, and was stopped.",
                )
            ]
        if not (failure := during_notice(self.status)):
            return []
        if text := last_lines(self.output.decode(errors="replace"), 5):
            say(f"The output of --during ends:\n{text}")
        return [failure]


def during_functions(session: Session, command: str | None) -> str:
    """Returns shell that defines `start_during` and `stop_during`.

    They report on standard error, which `read_during` reads. If the script that calls them is
    killed, a locked machine still ends the command as it tidies up.
    """
    if not command:
        return "start_during() { :; }; stop_during() { :; }"
    if session.machine.as_root:
        session.held.run(session.undo_later(end_processes(session.mark)))
    return during_definitions(session, command)


def during_definitions(session: Session, command: str = ":") -> str:
    """Returns that shell without an undo step, for a later script that stops the command."""
    ending = end_processes(session.mark)
    runner = f"{mark_processes(session.mark)}; {command}"
    return (
        f"during_script={shlex.quote(runner)} during_bytes={MAX_OUTPUT_BYTES}\n"
        f"end_marked() {{\n{ending}}}\n{Path(__file__).with_name('during.sh').read_text('utf-8')}"
    )


def read_during(stderr: bytes, command: str) -> During:
    """Reads the reports that the shell functions left among a script's other messages."""
    reports = dict(reversed(_REPORT.findall(stderr)))
    output = redact_output(base64.b64decode(reports.get(b"output", b"")), command)
    return During(reports.get(b"status", b"").decode() or None, output)


def without_reports(stderr: bytes) -> bytes:
    return _REPORT.sub(b"", stderr)

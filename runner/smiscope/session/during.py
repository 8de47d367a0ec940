# SPDX-License-Identifier: MIT
"""Runs the user's `--during` command during a measurement, and ends all of it afterwards."""

import base64
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from smiscope.session.guard import RELEASE_GUARD
from smiscope.session.lock import WORK, Session, end_processes, mark_processes
from smiscope_core.model import Notice, Say, detection, last_lines
from smiscope_core.model.redaction import redact_output
from smiscope_core.raw_files import RawFiles
from smiscope_workloads.shell import private_shell

MAX_OUTPUT_BYTES = 1 << 20
_ENDED, _LEADER, _REPORTS = (f"{WORK}/during-{name}" for name in ("ended", "leader", "reports"))
_REPORT = re.compile(rb"during (status|output) ([\w+/=]*)\n")


@dataclass(frozen=True)
class During:
    """This is what became of the command."""

    status: str | None
    """This is its exit status, `running` if it had to be stopped, or None if unknown."""
    output: bytes

    def save(self, raw: RawFiles, say: Say) -> list[Notice]:
        """Stores it with the trial. Its output stays out of the warnings, which go on the page."""
        raw.path(detection.DURING_OUTPUT).write_bytes(self.output)
        raw.path(detection.DURING_STATUS).write_text(f"{self.status or 'unknown'}\n")
        if self.output:
            say(f"The output of --during is in {raw.path(detection.DURING_OUTPUT)}")
        if self.status == detection.DURING_RUNNING:
            text = "The command of --during was still running at the end, and was stopped."
            return [Notice("during-stopped", text)]
        if not (failure := detection.during_notice(self.status)):
            return []
        if text := last_lines(self.output.decode(errors="replace"), 5):
            say(f"The output of --during ends:\n{text}")
        return [failure]


def during_functions(session: Session, command: str | None) -> str:
    """Returns shell that defines `start_during` and `stop_during`, for a private script.

    They report on standard error, which `read_during` parses. If the script that calls them is
    killed, a locked machine still ends the command as it cleans up.
    """
    if not command:
        return "start_during() { :; }; stop_during() { :; }"
    ending = end_processes(session.mark)
    undo = f"{session.undo_later(ending)} || exit" if session.machine.as_root else ""
    runner = private_shell(f"{mark_processes(session.mark)}; {command}")
    return (
        f"{undo}\nduring_command={shlex.quote(runner)} during_bytes={MAX_OUTPUT_BYTES}\n"
        f"end_marked() {{\n{ending}}}\n{Path(__file__).with_name('during.sh').read_text('utf-8')}"
    )


def run_during_script(session: Session, command: str) -> str:
    """Returns shell that waits for the command, whose processes last until `finish_during`.

    It marks itself before it releases the guard, so that the cleanup finds all that it starts.
    """
    return f"""{during_functions(session, command)}
{mark_processes(session.mark)}
{RELEASE_GUARD}
mkfifo {_ENDED} && start_during {_ENDED} 2>> {_REPORTS} || exit
echo $during_leader > {_LEADER}
cat {_ENDED}"""


def finish_during(session: Session, command: str) -> During:
    """Ends whatever `run_during_script` left running, and returns what became of the command."""
    stop = f"read -r during_leader < {_LEADER}; stop_during 2>> {_REPORTS}; cat {_REPORTS}"
    done = session.shell.run(f"{during_functions(session, ':')}\n{stop}")
    return read_during(done.stdout, command)


def read_during(stderr: bytes, command: str) -> During:
    """Reads the reports that the shell functions left among a script's other messages."""
    reports = dict(reversed(_REPORT.findall(stderr)))
    output = redact_output(base64.b64decode(reports.get(b"output", b"")), command)
    return During(reports.get(b"status", b"").decode() or None, output)


def without_reports(stderr: bytes) -> bytes:
    return _REPORT.sub(b"", stderr)

# SPDX-License-Identifier: MIT
"""Hands a load's trace to the driver, which checks every stretch of it against its caps."""

from smiscope.session.driver import read_status
from smiscope.session.lock import Session
from smiscope_core.model import Load, SmiscopeError
from smiscope_core.model.load import MAX_SHARE_PERCENT

_TRACE = "/proc/smidriver/trace"


def hand_over(session: Session, load: Load | None) -> None:
    """Raises no pause. The driver keeps one trace, so this comes before each use of another."""
    if not (load and load.pauses) or session.trace == load.recording:
        return
    session.trace = None
    if session.shell.run(f"cat > {_TRACE}", load.pauses.for_driver(), check=False).status:
        status = read_status(session.shell)
        why, fix = status.get("error", "none"), ""
        if "trace_pauses" not in status or why == "none":
            why = "the loaded smidriver takes none. Install this version's, or unload it"
        elif int(status["max_share"]) < MAX_SHARE_PERCENT:
            fix = " --allow-heavy lifts the caps on time, unless smidriver is loaded already."
        # Our list has a line for each pause, but the user's file may not.
        why = why.partition(": ")[2] if why.startswith("line ") else why
        raise SmiscopeError(
            f"{session.machine.name} refuses the trace of {load.pauses.name}: {why}.{fix}"
        )
    session.trace = load.recording

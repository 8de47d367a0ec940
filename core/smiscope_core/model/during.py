# SPDX-License-Identifier: MIT
"""The raw files of a trial in which a `--during` command ran."""

from smiscope_core.model.metrics import Notice

OUTPUT = "during.txt"
"""The end of what the command printed."""
STATUS = "during-status.txt"
"""Its exit status, `running` or `unknown`."""
RUNNING = "running"
FAILED = "The command of --during failed"

_SHELL_STATUSES = {"126": ": it cannot be executed", "127": ": a program was not found"}


def describe_failure(status: str | None) -> Notice | None:
    """Returns None if the command succeeded, or ran until the measurement ended."""
    if status in ("0", RUNNING):
        return None
    how = f"with status {status}{_SHELL_STATUSES.get(status, '')}" if status else "to report"
    return Notice(
        "during-failed",
        f"{FAILED} {how}.",
        f"Correct it, or end it with `|| true` if that does no harm. Its output is in {OUTPUT}, "
        "among the trial's raw files.",
        blocks_pass=True,
    )

# SPDX-License-Identifier: MIT
"""Reads what became of a trial's `--during` command."""

from dataclasses import replace

from smiscope_analysis.readers.run import Run
from smiscope_core.model import Notice
from smiscope_core.model.during import FAILED, STATUS, describe_failure
from smiscope_core.store import StoredTrial


def during_failure(run: Run, stored: StoredTrial) -> Notice | None:
    """Returns None unless there was such a command, and it failed."""
    if status := stored.raw.text(STATUS).strip():
        return describe_failure(None if status == "unknown" else status)
    # A run without that file has only the warning.
    notices = stored.result.notices if stored.result and run.manifest.plan.get("during") else ()
    return next((replace(n, blocks_pass=True) for n in notices if n.text.startswith(FAILED)), None)

# SPDX-License-Identifier: MIT
"""Lists the pauses of an imported log that have a time of day."""

from collections.abc import Iterator

import pandas as pd

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import tool_runs_of
from smiscope_core.model import SECOND, US
from smiscope_core.store import StoredTrial


def dated_pauses(run: Run, stored: StoredTrial) -> Iterator[pd.DataFrame]:
    """Yields rows of pauses.csv for each run of the tool, with the log's name as their target."""
    tests = [test for test in tool_runs_of(run, stored) if test.dated]
    for number, test in enumerate(tests, 1):
        pauses, name = pd.DataFrame(test.dated), file_name(run, stored)
        yield pauses.assign(
            start_us=(pauses["start_ns"] - pauses["start_ns"].min()) / US,
            length_us=pauses["length_ns"] / US,
            cpu=pauses["cpu"].astype("Int64"),
            target=f"{name} (test {number})" if len(tests) > 1 else name,
            recorded_us=test.seconds and test.seconds * SECOND / US,
            start_unix_s=pauses["unix_ns"] / SECOND,
            start_error_us=pauses["error_ns"] / US,
        )


def has_dated_pauses(run: Run) -> bool:
    return run.kind == "import" and any(
        test.dated for stored, _ in run.outcomes for test in tool_runs_of(run, stored)
    )

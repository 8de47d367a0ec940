# SPDX-License-Identifier: MIT
"""A trial's latencies: from the workload `cyclictest`, or from an imported log."""

from collections.abc import Sequence

from smiscope_analysis.readers.imports.formats import FORMATS
from smiscope_analysis.readers.imports.runs import log_text, tool_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import workload_of
from smiscope_core.model import US, SmiscopeError
from smiscope_core.raw_files import STDOUT
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers import cyclictest
from smiscope_workloads.parsers.latency import Log, ToolRun


def log_of(run: Run, stored: StoredTrial) -> Log | None:
    """None if the trial is of something else."""

    def read() -> Log | None:
        if run.workload_table(stored.trial.workload).get("name") == "cyclictest":
            interval_ns = workload_of(run, stored.trial.workload).period_ns or 0
            return cyclictest.read(stored.raw.text(STDOUT), interval_us=interval_ns / US)
        parser = FORMATS.get(tool_of(run, stored) or "")
        return parser.read_latencies(log_text(stored)) if parser and parser.read_latencies else None

    return run.cached(("latency", stored.trial.index), read)


def tests_of(run: Run, stored: StoredTrial) -> Sequence[ToolRun]:
    try:
        log = log_of(run, stored)
    except SmiscopeError:  # The trial's own warning says why.
        return ()
    return log.tests if log else ()

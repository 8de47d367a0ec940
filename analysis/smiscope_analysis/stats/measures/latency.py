# SPDX-License-Identifier: MIT
"""These are the metrics of imported latency logs, and the samples behind latencies' quantiles."""

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import latency_log_of
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.samples import distribution_of
from smiscope_core.model import Reading
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers.metrics import run_suffix


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    """Reads an imported log. In a plan, the workload gives its own metrics."""
    log = latency_log_of(run, stored) if run.kind == "import" else None
    return log.reading() if log else None


def samples(run: Run, stored: StoredTrial) -> dict[str, Distribution]:
    log = latency_log_of(run, stored)
    return {
        kind + run_suffix(number): found
        for number, test in enumerate(log.runs if log else (), 1)
        for kind, series in test.by_kind().items()
        if (found := distribution_of(series))
    }

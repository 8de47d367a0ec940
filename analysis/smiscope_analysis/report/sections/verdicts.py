# SPDX-License-Identifier: MIT
"""This section judges each imported log against `--limit` or `--deadline`."""

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Section
from smiscope_analysis.stats.import_verdict import import_verdict
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_core.model import Reading, Verdict, severity

_MAX_FINDINGS = 12


def section(run: Run) -> Section | None:
    worst_first = sorted(verdicts(run), key=lambda pair: -severity(pair[1].outcome))
    findings = tuple(f"{name}: {verdict.headline}" for name, verdict in worst_first)
    return Section("Verdicts", findings[:_MAX_FINDINGS]) if findings else None


def verdicts(run: Run) -> list[tuple[str, Verdict]]:
    """Returns each file's name and verdict, or nothing if there was no limit to keep."""
    found = ((one, _verdict(run, one)) for one in measured(run))
    return [(file_name(run, one.stored), verdict) for one, verdict in found if verdict]


def _verdict(run: Run, one: Measured) -> Verdict | None:
    """Judges one log. A tool that only ran beside another in the same file gets no verdict."""
    reading = Reading(tuple(metric for _, metric in one.metrics()), one.notices)
    names, index = run.import_options.files, one.trial.index
    shares_file = len(names) >= index and names.count(names[index - 1]) > 1 < len(run.workloads)
    if shares_file and one.status == "ok" and not any(m.latency for m in reading.metrics):
        return None
    return import_verdict(reading, run.import_options.limit_ns)

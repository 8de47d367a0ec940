# SPDX-License-Identifier: MIT
"""Reads what ran in a trial: its workload's output or imported log, and its `--during` command."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

from smiscope_analysis.readers.imports.files import COLUMN_TOOL, FORMATS, ColumnOptions
from smiscope_analysis.readers.imports.runs import file_name, log_text, tool_of
from smiscope_analysis.readers.run import Run
from smiscope_core.model import BASELINE, SECOND, Limit, Notice, Reading, SmiscopeError
from smiscope_core.model.detection import DURING_FAILED, DURING_STATUS, during_notice
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_core.raw_files import STDERR, STDOUT
from smiscope_core.store import StoredTrial
from smiscope_workloads import WORKLOADS
from smiscope_workloads.base import Output, Site, Workload
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.deadlines import implied_limits
from smiscope_workloads.parsers.latency import Log, ToolRun


def workload_of(run: Run, label: str) -> Workload:

    def read() -> Workload:
        table = run.workload_table(label)
        if table.get("name") not in WORKLOADS:
            raise SmiscopeError(f"This smiscope has no workload {table.get('name')!r}; upgrade it.")
        return run.store.parse_table(WORKLOADS[table["name"]], table, f"The workload {label!r}")

    return run.cached(("workload", label), read)


def limits_of(run: Run) -> list[Limit]:
    """Returns the plan's limits, and those that its deadlines stand for."""
    if run.kind != "plan":  # A search stores all of its limits.
        return run.limits
    workloads = []
    for label in run.workloads:
        with suppress(SmiscopeError):  # Its trials say why they cannot be read.
            workloads.append(workload_of(run, label))
    return [*run.limits, *implied_limits(workloads, run.limits)]


def column_options(run: Run) -> ColumnOptions:
    return ColumnOptions(**run.import_options.latency or {})


def workload_reading(run: Run, stored: StoredTrial) -> Reading | None:
    """Returns None for a trial that has only the measures' metrics. Raises SmiscopeError."""
    trial = stored.trial
    if tool_of(run, stored) == COLUMN_TOOL:
        return column_options(run).read(log_text(stored), file_name(run, stored))
    if run.manifest.kind != "plan":
        return None
    workload, window = workload_of(run, trial.workload), stored.raw_of("workload").window()
    if window is None:
        raise SmiscopeError("Its timed window is missing or damaged; restore it from a copy.")
    raw, site = (
        stored.raw_of("workload"),
        Site(run.facts(trial.target), lists_events=SMIS_PROBE in run.probes),
    )
    printed = raw.text(STDOUT), raw.text(STDERR)
    elapsed_s = window.elapsed_ns / SECOND
    is_baseline = trial.condition == BASELINE
    is_partial = (result := stored.result or stored.partial) and result.status == "partial"
    file = raw.lines if is_partial else raw.text
    return workload.parse(
        Output(*printed, elapsed_s, file, site, is_baseline, "us", partial=bool(is_partial))
    )


def latency_log_of(run: Run, stored: StoredTrial) -> Log | None:
    """Returns the latencies of cyclictest or of an imported log, or None for another trial."""

    def read() -> Log | None:
        if run.workload_table(stored.trial.workload).get("name") == "cyclictest":
            workload = cast("Cyclictest", workload_of(run, stored.trial.workload))
            return workload.read_log(stored.raw.text(STDOUT), stored.raw.text)
        parser = FORMATS.get(tool_of(run, stored) or "")
        return parser.read_latencies(log_text(stored)) if parser and parser.read_latencies else None

    return run.cached(("latency", stored.trial.index), read)


def tool_runs_of(run: Run, stored: StoredTrial) -> Sequence[ToolRun]:
    try:
        log = latency_log_of(run, stored)
    except SmiscopeError:  # The trial's own warning says why.
        return ()
    return log.runs if log else ()


def during_failure(run: Run, stored: StoredTrial) -> Notice | None:
    """Returns None unless there was such a command, and it failed."""
    if status := stored.raw.text(DURING_STATUS).strip():
        return during_notice(None if status == "unknown" else status)
    # A run without that file has only the warning.
    notices = stored.result.notices if stored.result and run.detect_options.during else ()
    return next(
        (replace(n, blocks_pass=True) for n in notices if n.text.startswith(DURING_FAILED)), None
    )

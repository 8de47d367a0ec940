# SPDX-License-Identifier: MIT
"""Reads a trial's turbostat intervals from the probe's files or from an imported log."""

from dataclasses import replace

import numpy as np

from smiscope_analysis.readers.imports.runs import log_text, tool_of
from smiscope_analysis.readers.run import Run
from smiscope_core.model import SmiscopeError, parse_status
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers.turbostat import intervals as turbostat
from smiscope_workloads.parsers.turbostat.intervals import Intervals

LOG, BEGIN, END = "turbostat.txt", "cpuidle-begin.txt", "cpuidle-end.txt"
"""These are the probe's raw files."""


def intervals_of(run: Run, stored: StoredTrial) -> Intervals | None:
    """Returns None if turbostat has no part in the trial."""

    def read() -> Intervals | None:
        if tool_of(run, stored) == "turbostat":
            return turbostat.read(log_text(stored))
        if run.manifest.kind != "plan" or "turbostat" not in run.probes:
            return None
        return _within_window(turbostat.read(stored.raw.text(LOG)), stored)

    return run.cached(("turbostat", stored.trial.index), read)


def _within_window(log: Intervals, stored: StoredTrial) -> Intervals:
    """The probe starts before the SMIs and ends after them; such intervals would dilute them."""
    window, clocks = stored.raw.window(), parse_status(stored.raw.text(BEGIN))
    try:
        offset_s = float(clocks["time_of_day"]) - int(clocks["now_ns"]) / 1e9
        ends = log.values["time_of_day"] - offset_s
        begin_s = int(window.begin["now_ns"]) / 1e9 if window else np.nan
        end_s = int(window.end["now_ns"]) / 1e9 if window else np.nan
    except (KeyError, ValueError):
        raise SmiscopeError(
            f"{LOG} cannot be placed in the timed window; restore it and {BEGIN} from a copy."
        ) from None
    inside = (np.append(np.nan, ends[:-1]) >= begin_s) & (ends <= end_s)
    if not inside.any():
        raise SmiscopeError(
            "No whole turbostat interval lies in the timed window; run the workload for longer."
        )
    return replace(log.only(inside), seconds=np.diff(ends, prepend=np.nan)[inside])

# SPDX-License-Identifier: MIT
"""Reads a whole fleet for `predict`. A machine that took no SMI is one of its nodes too."""

from dataclasses import replace
from pathlib import Path

from smiscope_analysis.readers.detect.trial import gap_log_of
from smiscope_analysis.readers.run import load
from smiscope_analysis.readers.traces import read_traces
from smiscope_analysis.text import listed
from smiscope_core.model import Notice, PauseTrace


def read_fleet(source: Path, name: str) -> list[PauseTrace]:
    """Returns a trace for each machine whose pauses are known, and warns of any other machine."""
    run = load(source) if source.is_dir() else None
    traces = read_traces(run or source, name)
    if run is None or run.kind != "detect" or len(run.outcomes) == 1:
        return traces
    paused, fleet, unknown = {trace.name: trace for trace in traces}, [], []
    for stored, _ in run.outcomes:
        target = stored.trial.target
        own = f"{name} ({target})"
        if own in paused:
            fleet.append(paused[own])
            continue
        gap_log = gap_log_of(run, stored)
        is_counted = not run.facts(target).in_guest
        if gap_log and gap_log.elapsed_ns and gap_log.smi_count == 0 and is_counted:
            fleet.append(PauseTrace((), (), gap_log.elapsed_ns, own))
        else:
            unknown.append(target)
    if unknown:
        notice = Notice(
            "machines-left-out",
            f"The model leaves out {len(unknown):,} of the {len(run.outcomes):,} machines of "
            f"{name}, whose SMIs were not timed: {listed(unknown, 3)}.",
            "The slowest node sets a job's speed, so measure those again.",
        )
        fleet[0] = replace(fleet[0], notices=(*fleet[0].notices, notice))
    return fleet

# SPDX-License-Identifier: MIT
"""This module reads a `detect` run as a trace, and makes pauses.csv, which is one too."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from smiscope_analysis.readers.detect.pauses import detected_pauses, takes_every_gap
from smiscope_analysis.readers.detect.trial import gap_log_of, sample_log_of
from smiscope_analysis.readers.imports.pauses import dated_pauses
from smiscope_analysis.readers.run import Run, load
from smiscope_analysis.readers.traces import read_trace
from smiscope_analysis.stats.detect.sampled import WINDOW_COLUMNS, window_table
from smiscope_analysis.stats.detect.summary import untimed_of
from smiscope_analysis.stats.turns import cpus_take_turns, turns_notice
from smiscope_analysis.text import counted
from smiscope_core.model import US, Notice, PauseTrace

COLUMNS = [
    "start_us",
    "length_us",
    "label",
    "cpu",
    "target",
    "recorded_us",
    "start_unix_s",
    "start_error_us",
]
_TIMES = ("start", "length", "start_error")


def read_checked_trace(path: Path, name: str) -> PauseTrace:
    """Reads a trace, and warns if the machine may have taken a longer SMI than any in it."""
    run = load(path) if path.is_dir() else None
    trace = read_trace(run or path, name)
    if run is None or run.kind != "detect":
        return trace
    if any(cpus_take_turns(run, target) for target in run.targets):
        text = f"The pauses of {name} are too long, as they hold the turns of other emulated CPUs."
        trace = replace(trace, notices=(*trace.notices, turns_notice(text)))
    longest_us = trace.recording.longest_ns / US
    watches = ((stored, gap_log_of(run, stored)) for stored, _ in run.outcomes)
    count = sum(untimed_of(run, s, watch, longest_us).count for s, watch in watches if watch)
    if not count:
        return trace
    blocker = Notice(
        "untimed-smis",
        f"{name} has {counted(count, 'untimed SMI')} that may be longer than any that it plays.",
        "Record it again with two idle CPUs in --cpus.",
        blocks_pass=True,
    )
    return replace(trace, notices=(*trace.notices, blocker))


def pause_table(run: Run) -> Iterator[pd.DataFrame]:
    """Yields the rows of pauses.csv in pieces."""
    yield pd.DataFrame(columns=COLUMNS)
    for stored, _ in run.outcomes:
        if run.kind == "import":
            yield from (table[COLUMNS] for table in dated_pauses(run, stored))
        if not (watch := gap_log_of(run, stored)):
            continue
        target = stored.trial.target
        for pauses in detected_pauses(watch, takes_every_gap(run, target, watch)):
            times = {f"{key}_us": pauses[f"{key}_ns"] / US for key in _TIMES}
            whose = pd.Series(target, index=pauses.index, dtype="category")
            yield pauses.assign(**times, target=whose, recorded_us=watch.elapsed_ns / US)[COLUMNS]


def smi_table(run: Run) -> Iterator[pd.DataFrame]:
    """Yields the rows of smis.csv, which a passive measurement has in place of pauses.csv."""
    yield pd.DataFrame(columns=[*WINDOW_COLUMNS, "target"])
    for stored, _ in run.outcomes:
        if (log := sample_log_of(run, stored)) and (table := window_table(log)) is not None:
            yield table.assign(target=stored.trial.target)

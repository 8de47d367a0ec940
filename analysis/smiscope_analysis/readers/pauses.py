# SPDX-License-Identifier: MIT
"""Reads the list of the pauses that the driver raised."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from smiscope_analysis.readers.tables import read_table
from smiscope_core.raw_files import EVENTS_FILE, RawFiles

_EVENT_COLUMNS = ["seq", "start_ns", "length_ns", "count_delta", "start_tsc"]


@dataclass(frozen=True, eq=False)
class Pauses:
    frame: pd.DataFrame
    """Each pause has a row, with `start_ns`, `length_ns`, `start_tsc`, `cpu`, `label` and `smis`.

    What was not measured is NA. A source may add columns of its own.
    """
    clock: Literal["monotonic", "raw"]
    """This tells whether `start_ns` is CLOCK_MONOTONIC or CLOCK_MONOTONIC_RAW."""
    complete: bool
    """It is False if there were more pauses than are listed."""


def read_events(raw: RawFiles) -> Pauses:
    """Returns the driver's pauses, labelled `smi`, `stall` or, if the counter stood still, `none`.

    `seq` counts them from 1. The driver keeps only the newest.
    """
    events, window = event_table(raw), raw.window()
    fired, dropped, stalls = 0, 0, False
    if window and window.armed:
        fired, dropped = (window.at_end(key) or 0 for key in ("fired", "dropped"))
        stalls = window.stalls
    elif window:
        events = events.iloc[:0]  # They are those of an earlier start.
    labels = np.where(events["count_delta"].fillna(1) > 0, "smi", "none")
    frame = events.rename(columns={"count_delta": "smis"}).assign(
        cpu=pd.Series(index=events.index, dtype="Int64"), label="stall" if stalls else labels
    )
    listed = len(frame)
    complete = not dropped and listed >= fired and bool((frame["seq"] <= listed).all())
    return Pauses(frame, "raw", complete)


def event_table(raw: RawFiles) -> pd.DataFrame:
    if not raw.has(EVENTS_FILE) or not raw.path(EVENTS_FILE).stat().st_size:
        return pd.DataFrame(columns=_EVENT_COLUMNS, dtype="Int64")
    return read_table(
        raw, EVENTS_FILE, sep=" ", usecols=_EVENT_COLUMNS, na_values="unknown", dtype="Int64"
    )

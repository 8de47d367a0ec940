# SPDX-License-Identifier: MIT
"""Reads the pauses that the driver raised during a trial, on the TSC."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.tables import read_table
from smiscope_core.model import Window
from smiscope_core.raw_files import EVENTS_FILE, RawFiles

_NEVER = np.iinfo(np.int64).max

_EVENT_COLUMNS = ["seq", "start_ns", "length_ns", "count_delta", "start_tsc"]


@dataclass(frozen=True, eq=False)
class Spans:
    """These are spans of time that do not overlap, in order."""

    start_tsc: NDArray[np.int64]
    end_tsc: NDArray[np.int64]

    def begun_by(self, tsc: NDArray[np.int64] | int) -> NDArray[np.intp]:
        return np.asarray(np.searchsorted(self.start_tsc, tsc, side="right"))

    def of_at_least(self, cycles: float) -> "Spans":
        long = self.end_tsc - self.start_tsc >= cycles
        return Spans(self.start_tsc[long], self.end_tsc[long])

    def overlap(self, from_tsc: NDArray[np.int64], to_tsc: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Returns, for each interval, whether any of the spans reaches into it."""
        return np.asarray(self.begun_by(to_tsc) > np.searchsorted(self.end_tsc, from_tsc))


@dataclass(frozen=True, eq=False)
class Injected:
    smis: Spans
    stalls: Spans
    all_smis: bool
    """This tells whether the counter confirms that the window had no SMI but those listed."""
    unlisted: Spans
    """In these spans the driver may have raised pauses that are missing from its list."""
    is_stall: bool
    """This tells whether those were stalls, which move no counter."""
    error_tsc: int = 0
    """This is the maximum error of a pause's time, if another machine timed it."""


def read_injected(raw: RawFiles, window: Window, cycles_per_us: float) -> Injected:
    pauses = read_events(raw)
    table = pauses.dropna(subset=["seq", "start_tsc", "length_ns"]).sort_values("start_tsc")
    start = table["start_tsc"].to_numpy(np.int64)
    end = start + (table["length_ns"].to_numpy(np.int64) * (cycles_per_us / 1000)).astype(np.int64)
    is_smi, is_stall = ((table["label"] == label).to_numpy(bool) for label in ("smi", "stall"))
    smis, stalls = Spans(start[is_smi], end[is_smi]), Spans(start[is_stall], end[is_stall])

    all_smis = False
    if window.smi_count is not None and "tsc" in window.begin and "tsc" in window.end:
        listed = smis.begun_by(int(window.end["tsc"])) - smis.begun_by(int(window.begin["tsc"]))
        all_smis = bool(listed >= window.smi_count)
    fired, dropped = (window.at_end(key) or 0 for key in ("fired", "dropped"))
    lacking = window.armed and bool(dropped or len(pauses) < fired)
    lacking |= bool((pauses["seq"] > len(pauses)).any())
    holes = _holes(table["seq"].to_numpy(np.int64), window) & lacking
    unlisted = Spans(np.append(0, end)[holes], np.append(start, _NEVER)[holes])
    return Injected(smis, stalls, all_smis, unlisted, window.stalls)


def _holes(seq: NDArray[np.int64], window: Window) -> NDArray[np.bool_]:
    """Returns whether pauses are missing before each listed one, and after the last."""
    holes = np.diff(seq, prepend=0, append=(window.at_end("fired") or 0) + 1) > 1
    holes[0] |= bool(window.at_end("dropped"))
    return holes


def read_events(raw: RawFiles) -> pd.DataFrame:
    """Returns the driver's pauses, labelled `smi`, `stall` or, if the counter stood still, `none`.

    The other columns are `start_ns` (on CLOCK_MONOTONIC_RAW), `length_ns`, `start_tsc`, `smis` and
    `seq`, which counts from 1. What was not measured is NA. The driver keeps only the newest.
    """
    events, window = event_table(raw), raw.window()
    if window and not window.armed:
        events = events.iloc[:0]  # They are those of an earlier start.
    labels = np.where(events["count_delta"].fillna(1) > 0, "smi", "none")
    stalls = window and window.armed and window.stalls
    return events.rename(columns={"count_delta": "smis"}).assign(
        label="stall" if stalls else labels
    )


def event_table(raw: RawFiles) -> pd.DataFrame:
    if not raw.has(EVENTS_FILE) or not raw.path(EVENTS_FILE).stat().st_size:
        return pd.DataFrame(columns=_EVENT_COLUMNS, dtype="Int64")
    return read_table(
        raw, EVENTS_FILE, sep=" ", usecols=_EVENT_COLUMNS, na_values="unknown", dtype="Int64"
    )

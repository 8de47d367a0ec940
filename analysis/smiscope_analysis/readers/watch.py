# SPDX-License-Identifier: MIT
"""What a gap detector reported."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.gaps import ROWS_AT_ONCE, read_gaps
from smiscope_core.model import SmiscopeError
from smiscope_core.model.detection import GAPS, UNKNOWN
from smiscope_core.raw_files import RawFiles


@dataclass(frozen=True)
class Matching:
    """How a host's SMIs met its guest's gaps."""

    counted: bool
    """Whether the host has a counter. If not, only the SMIs that it raised are known."""
    timed: int
    met: int
    """Those of `timed` for which the guest has a gap."""
    long: int
    long_met: int
    """The same two, of the long SMIs alone."""
    gap_max_ns: int
    """The longest of those gaps."""
    error_ns: float
    """Of an SMI's place on the guest's clock."""


@dataclass(frozen=True, eq=False)
class GapLog:
    """What the gap detector reported. Its totals include gaps whose records were dropped."""

    gaps: pd.DataFrame
    """A row per pause of the machine, in order of time. It may be large: see `pieces`."""
    spinner_counter: str | None
    """None if the module watched."""
    cpus: str
    started_ns: int
    elapsed_ns: int
    watched_ns: int
    threshold_ns: int
    smi_count: int | None
    dropped: int
    smi_max_ns: int
    other_max_ns: int
    unwatched_max_ns: int | None = None
    """The longest time for which other tasks kept the spinner from its CPU."""
    matching: Matching | None = None
    """Set where the SMIs are those of a guest's host."""

    @property
    def is_smi(self) -> NDArray[np.bool_]:
        """Which gaps held an SMI, and were timed."""
        return self.labelled("smi") | self.labelled("smi+nmi")

    @property
    def is_other(self) -> NDArray[np.bool_]:
        """Those in which no SMI was counted."""
        return np.asarray(self.column("smis") == 0)

    def labelled(self, label: str) -> NDArray[np.bool_]:
        return (self.gaps["label"] == label).to_numpy(np.bool_)

    def column(self, name: str) -> NDArray[np.int64]:
        return self.gaps[name].to_numpy()

    def pieces(self) -> Iterator[pd.DataFrame]:
        """For work that would copy the whole of `gaps`. There is at least one."""
        for first in range(0, max(len(self.gaps), 1), ROWS_AT_ONCE):
            yield self.gaps.iloc[first : first + ROWS_AT_ONCE]


def read_watch(raw: RawFiles) -> GapLog | None:
    """None if the detector did not run."""
    if not raw.has(GAPS):
        return None
    try:
        gaps, totals = read_gaps(raw.path(GAPS))
        return GapLog(
            gaps=gaps,
            spinner_counter=totals.get("counter"),
            cpus=totals["cpus"],
            started_ns=int(totals["started_ns"]),
            elapsed_ns=int(totals["elapsed_ns"]),
            watched_ns=int(totals["watched_ns"]),
            threshold_ns=int(totals["threshold_ns"]),
            smi_count=None if totals["smi_count"] == UNKNOWN else int(totals["smi_count"]),
            dropped=int(totals["dropped"]),
            smi_max_ns=int(totals["smi_max_ns"]),
            other_max_ns=int(totals["other_max_ns"]),
            unwatched_max_ns=int(totals.get("unwatched_max_ns", 0)) or None,
        )
    except (ValueError, KeyError) as error:
        raise damaged(raw, GAPS, error) from error


def damaged(raw: RawFiles, name: str, error: Exception) -> SmiscopeError:
    return SmiscopeError(
        f"{raw.path(name)} is damaged ({error}). Restore it from a copy, or measure again."
    )

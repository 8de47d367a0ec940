# SPDX-License-Identifier: MIT
"""This is what is known of when a machine's SMIs fell, however they were recorded."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.wall_clock import WallClock
from smiscope_analysis.stats.sources import Source

NO_SOURCE = -1


@dataclass(frozen=True, eq=False)
class SmiTimeline:
    """Each array has an element for each window that held SMIs.

    The windows are in order and do not overlap. All times are on the target's CLOCK_MONOTONIC.
    """

    first_ns: int
    last_ns: int
    """Every SMI between these two times is in a window. Outside them nothing is known."""
    clock: WallClock | None
    start_ns: NDArray[np.int64]
    end_ns: NDArray[np.int64]
    """A window's SMIs lie wholly between its start and its end."""
    smis: NDArray[np.int64]
    min_ns: NDArray[np.int64]
    """Its SMIs took at least this long together, and at most as long as the window."""
    likely_ns: NDArray[np.int64]
    """This is their measured length, or that of their source. It is 0 if neither is known."""
    source: NDArray[np.int64]
    """This is an index into `sources`, or NO_SOURCE."""
    sources: tuple[Source, ...] = ()
    likely_end_ns: NDArray[np.int64] | None = None
    """An SMI that had its likely length was over by then. None stands for `end_ns`."""

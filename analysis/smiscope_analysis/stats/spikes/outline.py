# SPDX-License-Identifier: MIT
"""Keeps as much of any number of timelines as a plot can show."""

from dataclasses import dataclass, field

import numpy as np

from smiscope_analysis.stats.spikes.overlap import Times
from smiscope_analysis.stats.timeline import SmiTimeline

_COLUMNS, _ROWS_PER_OCTAVE = 500, 8


def thinned(time_ns: Times, length_ns: Times, span_ns: int) -> Times:
    """Returns the index of one point in each cell of a plot that is `span_ns` wide."""
    rows = (np.log2(np.maximum(length_ns, 1)) * _ROWS_PER_OCTAVE).astype(np.int64)
    cells = (time_ns - time_ns[:1].sum()) // (span_ns // _COLUMNS + 1) * 1024 + rows
    changes = np.flatnonzero(np.diff(cells, prepend=-1))
    return np.asarray(changes[np.unique(cells[changes], return_index=True)[1]])


@dataclass
class Outline:
    recorded_ns: list[tuple[int, int]] = field(default_factory=list)
    smis: int = 0
    points_ns: list[Times] = field(default_factory=list)
    """Each timeline gives two rows: its SMIs' times, and their lengths, which are 0 if unknown."""

    def points(self) -> Times:
        return np.hstack([np.zeros((2, 0), np.int64), *self.points_ns])

    def add(self, timeline: SmiTimeline) -> None:
        self.recorded_ns.append((timeline.first_ns, timeline.last_ns))
        self.smis += int(timeline.smis.sum())
        held = timeline.smis > 0
        time_ns = timeline.start_ns[held]
        length_ns = np.maximum(timeline.likely_ns, timeline.min_ns)[held]
        kept = thinned(time_ns, length_ns, timeline.last_ns - timeline.first_ns)
        self.points_ns.append(np.array([time_ns[kept], length_ns[kept]]))

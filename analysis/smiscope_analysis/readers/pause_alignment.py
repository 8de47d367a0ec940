# SPDX-License-Identifier: MIT
"""Narrows down when a host's pauses fell on its guest's clock, by when the guest stood still.

A guest does nothing in a pause, so each must lie inside one of its gaps. Of the offsets that the
clocks allow, all are kept that put the most pauses there.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.clocks import Clocks, Times
from smiscope_core.model import SECOND, US

_SEGMENT_NS = 10 * SECOND
"""In this time, two clocks on one crystal part by less than `_EDGE_NS`."""
_EDGE_NS = 20 * US
"""A pause is timed on one CPU, and the others may run for this long at either end of it."""
_MAX_VOTES = 200


@dataclass(frozen=True, eq=False)
class AlignedPauses:
    """These are pauses on the guest's raw clock."""

    start_ns: Times
    length_ns: Times
    error_ns: Times

    def within(self, gap_starts_ns: Times, gap_ends_ns: Times) -> tuple[NDArray[np.intp], ...]:
        """Returns each pair of a pause and a gap that may hold it. Gaps are sorted and disjoint."""
        starts_ns, ends_ns = self._cores()
        first = np.searchsorted(gap_ends_ns, ends_ns - self.error_ns)
        after = np.searchsorted(gap_starts_ns, starts_ns + self.error_ns, side="right")
        counts = np.maximum(after - first, 0)
        pause = np.repeat(np.arange(len(counts)), counts)
        gap = first[pause] + np.arange(len(pause)) - (np.cumsum(counts) - counts)[pause]
        fits = gap_ends_ns[gap] - gap_starts_ns[gap] >= (ends_ns - starts_ns)[pause]
        return pause[fits], gap[fits]

    def narrowed(self, gap_starts_ns: Times, gap_ends_ns: Times) -> "AlignedPauses":
        """Narrows the error of pauses that share one offset, unless most of them fit no gap."""
        longest = np.argsort(-self.length_ns, kind="stable")[:_MAX_VOTES]
        voters = AlignedPauses(
            self.start_ns[longest], self.length_ns[longest], self.error_ns[longest]
        )
        pause, gap = voters.within(gap_starts_ns, gap_ends_ns)
        starts_ns, ends_ns, error_ns = *voters._cores(), self.error_ns[0]
        lowest = np.sort(np.maximum(gap_starts_ns[gap] - starts_ns[pause], -error_ns))
        highest = np.sort(np.minimum(gap_ends_ns[gap] - ends_ns[pause], error_ns))

        def votes(shifts_ns: Times) -> NDArray[np.intp]:
            return np.searchsorted(lowest, shifts_ns, "right") - np.searchsorted(highest, shifts_ns)

        best = votes(lowest).max(initial=0)
        if 2 * best <= len(longest):
            return self
        low, high = lowest[votes(lowest) == best][0], highest[votes(highest) == best][-1]
        errors_ns = np.full_like(self.error_ns, (high - low) / 2 + _EDGE_NS)
        return AlignedPauses(self.start_ns + (low + high) / 2, self.length_ns, errors_ns)

    def _cores(self) -> tuple[Times, Times]:
        edges_ns = np.minimum(self.length_ns / 4, _EDGE_NS)
        return self.start_ns + edges_ns, self.start_ns + self.length_ns - edges_ns


def align_pauses(
    clocks: Clocks, host_raw_ns: Times, length_ns: Times, gaps_ns: tuple[Times, Times] | None = None
) -> AlignedPauses:
    """Aligns the host's sorted pauses. `gaps_ns` has the starts and ends of the guest's gaps."""
    coarse_ns, errors_ns = clocks.on_guest(host_raw_ns), np.full(len(length_ns), clocks.error_ns)
    if gaps_ns is None or not len(length_ns):
        return AlignedPauses(coarse_ns, length_ns, errors_ns)
    starts_ns, offsets_ns = coarse_ns.copy(), host_raw_ns - coarse_ns
    cuts = np.flatnonzero(np.diff((host_raw_ns - host_raw_ns[0]) // _SEGMENT_NS)) + 1
    for some in np.split(np.arange(len(length_ns)), cuts):
        # The slope between two meetings is mostly their error, so a piece takes one offset.
        error_ns = errors_ns[some] + np.ptp(offsets_ns[some])
        rough = AlignedPauses(
            host_raw_ns[some] - offsets_ns[some].mean(), length_ns[some], error_ns
        )
        piece = rough.narrowed(*gaps_ns)
        if piece.error_ns[0] < clocks.error_ns:
            starts_ns[some], errors_ns[some] = piece.start_ns, piece.error_ns
    return AlignedPauses(starts_ns, length_ns, errors_ns)

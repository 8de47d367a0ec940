# SPDX-License-Identifier: MIT
"""Bounds the time in SMM inside any number of intervals, from the windows that held SMIs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.stats.timeline import SmiTimeline
from smiscope_core.model import US

Times = NDArray[np.int64]
Mask = NDArray[np.bool_]

_LENGTH_ERROR = 0.1
"""An SMI's length may differ from its likely length by this share."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Each window has between `low_ns` and `high_ns` of SMM somewhere inside it."""

    start_ns: Times
    end_ns: Times
    low_ns: Times
    high_ns: Times
    source: Times

    @classmethod
    def of_smis(cls, timeline: SmiTimeline) -> Self:
        """Takes each SMI to be about as long as is likely."""
        t, held = timeline, timeline.smis > 0
        end_ns = t.end_ns if t.likely_end_ns is None else t.likely_end_ns
        # One SMI of a source may be as long as the longest that the source has shown.
        longest_ns = np.array([*((source.max_us or 0) * US for source in t.sources), 0])[t.source]
        high_ns = np.maximum((1 + _LENGTH_ERROR) * t.likely_ns, longest_ns * t.smis)
        end_ns = np.minimum(end_ns + (longest_ns - t.likely_ns).clip(0).astype(np.int64), t.end_ns)
        width_ns = end_ns - t.start_ns
        high_ns = np.where(t.likely_ns > 0, high_ns.astype(np.int64), width_ns)
        low_ns = np.maximum(t.min_ns, ((1 - _LENGTH_ERROR) * t.likely_ns).astype(np.int64))
        low_ns = np.minimum(low_ns, width_ns)
        columns = t.start_ns, end_ns, low_ns, high_ns.clip(low_ns, width_ns), t.source
        return cls(*(columns if held.all() else (column[held] for column in columns)))

    @classmethod
    def filled(cls, timeline: SmiTimeline, chosen: Mask) -> Self:
        """Takes some of the windows, any part of which may have been spent in SMM."""
        start_ns, end_ns = timeline.start_ns[chosen], timeline.end_ns[chosen]
        zeros = np.zeros_like(start_ns)
        return cls(start_ns, end_ns, zeros, end_ns - start_ns, timeline.source[chosen])

    def min_inside(self, start_ns: Times, end_ns: Times, slack_ns: int = 0) -> Times:
        """Returns the time in SMM that each interval holds, wherever in its slack it lies."""
        start_ns = start_ns + slack_ns
        return self._inside(start_ns, np.maximum(end_ns - slack_ns, start_ns), upper=False)

    def max_inside(self, start_ns: Times, end_ns: Times, slack_ns: int = 0) -> Times:
        """Returns the most time in SMM that each interval can hold, somewhere in its slack."""
        length_ns = end_ns - start_ns
        total_ns = self._inside(start_ns - slack_ns, end_ns + slack_ns, upper=True)
        # An interval that is shorter than its slack cannot meet every window in reach at once.
        loose = np.flatnonzero((length_ns < slack_ns) & (total_ns > 0))
        first, stop = self._met(start_ns[loose] - slack_ns, end_ns[loose] + slack_ns)
        loose, first, stop = (part[stop - first > 1] for part in (loose, first, stop))
        if len(loose):
            rest_ns = -_range_max(self.end_ns[:-1] - self.start_ns[1:], first, stop - 1)
            at_once = np.minimum(1 + length_ns[loose] // np.maximum(rest_ns, 1), stop - first)
            bound_ns = at_once * _range_max(self.high_ns, first, stop)
            total_ns[loose] = np.minimum(total_ns[loose], bound_ns)
        return np.asarray(np.minimum(total_ns, length_ns))

    def meets(self, start_ns: Times, end_ns: Times) -> Mask:
        first, stop = self._met(start_ns, end_ns)
        return stop > first

    def main_source(self, start_ns: Times, end_ns: Times) -> Times:
        """Returns the source of the longest SMI in each interval, which must meet a window."""
        count = len(self.high_ns)
        ranked = self.high_ns // US * count + np.arange(count)
        return self.source[_range_max(ranked, *self._met(start_ns, end_ns)) % count]

    def overlap_chance(self, length_ns: Times, span_ns: int) -> NDArray[np.float64]:
        """Returns the probability that each interval meets a window, if put anywhere at all."""
        if not len(self.start_ns):
            return np.zeros(len(length_ns))
        extent_ns = int(self.end_ns[-1] - self.start_ns[0])
        span_ns, around_ns = max(span_ns, extent_ns), max(span_ns - extent_ns, 0)
        rests_ns = np.sort(np.append(self.start_ns[1:] - self.end_ns[:-1], around_ns))[::-1]
        roomy = np.searchsorted(-rests_ns, -length_ns)
        free_ns = np.append(0, rests_ns.cumsum())[roomy] - roomy * length_ns
        return np.asarray(1 - free_ns / span_ns)

    def _met(self, start_ns: Times, end_ns: Times) -> tuple[Times, Times]:
        """Returns the range of the windows that each interval overlaps."""
        return self.end_ns.searchsorted(start_ns, "right"), self.start_ns.searchsorted(end_ns)

    def _inside(self, start_ns: Times, end_ns: Times, *, upper: bool) -> Times:
        total_ns = np.zeros(len(start_ns), np.int64)
        first, stop = self._met(start_ns, end_ns)
        met = np.flatnonzero(stop > first)
        first, last, start_ns, end_ns = first[met], stop[met] - 1, start_ns[met], end_ns[met]
        smm_ns = self.high_ns if upper else self.low_ns

        def part(index: Times) -> Times:
            opens_ns, closes_ns = self.start_ns[index], self.end_ns[index]
            shared_ns = np.minimum(closes_ns, end_ns) - np.maximum(opens_ns, start_ns)
            if upper:
                return np.asarray(np.minimum(smm_ns[index], shared_ns))
            return np.asarray(smm_ns[index] - (closes_ns - opens_ns - shared_ns)).clip(min=0)

        total_ns[met] = part(first)
        if (several := last > first).any():
            sums_ns = smm_ns.cumsum()
            total_ns[met] += np.where(several, sums_ns[last - 1] - sums_ns[first] + part(last), 0)
        return total_ns


def _range_max(values: Times, first: Times, stop: Times) -> Times:
    """Returns the maximum of each `values[first:stop]`, none of which may be empty."""
    # reduceat also reduces the stretches between the ranges, which are short only in this order.
    order = first.argsort(kind="stable")
    edges = np.column_stack((first[order], stop[order])).ravel()
    found = np.empty(len(first), np.int64)
    found[order] = np.maximum.reduceat(np.append(values, 0), edges)[::2]
    return found

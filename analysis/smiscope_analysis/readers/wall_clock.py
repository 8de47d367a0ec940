# SPDX-License-Identifier: MIT
"""Gives a time of day to the times that a target took on CLOCK_MONOTONIC."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from smiscope_core.model import US

_MIN_STEP_NS = 50 * US
"""Two readings of the same offset differ by less than this."""


@dataclass(frozen=True)
class Stretch:
    """This is a time on CLOCK_MONOTONIC during which the wall clock was not stepped."""

    first_ns: int
    last_ns: int
    unix_offset_ns: int


@dataclass(frozen=True)
class WallClock:
    """A time server slews both clocks alike, so their offset changes only by a step."""

    stretches: tuple[Stretch, ...]
    """They are in order, and the clock was stepped somewhere between each and the next."""

    @classmethod
    def from_totals(cls, totals: Iterable[Mapping[str, str]]) -> Self | None:
        """Reads a detector's or a sampler's lines of totals. Returns None if they lack the time.

        The module prints its first totals an interval late, and times `elapsed_ns` by the TSC,
        which no time server slews. So it adds `started_unix_ns`, and `now_ns` for the offset.
        """
        stretches: list[Stretch] = []
        for line in totals:
            if "unix_offset_ns" not in line:
                return None
            started_ns, offset_ns = int(line["started_ns"]), int(line["unix_offset_ns"])
            now_ns = int(line.get("now_ns", started_ns + int(line["elapsed_ns"])))
            if not stretches and "started_unix_ns" in line:
                first_offset_ns = int(line["started_unix_ns"]) - started_ns
                stretches.append(Stretch(started_ns, started_ns, first_offset_ns))
            if stretches and abs(offset_ns - stretches[-1].unix_offset_ns) < _MIN_STEP_NS:
                last = stretches[-1]
                stretches[-1] = Stretch(last.first_ns, now_ns, last.unix_offset_ns)
            else:
                stretches.append(Stretch(now_ns if stretches else started_ns, now_ns, offset_ns))
        return cls(tuple(stretches)) if stretches else None

    def unix_ns(self, monotonic_ns: ArrayLike) -> NDArray[np.int64]:
        """Returns the times since 1970. One between two stretches gets the earlier offset."""
        times_ns = np.asarray(monotonic_ns, np.int64)
        firsts_ns = [stretch.first_ns for stretch in self.stretches[1:]]
        offsets_ns = np.array([stretch.unix_offset_ns for stretch in self.stretches], np.int64)
        return times_ns + offsets_ns[np.searchsorted(firsts_ns, times_ns, side="right")]

    def is_certain(self, monotonic_ns: ArrayLike) -> NDArray[np.bool_]:
        """Returns a mask of the times that do not lie between two stretches."""
        times_ns = np.asarray(monotonic_ns, np.int64)
        lasts_ns = [stretch.last_ns for stretch in self.stretches[:-1]]
        firsts_ns = [stretch.first_ns for stretch in self.stretches[1:]]
        ended = np.searchsorted(lasts_ns, times_ns, side="left")
        return np.asarray(ended <= np.searchsorted(firsts_ns, times_ns, side="right"))

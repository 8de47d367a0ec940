# SPDX-License-Identifier: MIT
"""These are the options and the result that the readers of events share."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from smiscope_core.model import US, Notice, SmiscopeError

MAX_SPIKES = 2_000_000
_DIGITS = 4
"""The latencies under the threshold are kept to so many digits."""


@dataclass(frozen=True)
class EventOptions:
    """A column is named by its header, or by its number from 1."""

    start: str | None = None
    end: str | None = None
    column: str | None = None
    unit: str | None = None
    time_zone: str | None = None
    """This is the zone of times that name none, such as `Europe/Berlin`, `UTC` or `+02:00`."""
    interval_ns: int | None = None
    """This is the interval of cyclictest's first thread."""


@dataclass
class Latencies:
    """This counts the events by their latency, in memory that does not grow with their number."""

    over_ns: int
    spikes: int = 0
    _parts: list[tuple[NDArray[np.float64], NDArray[np.int64]]] = field(default_factory=list)

    def add(self, latency_ns: NDArray[np.int64]) -> NDArray[np.intp]:
        """Returns the indices of the spikes among these."""
        over = latency_ns > self.over_ns
        self.spikes += int(over.sum())
        if self.spikes > MAX_SPIKES:
            raise SmiscopeError(
                f": over {MAX_SPIKES:,} events are spikes. Raise --over, or split the file."
            )
        step_ns = 10 ** (np.log10(latency_ns.clip(min=1)).astype(np.int64) - _DIGITS + 1).clip(0)
        kept_ns = np.where(over, latency_ns, latency_ns // step_ns * step_ns)
        values_ns, counts = np.unique(kept_ns, return_counts=True)
        self._parts.append((values_ns / US, counts))
        return np.flatnonzero(over)

    def counts(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Returns values in us, which may repeat, and how often each was seen."""
        values_us, counts = zip(*self._parts, strict=True)
        return np.concatenate(values_us), np.concatenate(counts)


@dataclass(frozen=True, eq=False)
class CycleCounts:
    """This is what a log of cyclictest says of SMIs."""

    smis: NDArray[np.int64]
    interval_ns: NDArray[np.int64]
    """These two have an element for each spike."""
    first_interval_ns: int
    per_second: float
    smi_times_ns: NDArray[np.int64]
    smi_count: int
    elapsed_ns: int


@dataclass(frozen=True, eq=False)
class SlowEvents:
    """The arrays have an element for each event over the threshold, in the file's order."""

    latencies: Latencies
    """This counts all the events."""
    start_ns: NDArray[np.int64]
    """It is the time since 1970 or, in a log of cyclictest, since the test began."""
    latency_ns: NDArray[np.int64]
    line: NDArray[np.int64]
    """This is its line in the file, from 1."""
    slack_ns: int = 0
    """The file's rounding leaves each start uncertain by this much, either way."""
    ambiguous: NDArray[np.bool_] | None = None
    """These are in the hour that comes twice when daylight saving time ends."""
    counts: CycleCounts | None = None
    notices: tuple[Notice, ...] = ()

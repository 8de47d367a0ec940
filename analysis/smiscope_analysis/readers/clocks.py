# SPDX-License-Identifier: MIT
"""Sets a host's clock against its guest's, from readings of the two in turn.

A reading that was asked for after another was also made after it. So each pair of neighbours
bounds the offset between the clocks from one side, however slow or uneven the links are.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from smiscope_analysis.readers.tables import read_table
from smiscope_core.model import SmiscopeError
from smiscope_core.raw_files import CLOCKS, RawFiles

Clock = Literal["tsc", "monotonic_ns", "raw_ns"]
Times = NDArray[np.float64]


@dataclass(frozen=True)
class Scale:
    """This converts between a machine's clocks, taken to run evenly between two readings."""

    first: dict[str, int]
    last: dict[str, int]

    def convert(self, times: ArrayLike, source: Clock, wanted: Clock = "raw_ns") -> Times:
        since = np.asarray(times) - self.first[source]
        return np.asarray(self.first[wanted] + since * self.rate(wanted, source), np.float64)

    def rate(self, clock: Clock, per: Clock) -> float:
        return (self.last[clock] - self.first[clock]) / (self.last[per] - self.first[per])


@dataclass(frozen=True)
class Clocks:
    guest: Scale
    host: Scale
    offsets_ns: tuple[float, float]
    """The host's raw clock was so far ahead of the guest's at each synchronisation."""
    error_ns: float
    """This is the maximum error of those offsets."""

    @classmethod
    def of(cls, readings: pd.DataFrame) -> Self:
        """Raises ValueError unless there were two meetings."""
        first, last = (rows for _, rows in readings.groupby("meeting"))
        (low, high), (last_low, last_high) = _bounds(first), _bounds(last)
        guest, host = (
            Scale(_quickest_reading(first, m), _quickest_reading(last, m))
            for m in ("guest", "host")
        )
        if min(s.last[clock] - s.first[clock] for s in (guest, host) for clock in s.first) <= 0:
            raise ValueError("a clock stood still or went back")
        error_ns = max(abs(high - low), abs(last_high - last_low)) / 2
        return cls(guest, host, ((low + high) / 2, (last_low + last_high) / 2), error_ns)

    def on_guest(self, host_raw_ns: ArrayLike) -> Times:
        """Returns the guest's raw clock at those moments, to within `error_ns`."""
        times = np.asarray(host_raw_ns, np.float64)
        sync_times = (self.host.first["raw_ns"], self.host.last["raw_ns"])
        return np.asarray(times - np.interp(times, sync_times, self.offsets_ns))


def _bounds(sync: pd.DataFrame) -> tuple[int, int]:
    steps, on_host = np.diff(sync["raw_ns"]), (sync["machine"] == "host").to_numpy()[1:]
    return int((-steps[~on_host]).max()), int(steps[on_host].min())


def _quickest_reading(sync: pd.DataFrame, machine: str) -> dict[str, int]:
    own = sync[sync["machine"] == machine].nsmallest(1, "reading_ns")
    return {clock: int(own[clock].to_numpy()[0]) for clock in ("tsc", "monotonic_ns", "raw_ns")}


def read_clocks(raw: RawFiles) -> Clocks:
    try:
        return Clocks.of(read_table(raw, CLOCKS, sep=" "))
    except (ValueError, LookupError, TypeError) as error:
        raise SmiscopeError(
            f"The host's {CLOCKS} does not line its clock up with the guest's ({error}). "
            "Restore it from a copy, or measure again."
        ) from error

# SPDX-License-Identifier: MIT
"""What both tracers record, once read."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    """The numbers up to END are those of ticks.bin."""

    TICK = 1
    JIFFIES = 2
    STOP = 3
    RESTART = 4
    BEGIN = 5
    END = 6
    LOST = 255
    """Stands where records are missing, so that the hole is not taken for a gap."""


@dataclass(frozen=True, eq=False)
class TickEvents:
    """One CPU's events, oldest first."""

    tsc: NDArray[np.int64]
    kind: NDArray[np.uint8]
    value: NDArray[np.int64]
    """Jiffies for JIFFIES. For TICK, STOP and RESTART the SMI count, or -1 without one."""


@dataclass(frozen=True)
class Stamp:
    """One moment on two clocks."""

    tsc: int
    monotonic_ns: int


@dataclass(frozen=True, eq=False)
class TickTrace:
    """One trial's recording."""

    cpus: Mapping[int, TickEvents]
    begin: Stamp | None
    end: Stamp | None
    lost: int
    """Records known to be missing."""
    complete: bool
    """Whether it runs to the tracer's own end."""

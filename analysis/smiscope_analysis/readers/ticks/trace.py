# SPDX-License-Identifier: MIT
"""These types hold what both tracers record."""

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
    """This marks missing records, so that the hole is not taken for a gap."""


@dataclass(frozen=True, eq=False)
class TickEvents:
    """These are one CPU's events, oldest first."""

    tsc: NDArray[np.int64]
    kind: NDArray[np.uint8]
    value: NDArray[np.int64]
    """It is jiffies for JIFFIES. For TICK, STOP and RESTART it is the SMI count, or else -1."""


@dataclass(frozen=True)
class Stamp:
    """This is one moment on two clocks."""

    tsc: int
    monotonic_ns: int


@dataclass(frozen=True, eq=False)
class TickTrace:
    cpus: Mapping[int, TickEvents]
    begin: Stamp | None
    end: Stamp | None
    lost: int
    """So many records are known to be missing."""
    complete: bool
    """This tells whether it runs to the tracer's own end."""

# SPDX-License-Identifier: MIT
"""What is read out of a tool's output."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["us", "s", "B/s", "bit/s", "op/s", "%", "W", "count", "MHz", "index"]


@dataclass(frozen=True)
class Metric:
    """One number. `value` is None when it is unknown; `better` when neither way is."""

    name: str
    value: float | None
    unit: Unit
    better: Literal["higher", "lower"] | None = None


@dataclass(frozen=True)
class Notice:
    """A warning, and what to do about it."""

    text: str
    remedy: str = ""


@dataclass(frozen=True)
class Reading:
    """The metrics of one output, the main one first, with what was odd about it."""

    metrics: tuple[Metric, ...] = ()
    notices: tuple[Notice, ...] = ()
    smi_count: int | None = None
    """The machine's SMIs as the tool itself counted them, if it did."""

# SPDX-License-Identifier: MIT
"""What is read out of a tool's output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Unit = Literal["us", "s", "B/s", "bit/s", "op/s", "%", "W", "count", "MHz", "index"]


@dataclass(frozen=True)
class Quantile:
    """The value that `share` (0 to 1) of the samples called `of` do not exceed."""

    of: str
    share: float


Statistic = Literal["mean", "min", "max"] | Quantile
Bound = Literal["lower", "upper"]


@dataclass(frozen=True)
class Metric:
    """One number. `value` is None when it is unknown; `better` when neither way is."""

    name: str
    value: float | None
    unit: Unit
    better: Literal["higher", "lower"] | None = None
    statistic: Statistic = "mean"
    """How several trials' values become one. A metric's name never decides that."""
    latency: bool = False
    """Whether it is the time that one event took, which says nothing of a workload's speed."""
    noise: Literal["counting", "tick"] | None = None
    """What moves it between equal runs, even where a run has one trial to show no spread."""
    bound: Bound | None = None
    """Set if the value only limits the true one, as a quantile from wide buckets does."""
    counts_events: bool = False
    """Whether it counts the events that the others describe. At 0 it is judged in their place."""
    closed_loop: bool = False
    """A latency from a tool that asks nothing during a pause, and so meets each pause once."""
    misses: bool = False
    """Whether it counts failures, of which `compare` judges any clear rise."""
    among: int | None = None
    """For such a count, how many attempts there were."""
    happenings: bool = False
    """Whether its op/s are of things that happen, such as SMIs, and not of work done."""

    @property
    def shown_unit(self) -> str:
        return "a second" if self.happenings else self.unit


@dataclass(frozen=True)
class Samples:
    """Every latency of a trial, in the order in which they were due."""

    values_us: Sequence[float]
    deadline_us: float | None = None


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
    samples: Samples | None = None
    """The analysis turns these into quantiles and deadline misses, which lead the metrics."""

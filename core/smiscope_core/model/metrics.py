# SPDX-License-Identifier: MIT
"""What is read out of a tool's output."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

Unit = Literal["us", "s", "B/s", "bit/s", "op/s", "%", "W", "count", "MHz", "index"]


@dataclass(frozen=True)
class Quantile:
    """The value that `share` (0 to 1) of the samples called `of` do not exceed."""

    of: str
    share: float


Statistic = Literal["mean", "min", "max"] | Quantile
Bound = Literal["lower", "upper"]


@dataclass(frozen=True)
class Events:
    """A count, with how far chance moves it. Things that come in a row are one event."""

    count: float
    exposure: float | None
    """The seconds or attempts in which they were counted, if that is known."""
    variance: float
    """For independent events, this is the sum of their squared sizes."""
    largest: float = 1
    """The size of the largest event."""

    @classmethod
    def singles(cls, count: float, exposure: float | None) -> Self:
        return cls(count, exposure, count)

    @classmethod
    def pooled(cls, parts: Iterable["Events"]) -> Self:
        parts = list(parts)
        exposures = [part.exposure for part in parts if part.exposure]
        return cls(
            sum(part.count for part in parts),
            sum(exposures) if len(exposures) == len(parts) else None,
            sum(part.variance for part in parts),
            max((part.largest for part in parts), default=1),
        )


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
    is_event_rate: bool = False
    """Whether its op/s are of things that happen, such as SMIs, and not of work done."""
    events: Events | None = None
    """The count behind it, by which `compare` judges it even from one trial."""
    standard_error: float | None = None
    """Of a mean, from the samples within one trial."""
    resolution: float = 0
    """The instrument itself may add so much to it, so a smaller rise shows nothing."""

    @property
    def shown_unit(self) -> str:
        return "a second" if self.is_event_rate else self.unit


@dataclass(frozen=True)
class Samples:
    """Every latency of a trial, in the order in which they were due."""

    values_us: Sequence[float]
    deadline_us: float | None = None


@dataclass(frozen=True)
class Notice:
    """A warning, and what to do about it."""

    code: str
    """This name of the kind of warning stays the same when the text is reworded."""
    text: str
    remedy: str = ""
    blocks_pass: bool = False
    """If this is set, evidence is missing, so no verdict that rests on it can pass."""

    @property
    def message(self) -> str:
        return f"{self.text} {self.remedy}".strip()


def warnings_json(notices: Sequence[Notice]) -> dict[str, list[str]]:
    """Returns the keys under which every command's JSON lists its warnings."""
    return {"warnings": [n.message for n in notices], "warning_codes": [n.code for n in notices]}


@dataclass(frozen=True)
class Reading:
    """The metrics of one output, the main one first, with what was odd about it."""

    metrics: tuple[Metric, ...] = ()
    notices: tuple[Notice, ...] = ()
    smi_count: int | None = None
    """The machine's SMIs as the tool itself counted them, if it did."""
    samples: Samples | None = None
    """The analysis turns these into quantiles and deadline misses, which lead the metrics."""
    late_runs: Callable[[float], Events] | None = field(default=None, compare=False)
    """Without `samples`, this counts the latencies past a time in us, and their runs."""

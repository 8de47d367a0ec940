# SPDX-License-Identifier: MIT
"""These types hold what is read out of a tool's output."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

Unit = Literal["us", "s", "B/s", "bit/s", "op/s", "%", "W", "count", "MHz", "index"]


@dataclass(frozen=True)
class Quantile:
    """This is the value that `share` (0 to 1) of the samples called `of` do not exceed."""

    of: str
    share: float


Statistic = Literal["mean", "min", "max"] | Quantile
Bound = Literal["lower", "upper"]


@dataclass(frozen=True)
class Events:
    """This is a count with its variance. Things that come in a row are one event."""

    count: float
    exposure: float | None
    """They were counted in so many seconds or attempts, if that is known."""
    variance: float
    """For independent events, this is the sum of their squared sizes."""
    largest: float = 1
    """This is the size of the largest event."""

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
    """A Metric is one number. `value` is None if unknown, and `better` if neither way is better."""

    name: str
    value: float | None
    unit: Unit
    better: Literal["higher", "lower"] | None = None
    statistic: Statistic = "mean"
    """This combines several trials' values into one. A metric's name never decides that."""
    latency: bool = False
    """This marks the time that one event took, which says nothing of a workload's speed."""
    noise: Literal["counting", "tick"] | None = None
    """This moves it between equal runs, even where a run has one trial to show no spread."""
    bound: Bound | None = None
    """It is set if the value only bounds the true one, as a quantile from wide buckets does."""
    counts_events: bool = False
    """This marks the count of the events that the others describe. At 0 it is judged instead."""
    closed_loop: bool = False
    """This marks a latency from a tool that asks nothing during a pause, and so meets each once."""
    misses: bool = False
    """This tells whether it counts failures, of which `compare` judges any clear rise."""
    among: int | None = None
    """For a count of failures, this is the number of attempts."""
    is_event_rate: bool = False
    """This tells whether its op/s are of things that happen, such as SMIs, and not of work done."""
    events: Events | None = None
    """`compare` judges the metric by this count, even from one trial."""
    standard_error: float | None = None
    """This is a mean's standard error, from the samples within one trial."""
    resolution: float = 0
    """The instrument itself may add this much, so a smaller rise shows nothing."""
    interval: tuple[float, float] | None = None
    """The true value may lie anywhere between these two, and a limit is judged by both."""

    @property
    def shown_unit(self) -> str:
        return "a second" if self.is_event_rate else self.unit


@dataclass(frozen=True)
class Samples:
    """These are all latencies of a trial, in the order in which they were due."""

    values_us: Sequence[float]
    deadline_us: float | None = None


MAX_LATE_EVENTS = 100_000
"""A trial lists at most so many of its events that missed the deadline, which are the worst."""
MIN_LATE_EVENTS = 100
"""It lists at least so many of its worst events, even if they met the deadline."""


@dataclass(frozen=True)
class LateEvents:
    """These are a trial's worst events, in the order in which they were due."""

    due_ns: Sequence[int]
    """Each was due at this time on the target's CLOCK_MONOTONIC, and ended its latency later."""
    latency_ns: Sequence[int]
    cpus: Sequence[int] | None = None
    unlisted: int = 0
    """So many more missed the deadline, and are left out or have no known time."""
    unlisted_max_ns: int | None = None
    """This is the largest latency of any event that is not listed, or None if all are listed."""


@dataclass(frozen=True)
class Notice:
    """A Notice is a warning, with what to do about it."""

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
    """A Reading has the metrics of one output, with the main one first, and its warnings."""

    metrics: tuple[Metric, ...] = ()
    notices: tuple[Notice, ...] = ()
    smi_count: int | None = None
    """The tool itself counted so many SMIs on the machine, if it counts them."""
    samples: Samples | None = None
    """The analysis turns these into quantiles and deadline misses, which lead the metrics."""
    late_runs: Callable[[float], Events] | None = field(default=None, compare=False)
    """Without `samples`, this counts the latencies past a time in us, and their runs."""
    late_events: LateEvents | None = None
    """This is set if the workload knows when its events were due."""
    covered_s: float | None = None
    """The metrics cover this much time, if the tool tells. A partial trial's window is longer."""

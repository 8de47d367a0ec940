# SPDX-License-Identifier: MIT
"""Estimates with 95% intervals. One trial is one replicate, and one replicate has no interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, gammaincinv, stdtrit

from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import Events

CONFIDENCE = 0.95

Floats = NDArray[np.float64]
Scale = Literal["ratio", "difference"]


@dataclass(frozen=True)
class Interval:
    """An estimate. The ends are NaN when no interval can be claimed."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def student(cls, value: float, variance: float, freedom: float, among: int = 1) -> Self:
        """`among`: how many intervals share the 5% chance of a miss."""
        if freedom < 1 or math.isnan(variance):
            return cls(value)
        margin = float(stdtrit(freedom, 1 - (1 - CONFIDENCE) / 2 / among)) * math.sqrt(variance)
        return cls(value, value - margin, value + margin)

    @property
    def known(self) -> bool:
        return not math.isnan(self.low)

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2

    def exp(self) -> "Interval":
        with np.errstate(over="ignore"):
            return Interval(*map(float, np.exp([self.value, self.low, self.high])))

    def mapped(self, factor: float, offset: float = 0) -> "Interval":
        """The interval of `factor * x + offset`."""
        low, high = sorted((self.low * factor + offset, self.high * factor + offset))
        return Interval(self.value * factor + offset, low, high)


def mean_interval(samples: ArrayLike) -> Interval:
    """Student's interval of a mean."""
    values = np.asarray(samples, dtype=np.float64)
    return Interval.student(float(values.mean()), _variance_of_mean(values), len(values) - 1)


def mean_at_most(values: Floats) -> float:
    """The one-sided 95% bound of a mean; for a single value, that value."""
    if len(values) < 2:
        return float(values[0])
    margin = float(stdtrit(len(values) - 1, CONFIDENCE)) * math.sqrt(_variance_of_mean(values))
    return float(values.mean()) + margin


def share_at_most(events: int, attempts: int) -> float:
    """Clopper and Pearson's one-sided 95% bound of the chance of an event."""
    return float(betaincinv(events + 1, attempts - events, CONFIDENCE)) if events < attempts else 1


def count_at_most(events: Events, largest: float = 1) -> float:
    """Fay and Feuer's one-sided 95% bound of a sum of events of different sizes.

    It allows for one more event of the largest size seen, or of `largest` if that is more.
    """
    size = max(events.largest, largest)
    mean, variance = events.count + size, events.variance + size**2
    return float(gammaincinv(mean**2 / variance, CONFIDENCE)) * variance / mean


def late_share_at_most(late: Events, longest_run: float = 1) -> float:
    """The one-sided 95% bound of the share of late cycles, a run of them being one event."""
    attempts = round(late.exposure or 0)
    if max(late.largest, longest_run) <= 1 or not attempts:
        return share_at_most(round(late.count), attempts)
    return min(count_at_most(late, longest_run) / attempts, 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """One metric in several trials.

    With `share` set, its figure is that quantile of all the trials' `parts` together.
    Otherwise it is the mean of `values`: geometric for ratios, arithmetic for differences.
    """

    values: Floats
    share: float | None = None
    parts: Sequence[Distribution] = ()

    def __len__(self) -> int:
        return len(self.values)

    def figure(self, scale: Scale) -> float:
        return self.typical(scale) if self.share is None else self._pooled

    def typical(self, scale: Scale) -> float:
        """The mean of the trials' own values."""
        if np.ptp(self.values) == 0:
            return float(self.values[0])  # exp(log(x)) is not quite x.
        mean = float(scaled(self.values, scale).mean())
        return math.exp(mean) if scale == "ratio" else mean

    @cached_property
    def _pooled(self) -> float:
        found = Distribution.pooled(self.parts).quantile(self.share or 0)
        return math.nan if found is None else found


def paired(baseline: Sample, other: Sample, scale: Scale) -> Interval:
    """`other` over, or less, `baseline`, where trials in the same place share a block."""
    steps = scaled(other.values, scale) - scaled(baseline.values, scale)
    return _change(
        baseline, other, scale, Interval.student(0, _variance_of_mean(steps), len(other) - 1)
    )


def independent(first: Sample, second: Sample, scale: Scale, among: int = 1) -> Interval:
    """`second` over, or less, `first`, for trials that share no blocks: Welch's interval."""
    if min(len(first), len(second)) < 2:
        return _change(first, second, scale, Interval(0))
    one, two = (_variance_of_mean(scaled(side.values, scale)) for side in (first, second))
    spread = one**2 / (len(first) - 1) + two**2 / (len(second) - 1)
    freedom = max((one + two) ** 2 / spread, 1) if spread else 1
    return _change(first, second, scale, Interval.student(0, one + two, freedom, among))


def _change(base: Sample, other: Sample, scale: Scale, error: Interval) -> Interval:
    """For a pooled figure, the interval is that of the trials' own values, widened to hold it.

    Resampling a few blocks gives intervals that are too narrow or, once corrected, too wide, and
    the largest of all trials estimates nothing, as it grows with their number.
    """
    before, after = base.typical(scale), other.typical(scale)
    ratio = scale == "ratio"
    typical = error.exp().mapped(after / before) if ratio else error.mapped(1, after - before)
    before, after = base.figure(scale), other.figure(scale)
    value = after / before if ratio else after - before
    if not typical.known:
        return Interval(value)
    return Interval(value, min(typical.low, value), max(typical.high, value))


def scaled(values: Floats, scale: Scale) -> Floats:
    """Returns the values on the scale on which they are averaged: ratios by their logarithms."""
    return np.log(values) if scale == "ratio" else values


def _variance_of_mean(values: Floats) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else math.nan

# SPDX-License-Identifier: MIT
"""This module gives 95% confidence intervals. A trial is a replicate, and one alone gives none."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, expit, gammaincinv, logit, stdtrit

from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import Events

CONFIDENCE = 0.95
_STEEP = 2
"""A quantile whose bounds are further apart than this factor lies on a step in the tail."""

Floats = NDArray[np.float64]
Scale = Literal["ratio", "difference"]


@dataclass(frozen=True)
class Interval:
    """This is an estimate with its confidence interval, whose ends are NaN if there is none."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def student(cls, value: float, variance: float, freedom: float, among: int = 1) -> Self:
        """Returns Student's interval. The 5% chance of a miss is shared by `among` intervals."""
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
        """Returns the interval of `factor * x + offset`."""
        low, high = sorted((self.low * factor + offset, self.high * factor + offset))
        return Interval(self.value * factor + offset, low, high)


def mean_interval(samples: ArrayLike) -> Interval:
    """Returns Student's interval of a mean."""
    values = np.asarray(samples, dtype=np.float64)
    return Interval.student(float(values.mean()), _variance_of_mean(values), len(values) - 1)


def slope_by_block(points: Iterable[tuple[int, float, float]]) -> Interval:
    """Returns the slope through the origin of points that are each a block, a dose and a response.

    A block's trials share one control, so each block gives one slope, and those give the interval.
    """
    blocks: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for block, dose, response in points:
        if dose > 0:
            blocks[block].append((dose, response))
    slopes = [sum(x * y for x, y in xy) / sum(x * x for x, _ in xy) for xy in blocks.values()]
    return mean_interval(slopes) if slopes else Interval(math.nan)


def mean_at_most(values: Floats) -> float:
    """Returns the one-sided 95% bound of a mean, or the value itself if there is only one."""
    if len(values) < 2:
        return float(values[0])
    margin = float(stdtrit(len(values) - 1, CONFIDENCE)) * math.sqrt(_variance_of_mean(values))
    return float(values.mean()) + margin


def share_at_most(events: int, attempts: int) -> float:
    """Returns Clopper and Pearson's one-sided 95% bound of the chance of an event."""
    return float(betaincinv(events + 1, attempts - events, CONFIDENCE)) if events < attempts else 1


def count_at_most(events: Events, largest: float = 1) -> float:
    """Returns Fay and Feuer's one-sided 95% bound of a sum of events of different sizes.

    It allows for one more event of the largest size seen, or of `largest` if that is more.
    """
    size = max(events.largest, largest)
    mean, variance = events.count + size, events.variance + size**2
    return float(gammaincinv(mean**2 / variance, CONFIDENCE)) * variance / mean


def late_share_at_most(late: Events, longest_run: float = 1) -> float:
    """Returns the one-sided 95% bound of the share of late cycles, with a run as one event."""
    attempts = round(late.exposure or 0)
    if max(late.largest, longest_run) <= 1 or not attempts:
        return share_at_most(round(late.count), attempts)
    return min(count_at_most(late, longest_run) / attempts, 1)


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample is one metric in several trials.

    With `share` set, its figure is that quantile of all the trials' `parts` together. Otherwise it
    is the mean of `values`: geometric for ratios, arithmetic for differences.
    """

    values: Floats
    share: float | None = None
    parts: Sequence[Distribution] = ()

    def __len__(self) -> int:
        return len(self.values)

    def figure(self, scale: Scale) -> float:
        return self.typical(scale) if self.share is None else self._pooled

    def typical(self, scale: Scale) -> float:
        """Returns the mean of the trials' own values."""
        if np.ptp(self.values) == 0:
            return float(self.values[0])  # exp(log(x)) is not quite x.
        mean = float(scaled(self.values, scale).mean())
        return math.exp(mean) if scale == "ratio" else mean

    @cached_property
    def _pooled(self) -> float:
        found = Distribution.pooled(self.parts).quantile(self.share or 0)
        return math.nan if found is None else found

    @cached_property
    def woodruff(self) -> tuple[Floats, Floats]:
        """Returns a pooled quantile between its bounds, and each trial's share of samples up to it.

        Woodruff's interval is that of those shares, here by their logits, read off the pooled
        distribution. It takes trials as independent, and not samples.
        """
        assert self.share
        pooled = Distribution.pooled(self.parts)
        shares = np.array(
            [part.counts[part.values_us <= self._pooled].sum() / part.total for part in self.parts]
        )
        margin = mean_interval(shares).margin / (self.share * (1 - self.share))
        ranks = expit(logit(self.share) + margin * np.array([-1, 1]))
        low, high = map(pooled.quantile, ranks)
        return np.array([low, self._pooled, high]), shares


def paired(baseline: Sample, other: Sample, scale: Scale) -> Interval:
    """Returns `other` over, or minus, `baseline`, where trials at one index share a block."""
    steps = scaled(other.values, scale) - scaled(baseline.values, scale)
    error = Interval.student(0, _variance_of_mean(steps), len(other) - 1)
    change = _change(baseline, other, scale, error)
    if not change.known or not 0 < (other.share or 0) < 1:
        return change
    if all(ends[-1] <= _STEEP * ends[0] for ends, _ in (baseline.woodruff, other.woodruff)):
        return change
    pooled = _pooled_change(baseline, other, scale)
    return Interval(change.value, min(change.low, pooled.low), max(change.high, pooled.high))


def _pooled_change(baseline: Sample, other: Sample, scale: Scale) -> Interval:
    """Combines the intervals of two pooled quantiles by Zou and Donner's method.

    Where pauses are so few that only some trials' quantiles lie among them, the mean of those
    quantiles is far from the pooled one, and more blocks only narrow its interval around it.
    """
    (ends_a, shares_a), (ends_b, shares_b) = baseline.woodruff, other.woodruff
    if scale == "ratio":  # A latency may be 0, but no trial's quantile is.
        ends_a = np.where(ends_a > 0, ends_a, baseline.values.min())
        ends_b = np.where(ends_b > 0, ends_b, other.values.min())
    a, b = scaled(ends_a, scale), scaled(ends_b, scale)
    varies = np.ptp(shares_a) and np.ptp(shares_b)
    correlation = np.corrcoef(shares_a, shares_b)[0, 1] if varies else 0
    # The change is least where `other` is at its low end and `baseline` at its high end.
    of_a, of_b = np.diff(a)[::-1], np.diff(b)
    below, above = np.sqrt(np.abs(of_a**2 + of_b**2 - 2 * correlation * of_a * of_b))
    change = Interval(0, -float(below), float(above)).mapped(1, float(b[1] - a[1]))
    return change.exp() if scale == "ratio" else change


def independent(first: Sample, second: Sample, scale: Scale, among: int = 1) -> Interval:
    """Returns Welch's interval of `second` over, or minus, `first`, which share no blocks."""
    if min(len(first), len(second)) < 2:
        return _change(first, second, scale, Interval(0))
    one, two = (_variance_of_mean(scaled(side.values, scale)) for side in (first, second))
    spread = one**2 / (len(first) - 1) + two**2 / (len(second) - 1)
    freedom = max((one + two) ** 2 / spread, 1) if spread else 1
    return _change(first, second, scale, Interval.student(0, one + two, freedom, among))


def _change(base: Sample, other: Sample, scale: Scale, error: Interval) -> Interval:
    """Returns the change with the interval of the trials' own values, widened to hold a pooled one.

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

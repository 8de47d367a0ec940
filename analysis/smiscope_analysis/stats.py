# SPDX-License-Identifier: MIT
"""Estimates with 95% intervals. One trial is one replicate, and one replicate has no interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from smiscope_analysis.distribution import Distribution, quantile_rank

CONFIDENCE = 0.95
RESAMPLES = 1_000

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
        if self.share is not None:
            return float(self._quantiles(np.ones((1, len(self)), dtype=np.int64))[0])
        if np.ptp(self.values) == 0:
            return float(self.values[0])  # exp(log(x)) is not quite x.
        mean = float(_scaled(self.values, scale).mean())
        return math.exp(mean) if scale == "ratio" else mean

    def resampled(self, scale: Scale) -> Floats:
        """The pooled quantile in each resample of whole trials.

        Samples of one length are resampled alike, which keeps a block's trials together.
        """
        count = len(self)
        draws = np.random.default_rng(count).multinomial(count, [1 / count] * count, RESAMPLES)
        return _scaled(self._quantiles(draws), scale)

    def variance(self, scale: Scale) -> float:
        """Of the figure, or of its logarithm for ratios."""
        if self.share is None:
            return _variance_of_mean(_scaled(self.values, scale))
        return _bootstrap_variance(self.resampled(scale), len(self))

    def _quantiles(self, draws: NDArray[np.int64]) -> Floats:
        """The quantile of the pool in which each trial counts as often as a row of `draws` says."""
        assert self.share is not None
        # A pool's quantile lies between those of its parts, so only that stretch is searched.
        least, most = self.values.min(), self.values.max()
        inside = [p.values_us[(p.values_us >= least) & (p.values_us <= most)] for p in self.parts]
        grid = np.unique(np.concatenate(inside))
        sums = [np.concatenate(([0], np.cumsum(part.counts))) for part in self.parts]
        ranks = quantile_rank(draws @ np.array([total[-1] for total in sums]), self.share)
        low, high = np.zeros(len(draws), dtype=np.int64), np.full(len(draws), len(grid) - 1)
        while (low < high).any():
            middle = (low + high) // 2
            at_or_below = sum(
                draws[:, number] * total[np.searchsorted(part.values_us, grid[middle], "right")]
                for number, (part, total) in enumerate(zip(self.parts, sums, strict=True))
            )
            enough = at_or_below >= ranks
            low, high = np.where(enough, low, middle + 1), np.where(enough, middle, high)
        return np.asarray(grid[high], dtype=np.float64)


def paired(baseline: Sample, other: Sample, scale: Scale) -> Interval:
    """`other` over, or less, `baseline`, where trials in the same place share a block."""
    if other.share is None:
        steps = _scaled(other.values, scale) - _scaled(baseline.values, scale)
        variance = _variance_of_mean(steps)
    else:
        steps = other.resampled(scale) - baseline.resampled(scale)
        variance = _bootstrap_variance(steps, len(other))
    return _change(baseline, other, scale, variance, len(other) - 1)


def independent(first: Sample, second: Sample, scale: Scale, among: int = 1) -> Interval:
    """`second` over, or less, `first`, for trials that share no blocks: Welch's interval."""
    if min(len(first), len(second)) < 2:
        return _change(first, second, scale, math.nan, 0)
    one, two = first.variance(scale), second.variance(scale)
    spread = one**2 / (len(first) - 1) + two**2 / (len(second) - 1)
    freedom = max((one + two) ** 2 / spread, 1) if spread else 1
    return _change(first, second, scale, one + two, freedom, among)


def _change(
    base: Sample, other: Sample, scale: Scale, variance: float, freedom: float, among: int = 1
) -> Interval:
    before, after = base.figure(scale), other.figure(scale)
    if scale == "difference":
        return Interval.student(after - before, variance, freedom, among)
    return Interval.student(0, variance, freedom, among).exp().mapped(after / before)


def _scaled(values: Floats, scale: Scale) -> Floats:
    return np.log(values) if scale == "ratio" else values


def _variance_of_mean(values: Floats) -> float:
    return float(values.var(ddof=1)) / len(values) if len(values) > 1 else math.nan


def _bootstrap_variance(resampled: Floats, count: int) -> float:
    # With few blocks, percentiles of the resamples are far too narrow. Their variance, freed of
    # its bias and used with Student's t, gives the stated coverage.
    return float(resampled.var()) * count / (count - 1) if count > 1 else math.nan

# SPDX-License-Identifier: MIT
"""Latencies and gaps as exact counts, so that no quantile or plot loses an outlier."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from smiscope_analysis import style

_PLOTTED_STEPS = 400


@dataclass(frozen=True, eq=False)
class Distribution:
    """Distinct values in rising order, and how often each was seen.

    Put a histogram's overflows in at the least that they can be, so that they count in every
    quantile, and one of them at the maximum if that is known.
    """

    values_us: NDArray[np.float64]
    counts: NDArray[np.int64]

    @classmethod
    def from_samples(cls, samples_us: ArrayLike) -> Self:
        values, counts = np.unique(np.asarray(samples_us, dtype=np.float64), return_counts=True)
        return cls(values, counts.astype(np.int64))

    @classmethod
    def from_counts(cls, values_us: ArrayLike, counts: ArrayLike) -> Self:
        """From values in any order, which may repeat or have a count of zero."""
        values, place = np.unique(np.asarray(values_us, dtype=np.float64), return_inverse=True)
        sums = np.zeros(len(values), dtype=np.int64)
        np.add.at(sums, place, np.asarray(counts, dtype=np.int64))
        return cls(values[sums > 0], sums[sums > 0])

    @classmethod
    def pooled(cls, parts: Iterable["Distribution"]) -> Self:
        """All the samples of `parts`."""
        parts = [cls.from_samples(()), *parts]
        return cls.from_counts(
            np.concatenate([part.values_us for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def max_us(self) -> float | None:
        return self.quantile(1)

    def quantile(self, share: float) -> float | None:
        """The least value that `share` (0 to 1) of the samples do not exceed; None if empty."""
        if not self.total:
            return None
        rank = max(math.ceil(round(share * self.total, 6)), 1)
        return float(self.values_us[np.searchsorted(np.cumsum(self.counts), rank)])


def draw_tails(
    ax: Axes,
    tails: Mapping[str, Distribution],
    xlabel: str = "Latency (us)",
    colors: Mapping[str, str] | None = None,
    linestyles: Mapping[str, str] | None = None,
) -> None:
    """The share of samples at or above each value, on log axes. A dot marks each maximum."""
    for number, (label, tail) in enumerate(tails.items()):
        values, shares = _steps(tail)
        if len(values):
            ax.plot(
                values,
                shares,
                drawstyle="steps-pre",
                color=(colors or {}).get(label, style.color(number)),
                linestyle=(linestyles or {}).get(label, style.linestyle(number)),
                marker="o",
                markevery=[-1],
                label=style.plain(label, 72),
            )
    ax.set(xlabel=xlabel, ylabel="Share of samples at or above (0 to 1)")
    if ax.lines:
        ax.set(xscale="log", yscale="log")
        # Below the medians every line lies flat at the top, however far it reaches.
        medians = [tail.quantile(0.5) or 0 for tail in tails.values() if tail.total]
        ax.set_xlim(left=max(ax.get_xlim()[0], min(medians) / 3))
        style.legend_below(ax)


def _steps(tail: Distribution) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The corners of a tail, thinned to those that log axes can tell apart."""
    shares = np.cumsum(tail.counts[::-1])[::-1] / max(tail.total, 1)
    drawable = (tail.values_us > 0) & np.isfinite(tail.values_us)
    values, shares = tail.values_us[drawable], shares[drawable]
    if len(values) <= _PLOTTED_STEPS:
        return values, shares
    keep = np.zeros(len(values), dtype=bool)
    keep[[0, -1]] = True
    for axis in np.log(values), np.log(shares):
        moves = np.diff(np.floor(axis / np.ptp(axis) * _PLOTTED_STEPS)) != 0
        keep[:-1] |= moves
        keep[1:] |= moves
    return values[keep], shares[keep]

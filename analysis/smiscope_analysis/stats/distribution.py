# SPDX-License-Identifier: MIT
"""This module keeps latencies as exact counts, so that no quantile or plot loses an outlier."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Distribution:
    """This holds distinct values in rising order, and how often each was seen.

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
        """Takes values in any order, which may repeat or have a count of zero."""
        values, sums = np.asarray(values_us, dtype=np.float64), np.asarray(counts, dtype=np.int64)
        if not len(values):
            return cls(values, sums)
        order = values.argsort(kind="stable")  # which only merges stretches that are in order
        values, sums = values[order], sums[order]
        del order
        firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        values, sums = values[firsts], np.add.reduceat(sums, firsts)
        return cls(values, sums) if sums.all() else cls(values[sums > 0], sums[sums > 0])

    @classmethod
    def pooled(cls, parts: Iterable["Distribution"]) -> Self:
        """Returns all the samples of `parts`."""
        parts = list(parts) or [cls.from_samples(())]
        if len(parts) == 1:
            return cls(parts[0].values_us, parts[0].counts)
        return cls.from_counts(
            np.concatenate([part.values_us for part in parts]),
            np.concatenate([part.counts for part in parts]),
        )

    @cached_property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def max_us(self) -> float | None:
        return self.quantile(1)

    def quantile(self, share: float) -> float | None:
        """Returns the smallest value that `share` (0 to 1) of the samples do not exceed, if any."""
        if not self.total:
            return None
        # numpy's weighted quantile would sort millions of values again, for each share.
        rank = math.ceil(round(share * self.total, 6))
        return float(self.values_us[self.counts.cumsum().searchsorted(rank)])

    @property
    def mean_us(self) -> float | None:
        return float(self.values_us @ self.counts) / self.total if self.total else None

    @property
    def error_us(self) -> float | None:
        """Returns the standard error of the mean, if the samples are independent."""
        if self.total < 2:
            return None
        squares = float((self.values_us - (self.mean_us or 0)) ** 2 @ self.counts)
        return math.sqrt(squares / (self.total - 1) / self.total)

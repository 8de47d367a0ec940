# SPDX-License-Identifier: MIT
"""Estimates Pearson's correlation of two time series, whose points are not independent."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import stdtrit

from smiscope_analysis.stats.intervals import Interval

Floats = NDArray[np.float64]

_MIN_INDEPENDENT = 5


@dataclass(frozen=True)
class Correlation:
    r: Interval
    points: int
    independent: float
    """This many independent points would tell as much."""


def correlate(x: Floats, y: Floats) -> Correlation | None:
    """Returns None if either series is constant or there are under three points.

    The 95% interval is Fisher's, with the count of points reduced by Bartlett's formula.
    """
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if len(x) < 3 or not _varies(x) or not _varies(y):
        return None
    r = float(np.corrcoef(x, y)[0, 1])
    overlap = float(_autocorrelation(x) @ _autocorrelation(y))
    independent = len(x) / max(1 + 2 * overlap, 1)
    if independent < _MIN_INDEPENDENT:
        return Correlation(Interval(r), len(x), independent)
    centre = math.atanh(min(max(r, -1 + 1e-12), 1 - 1e-12))
    # Student's quantile, since the count of independent points is itself an estimate.
    half = float(stdtrit(independent, 0.975)) / math.sqrt(independent - 3)
    ends = math.tanh(centre - half), math.tanh(centre + half)
    return Correlation(Interval(r, *ends), len(x), independent)


def _varies(series: Floats) -> bool:
    return bool(np.ptp(series) > 1e-9 * np.abs(series).max())


def _autocorrelation(series: Floats) -> Floats:
    """Returns it for lags from 1 to a quarter of the length, as later ones are mostly noise."""
    lags = len(series) // 4
    size = fft.next_fast_len(len(series) + lags, real=True)  # Enough zeros that none wraps round.
    sums = fft.irfft(np.abs(fft.rfft(series - series.mean(), size)) ** 2, size)
    return np.asarray(sums[1 : lags + 1] / sums[0])

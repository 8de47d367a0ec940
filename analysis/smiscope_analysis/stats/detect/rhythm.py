# SPDX-License-Identifier: MIT
"""This module finds the period and burst size of pauses, some of which were not timed."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtrc

Times = NDArray[np.float64]

MIN_TO_CALL_IRREGULAR = 8
_TOLERANCES = (0.1, 0.02, 0.003, 0.0003)
"""A pause may come this far from the beat, as a share of the period."""
_ON_BEAT = 0.75
"""This share of the intervals must keep the beat, and of the beats must have a pause."""
_BY_CHANCE = 1e-3
"""Random arrivals may keep the beat as well with at most this probability."""
_BURST_CONTRAST = 3
"""The rest after a burst is at least this many times any rest inside it."""


@dataclass(frozen=True)
class Rhythm:
    period_ns: float
    burst: int


@dataclass(frozen=True, eq=False)
class Arrivals:
    """These are pauses in order of time. The times of those that are not `exact` are guessed."""

    starts: Times
    ends: Times
    exact: NDArray[np.bool_]

    @classmethod
    def of(
        cls, starts_ns: ArrayLike, lengths_ns: ArrayLike, counts: ArrayLike, exact: ArrayLike
    ) -> Self:
        """Makes arrivals from spans that each hold `counts` pauses, spread evenly over them.

        That fills the holes which unwatched time leaves, lest they pass for rests between bursts.
        """
        counts = np.asarray(counts, dtype=np.int64)
        span = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(span)) - (np.cumsum(counts) - counts)[span]
        share = (np.asarray(lengths_ns, dtype=np.float64) / counts)[span]
        known = np.asarray(exact, dtype=bool)[span]
        starts = np.asarray(starts_ns, dtype=np.float64)[span] + share * place
        starts += np.where(known, 0, share / 2)
        order = np.argsort(starts, kind="stable")
        return cls(starts[order], (starts + share * known)[order], known[order])


def find_rhythm(arrivals: Arrivals) -> Rhythm | None:
    """Returns None if the arrivals are irregular, or too few to tell."""
    rests = np.maximum(arrivals.starts[1:] - arrivals.ends[:-1], 1)
    for long_rest in _burst_rests(rests[arrivals.exact[1:] & arrivals.exact[:-1]]):
        firsts = np.flatnonzero(np.r_[True, rests > long_rest])
        sizes, often = np.unique(np.diff(firsts, append=len(arrivals.starts)), return_counts=True)
        burst = int(sizes[::-1][often[::-1].argmax()])
        period_ns = _period(arrivals.starts[firsts], arrivals.exact[firsts])
        if period_ns and burst > 1:
            return Rhythm(period_ns, burst)
    period_ns = _period(arrivals.starts, arrivals.exact)
    return Rhythm(period_ns, 1) if period_ns else None


def _burst_rests(rests: Times) -> list[float]:
    """Returns lengths of rest that may part one burst from the next, the longest first."""
    rests = np.sort(rests)
    jumps = np.flatnonzero(rests[1:] >= _BURST_CONTRAST * rests[:-1])
    return [float(rests[jump + 1]) / 2 for jump in jumps[::-1]]


def _period(starts: Times, exact: NDArray[np.bool_]) -> float | None:
    """Returns the period that the exact starts keep, if they do."""
    if exact.sum() < 3:
        return None
    intervals = np.diff(starts[exact])
    # An interval that spans guessed starts is that many beats long.
    guess = float(np.quantile(intervals / np.diff(np.flatnonzero(exact)), 0.5, method="lower"))
    if guess <= 0:
        return None
    beats = np.maximum(np.round(intervals / guess), 1)
    errors = np.abs(intervals / guess - beats)
    filled = (len(starts) - 1) * guess / (starts[-1] - starts[0])
    if filled < _ON_BEAT or not any(_keeps_beat(errors, within) for within in _TOLERANCES):
        return None
    on_beat = errors <= _TOLERANCES[0]
    return float(intervals[on_beat].sum() / beats[on_beat].sum())


def _keeps_beat(errors: Times, within: float) -> bool:
    hits = int((errors <= within).sum())
    if hits < max(2, _ON_BEAT * len(errors)):
        return False
    # A random interval lands that near a beat with a chance of about twice `within`. The
    # interval that gave the guess always does, so it is left out.
    return bool(bdtrc(hits - 2, len(errors) - 1, 2 * within) <= _BY_CHANCE)

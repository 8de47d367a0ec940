# SPDX-License-Identifier: MIT
"""When a difference fails a limit. Noise must not fail it, and a real regression must."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import betainc

from smiscope_analysis.stats.comparison.difference import Difference, Side
from smiscope_analysis.stats.intervals import CONFIDENCE, Floats, Sample, independent

Verdict = Literal["pass", "unsure", "fail"]
"""`unsure`: past the limit, but chance can explain it."""

_ROUNDING = 1e-9
_NORMAL_95 = 1.96


def compare_verdicts(
    rows: Sequence[Difference], limit: float, named: bool
) -> dict[Difference, Verdict | None]:
    """None for a metric that is not judged. `named`: whether the user chose the metrics."""
    main = {row for row in rows if named or row.b.series.main or _stands_in(row)}
    # Side counts, such as late ticks or retransmissions, swing by multiples between like runs.
    judged = [r for r in rows if r.metric.better and (r.metric.unit != "count" or r in main)]
    judged = [row for row in judged if not row.metric.misses]
    # Each figure that is noisy enough to pass the limit by chance is a chance of a false alarm.
    noisy = sum(row.worsening.high - row.worsening.low > limit for row in judged if row in main)
    verdicts = {row: _verdict(row, limit, row in main, max(noisy, 1)) for row in judged}
    verdicts |= {row: _verdict_on_misses(row, limit) for row in rows if row.metric.misses}
    return {row: verdicts.get(row) for row in rows}


def _stands_in(row: Difference) -> bool:
    """A run without a single event has no longest one, so their count is judged."""
    return row.metric.counts_events and 0 in (row.a.value, row.b.value)


def _verdict(row: Difference, limit: float, main: bool, noisy: int) -> Verdict:
    if row.worsening.value <= limit + _ROUNDING:
        return "pass"
    if not row.worsening.known:
        return "unsure" if _within_counting_noise(row) or _within_a_tick(row) else "fail"
    if _far_apart(row, limit):
        return "fail"
    # Among dozens of side metrics one would often differ by chance, so they need more.
    return "fail" if row.worsening_among(noisy).low > (0 if main else limit) else "unsure"


def _verdict_on_misses(row: Difference, limit: float) -> Verdict:
    """By misses for each attempt, where the attempts are known.

    One pause can cause many misses, so counting them is evidence only if every trial agrees.
    """
    tried = [_attempts(side) for side in (row.a, row.b)]
    if not all(attempts.all() for attempts in tried):
        tried = [np.ones(len(attempts)) for attempts in tried]
    a, b = row.a.sample.values, row.b.sample.values
    if b.sum() / tried[1].sum() <= a.sum() / tried[0].sum() * (1 + limit + _ROUNDING):
        return "pass"
    rates = Sample(a / tried[0]), Sample(b / tried[1])
    if independent(*rates, "difference").low > 0:
        return "fail"
    apart = not a.any() or rates[1].values.min() > rates[0].values.max()
    # The chance that B would get so many of all the misses if both missed alike.
    chance = betainc(b.sum(), a.sum() + 1, tried[1].sum() / (tried[0].sum() + tried[1].sum()))
    return "fail" if apart and chance < 1 - CONFIDENCE else "unsure"


def _attempts(side: Side) -> Floats:
    metrics = (point.measured.metric(side.series.metric.name) for point in side.points)
    return np.array([(metric and metric.among) or 0 for metric in metrics], dtype=np.float64)


def _far_apart(row: Difference, limit: float) -> bool:
    """Whether B's best trial is over twice as bad as A's worst, however much each side varies."""
    a, b = row.a.sample.values, row.b.sample.values
    low, high = (a.max(), b.min()) if row.metric.better == "lower" else (b.max(), a.min())
    return min(len(a), len(b)) >= 3 and row.scale == "ratio" and bool(high > (2 + limit) * low)


def _within_a_tick(row: Difference) -> bool:
    """The gap that an SMI leaves grows by up to a period with where between two ticks it began."""
    hz = row.a.series.run.facts(row.a.series.target).hz
    paused = all(p.measured.dose.fired for side in (row.a, row.b) for p in side.points)
    if not (row.metric.noise == "tick" and hz and paused):
        return False
    return row.b.value - row.a.value <= 1e6 / hz


def _within_counting_noise(row: Difference) -> bool:
    """With single trials, whether few enough SMIs lie behind a rate for Poisson noise to do it."""
    counts = [sum(p.measured.dose.smi_count or 0 for p in side.points) for side in (row.a, row.b)]
    if row.metric.noise != "counting" or min(*counts, row.a.value, row.b.value) <= 0:
        return False
    noise = _NORMAL_95 * math.sqrt(1 / counts[0] + 1 / counts[1])
    return abs(math.log(row.b.value / row.a.value)) <= noise

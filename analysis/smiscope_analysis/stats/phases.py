# SPDX-License-Identifier: MIT
"""This module finds the loads that lock in phase with a workload, and their worst case."""

import math
from collections.abc import Sequence

from smiscope_analysis.models import worst_phase
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import workload_of
from smiscope_analysis.stats.series import Point, Series, all_series
from smiscope_core.model import BASELINE, US, Quantile

_BASELINE_QUANTILE = 0.99


def is_locked(run: Run, workload: str, condition: str) -> bool:
    load = run.load(condition)
    if load is None or load.period_ns is None:
        return False
    period_ns = workload_of(run, workload).period_ns
    return bool(period_ns and worst_phase.locked(period_ns, load.period_ns, load.pause_ns or 0))


def pause_us(run: Run, condition: str, points: Sequence[Point]) -> float | None:
    """Returns the longest of the machines' mean pauses and the load's own longest pause."""
    load = run.load(condition)
    doses = [dose for p in points for dose in (p.measured.dose, *p.measured.peer_doses)]
    lengths_us = [
        dose.smm_fraction * dose.elapsed_s * 1e6 / dose.fired
        for dose in doses
        if dose.fired and dose.smm_fraction and dose.elapsed_s
    ]
    asked_us = load.longest_ns / load.burst_size / US if load else None
    return max(filter(None, (*lengths_us, asked_us)), default=None)


def worst_response_us(series: Series, condition: str) -> float | None:
    """Models how long one of the events of `series` would take at the worst phase."""
    run, points = series.run, list(series.points.get(condition, {}).values())
    load, unpaused_us = run.load(condition), _unpaused_us(series)
    length_us = pause_us(run, condition, points)
    if load is None or unpaused_us is None or length_us is None:
        return None
    return worst_phase.worst_response(unpaused_us, length_us * load.burst_size, load.cycle_ns / US)


def late_in_a_row(series: Series, condition: str, bound_us: float) -> int:
    """Returns how many cycles one of the load's pauses would push past a bound, and at least 1."""
    response_us = worst_response_us(series, condition)
    period_ns = workload_of(series.run, series.workload).period_ns
    if not (response_us and period_ns) or math.isinf(response_us):
        return 1
    return max(worst_phase.late_cycles(response_us, bound_us, period_ns / US), 1)


def late_share(series: Series, condition: str, bound_us: float) -> float:
    """Returns the share of cycles past a bound if every pause came at the worst phase."""
    run, response_us = series.run, worst_response_us(series, condition)
    load = run.load(condition)
    if not (load and response_us and is_locked(run, series.workload, condition)):
        return 0
    period_us = (workload_of(run, series.workload).period_ns or 0) / US
    if math.isinf(response_us):
        return 1
    late = worst_phase.late_cycles(response_us, bound_us, period_us)
    return min(late * period_us * US / load.cycle_ns, 1)


def _unpaused_us(series: Series) -> float | None:
    """Returns the baseline's 99th percentile of the same events."""
    for other in all_series(series.run)[series.target, series.workload]:
        statistic, points = other.metric.statistic, other.points.get(BASELINE)
        usual = isinstance(statistic, Quantile) and statistic.share == _BASELINE_QUANTILE
        if usual and points and other.origin == series.origin and other.metric.unit == "us":
            return other.sample(points.values()).figure(other.scale)
    return None

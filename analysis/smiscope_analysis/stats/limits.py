# SPDX-License-Identifier: MIT
"""This module judges each condition against the plan's limits, which gives limits.csv.

A limit fails if one trial is past it. It passes only if the planned trials and load were all
delivered, and the figure's one-sided 95% bound is within it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import limits_of, workload_of
from smiscope_analysis.stats import grouped, phases
from smiscope_analysis.stats.deadlines import deadline_us, misses_under
from smiscope_analysis.stats.intervals import late_share_at_most, mean_at_most, share_at_most
from smiscope_analysis.stats.replay import missed_longest
from smiscope_analysis.stats.series import Point, Series, all_series
from smiscope_analysis.stats.trials import WORKLOAD, Measured, measured
from smiscope_analysis.stats.turns import cpus_take_turns
from smiscope_core.model import (
    US,
    Events,
    Limit,
    Notice,
    Outcome,
    Quantile,
    Trial,
    Unit,
    severity,
)
from smiscope_core.model.limit import Side
from smiscope_workloads.deadlines import LATE_BY_SMI, LATE_NOT_SMI, LATE_UNITS, MISS_RATE, MISSES

Doubt = Literal[
    "no figure",
    "no pause",
    "data missing",
    "closed loop",
    "only a bound",
    "unsure events",
    "wide interval",
    "worst phase",
    "part of a trace",
    "trials missing",
    "few samples",
    "one trial",
    "trials vary",
    "cpus take turns",
]

COLUMNS = (
    *("target", "workload", "condition", "metric", "limit", "value", "unit", "verdict"),
    *("side", "doubt", "n", "trials_past", "worst_phase_us", "miss_share_at_most", "source"),
)


@dataclass(frozen=True)
class LimitResult:
    """This sets a workload's metric under one condition against its limit. NaN means unknown."""

    target: str
    workload: str
    condition: str
    metric: str
    side: Side
    limit: float
    unit: Unit | None
    value: float = math.nan
    verdict: Outcome = "unsure"
    doubt: Doubt | None = "no figure"
    n: int = 0
    trials_past: int = 0
    worst_phase_us: float = math.nan
    miss_share_at_most: float = math.nan
    explained: bool = False
    """This is set if, by the model, a pause at the worst phase breaks the limit."""
    series: Series | None = None
    worst_trial: float = math.nan
    """This is the figure of the trial that is nearest to the limit, or furthest past it."""
    shortfall: Notice | None = None
    """With the doubt `data missing`, this says what was not measured or not delivered."""
    past: tuple[Measured, ...] = ()
    """These are the trials that were past the limit."""
    own_smis: int = 0
    """This counts the machine's own SMIs in the trials that were past the limit."""

    def is_past(self, value: float) -> bool:
        return value > self.limit if self.side == "max" else value < self.limit


def checks(run: Run) -> list[LimitResult]:
    """Returns the results in the order of the targets, workloads, conditions and limits."""
    return run.cached("checks", lambda: list(_judge_all(run)))


def limit_table(run: Run) -> pd.DataFrame:
    rows = [vars(check) | {"source": run.source(check.target)} for check in checks(run)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _judge_all(run: Run) -> Iterator[LimitResult]:
    limits: dict[str, dict[str, list[Limit]]] = defaultdict(lambda: defaultdict(list))
    for limit in limits_of(run):
        limits[str(limit.workload)][limit.metric].append(limit)
    trials = (one.trial for one in measured(run)) if limits else ()
    cells = grouped(trials, lambda trial: (trial.target, trial.workload, trial.condition))
    order = (run.targets, run.workloads, run.conditions)
    for cell in sorted(cells, key=lambda cell: list(map(list.index, order, cell))):
        for metric, some in limits[cell[1]].items():
            yield _judge_metric(run, cell, metric, some, len(cells[cell]))


def _judge_metric(
    run: Run, cell: tuple[str, str, str], metric: str, limits: Sequence[Limit], scheduled: int
) -> LimitResult:
    """Judges all limits on one metric, and returns the worst verdict or else the nearest limit."""
    series = _find_series(run, *cell[:2], metric)
    unit = series.metric.unit if series else workload_of(run, cell[1]).units().get(metric)
    if unit is None:  # A probe's, which left nothing.
        return LimitResult(*cell, metric, "min" if limits[0].max is None else "max", math.nan, None)
    ends = [end for limit in limits for end in limit.figures(unit).items()]
    each = [LimitResult(*cell, metric, side, figure, unit, series=series) for side, figure in ends]
    if series and (points := _points(series, cell[2])):
        each = [_judge(check, series, points, scheduled) for check in each]
    return max(each, key=_severity_key)


def _points(series: Series, condition: str) -> list[Point]:
    return [*series.points.get(condition, {}).values(), *series.partial_counts.get(condition, ())]


def failed_trials(run: Run) -> list[Trial]:
    """Returns the trials that are past a limit which fails."""
    return [
        point.measured.trial
        for check in checks(run)
        if check.verdict == "fail" and check.series
        for point in _points(check.series, check.condition)
        if check.is_past(point.value)
    ]


def _severity_key(check: LimitResult) -> tuple[int, float]:
    beyond = (check.value - check.limit) * (1 if check.side == "max" else -1)
    return severity(check.verdict), beyond


def _find_series(run: Run, target: str, workload: str, metric: str) -> Series | None:
    group = all_series(run).get((target, workload), ())
    return next((series for series in group if series.metric.name == metric), None)


def _judge(
    check: LimitResult, series: Series, points: Sequence[Point], scheduled: int
) -> LimitResult:
    counted = _find_series(series.run, check.target, check.workload, MISSES)
    # The injected pauses can add to only one of the two kinds of miss.
    caused = LATE_NOT_SMI if series.run.stalls(check.condition) else LATE_BY_SMI
    on_misses = check.metric in (MISSES, MISS_RATE, caused)
    misses = misses_under(counted, check.condition) if counted and on_misses else None
    single = misses or series.metric.statistic == "max" or _quantile(series)
    worst_us = phases.worst_response_us(series, check.condition) if single else None
    too_bad, too_good = ("upper", "lower") if check.side == "max" else ("lower", "upper")
    metrics = [point.measured.metric(check.metric) for point in points]
    bounds = [metric and metric.bound for metric in metrics]
    past = [
        point
        for point, bound in zip(points, bounds, strict=True)
        if all(map(check.is_past, _interval(check, point))) and bound != too_bad
    ]
    check = replace(
        check,
        value=series.sample(points).figure(series.scale),
        n=len(points),
        trials_past=len(past),
        worst_trial=(max if check.side == "max" else min)(point.value for point in past or points),
        past=tuple(point.measured for point in past),
        own_smis=sum(point.measured.dose.own_smis or 0 for point in past),
        worst_phase_us=worst_us if worst_us and (misses or check.unit == "us") else math.nan,
        miss_share_at_most=misses.share_at_most if misses else math.nan,
    )
    explained = check.side == "max" and _breaks_at_worst_phase(check, series, points)
    check = replace(check, explained=explained)
    is_of_events = single or on_misses or check.metric == LATE_NOT_SMI
    if past and is_of_events and _may_be_turns(check, series, past, counted):
        return replace(check, verdict="unsure", doubt="cpus take turns")
    if past:
        return replace(check, verdict="fail", doubt=None)
    check = replace(check, shortfall=_shortfall(series.run, check.condition, points))
    is_closed_loop = any(metric.closed_loop for metric in metrics if metric)
    # What would end a search for a budget comes before what more trials can settle.
    doubts: dict[Doubt, bool] = {
        "no pause": series.run.is_loaded(check.condition) and not any(map(_paused, points)),
        "data missing": check.shortfall is not None,
        "closed loop": is_closed_loop and series.metric.statistic != "max",
        "unsure events": check.metric in LATE_UNITS and _may_be_past(check, series, points),
        "wide interval": _may_be_past(check, series, points),
        "only a bound": too_good in bounds or check.is_past(check.worst_trial),
        "worst phase": explained,
        "part of a trace": missed_longest(series.run, [p.measured.stored for p in points]),
        "trials missing": len(points) < scheduled,
        "few samples": _has_few_samples(check, series, points),
        "one trial": len(points) == 1 and _needs_repeats(check, series, points),
        "trials vary": _may_be_past_on_average(check, series, points),
    }
    doubt = next((doubt for doubt, present in doubts.items() if present), None)
    return replace(check, verdict="unsure" if doubt else "pass", doubt=doubt)


def _interval(check: LimitResult, point: Point) -> tuple[float, float]:
    metric = point.measured.metric(check.metric)
    return (metric and metric.interval) or (point.value, point.value)


def _may_be_past(check: LimitResult, series: Series, points: Sequence[Point]) -> bool:
    """Tells whether the limit could be broken by values at the bad end of their intervals."""
    worst = max if check.side == "max" else min
    ends = [replace(point, value=worst(_interval(check, point))) for point in points]
    if all(end.value == point.value for end, point in zip(ends, points, strict=True)):
        return False
    is_past = any(check.is_past(end.value) for end in ends)
    return is_past or _may_be_past_on_average(check, series, ends)


def _may_be_turns(
    check: LimitResult, series: Series, past: Sequence[Point], misses: Series | None
) -> bool:
    """Tells whether the turns of emulated CPUs may be all that made some events too late."""
    bound_us = check.limit if check.unit == "us" else misses and deadline_us(misses)
    is_of_times = check.unit == "us" or check.metric in (MISSES, MISS_RATE, *LATE_UNITS)
    if not (is_of_times and check.side == "max" and cpus_take_turns(series.run, check.target)):
        return False
    load = series.run.load(check.condition)
    is_known = load and load.generator != "integrity" and any(map(_paused, past))
    return not (load and is_known and bound_us and load.longest_ns / US > bound_us)


def _shortfall(run: Run, condition: str, points: Sequence[Point]) -> Notice | None:
    load = run.load(condition)
    of_trace = load.recording.notices if load and load.recording else ()
    notices = (*of_trace, *(notice for point in points for notice in point.measured.notices))
    return next((notice for notice in notices if notice.blocks_pass), None)


def _needs_repeats(check: LimitResult, series: Series, points: Sequence[Point]) -> bool:
    """Tells whether only the spread between trials can give the figure a bound."""
    if series.metric.statistic in ("min", "max") or check.metric == MISS_RATE:
        return False
    return not (check.limit == 0 or series.sample(points).parts)


def _quantile(series: Series) -> Quantile | None:
    return series.metric.statistic if isinstance(series.metric.statistic, Quantile) else None


def _paused(point: Point) -> bool:
    return any(dose.fired for dose in (point.measured.dose, *point.measured.peer_doses))


def _breaks_at_worst_phase(check: LimitResult, series: Series, points: Sequence[Point]) -> bool:
    if math.isnan(check.worst_phase_us):
        return False
    if quantile := _quantile(series):
        return phases.late_share(series, check.condition, check.limit) > 1 - quantile.share
    counted = _find_series(series.run, check.target, check.workload, MISSES)
    if check.unit == "us" or not counted or not (deadline := deadline_us(counted)):
        return check.is_past(check.worst_phase_us)
    if check.limit == 0:
        return check.worst_phase_us > deadline
    whole = 100 if check.unit == "%" else _attempts(points) / len(points)
    return check.is_past(whole * phases.late_share(series, check.condition, deadline))


def _attempts(points: Sequence[Point]) -> int:
    return sum(m.among or 0 for point in points if (m := point.measured.metric(MISSES)))


def _has_few_samples(check: LimitResult, series: Series, points: Sequence[Point]) -> bool:
    if check.metric == MISS_RATE and check.side == "max" and check.limit:
        return check.is_past(100 * check.miss_share_at_most)
    quantile, parts = _quantile(series), series.sample(points).parts
    if not (quantile and parts):
        return False
    total = sum(part.total for part in parts)
    if check.side == "min":
        below = sum(int(part.counts[part.values_us < check.limit].sum()) for part in parts)
        return share_at_most(below, total) > quantile.share
    counted = [point.measured.late.get(check.limit) for point in points]
    if series.origin == WORKLOAD and all(counted):
        modelled = phases.late_in_a_row(series, check.condition, check.limit)
        max_share = late_share_at_most(Events.pooled(filter(None, counted)), modelled)
    else:
        above = sum(int(part.counts[part.values_us > check.limit].sum()) for part in parts)
        max_share = share_at_most(above, total)
    return max_share > 1 - quantile.share


def _may_be_past_on_average(check: LimitResult, series: Series, points: Sequence[Point]) -> bool:
    if series.metric.statistic in ("min", "max"):
        return False
    sign = 1 if check.side == "max" else -1
    values = sign * np.array([point.value for point in points])
    return bool(np.ptp(values)) and check.is_past(sign * mean_at_most(values))

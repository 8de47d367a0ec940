# SPDX-License-Identifier: MIT
"""Estimates a workload's speed as a share of its baseline's, and the cost of one SMI."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from smiscope_analysis.readers.dose import Dose
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.effects import Effect
from smiscope_analysis.stats.intervals import Interval, mean_interval
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.trials import WORKLOAD, share_column
from smiscope_core.model import BASELINE

_RATES = ("B/s", "bit/s", "op/s", "index")
_COLUMNS = ("target", "workload", "pauses", "condition", "block", "per_s", "share", "speed")


def is_speed(series: Series) -> bool:
    """Returns whether a metric is work per time, or time per work."""
    metric = series.metric
    if series.origin != WORKLOAD or series.scale != "ratio":
        return False
    if metric.latency or metric.closed_loop or metric.statistic != "mean":
        return False
    return metric.unit in {"higher": _RATES, "lower": ("s", "us"), None: ()}[metric.better]


def speed_series(run: Run) -> list[Series]:
    """Returns the first speed metric of each workload on each target."""
    first = (next(filter(is_speed, group), None) for group in all_series(run).values())
    return [series for series in first if series and len(series.points) > 1]


def speed(effect: Effect) -> Interval:
    """Returns the relative speed, where 1 is the baseline's."""
    ratio = effect.change
    if effect.series.metric.better == "higher":
        return ratio
    return Interval(*(1 / end if end else math.inf for end in (ratio.value, ratio.high, ratio.low)))


@dataclass(frozen=True)
class SpeedStep:
    """A step sets one trial against the baseline of its block."""

    block: int
    condition: str
    speed: float
    rate_hz: float
    """This counts the SMIs a second beyond the baseline's or, under a stall, the stalls."""
    paused_share: float


def steps(series: Series) -> list[SpeedStep]:
    base, run, found = series.points.get(BASELINE, {}), series.run, []
    for condition, cell in series.points.items():
        for replicate in sorted(cell.keys() & base.keys()) if condition != BASELINE else ():
            own, before = cell[replicate], base[replicate]
            ratio = own.value / before.value
            step = SpeedStep(
                replicate[0],
                condition,
                ratio if series.metric.better == "higher" else 1 / ratio,
                _added_rate_hz(own.measured.dose, before.measured.dose, run.stalls(condition)),
                own.measured.dose_columns()[share_column(run, condition)],
            )
            found.append(step)
    return found


def _added_rate_hz(own: Dose, baseline: Dose, stalls: bool) -> float:
    count = own.fired if stalls else own.smi_count
    if count is None or not own.elapsed_s or not baseline.elapsed_s:
        return math.nan
    return count / own.elapsed_s - (0 if stalls else (baseline.smi_count or 0) / baseline.elapsed_s)


@dataclass(frozen=True)
class Fit:
    """A fit relates lost speed to the dose, for pauses of one kind and length."""

    series: Series
    kind: str
    steps: tuple[SpeedStep, ...]
    length_s: float
    """This is the measured length of one pause."""
    cost_s: Interval
    """This is the work lost to one pause."""
    loss_per_share: Interval
    """This is lost speed over the share of time in SMM, and 1 if only that time is lost."""

    @property
    def stalls(self) -> bool:
        return self.series.run.stalls(self.steps[0].condition)


def fits(series: Series) -> list[Fit]:
    """Returns a fit for each length of SMI, as one line through all would mean nothing."""
    run = series.run
    by_kind: dict[str, list[SpeedStep]] = defaultdict(list)
    for step in steps(series):
        load = run.load(step.condition)
        if load and run.loaded(step.condition) == {"injector"} and step.rate_hz > 0:
            by_kind[load.describe_pauses()].append(step)
    return [
        Fit(
            series,
            kind,
            tuple(some),
            sum(step.paused_share for step in some) / sum(step.rate_hz for step in some),
            slope(some, lambda step: step.rate_hz),
            slope(some, lambda step: step.paused_share),
        )
        for kind, some in by_kind.items()
    ]


def slope(some: Sequence[SpeedStep], dose: Callable[[SpeedStep], float]) -> Interval:
    """Returns the lost speed per dose, fitted through the origin.

    A block's trials share one baseline, so each block gives one slope, and those give the interval.
    """
    blocks: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for step in some:
        if dose(step) > 0:
            blocks[step.block].append((dose(step), 1 - step.speed))
    slopes = [sum(x * y for x, y in xy) / sum(x * x for x, _ in xy) for xy in blocks.values()]
    return mean_interval(slopes) if slopes else Interval(math.nan)


def speed_table(run: Run) -> pd.DataFrame:
    """Returns the trials behind the fits."""
    rows = [
        {"target": series.target, "workload": series.workload, "pauses": fit.kind}
        | {"per_s": step.rate_hz, "share": step.paused_share, **vars(step)}
        for series in speed_series(run)
        for fit in fits(series)
        for step in fit.steps
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)

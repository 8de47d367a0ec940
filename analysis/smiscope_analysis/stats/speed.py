# SPDX-License-Identifier: MIT
"""A workload's speed as a share of its baseline's, and what each SMI takes from it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from smiscope_analysis.readers.dose import Dose
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.effects import Effect
from smiscope_analysis.stats.intervals import Interval, mean_interval
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.trials import WORKLOAD, share_column
from smiscope_core.model import BASELINE

_RATES = ("B/s", "bit/s", "op/s", "index")


def is_speed(series: Series) -> bool:
    """Whether a metric is work per time, or time per work."""
    metric = series.metric
    if series.origin != WORKLOAD or series.scale != "ratio":
        return False
    if metric.latency or metric.closed_loop or metric.statistic != "mean":
        return False
    return metric.unit in {"higher": _RATES, "lower": ("s", "us"), None: ()}[metric.better]


def speed_series(run: Run) -> list[Series]:
    """The first such metric of each workload on each target."""
    first = (next(filter(is_speed, group), None) for group in all_series(run).values())
    return [series for series in first if series and len(series.points) > 1]


def speed(effect: Effect) -> Interval:
    """1 is the baseline's speed."""
    ratio = effect.change
    if effect.series.metric.better == "higher":
        return ratio
    return Interval(*(1 / end if end else math.inf for end in (ratio.value, ratio.high, ratio.low)))


@dataclass(frozen=True)
class SpeedStep:
    """One trial against the baseline of its block."""

    block: int
    condition: str
    speed: float
    rate_hz: float
    """SMIs a second beyond the baseline's; under a stall, the stalls."""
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
    """Lost speed against the dose, for pauses of one kind and length."""

    series: Series
    kind: str
    steps: tuple[SpeedStep, ...]
    length_s: float
    """The measured length of one pause."""
    cost_s: Interval
    """The work lost to one pause."""
    loss_per_share: Interval
    """Lost speed over the share of time in SMM: 1 if only that time is lost."""

    @property
    def stalls(self) -> bool:
        return self.series.run.stalls(self.steps[0].condition)


def fits(series: Series) -> list[Fit]:
    """One for each length of SMI on the target. A single line through all would mean nothing."""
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
    """Lost speed per dose, through the origin.

    A block's trials share one baseline, so each block gives one slope, and those give the interval.
    """
    blocks: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for step in some:
        if dose(step) > 0:
            blocks[step.block].append((dose(step), 1 - step.speed))
    slopes = [sum(x * y for x, y in xy) / sum(x * x for x, _ in xy) for xy in blocks.values()]
    return mean_interval(slopes) if slopes else Interval(math.nan)

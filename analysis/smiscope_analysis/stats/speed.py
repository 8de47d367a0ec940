# SPDX-License-Identifier: MIT
"""Estimates a workload's speed as a share of its baseline's, and the cost of one SMI."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from smiscope_analysis.readers.dose import Dose
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.effects import Effect
from smiscope_analysis.stats.intervals import Interval, slope_by_block
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.trials import WORKLOAD, share_column
from smiscope_core.model import BASELINE

_RATES = ("B/s", "bit/s", "op/s", "index")
_COLUMNS = (
    "target",
    "workload",
    "pauses",
    "condition",
    "block",
    "per_s",
    "share",
    "speed",
    "sham_speed",
)
_LONG_PAUSE_S = 0.001
"""Beside a pause of this length, the generator's few microseconds are under 1%."""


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
    """A step sets one trial against the baseline and the sham of its block."""

    block: int
    condition: str
    speed: float
    sham_speed: float
    """This is the speed under the condition's sham, and NaN without one."""
    rate_hz: float
    paused_share: float

    @property
    def is_net(self) -> bool:
        return not math.isnan(self.sham_speed)

    @property
    def loss(self) -> float:
        """Returns the share of the speed that was lost, net of the sham if there is one."""
        return (self.sham_speed if self.is_net else 1) - self.speed


def steps(series: Series) -> list[SpeedStep]:
    base, run, found = series.points.get(BASELINE, {}), series.run, []
    power = 1 if series.metric.better == "higher" else -1
    for condition in filter(run.is_loaded, series.points):
        cell, shams = series.points[condition], series.points.get(run.twins.get(condition, ""), {})
        for replicate in sorted(cell.keys() & base.keys()):
            own, before, sham = cell[replicate], base[replicate], shams.get(replicate)
            step = SpeedStep(
                replicate[0],
                condition,
                (own.value / before.value) ** power,
                (sham.value / before.value) ** power if sham else math.nan,
                added_rate_hz(own.measured.dose, before.measured.dose, run.stalls(condition)),
                own.measured.dose_columns()[share_column(run, condition)],
            )
            found.append(step)
    return found


def added_rate_hz(own: Dose, baseline: Dose, stalls: bool) -> float:
    """Returns the SMIs a second beyond the baseline's or, under a stall, the stalls."""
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

    @property
    def stalls(self) -> bool:
        return self.series.run.stalls(self.steps[0].condition)

    @property
    def is_net(self) -> bool:
        return any(step.is_net for step in self.steps)

    @property
    def fitted_steps(self) -> list[SpeedStep]:
        """Returns the steps that have a sham if any has, as the others include the generator."""
        return [step for step in self.steps if step.is_net] or list(self.steps)

    @property
    def includes_generator(self) -> bool:
        """Returns whether the generator's own work may be a notable part of the cost."""
        return not self.is_net and not self.length_s >= _LONG_PAUSE_S

    @property
    def length_s(self) -> float:
        """Returns the measured length of one pause."""
        return sum(s.paused_share for s in self.steps) / sum(s.rate_hz for s in self.steps)

    @cached_property
    def cost_s(self) -> Interval:
        """Returns the work that is lost to one pause."""
        return slope_by_block((s.block, s.rate_hz, s.loss) for s in self.fitted_steps)

    @property
    def generator_cost_s(self) -> Interval:
        """Returns the work that is lost to the generator for each pause, as its sham shows."""
        net = (step for step in self.steps if step.is_net)
        return slope_by_block((s.block, s.rate_hz, 1 - s.sham_speed) for s in net)


def loss_per_share(*some: Fit) -> Interval:
    """Returns lost speed over the share of time in SMM, which is 1 if only that time is lost."""
    fitted = (step for fit in some for step in fit.fitted_steps)
    return slope_by_block((step.block, step.paused_share, step.loss) for step in fitted)


def fits(series: Series) -> list[Fit]:
    """Returns a fit for each length of SMI, as one line through all would mean nothing."""
    return series.run.cached(("fits", series), lambda: _fits(series))


def _fits(series: Series) -> list[Fit]:
    run = series.run
    by_kind: dict[str, list[SpeedStep]] = defaultdict(list)
    for step in steps(series):
        load = run.load(step.condition)
        if load and run.loaded(step.condition) == {"injector"} and step.rate_hz > 0:
            by_kind[load.describe_pauses()].append(step)
    return [Fit(series, kind, tuple(some)) for kind, some in by_kind.items()]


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

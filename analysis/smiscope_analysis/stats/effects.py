# SPDX-License-Identifier: MIT
"""Sets each condition against the baseline and the sham of its own blocks, for effects.csv."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats import intervals
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.series import Point, Series, all_series, samples_alike
from smiscope_analysis.stats.trials import share_column
from smiscope_core.model import BASELINE

COLUMNS = (
    *("target", "workload", "condition", "metric", "unit", "better", "n"),
    *("baseline", "value", "ratio", "ci_low", "ci_high", "smi_count", "smm_fraction"),
    *("difference", "difference_low", "difference_high", "summary"),
    *("generator", "fired", "peer_smi_count", "peer_smm_fraction", "origin", "source"),
    *("closed_loop", "own_smi_count", "sham_of", "net_ratio", "net_ci_low", "net_ci_high"),
    *("net_difference", "net_difference_low", "net_difference_high"),
)
_DOSES = (
    "smi_count",
    "smm_fraction",
    "fired",
    "peer_smi_count",
    "peer_smm_fraction",
    "own_smi_count",
)
_UNKNOWN = Interval(math.nan)


@dataclass(frozen=True)
class Effect:
    """An effect is the change in one metric under one condition. NaN stands for unknown."""

    series: Series
    condition: str
    points: tuple[Point, ...]
    """These are the trials behind `value`."""
    baseline: float = math.nan
    value: float = math.nan
    change: Interval = _UNKNOWN
    """This is a ratio or a difference, as the series' scale says."""
    summary: str | None = None
    """This says how the trials were summed up."""
    control: str = BASELINE
    """This is the condition whose figure `baseline` holds: the baseline, or a sham twin."""

    @property
    def sham(self) -> "Effect | None":
        """Returns the effect of the condition's sham twin, which is the generator's share."""
        twin = self.series.run.twins.get(self.condition)
        return effects_of(self.series).get(twin) if twin else None

    @cached_property
    def net(self) -> "Effect | None":
        """Returns the change from the sham twin, or None if no block has both trials."""
        twin = self.series.run.twins.get(self.condition)
        net = _effect(self.series, self.condition, twin) if twin and self.points else None
        return None if net is None or math.isnan(net.change.value) else net

    @property
    def is_net(self) -> bool:
        return self.control != BASELINE

    @property
    def is_masked(self) -> bool:
        """Returns whether the sham alone takes most of a residency, which hides what SMIs do."""
        sham = (
            self.sham if self.series.metric.unit == "%" and not self.series.metric.better else None
        )
        return sham is not None and sham.value < sham.baseline / 2

    @property
    def includes_generator(self) -> bool:
        """Returns whether the generator's own timer may be a notable part of this change."""
        run = self.series.run
        condition = run.condition(self.condition)
        return not self.is_net and condition is not None and condition.timer_matters(run.probes)

    def dose(self, column: str) -> float:
        """Returns the mean over the trials of one of the dose's columns."""
        values = [point.measured.dose_columns()[column] for point in self.points]
        return sum(values) / len(values) if values else math.nan

    @property
    def margin(self) -> float:
        """Returns half the 95% confidence interval of the trials' own values."""
        return margin_of(self.points)

    @property
    def paused_share(self) -> float:
        """Returns the share of time that the machines under the load stood still."""
        return self.dose(share_column(self.series.run, self.condition))


def margin_of(points: Iterable[Point]) -> float:
    values = [point.value for point in points]
    return intervals.mean_interval(values).margin if values else math.nan


def effects_of(series: Series) -> dict[str, Effect]:
    """Returns the effects by condition, with the baseline first."""
    return series.run.cached(
        ("effects", series), lambda: {name: _effect(series, name) for name in series.points}
    )


def loaded_effects(series: Series) -> list[Effect]:
    """Returns each load's known effect, net of its sham wherever the run has one."""
    loaded = (e for name, e in effects_of(series).items() if series.run.is_loaded(name))
    return [e.net or e for e in loaded if e.net or not math.isnan(e.change.value)]


def _effect(series: Series, condition: str, control: str = BASELINE) -> Effect:
    own, base = series.points[condition], series.points.get(control, {})
    if not own:
        return Effect(series, condition, ())
    scale = series.scale
    shared = [block for block in own if block in base]
    points = [own[block] for block in shared or own]
    if not shared:
        sample = series.sample(points)
        summary = _summary(sample, scale)
        return Effect(series, condition, tuple(points), value=sample.figure(scale), summary=summary)
    before, after = samples_alike((series, [base[block] for block in shared]), (series, points))
    if condition == BASELINE:
        change = Interval(1.0 if scale == "ratio" else 0.0)
    else:
        change = intervals.paired(before, after, scale)
    figures = before.figure(scale), after.figure(scale)
    return Effect(
        series, condition, tuple(points), *figures, change, _summary(after, scale), control
    )


def _summary(sample: intervals.Sample, scale: intervals.Scale) -> str:
    if sample.share is None:
        return "geometric mean" if scale == "ratio" else "mean"
    return {0.0: "smallest", 1.0: "largest"}.get(sample.share, "pooled quantile")


def change_columns(before: float, after: float, change: Interval, scale: str) -> dict[str, float]:
    """Returns the ratio and the difference. Only the one that was estimated has an interval."""
    ratio = change if scale == "ratio" else Interval(after / before if before > 0 else math.nan)
    difference = Interval(after - before) if scale == "ratio" else change
    return {
        "ratio": ratio.value,
        "ci_low": ratio.low,
        "ci_high": ratio.high,
        "difference": difference.value,
        "difference_low": difference.low,
        "difference_high": difference.high,
    }


def net_columns(effect: Effect) -> dict[str, float]:
    """Returns the same columns for the change from the sham, or none if there is no sham."""
    if not (net := effect.net):
        return {}
    columns = change_columns(net.baseline, net.value, net.change, net.series.scale)
    return {f"net_{name}": value for name, value in columns.items()}


def effect_table(run: Run) -> pd.DataFrame:
    """Returns a row for each target, workload, metric and condition."""
    every = (one for group in all_series(run).values() for one in group)
    rows = [_row(effect) for series in every for effect in effects_of(series).values()]
    return pd.DataFrame(rows, columns=COLUMNS)


def _row(effect: Effect) -> dict[str, Any]:
    series, run = effect.series, effect.series.run
    condition = run.condition(effect.condition)
    return {
        "target": series.target,
        "workload": series.workload,
        "condition": effect.condition,
        "metric": series.metric.name,
        "unit": series.metric.unit,
        "better": series.metric.better,
        "n": len(effect.points),
        "baseline": effect.baseline,
        "value": effect.value,
        "summary": effect.summary,
        "generator": run.generator(effect.condition),
        "origin": series.origin,
        "closed_loop": series.metric.closed_loop,
        "source": run.source(series.target),
        **change_columns(effect.baseline, effect.value, effect.change, series.scale),
        "sham_of": condition and condition.sham_of,
        **net_columns(effect),
        **{column: effect.dose(column) for column in _DOSES},
    }

# SPDX-License-Identifier: MIT
"""Sets each condition against the baseline of its own blocks, for the rows of effects.csv."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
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
    *("closed_loop", "own_smi_count"),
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


def _effect(series: Series, condition: str) -> Effect:
    own, base = series.points[condition], series.points.get(BASELINE, {})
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
    return Effect(series, condition, tuple(points), *figures, change, _summary(after, scale))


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


def effect_table(run: Run) -> pd.DataFrame:
    """Returns a row for each target, workload, metric and condition."""
    every = (one for group in all_series(run).values() for one in group)
    rows = [_row(effect) for series in every for effect in effects_of(series).values()]
    return pd.DataFrame(rows, columns=COLUMNS)


def _row(effect: Effect) -> dict[str, Any]:
    series, run = effect.series, effect.series.run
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
        **{column: effect.dose(column) for column in _DOSES},
    }

# SPDX-License-Identifier: MIT
"""This module compares one metric in two sets of trials that share no blocks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats import intervals
from smiscope_analysis.stats.comparison.pairing import Pair, title
from smiscope_analysis.stats.effects import change_columns
from smiscope_analysis.stats.intervals import Interval, Sample, Scale
from smiscope_analysis.stats.series import Point, Series, all_series, samples_alike
from smiscope_core.model import Metric


@dataclass(frozen=True, eq=False)
class Side:
    series: Series
    condition: str
    points: Sequence[Point]
    sample: Sample
    value: float

    @property
    def metrics(self) -> list[Metric]:
        """Returns the metric of each trial."""
        found = (point.measured.metric(self.series.metric.name) for point in self.points)
        return [metric for metric in found if metric]


@dataclass(frozen=True, eq=False)
class Difference:
    a: Side
    b: Side
    scale: Scale
    change: Interval
    """This is B over A, or B minus A."""

    @property
    def metric(self) -> Metric:
        return self.b.series.metric

    @property
    def worsening(self) -> Interval:
        """Returns the share of A by which B is worse, which is infinite if A is zero."""
        return self.worsening_of(self.change)

    def worsening_among(self, figures: int) -> Interval:
        """Returns `worsening` with an interval that is widened for so many comparisons."""
        change = intervals.independent(self.a.sample, self.b.sample, self.scale, figures)
        return self.worsening_of(change)

    def worsening_of(self, change: Interval) -> Interval:
        """Turns a ratio or a difference into the share by which B is worse."""
        sign = -1 if self.metric.better == "higher" else 1
        if self.scale == "ratio":
            return change.mapped(sign, -sign)
        if self.a.value:
            return change.mapped(sign / abs(self.a.value))
        worse = change.mapped(sign)
        return Interval(*(end and end * math.inf for end in (worse.value, worse.low, worse.high)))

    @property
    def subject(self) -> str:
        """Names the workload, and the targets if a run has several."""
        sides = self.a.series, self.b.series
        workload = title((sides[0].workload, sides[1].workload))
        several = any(len(series.run.targets) > 1 for series in sides)
        return f"{workload} on {title((sides[0].target, sides[1].target))}" if several else workload

    @property
    def condition(self) -> str:
        a, b = (side.series.run.label(side.condition) for side in (self.a, self.b))
        return title((a, b))

    @property
    def has_conditions(self) -> bool:
        return any(len(side.series.run.conditions) > 1 for side in (self.a, self.b))

    @property
    def under(self) -> str:
        return f' under "{self.condition}"' if self.has_conditions else ""

    @property
    def name(self) -> str:
        """Returns a text like `throughput of openssl under "long"`."""
        subject = f" of {self.subject}"
        if self.b.series.run.kind == "detect":  # That is a command, and no workload.
            subject = subject.removeprefix(" of detect")
        return f"{self.b.series.label}{subject}{self.under}"

    def columns(self) -> dict[str, Any]:
        a, b = self.a, self.b
        return {
            "target_a": a.series.target,
            "target_b": b.series.target,
            "workload_a": a.series.workload,
            "workload_b": b.series.workload,
            "condition_a": a.condition,
            "condition_b": b.condition,
            "metric": self.metric.name,
            "unit": self.metric.unit,
            "better": self.metric.better,
            "n_a": len(a.points),
            "n_b": len(b.points),
            "a": a.value,
            "b": b.value,
            **change_columns(a.value, b.value, self.change, self.scale),
        }


def differences(
    a: Run, b: Run, targets: Pair, workloads: Pair, conditions: Sequence[Pair]
) -> Iterator[Difference]:
    """Yields a difference for each metric that has the same name and unit on both sides."""
    in_a = all_series(a).get((targets[0], workloads[0]), [])
    by_name = {(series.metric.name, series.metric.unit): series for series in in_a}
    for after in all_series(b).get((targets[1], workloads[1]), []):
        before = by_name.get((after.metric.name, after.metric.unit))
        for names in conditions:
            if before and before.points.get(names[0]) and after.points.get(names[1]):
                yield _difference(before, after, names)


def _difference(before: Series, after: Series, names: Pair) -> Difference:
    scale: Scale = "ratio" if before.scale == after.scale == "ratio" else "difference"
    points = list(before.points[names[0]].values()), list(after.points[names[1]].values())
    first, second = samples_alike((before, points[0]), (after, points[1]))
    return Difference(
        Side(before, names[0], points[0], first, first.figure(scale)),
        Side(after, names[1], points[1], second, second.figure(scale)),
        scale,
        intervals.independent(first, second, scale),
    )


def notable(rows: Sequence[Difference]) -> list[Difference]:
    """Returns the differences that chance does not explain, the largest first."""
    clear = [
        row
        for row in rows
        if row.metric.better
        and abs(row.worsening.value) >= 0.001
        and not row.worsening.low <= 0 <= row.worsening.high
    ]
    return sorted(clear, key=lambda row: -size(row))


def size(row: Difference) -> float:
    """Returns how far apart the sides are, whichever is the better."""
    positive = row.a.value > 0 and row.b.value > 0
    return abs(math.log(row.b.value / row.a.value)) if positive else math.inf

# SPDX-License-Identifier: MIT
"""Gathers the trials of one metric, and decides how they are summed up."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from smiscope_analysis.names import in_words
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.intervals import Sample, Scale
from smiscope_analysis.stats.measures import measures_of
from smiscope_analysis.stats.samples import KIND
from smiscope_analysis.stats.trials import WORKLOAD, Measured, measured
from smiscope_core.model import Metric, Quantile, SmiscopeError

Replicate = tuple[int, int]
"""This is a trial's block and its number there, as imported logs may all be in one block."""


@dataclass(frozen=True)
class Point:
    """A point is one trial's value of a metric."""

    value: float
    measured: Measured


@dataclass(frozen=True, eq=False)
class Series:
    """A series holds one metric of one workload on one target."""

    run: Run
    target: str
    workload: str
    metric: Metric
    """This describes the metric. Its value is that of the first trial."""
    origin: str
    main: bool
    """This is set for the first metric of its origin."""
    points: dict[str, dict[Replicate, Point]] = field(default_factory=dict)
    """Every condition with a finished trial is a key. Unknown values are left out."""
    partial_counts: dict[str, list[Point]] = field(default_factory=dict)
    """Counts from partial trials would lower the mean of whole ones, so only limits see them."""

    @property
    def scale(self) -> Scale:
        """Metrics that can be zero have no logarithm, and are compared by differences."""
        values = (point.value for cell in self.points.values() for point in cell.values())
        can_be_zero = self.metric.unit in ("count", "%") or min(values, default=1) <= 0
        return "difference" if can_be_zero else "ratio"

    @property
    def title(self) -> str:
        """Returns the metric's name, with a warning if it hides pauses."""
        return f"{self.metric.name} (closed loop)" if self.metric.closed_loop else self.metric.name

    @property
    def label(self) -> str:
        """Returns the title in words, for sentences and plots."""
        return in_words(self.title)

    @property
    def sleeps(self) -> bool:
        """Returns whether it is about the ticks of an idle machine, which need not tick at all."""
        idle = self.run.workload_table(self.workload).get("name") == "idle"
        return idle and self.origin == "ticks"

    def sample(self, points: Iterable[Point], pool: bool = True) -> Sample:
        """Extremes, and quantiles whose samples are at hand, are pooled over the trials."""
        points = list(points)
        values = np.array([point.value for point in points])
        statistic = self.metric.statistic
        if not pool or statistic == "mean":
            return Sample(values)
        if isinstance(statistic, Quantile):
            return self._pooled(points, statistic.of, statistic.share) or Sample(values)
        parts = [Distribution.from_samples([value]) for value in values]
        return Sample(values, float(statistic == "max"), parts)

    def _pooled(self, points: Sequence[Point], key: str, share: float) -> Sample | None:
        found = [distributions(self.run, point.measured).get(key) for point in points]
        parts = [part for part in found if part is not None and part.total]
        values = np.array([part.quantile(share) for part in parts], dtype=np.float64)
        usable = len(parts) == len(points) and (np.isfinite(values) & (values > 0)).all()
        return Sample(values, share, parts) if usable else None


def samples_alike(*sides: tuple[Series, Sequence[Point]]) -> list[Sample]:
    """Returns a sample of each side, all pooled or all averaged."""
    samples = [series.sample(points) for series, points in sides]
    if len({sample.share for sample in samples}) == 1:
        return samples
    return [series.sample(points, pool=False) for series, points in sides]


def distributions(run: Run, one: Measured) -> dict[str, Distribution]:
    """Returns the samples behind a trial's quantiles, keyed by `Quantile.of`."""

    def gather() -> dict[str, Distribution]:
        found = {KIND: one.latencies} if one.latencies else {}
        for samples in filter(None, (measure.samples for measure in measures_of(run))):
            try:
                found |= samples(run, one.stored)
            except SmiscopeError:
                continue  # Its `measure` has met the same file, and warned of it.
        return found

    return run.cached(("distributions", one.trial.index), gather)


def all_series(run: Run) -> dict[tuple[str, str], list[Series]]:
    """Returns the series by target and workload. The workload's own metrics come first."""
    return run.cached("series", lambda: _gather(run))


def _gather(run: Run) -> dict[tuple[str, str], list[Series]]:
    found: dict[tuple[str, str], dict[str, Series]] = {
        (target, workload): {} for target in run.targets for workload in run.workloads
    }
    seen: Counter[tuple[str, str, str, int]] = Counter()
    has_whole = {(stored.trial.target, stored.trial.workload) for stored in run.finished}
    order = {name: place for place, name in enumerate(run.conditions)}
    for one in sorted(measured(run), key=lambda one: order[one.trial.condition]):
        trial = one.trial
        place = (trial.target, trial.workload, trial.condition, trial.block)
        seen[place] += 1
        own = found[trial.target, trial.workload]
        for origin, metric in one.metrics():
            if metric.name not in own:
                main = all(series.origin != origin for series in own.values())
                own[metric.name] = Series(run, trial.target, trial.workload, metric, origin, main)
            cell = own[metric.name].points.setdefault(trial.condition, {})
            if metric.value is None:
                continue
            if one.status == "partial" and metric.unit == "count" and place[:2] in has_whole:
                apart = own[metric.name].partial_counts.setdefault(trial.condition, [])
                apart.append(Point(metric.value, one))
            else:
                cell[trial.block, seen[place]] = Point(metric.value, one)
    return {key: list(own.values()) for key, own in found.items() if own}


def leading(series: Iterable[Series]) -> Series | None:
    """Returns the metric by which a workload is judged, which is its first with a direction."""
    return next((one for one in series if one.metric.better), None)


def headline(run: Run) -> list[Series]:
    """Returns each workload's own metrics that have a direction, and the main one of each probe."""
    chosen = []
    for group in all_series(run).values():
        own = [s for s in group if (s.metric.better if s.origin == WORKLOAD else s.main)]
        chosen += own or group[:1]
    return chosen

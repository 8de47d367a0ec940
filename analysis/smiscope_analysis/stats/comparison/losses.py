# SPDX-License-Identifier: MIT
"""What one run measured and the other planned, but lacks. A comparison with any does not pass."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.comparison.pairing import Pairing, title
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.trials import WORKLOAD, Measured, measured, planned_probes
from smiscope_analysis.text import counted, listed


@dataclass(frozen=True)
class _Cell:
    """One run's trials of one workload, under one condition, on one target."""

    run: Run
    target: str
    workload: str
    condition: str

    @property
    def series(self) -> dict[str, Series]:
        """By the metric's name."""
        group = all_series(self.run).get((self.target, self.workload), [])
        return {series.metric.name: series for series in group}

    @property
    def trials(self) -> list[Measured]:
        """Those that gave any metric."""
        cells = self.run.cached("trials by cell", lambda: _by_cell(self.run))
        return cells.get((self.target, self.workload, self.condition), [])

    def knows(self, series: Series | None) -> bool:
        return bool(series and series.points.get(self.condition))

    @property
    def is_clean(self) -> bool:
        """Whether it counted no event, which is a result though it leaves nothing to time."""
        counts = [series for series in self.series.values() if series.metric.counts_events]
        points = [p for series in counts for p in series.points.get(self.condition, {}).values()]
        return bool(points) and not any(point.value for point in points)


def _by_cell(run: Run) -> dict[tuple[str, str, str], list[Measured]]:
    cells: dict[tuple[str, str, str], list[Measured]] = {}
    for one in measured(run):
        if any(reading.metrics for reading in one.readings.values()):
            trial = one.trial
            cells.setdefault((trial.target, trial.workload, trial.condition), []).append(one)
    return cells


def losses(a: Run, b: Run, pairing: Pairing, metrics: tuple[str, ...]) -> list[str]:
    """Sentences on what each run lacks. With `metrics`, other metrics do not matter."""
    missing: dict[str, list[str]] = {"A": [], "B": []}
    for targets, workloads, conditions in itertools.product(
        pairing.targets, pairing.workloads, pairing.conditions
    ):
        if not any(map(Run.is_planned, (a, b), workloads, conditions)):
            continue
        old, new = map(_Cell, (a, b), targets, workloads, conditions)
        name = f"{title(workloads)} under {title(conditions)} on {title(targets)}"
        for letter, own, other in (("A", old, new), ("B", new, old)):
            if own.trials:
                missing[letter] += [f"{what} {name}" for what in _lacking(own, other, metrics)]
            else:
                missing[letter].append(name)
    damage = [
        f"{letter} has {counted(len(run.damaged), 'damaged trial')}: {min(run.damaged.values())}"
        for letter, run in (("A", a), ("B", b))
        if run.damaged
    ]
    return damage + [
        f"{letter} has no result for {listed(names, 3)}."
        for letter, names in missing.items()
        if names
    ]


def _lacking(own: _Cell, other: _Cell, metrics: tuple[str, ...]) -> Iterator[str]:
    """Probes that any trial lacks, and the main or named metrics that all do."""
    theirs = [
        series
        for name, series in other.series.items()
        if other.knows(series) and (name in metrics or not metrics)
    ]
    probes, ours = planned_probes(own.run), own.series
    silent = [
        origin
        for origin in probes
        if any(series.origin == origin for series in theirs)
        and any(origin not in one.readings for one in own.trials)
    ]
    yield from (f"the probe {probes[origin]} beside" for origin in silent)
    for series in theirs:
        name, origin = series.metric.name, series.origin
        planned = (
            name in ours or origin in probes or (origin == WORKLOAD and _same_keys(own, other))
        )
        judged = metrics or (series.main and series.metric.better and not own.is_clean)
        if planned and judged and origin not in silent and not own.knows(ours.get(name)):
            yield f"{name} of"


def _same_keys(own: _Cell, other: _Cell) -> bool:
    first, second = (c.run.workload_table(c.workload) | {"label": None} for c in (own, other))
    return first == second

# SPDX-License-Identifier: MIT
"""This module finds what one run measured and the other planned but lacks, which blocks a pass."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from smiscope_analysis.names import in_words
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.comparison.pairing import Pairing, title
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.trials import WORKLOAD, Measured, measured, planned_probes
from smiscope_analysis.text import counted, listed


@dataclass(frozen=True)
class _Cell:
    """A cell is one run's trials of one workload, under one condition, on one target."""

    run: Run
    target: str
    workload: str
    condition: str

    @property
    def series(self) -> dict[str, Series]:
        """Returns the series by their metrics' names."""
        group = all_series(self.run).get((self.target, self.workload), [])
        return {series.metric.name: series for series in group}

    @property
    def trials(self) -> list[Measured]:
        """Returns the trials that gave any metric."""
        cells = self.run.cached("trials by cell", lambda: _by_cell(self.run))
        return cells.get((self.target, self.workload, self.condition), [])

    def has(self, series: Series | None) -> bool:
        return bool(series and series.points.get(self.condition))

    def has_throughout(self, series: Series | None, in_every_trial: bool) -> bool:
        """Tells whether enough trials have the metric. One that counted no event need time none."""
        known = len(series.points.get(self.condition, ())) if series else 0
        counts = any(one.metric.counts_events for one in self.series.values())
        return known >= (len(self.trials) if in_every_trial and not counts else 1)

    @property
    def is_clean(self) -> bool:
        """Tells whether it counted no event, which is a result but leaves nothing to time."""
        counts = [series for series in self.series.values() if series.metric.counts_events]
        points = [p for series in counts for p in series.points.get(self.condition, {}).values()]
        return bool(points) and not any(point.value for point in points)


def _by_cell(run: Run) -> dict[tuple[str, str, str], list[Measured]]:
    trials = (one for one in measured(run) if any(r.metrics for r in one.readings.values()))
    return grouped(trials, lambda one: (one.trial.target, one.trial.workload, one.trial.condition))


def losses(a: Run, b: Run, pairing: Pairing, metrics: tuple[str, ...]) -> list[str]:
    """Says what each run lacks. If `metrics` are named, the others do not matter."""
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
                lacking = _lacking(own, other, metrics, letter == "B")
                missing[letter] += [f"{what} {name}" for what in lacking]
            else:
                missing[letter].append(name)
    damage = [
        f"{letter} has {counted(len(run.damaged), 'damaged trial')}: {min(run.damaged.values())}"
        for letter, run in (("A", a), ("B", b))
        if run.damaged
    ]
    missing["B"] += _unpaired(a, pairing, metrics)
    absent = [f"{k} has no result for {listed(names, 3)}." for k, names in missing.items() if names]
    same = ["A and B are the same run."] if a.manifest.id == b.manifest.id else []
    return [*same, *damage, *absent, *_shortfalls(a, b, absent or damage)]


def _unpaired(a: Run, pairing: Pairing, metrics: tuple[str, ...]) -> Iterator[str]:
    """Names the targets, workloads and conditions of A that B did not even plan."""
    wanted = {
        name
        for (target, workload), group in all_series(a).items()
        for series in group
        if series.metric.name in metrics or not metrics
        for name in (target, workload, *series.points)
    }
    for kind, alone in pairing.unpaired(a, 0):
        yield from (f"the {kind[:-1]} {name}" for name in alone if name in wanted)


def _shortfalls(a: Run, b: Run, reported: list[str]) -> Iterator[str]:
    """Says where evidence is missing. B needs all its trials, as the slowest ones time out."""
    lost = sum(one.status not in ("ok", "partial") for one in measured(b))
    if lost and not reported:
        yield f"B has {counted(lost, 'trial')} without a result."
    for letter, run in (("A", a), ("B", b)):
        notices = (notice for one in measured(run) for notice in one.notices)
        if blocker := next((notice for notice in notices if notice.blocks_pass), None):
            yield f"In {letter}: {blocker.text}"


def _lacking(own: _Cell, other: _Cell, metrics: tuple[str, ...], is_b: bool) -> Iterator[str]:
    """Names the probes and the metrics that a trial lacks.

    A needs only the main or named metrics. B needs each that A has and that would be judged.
    """
    theirs = [
        series
        for name, series in other.series.items()
        if other.has(series) and (name in metrics or not metrics)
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
        planned |= is_b and own.run.kind == "import"  # A log has no plan to tell what it left out.
        is_side = is_b and (series.metric.unit != "count" or series.metric.events is not None)
        judged = metrics or ((series.main or is_side) and series.metric.better and not own.is_clean)
        is_known = own.has_throughout(ours.get(name), is_b)
        if planned and judged and origin not in silent and not is_known:
            yield f"{in_words(name)} of"


def _same_keys(own: _Cell, other: _Cell) -> bool:
    first, second = (c.run.workload_table(c.workload) | {"label": None} for c in (own, other))
    return first == second

# SPDX-License-Identifier: MIT
"""This module pools latencies into a curve for each condition, or each run in an imported log."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import (
    column_options,
    tool_runs_of,
    workload_of,
    workload_reading,
)
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.intervals import Floats
from smiscope_analysis.stats.samples import KIND, distribution_of, latency_metrics
from smiscope_analysis.stats.sources import Split, split_hwlat
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_core.model import US, Metric, Trial
from smiscope_workloads.parsers.latency import ThreadLatencies, ToolRun, figures


@dataclass(frozen=True)
class Curve:
    """A curve pools latencies of one kind over threads or CPUs, and over a condition's trials."""

    panel: str
    """Curves share a chart by this, which is a workload's label or an imported file's name."""
    label: str
    trial: Trial
    """This is the first of its trials."""
    series: Sequence[ThreadLatencies]
    test: ToolRun = field(default_factory=lambda: ToolRun(()))
    """This is the imported run that it belongs to."""
    kept: Distribution | None = None
    """This takes the place of `series` where each latency was kept."""
    deadline_us: float | None = None

    @cached_property
    def split(self) -> Split | None:
        """Returns the sources of a hwlat log's gaps."""
        return split_hwlat(self.test)

    @cached_property
    def distribution(self) -> Distribution | None:
        return self.kept or distribution_of(self.series)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Returns the known metrics, by the ends of their names."""
        if self.kept:
            return {m.name.removeprefix(f"{KIND}_"): m for m in latency_metrics(self.kept)}
        return figures(self.test, self.series)

    @cached_property
    def figures(self) -> dict[str, float]:
        return {name: m.value for name, m in self.metrics.items() if m.value is not None}

    @property
    def overflows(self) -> int:
        return sum(part.overflows or 0 for part in self.series)


def curves(run: Run) -> list[Curve]:
    build = _imported if run.kind == "import" else _planned
    return run.cached("latency curves", lambda: list(build(run)))


def _imported(run: Run) -> Iterator[Curve]:
    for one in _finished(run):
        name = file_name(run, one.stored)
        if one.latencies:
            deadline_ns = column_options(run).deadline_ns
            deadline_us = deadline_ns and deadline_ns / US
            yield Curve(name, KIND, one.trial, (), kept=one.latencies, deadline_us=deadline_us)
        for number, test in enumerate(tool_runs_of(run, one.stored), 1):
            for kind, series in test.by_kind().items():
                label = kind.replace("_", " ").replace("irq", "IRQ")
                label += f", run {number}" if number > 1 else ""
                yield Curve(name, label, one.trial, series, test)


def _planned(run: Run) -> Iterator[Curve]:
    groups: defaultdict[tuple[int, int, int], list[Measured]] = defaultdict(list)
    for one in (one for one in _finished(run) if one.latencies or tool_runs_of(run, one.stored)):
        trial = one.trial
        workload, target = run.workloads.index(trial.workload), run.targets.index(trial.target)
        groups[workload, target, run.conditions.index(trial.condition)].append(one)
    for _, trials in sorted(groups.items()):
        first = trials[0].trial
        label = run.label(first.condition) + (f", {first.target}" if len(run.targets) > 1 else "")
        series = [
            s for one in trials for test in tool_runs_of(run, one.stored) for s in test.series
        ]
        parts = [one.latencies for one in trials if one.latencies]
        kept = Distribution.pooled(parts) if parts else None
        deadline_ns = workload_of(run, first.workload).deadline_ns
        deadline_us = deadline_ns and deadline_ns / US
        yield Curve(first.workload, label, first, series, kept=kept, deadline_us=deadline_us)


def _finished(run: Run) -> list[Measured]:
    return [one for one in measured(run) if one.status in ("ok", "partial")]


def sample_table(run: Run) -> pd.DataFrame:
    """Reads every latency again from the raw files, since a run keeps only their counts.

    They are in the order in which they were due, or in rising order if they come from a histogram.
    """
    trials = _finished(run)
    parts = [_latencies_us(run, one) for one in trials]
    names = pd.DataFrame(
        [one.trial.model_dump() for one in trials],
        columns=["index", "target", "workload", "condition", "block"],
    ).rename(columns={"index": "trial"})
    names = names.astype(dict.fromkeys(("target", "workload", "condition"), "category"))
    rows = names.loc[names.index.repeat([len(part) for part in parts])].reset_index(drop=True)
    return rows.assign(latency_us=np.concatenate([np.empty(0), *parts]))


def _latencies_us(run: Run, one: Measured) -> Floats:
    if one.latencies and (reading := workload_reading(run, one.stored)) and reading.samples:
        return np.asarray(reading.samples.values_us, dtype=np.float64)
    counted = distribution_of([s for test in tool_runs_of(run, one.stored) for s in test.series])
    return counted.values_us.repeat(counted.counts) if counted else np.empty(0)

# SPDX-License-Identifier: MIT
"""This module turns a trial's single latencies into its quantiles and deadline misses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import Events, Metric, Reading, Samples
from smiscope_workloads.deadlines import LONGEST_RUN, miss_metrics
from smiscope_workloads.parsers.latency import (
    FIGURES,
    QUANTILES,
    ThreadLatencies,
    figure_metric,
    pooled,
)

KIND = "latency"
"""This is the `of` of the samples' quantiles."""


def summarise_samples(reading: Reading) -> tuple[Reading, Distribution | None]:
    """Returns the reading with metrics in place of its samples, and their distribution."""
    if reading.samples is None:
        return reading, None
    kept = Distribution.from_samples(reading.samples.values_us)
    metrics = (*_misses(reading.samples), *latency_metrics(kept), *reading.metrics)
    return replace(reading, metrics=metrics, samples=None), kept


def distribution_of(series: Sequence[ThreadLatencies]) -> Distribution | None:
    counts = pooled(series)
    return Distribution.from_counts(list(counts), list(counts.values())) if counts else None


def latency_metrics(kept: Distribution) -> list[Metric]:
    values = {name: kept.quantile(share) for name, share in QUANTILES.items()}
    values |= {"max": kept.max_us, "mean": kept.mean_us, "min": kept.quantile(0)}
    metrics = {name: figure_metric(KIND, name, values[name]) for name in FIGURES}
    metrics["mean"] = replace(metrics["mean"], standard_error=kept.error_us)
    return [*metrics.values(), Metric(f"{KIND}_samples", kept.total, "count")]


def late_runs(samples: Samples, bound_us: float) -> Events:
    """Counts the samples past a bound, those in a row being one event."""
    late = np.asarray(samples.values_us) > bound_us
    edges = np.flatnonzero(np.diff(late, prepend=False, append=False))
    runs = edges[1::2] - edges[::2]
    return Events(int(runs.sum()), len(late), int(runs @ runs), int(runs.max(initial=1)))


def _misses(samples: Samples) -> Iterator[Metric]:
    if samples.deadline_us is None:
        return
    late = late_runs(samples, samples.deadline_us)
    yield from miss_metrics(late)
    yield Metric(LONGEST_RUN, late.largest if late.count else 0, "count", "lower", "max")

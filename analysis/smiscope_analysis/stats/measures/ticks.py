# SPDX-License-Identifier: MIT
"""These are the metrics of the probes `ticks` and `ticks-ftrace`."""

from functools import partial
from typing import Literal

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.ticks.totals import TickTotals, summaries_of
from smiscope_core.model import Metric, Quantile, Reading
from smiscope_core.store import StoredTrial

_SAMPLES = "tick_gap"


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    summaries = summaries_of(run, stored)
    if not summaries:
        return None
    totals = TickTotals.of([summaries[0].cpus.values()])
    gap = partial(Metric, unit="us", latency=True, noise="tick")

    def quantile(name: str, share: float, better: Literal["lower"] | None) -> Metric:
        value = totals.gaps.quantile(share)
        return gap(name, value, better=better, statistic=Quantile(_SAMPLES, share))

    metrics = (
        gap("tick_gap_max", totals.gaps.max_us, better="lower", statistic="max"),
        Metric("jiffies_catchup_max", totals.catchup_max, "count", "lower", "max"),
        quantile("tick_gap_p50", 0.5, None),
        quantile("tick_gap_p99", 0.99, "lower"),
        quantile("tick_gap_p999", 0.999, "lower"),
        Metric("ticks", totals.ticks, "count"),
        Metric("ticks_late", totals.late, "count"),
        Metric("ticks_late_smi", None if totals.late_unknown else totals.late_smi, "count"),
        Metric("ticks_early", totals.early, "count"),
        Metric("ticks_missed", totals.missed, "count", "lower"),
        Metric("smis_slept_through", totals.slept_through, "count"),
    )
    return Reading(metrics, tuple(notice for one in summaries for notice in one.notices))


def samples(run: Run, stored: StoredTrial) -> dict[str, Distribution]:
    summaries = summaries_of(run, stored)
    return {_SAMPLES: summaries[0].gaps} if summaries else {}

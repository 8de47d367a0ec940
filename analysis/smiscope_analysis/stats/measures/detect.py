# SPDX-License-Identifier: MIT
"""The metrics of one machine that `smiscope detect` measured."""

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.detect.summary import summarise
from smiscope_core.model import Metric, Reading
from smiscope_core.store import StoredTrial


def measure(run: Run, stored: StoredTrial) -> Reading:
    summary = summarise(run, stored)
    # A machine that took no SMI lost no time to its longest one.
    longest_us = 0.0 if summary.smi_count == 0 else summary.max_us
    metrics = (
        Metric("smi_rate", summary.rate_per_s, "op/s", "lower", noise="counting", happenings=True),
        Metric("smi_length_max", longest_us, "us", "lower", "max", latency=True),
        Metric("smi_length_p50", summary.p50_us, "us", "lower", latency=True),
        Metric("smi_length_p99", summary.p99_us, "us", "lower", latency=True),
        Metric("smi_time_lost", _in_percent(summary.smm_fraction), "%", "lower", noise="counting"),
        Metric("smi_period", summary.period_us, "us"),
        Metric("other_gap_max", summary.other_max_us, "us", statistic="max", latency=True),
        Metric("coverage", _in_percent(summary.coverage), "%"),
    )
    return Reading(metrics, smi_count=summary.smi_count)


def _in_percent(share: float | None) -> float | None:
    return None if share is None else 100 * share

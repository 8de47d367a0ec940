# SPDX-License-Identifier: MIT
"""These are the metrics of one machine that `smiscope detect` measured."""

import math
from functools import partial

from scipy.special import ndtri

from smiscope_analysis.readers.detect.trial import gap_log_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.detect.interrupts import typical_interrupt_us
from smiscope_analysis.stats.detect.shortfalls import shortfalls
from smiscope_analysis.stats.detect.summary import lengths, summarise
from smiscope_analysis.stats.detect.verdict import smi_events
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.sampled import CONFIDENCE
from smiscope_core.model import Events, Metric, Quantile, Reading
from smiscope_core.store import StoredTrial

_SAMPLES = "smi_length"


def measure(run: Run, stored: StoredTrial) -> Reading:
    summary, events, watch = (
        summarise(run, stored),
        smi_events(run, stored),
        gap_log_of(run, stored),
    )
    # A machine that took no SMI lost no time to its longest one.
    longest_us = 0.0 if summary.smi_count == 0 else summary.max_us
    lost = _in_percent(summary.smm_fraction)
    lost_error = lost and lost * _relative_error(events, samples(run, stored).get(_SAMPLES))
    if summary.method == "sampler" and summary.smi_count:
        longest_us = None  # A lower bound must not be compared as if it were the length.
        width = (summary.smm_fraction_high or 0) - (summary.smm_fraction_low or 0)
        lost_error = lost and 100 * width / 2 / float(ndtri((1 + CONFIDENCE) / 2))
    length = partial(Metric, unit="us", better="lower", latency=True)
    tail = partial(length, resolution=typical_interrupt_us(watch) if watch else 0)
    metrics = (
        Metric(
            "smi_rate",
            summary.rate_per_s,
            "op/s",
            "lower",
            is_event_rate=True,
            events=events,
            counts_events=True,
        ),
        tail("smi_length_max", longest_us, statistic="max"),
        length("smi_length_p50", summary.p50_us, statistic=Quantile(_SAMPLES, 0.5)),
        tail("smi_length_p99", summary.p99_us, statistic=Quantile(_SAMPLES, 0.99)),
        Metric("smi_time_lost", lost, "%", "lower", standard_error=lost_error),
        Metric("smi_period", summary.period_us, "us"),
        Metric("other_gap_max", summary.other_max_us, "us", statistic="max", latency=True),
        Metric("coverage", _in_percent(summary.coverage), "%"),
    )
    return Reading(metrics, tuple(shortfalls(run, stored)), summary.smi_count)


def samples(run: Run, stored: StoredTrial) -> dict[str, Distribution]:
    watch = gap_log_of(run, stored)
    return {_SAMPLES: lengths(watch, watch.is_smi)} if watch else {}


def _relative_error(events: Events | None, timed: Distribution | None) -> float:
    """Returns that of the time lost, which is the count times the mean length."""
    of_count = math.sqrt(events.variance) / events.count if events and events.count else 0
    return math.hypot(of_count, (timed.error_us or 0) / (timed.mean_us or 1) if timed else 0)


def _in_percent(share: float | None) -> float | None:
    return None if share is None else 100 * share

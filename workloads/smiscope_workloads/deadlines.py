# SPDX-License-Identifier: MIT
"""Workloads that keep their latencies share the key `deadline` and these metrics."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated

from pydantic import AfterValidator

from smiscope_core.model import US, Events, LateEvents, Limit, Metric, Samples, TimeNs, Unit
from smiscope_core.model.metrics import MAX_LATE_EVENTS, MIN_LATE_EVENTS
from smiscope_workloads.base import Workload
from smiscope_workloads.parsers.latency import FIGURES

MISSES, MISS_RATE, LONGEST_RUN = "deadline_misses", "deadline_miss_rate", "longest_miss_run"
LATE_BY_SMI, LATE_NOT_SMI, LATE_UNSURE = "late_by_smi", "late_not_smi", "late_unsure"
"""The probe `smis` divides the misses among these."""

LATENCY_UNITS: dict[str, Unit] = {
    **{f"latency_{figure}": "us" for figure in FIGURES},
    "latency_samples": "count",
}
MISS_UNITS: dict[str, Unit] = {MISSES: "count", MISS_RATE: "%"}
LATE_UNITS: dict[str, Unit] = dict.fromkeys((LATE_BY_SMI, LATE_NOT_SMI, LATE_UNSURE), "count")


def _check_deadline(deadline_ns: int) -> int:
    if not deadline_ns:
        raise ValueError('nothing can meet a deadline of zero; write one like "500us"')
    return deadline_ns


Deadline = Annotated[TimeNs, AfterValidator(_check_deadline)]


def samples_of(values_us: Sequence[float], deadline_ns: int | None) -> Samples:
    return Samples(values_us, None if deadline_ns is None else deadline_ns / US)


def worst_events(samples: Samples, due_ns: Callable[[int], int]) -> LateEvents:
    """Lists the worst samples. `due_ns` gives the time of a sample by its number from 0."""
    values_us, deadline_us = samples.values_us, samples.deadline_us
    late = 0 if deadline_us is None else sum(value > deadline_us for value in values_us)
    count = min(max(late, MIN_LATE_EVENTS), MAX_LATE_EVENTS)
    worst = heapq.nlargest(count + 1, range(len(values_us)), values_us.__getitem__)
    listed = sorted(worst[:count])
    return LateEvents(
        [due_ns(number) for number in listed],
        [round(values_us[number] * US) for number in listed],
        unlisted=max(late - count, 0),
        unlisted_max_ns=next((round(values_us[number] * US) for number in worst[count:]), None),
    )


def sample_units(deadline_ns: int | None) -> dict[str, Unit]:
    """Returns the metrics that the analysis makes of a reading's samples."""
    return LATENCY_UNITS | (MISS_UNITS | {LONGEST_RUN: "count"} if deadline_ns else {})


def miss_metrics(late: Events | None) -> tuple[Metric, Metric]:
    """Returns the count and the rate of misses, which are unknown if `late` is None."""
    among = round(late.exposure or 0) if late else 0
    misses = round(late.count) if late else None
    return (
        Metric(MISSES, misses, "count", "lower", misses=True, among=among, events=late),
        Metric(MISS_RATE, None if misses is None else 100 * misses / among, "%"),
    )


def implied_limits(workloads: Iterable[Workload], limits: Sequence[Limit]) -> Iterator[Limit]:
    """A deadline means no misses, unless the plan limits the misses itself.

    A deadline that a workload only has by default gives way to any limit on that workload.
    """
    for workload in workloads:
        limited = {limit.metric for limit in limits if limit.workload == workload.title}
        is_stated = getattr(workload, "deadline", None) is not None
        if is_stated:
            limited &= {MISSES, MISS_RATE, LONGEST_RUN, LATE_BY_SMI, LATE_NOT_SMI}
        if workload.deadline_ns and not limited:
            yield Limit(workload=workload.title, metric=MISSES, max=0)

# SPDX-License-Identifier: MIT
"""Parses the two files in which the agent records a cyclictest, which docs/realtime.md has."""

import heapq
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smiscope_core.model import US, LateEvents, SmiscopeError
from smiscope_core.model.metrics import MAX_LATE_EVENTS, MIN_LATE_EVENTS
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.metrics import shorten_list
from smiscope_workloads.parsers.truncation import missing_data

TOTALS, WORST = "wakeups.txt", "wakeups-worst.txt"


@dataclass(frozen=True)
class CpuTotals:
    """This is one line of TOTALS. Its other times count from `start_ns`."""

    cpu: int
    start_ns: int
    measured_ns: int
    timed_ns: int
    """The times of the wake-ups that were due before this are known."""
    wakeups: int
    total_us: int
    max_us: int
    late: int
    lost: int
    """At most so many wake-ups were overwritten before cyclictest had printed them."""
    unlisted_max_us: int
    histogram: dict[float, int]

    def latencies(self, interval_us: float) -> ThreadLatencies:
        if not self.wakeups:
            return ThreadLatencies("latency", f"cpu{self.cpu}", 0, overflows=0)
        return ThreadLatencies(
            "latency",
            f"cpu{self.cpu}",
            self.wakeups,
            min(self.histogram),
            self.total_us / self.wakeups,
            self.max_us,
            self.histogram,
            overflows=0,
            skips=True,
            interval_us=interval_us,
        )


def read_totals(text: str) -> list[CpuTotals]:
    totals = []
    for number, line in enumerate(text.splitlines(), 1):
        keys = {key: int(value) for key, value in re.findall(r"([a-z_]+)=([0-9]+)", line)}
        histogram = {float(us): int(n) for us, n in re.findall(r" ([0-9]+):([0-9]+)", line)}
        try:
            totals.append(CpuTotals(**keys, histogram=histogram))
        except TypeError:
            raise SmiscopeError(f"Line {number} of {TOTALS} is damaged.") from None
        if sum(histogram.values()) != totals[-1].wakeups:
            raise SmiscopeError(f"The histogram in line {number} of {TOTALS} is incomplete.")
    return totals


def worst_us(text: str) -> float | None:
    """Returns the largest latency in the text of TOTALS."""
    return max(map(int, re.findall(r" max_us=([0-9]+)", text)), default=None)


def log_of(totals: Sequence[CpuTotals], interval_us: float) -> Log:
    notices = []
    if lost := [f"CPU {one.cpu}" for one in totals if one.lost]:
        notices.append(
            missing_data(
                f"cyclictest's output fell behind, so wake-ups of {shorten_list(lost)} may be "
                "missing, and the later ones have no time.",
                "Leave a CPU unmeasured and free of real-time load, or lengthen the interval.",
            )
        )
    series = tuple(one.latencies(interval_us) for one in totals)
    return validated_log("cyclictest", [ToolRun(series)], notices)


def late_events(totals: Sequence[CpuTotals], text: str, deadline_ns: int | None) -> LateEvents:
    """Returns the worst of the wake-ups in the text of WORST."""
    by_cpu = {one.cpu: one for one in totals}
    unlisted_us = [one.max_us if one.lost else one.unlisted_max_us for one in totals]

    def timed() -> Iterator[tuple[int, int, int]]:
        for number, line in enumerate(io.StringIO(text), 1):
            try:
                cpu, due_ns, latency_us = map(int, line.split())
                own = by_cpu[cpu]
            except (ValueError, KeyError):
                raise SmiscopeError(f"Line {number} of {WORST} is damaged.") from None
            if due_ns < own.timed_ns:  # In a partial trial, the list may be ahead of the totals.
                yield latency_us * US, own.start_ns + due_ns, cpu

    worst = heapq.nlargest(MAX_LATE_EVENTS + 1, timed())
    late = sum(ns > deadline_ns for ns, _, _ in worst[:MAX_LATE_EVENTS]) if deadline_ns else 0
    count = max(late, MIN_LATE_EVENTS)
    kept, dropped = sorted(worst[:count], key=lambda event: event[1:]), worst[count : count + 1]
    return LateEvents(
        due_ns=[due_ns for _, due_ns, _ in kept],
        latency_ns=[latency_ns for latency_ns, _, _ in kept],
        cpus=[cpu for _, _, cpu in kept],
        unlisted=sum(one.late for one in totals) - late,
        unlisted_max_ns=max([*(us * US for us in unlisted_us), *(ns for ns, _, _ in dropped)]),
    )

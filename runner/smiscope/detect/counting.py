# SPDX-License-Identifier: MIT
"""Counts SMIs by the agent, with no module and next to no load."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from smiscope.agent.counter import COUNTERS, CounterReading
from smiscope.detect.request import Progress
from smiscope.detect.streaming import Measurement
from smiscope_core.model import SECOND, Notice, SmiscopeError
from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_core.model.detection import COUNTS, COUNTS_HEADER, UNKNOWN

_MAX_STEPS = 3600
"""The counter is read once a second, or less often in a measurement of over an hour."""


@dataclass
class Totals:
    """Adds up each CPU's SMIs. A broadcast SMI is one SMI, so the machine has the largest sum."""

    smis: Counter[int] = field(default_factory=Counter)
    counted_ns: Counter[int] = field(default_factory=Counter)
    elapsed_ns: Counter[int] = field(default_factory=Counter)
    last: dict[int, CounterReading] = field(default_factory=dict)
    trusted: CounterReading | None = None
    """This is the newest reading that could be trusted."""
    has_hole: bool = False
    """This tells whether some CPU's SMIs are unknown for a part of the time."""

    def add(self, now: CounterReading) -> None:
        earlier, self.last[now.cpu] = self.last.get(now.cpu), now
        self.trusted = now if now.trusted else self.trusted
        if earlier is None:
            return
        self.elapsed_ns[now.cpu] += now.time_ns - earlier.time_ns
        if (smis := now.smis_since(earlier)) is None:
            self.has_hole |= bool(self.trusted or earlier.counter in COUNTERS)
        else:
            self.smis[now.cpu] += smis
            self.counted_ns[now.cpu] += now.time_ns - earlier.time_ns

    def progress(self) -> Progress:
        """Returns the count with the time that it is of, which leaves out any holes."""
        if not self.trusted:
            return Progress(max(self.elapsed_ns.values(), default=0), None)
        return Progress(
            max(self.counted_ns.values(), default=0), max(self.smis.values(), default=0)
        )


def count(measurement: Measurement) -> Iterator[Notice]:
    """Writes a line for each reading of the counter."""
    request, found = measurement.request, measurement.totals
    steps = max(1, min(round(request.duration_ns / SECOND), _MAX_STEPS))
    step_ns = math.ceil(request.duration_ns / steps)
    cpus = asked_cpus(request.cpus, parse_cpus(measurement.session.facts.online_cpus or "0"))
    times = (f"--duration={request.duration_ns}ns", f"--interval={step_ns}ns")
    args = ("count", f"--cpus={format_cpus(cpus)}", *times)
    batches = measurement.lines(args, every_s=step_ns / SECOND)
    totals, last_cpu = Totals(), max(cpus)
    with measurement.raw.path(COUNTS).open("w", buffering=1) as file:
        file.write(f"{COUNTS_HEADER}\n")
        for line in (line for batch in batches for line in batch.decode().splitlines()):
            totals.add(reading := CounterReading.parse(line))
            if reading.cpu != last_cpu:
                continue
            so_far, best = totals.progress(), totals.trusted or reading
            file.write(f"{so_far.elapsed_ns / SECOND:.3f} {so_far.smi_count or 0}\n")
            found["counter"], found["perf_errno"] = best.counter, str(best.perf_errno)
            found["smi_count"] = UNKNOWN if so_far.smi_count is None else str(so_far.smi_count)
            measurement.progress(so_far)
    yield from measurement.save_during()
    if totals.has_hole:
        yield Notice(
            "count-partial",
            "SMIs could not be counted for a part of the time: a CPU went offline, or a suspend "
            "reset the counter.",
            "Measure again.",
            blocks_pass=True,
        )


def asked_cpus(asked: str | None, online: set[int]) -> set[int]:
    """Returns the CPUs of --cpus, or by default the first CPU, which is seldom isolated."""
    if asked is None:
        return {min(online)}
    chosen = online if asked == "all" else parse_cpus(asked)
    if not chosen <= online:
        raise SmiscopeError(
            f"--cpus {asked} names a CPU that is not online; choose from {format_cpus(online)}."
        )
    return chosen

# SPDX-License-Identifier: MIT
"""Reads the kernel's account of idle states from two snapshots of sysfs."""

import re
from collections import Counter
from collections.abc import Iterator

from smiscope_core.model import Metric
from smiscope_workloads.parsers.metrics import slug

_ENTRY = re.compile(r"(cpu\d+)/cpuidle/(state\d+)/(name|time|usage):(.*)\n")
_NOW = re.compile(r"^now_ns: (\d+)\n", re.M)


def metrics(begin: str, end: str) -> Iterator[Metric]:
    """Yields each idle state's share of all CPUs' time, and its entries a second."""
    started, ended = _NOW.search(begin), _NOW.search(end)
    if not started or not ended or int(ended[1]) <= int(started[1]):
        return
    elapsed_s = (int(ended[1]) - int(started[1])) / 1e9
    before, after = ({entry[:3]: entry[3] for entry in _ENTRY.findall(t)} for t in (begin, end))
    totals = {"time": Counter[str](), "usage": Counter[str]()}
    cpus = set()
    for (cpu, state, what), last in after.items():
        first = before.get((cpu, state, what), "")
        if what in totals and first.isdecimal() and last.isdecimal():
            totals[what][slug(after.get((cpu, state, "name"), state))] += int(last) - int(first)
            cpus.add(cpu)
    for name, time_us in totals["time"].items():
        yield Metric(f"cpuidle_{name}", time_us / 1e4 / elapsed_s / len(cpus), "%")
    for name, entries in totals["usage"].items():
        yield Metric(f"cpuidle_{name}_entries", entries / elapsed_s, "op/s", is_event_rate=True)

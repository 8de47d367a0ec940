# SPDX-License-Identifier: MIT
"""Reads the kernel's account of idle states from two snapshots of sysfs."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from smiscope_analysis.readers.turbostat import BEGIN, END
from smiscope_core.raw_files import RawFiles
from smiscope_workloads.parsers.metrics import slug

_ENTRY = re.compile(r"cpu(\d+)/cpuidle/(state\d+)/(name|time|usage):(.*)\n")
_NOW = re.compile(r"^now_ns: (\d+)\n", re.M)

Shares = dict[str, float]
"""This maps the name of each idle state, shallowest first, to its share of one CPU's time."""


@dataclass(frozen=True)
class IdleAccount:
    shares: dict[int, Shares]
    """The keys are the CPUs' numbers."""
    entries_per_s: dict[str, float]
    """This counts the entries into each state on all CPUs together."""


def read_cpuidle(raw: RawFiles) -> IdleAccount | None:
    """Returns the change between a trial's two snapshots, or None if they show no idle state."""
    begin, end = raw.text(BEGIN), raw.text(END)
    started, ended = _NOW.search(begin), _NOW.search(end)
    if not started or not ended or int(ended[1]) <= int(started[1]):
        return None
    elapsed_s = (int(ended[1]) - int(started[1])) / 1e9
    before, after = ({entry[:3]: entry[3] for entry in _ENTRY.findall(t)} for t in (begin, end))
    shares: dict[int, Shares] = defaultdict(dict)
    entries = Counter[str]()
    for (cpu, state, what), last in after.items():
        first = before.get((cpu, state, what), "")
        if what == "name" or not (first.isdecimal() and last.isdecimal()):
            continue
        name, change = slug(after.get((cpu, state, "name"), state)), int(last) - int(first)
        if what == "time":
            shares[int(cpu)][name] = shares[int(cpu)].get(name, 0) + change / 1e6 / elapsed_s
        else:
            entries[name] += change
    rates = {name: count / elapsed_s for name, count in entries.items()}
    return IdleAccount(dict(shares), rates) if shares else None

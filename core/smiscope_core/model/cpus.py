# SPDX-License-Identifier: MIT
"""Parses and formats lists of CPUs such as `2,4-7`, and finds those that real-time tasks occupy."""

import re
from collections.abc import Iterable

from ClusterShell.RangeSet import RangeSet

MAX_CPUS = 8_192
_PART = re.compile(r"\s*([0-9]{1,4})\s*(?:-\s*([0-9]{1,4})\s*)?")

# After the name, a thread's stat has its state first, its CPU 37th and its policy 39th. A thread
# counts if it is runnable, by FIFO, round robin or deadline, each of ten times that we look.
TAKEN_CPUS = """polling() {
    xargs -r grep -Hs '' | awk '{ file = $0; sub(/:.*/, "", file); sub(/.*\\) /, "") }
        $1 == "R" && ($39 == 1 || $39 == 2 || $39 == 6) { print file, $37 }'
}
taken_cpus() (
    set +f
    found=$(printf '%s\\n' /proc/[0-9]*/task/[0-9]*/stat | polling)
    for _ in 1 2 3 4 5 6 7 8 9; do
        [ -n "$found" ] || exit 0
        sleep 0.037
        found=$(echo "$found" | cut -d ' ' -f 1 | polling)
    done
    echo "$found" | cut -d ' ' -f 2 | sort -nu | paste -sd ,
)
"""
"""This shell code defines `taken_cpus`, which prints a list such as `2,3`, or nothing.

Those are the CPUs that a real-time task never yields. No ordinary thread runs there, and whatever
waits for a kernel thread on one hangs beyond any signal. The setting that allows this depends on
the kernel (sched_rt_runtime_us, RT_RUNTIME_SHARE, or the fair server), so none is consulted.
"""


def parse_cpus(text: str) -> set[int]:
    """Raises ValueError with the fix. Each range is bounded before RangeSet spells it out."""
    parts = [_PART.fullmatch(part) for part in text.split(",", MAX_CPUS)]
    ends = {(int(part[1]), int(part[2] or part[1])) for part in parts if part}
    in_order = all(first <= last < MAX_CPUS for first, last in ends)
    if not all(parts) or not in_order or sum(b - a for a, b in ends) > 8 * MAX_CPUS:
        raise ValueError(f'{text[:60]!r} is not a list of CPUs; write one like "2,4-7"')
    return set(RangeSet.fromlist([f"{first}-{last}" for first, last in ends]).intiter())


def format_cpus(cpus: Iterable[int]) -> str:
    return str(RangeSet.fromlist(list(map(str, cpus))))

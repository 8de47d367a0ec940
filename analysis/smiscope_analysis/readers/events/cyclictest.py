# SPDX-License-Identifier: MIT
"""Reads the output of `cyclictest -v --smi`: a thread, a cycle, a latency and a count on each line.

The count is of the SMIs since the thread's previous wake-up, so it covers the sleep as well.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.events.slow_events import (
    CycleCounts,
    EventOptions,
    Latencies,
    SlowEvents,
)
from smiscope_analysis.text import counted
from smiscope_core.model import SECOND, US, Notice, SmiscopeError, parse_time
from smiscope_core.model.times import MAX_TIME_NS
from smiscope_workloads.parsers.truncation import missing_data

_ANY_ROW = re.compile(r"^[ \t]*\d{1,4}:(?: +\d+|\d{8,}): *-?\d+(?: +\d+)?[ \t]*$", re.M)
_ROW = re.compile(r"[ \t]*\d{1,4}: *\d{1,12}: *-?\d{1,18} +\d{1,18}[ \t]*", re.A)
_INTERVAL = re.compile(r"Thread (\d+) Interval: (\d{1,9})")
_DEFAULT_INTERVAL_US, _DEFAULT_DISTANCE_US = 1000, 500
_PLAUSIBLE_MIN_US = 500


def is_verbose_log(head: str) -> bool:
    return bool(_ANY_ROW.search(head[:100_000]))


def read(chunks: Iterator[str], over_ns: int, options: EventOptions) -> SlowEvents:
    head = next(chunks)
    latencies, spikes, with_smis, first_line = Latencies(over_ns), [], [], 1
    listed: Counter[int] = Counter()
    cycles: dict[int, int] = {}
    left_out = skips = 0
    for chunk in itertools.chain([head], chunks):
        lines = chunk.split("\n")
        is_row = list(map(bool, map(_ROW.fullmatch, lines)))
        text = " ".join(itertools.compress(lines, is_row)).replace(":", " ")
        rows = np.fromstring(text, np.int64, sep=" ").reshape(-1, 4)
        rows = np.column_stack((rows, first_line + np.flatnonzero(is_row)))
        if (
            not options.unit
            and first_line == 1
            and len(rows)
            and rows[:, 2].min() >= _PLAUSIBLE_MIN_US
        ):
            raise SmiscopeError(
                ": cyclictest does not name its unit, and these latencies look like nanoseconds. "
                "Give --unit ns if it ran with --nsecs, and --unit us if not."
            )
        first_line += len(lines)
        unit_ns = parse_time(f"1{options.unit or 'us'}")
        possible = (rows[:, 2] >= 0) & (rows[:, 2] < MAX_TIME_NS // unit_ns)
        others = "\n".join(line for line, row in zip(lines, is_row, strict=True) if not row)
        left_out += int((~possible).sum()) + len(_ANY_ROW.findall(others))
        rows = rows[possible]
        rows[:, 2] *= unit_ns
        spikes.append(rows[latencies.add(rows[:, 2])])
        with_smis.append(rows[rows[:, 3] > 0])
        for thread in np.unique(rows[:, 0]).tolist():
            own = rows[rows[:, 0] == thread, 1]
            listed[thread] += len(own)
            skips += int((np.diff(own) > 1).sum())
            cycles[thread] = max(cycles.get(thread, 0), int(own.max()) + 1)
    _check_listing(listed.total(), skips)

    intervals_ns = _intervals_ns(head, max(cycles) + 1, options.interval_ns)
    thread, cycle, latency_ns, smis, line = np.concatenate(spikes).T
    counted_rows = np.concatenate(with_smis)
    # Every thread sees a broadcast SMI, so the machine's count is the largest, not the sum.
    totals = np.bincount(counted_rows[:, 0], counted_rows[:, 3], len(intervals_ns))
    leader = int(totals.argmax())
    watched_ns = sum(count * int(intervals_ns[number]) for number, count in listed.items())
    counts = CycleCounts(
        smis,
        intervals_ns[thread],
        int(intervals_ns[0]),
        len(counted_rows) * SECOND / watched_ns,
        counted_rows[counted_rows[:, 0] == leader, 1] * intervals_ns[leader],
        int(totals[leader]),
        max(count * int(intervals_ns[number]) for number, count in cycles.items()),
    )
    notices = tuple(_notices(counts, left_out))
    start_ns = cycle * intervals_ns[thread]
    return SlowEvents(latencies, start_ns, latency_ns, line, counts=counts, notices=notices)


def _check_listing(listed: int, skips: int) -> None:
    if not listed:
        raise SmiscopeError(
            ": this output of cyclictest has no count of SMIs and no time of day. Run it again "
            "with both -v and --smi, or use `smiscope qualify`."
        )
    if skips > listed / 2:
        raise SmiscopeError(
            ": most cycles are missing, as after -o or a filter. With -o, a line's count of SMIs "
            "is another cycle's. Give the whole output of `cyclictest -v --smi`."
        )


def _intervals_ns(head: str, threads: int, first_ns: int | None) -> NDArray[np.int64]:
    """cyclictest prints each thread's interval after it has added the distance to the next's."""
    printed = {int(thread): int(us) for thread, us in _INTERVAL.findall(head)}
    first_us = printed.get(0, _DEFAULT_INTERVAL_US + _DEFAULT_DISTANCE_US)
    distance_us = _DEFAULT_DISTANCE_US if first_us > _DEFAULT_DISTANCE_US else 0
    if 1 in printed:
        distance_us = max(printed[1] - first_us, 0)
    first_ns = first_ns or max(first_us - distance_us, 1) * US
    return first_ns + np.arange(threads) * distance_us * US


def _notices(counts: CycleCounts, left_out: int) -> Iterator[Notice]:
    if left_out:
        yield missing_data(f"{counted(left_out, 'line')} of cyclictest's had to be left out.", "")
    if not counts.smi_count:
        text = "cyclictest counted no SMI at all. In a virtual machine it never sees the host's."
        yield Notice("cyclictest-no-smis", text, "If it ran in one, record the SMIs on its host.")

# SPDX-License-Identifier: MIT
"""Reads ticks.bin, as stap-scripts/ticks.stp writes it."""

import struct
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from smiscope_analysis.readers.ticks.trace import Kind, Stamp, TickEvents, TickTrace

MAGIC = b"TCK1"
HEAD = struct.Struct("<4sHHQ")
"""A block's head has the magic, the CPU, its number of records, and that CPU's earlier number."""
RECORD = struct.Struct("<qq")
"""A record has the TSC, and `value << 8 | kind`."""


def read(data: bytes) -> TickTrace:
    parts: dict[int, list[bytes | memoryview]] = defaultdict(list)
    expected: dict[int, int] = defaultdict(int)
    lost = 0
    for cpu, first, records in _blocks(data):
        if first != expected[cpu]:
            lost += max(first - expected[cpu], 0)
            parts[cpu].append(RECORD.pack(RECORD.unpack_from(records)[0], Kind.LOST))
        parts[cpu].append(records)
        expected[cpu] = first + len(records) // RECORD.size

    cpus = {cpu: _events(b"".join(parts[cpu])) for cpu in sorted(parts)}
    begins = [_stamp(events, 0) for events in cpus.values() if events.kind[0] == Kind.BEGIN]
    ends = [_stamp(events, -1) for events in cpus.values() if events.kind[-1] == Kind.END]
    complete = bool(cpus) and len(ends) == len(cpus)
    return TickTrace(cpus, next(iter(begins), None), next(iter(ends), None), lost, complete)


def _blocks(data: bytes) -> Iterator[tuple[int, int, memoryview]]:
    """Yields the blocks that arrived whole: those that end in a copy of their head."""
    view = memoryview(data)
    start = data.find(MAGIC)
    while 0 <= start <= len(data) - HEAD.size:
        _, cpu, count, first = HEAD.unpack_from(data, start)
        body = start + HEAD.size
        tail = body + count * RECORD.size
        whole = data[tail : tail + HEAD.size] == data[start:body]
        if whole and count:
            yield cpu, first, view[body:tail]
        start = data.find(MAGIC, tail + HEAD.size if whole else start + 1)


def _events(records: bytes) -> TickEvents:
    words = np.frombuffer(records, dtype="<i8").reshape(-1, 2)
    return TickEvents(words[:, 0].copy(), words[:, 1].astype(np.uint8), words[:, 1] >> 8)


def _stamp(events: TickEvents, place: int) -> Stamp:
    return Stamp(int(events.tsc[place]), int(events.value[place]))

# SPDX-License-Identifier: MIT
"""Reads a table that has each event's latency, and its start or its end."""

import itertools
import re
from collections.abc import Iterator
from datetime import UTC

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.events.slow_events import EventOptions, Latencies, SlowEvents
from smiscope_analysis.readers.events.timestamps import parse_time_zone, parse_timestamps
from smiscope_analysis.text import counted, span
from smiscope_core.model import US, Notice, SmiscopeError, parse_time
from smiscope_core.model.times import MAX_TIME_NS
from smiscope_workloads.parsers.column import ColumnReader, open_column
from smiscope_workloads.parsers.table import TextTable, missing_rows, read_time

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_START = {"start", "started", "starttime", "begin", "began", "sent"}
_END = {"end", "ended", "endtime", "finish", "finished", "stop", "completed"}
_CHECKED_ROWS = 200
"""The times of so many first rows are read even if they are no spikes, to find faults early."""


def read(chunks: Iterator[str], over_ns: int, options: EventOptions) -> SlowEvents:
    head = next(chunks)
    reader, _ = open_column(head, options.unit, options.column, None, lenient=False)
    table = reader.table
    column, is_end = _time_column(table, reader.index, options)
    zone = parse_time_zone(options.time_zone) if options.time_zone else None
    zone = zone or (UTC if "utc" in _words(table.names[column]) else None)
    checked = list(itertools.islice(table.rows(), _CHECKED_ROWS))
    checked = [(number, cells) for number, cells in checked if cells[column]]
    first = parse_timestamps([row[column] for _, row in checked], [n for n, _ in checked], zone)

    latencies, parts, resolution_ns, step_ns = Latencies(over_ns), [], first.resolution_ns, 0
    for first_line, lines in _numbered(table, chunks):
        latency_ns, numbers = _latencies(reader, first_line, lines)
        step_ns = int(np.gcd.reduce(latency_ns, initial=step_ns))
        over = latencies.add(latency_ns)
        listed = numbers[over].tolist()
        rows = table.rows_of(0, [lines[number - first_line] for number in listed])
        times = parse_timestamps([cells[column] for _, cells in rows], listed, zone)
        resolution_ns = min(resolution_ns, times.resolution_ns)
        parts.append((times.unix_ns, latency_ns[over], numbers[over] + 1, times.ambiguous))
    if not latencies.counts()[1].size:
        raise SmiscopeError(f": column {reader.index + 1} is empty. Choose another with --column.")

    time_ns, latency_ns, line, ambiguous = map(np.concatenate, zip(*parts, strict=True))
    notices = missing_rows("The table", reader.missing)
    if ambiguous.any():
        text = (
            f"The hour that came twice at the end of daylight saving time has "
            f"{counted(int(ambiguous.sum()), 'spike')}, which cannot be placed."
        )
        notices.append(Notice("time-ambiguous", text, "Log times in UTC."))
    start_ns, slack_ns = time_ns - (latency_ns if is_end else 0), resolution_ns
    if step_ns == _unit_ns(reader):
        slack_ns += step_ns if is_end else 0
        if 4 * step_ns > over_ns:
            text = f"The latencies are rounded to {span(step_ns / US)}, which is coarse for --over."
            notices.append(Notice("latencies-coarse", text, "Log them with more digits."))
    return SlowEvents(
        latencies, start_ns, latency_ns, line, slack_ns, ambiguous, notices=tuple(notices)
    )


def _unit_ns(reader: ColumnReader) -> int | None:
    return parse_time(f"1{reader.unit}") if reader.unit else None


def _words(name: str) -> set[str]:
    return {word.casefold() for word in _WORD.findall(name)}


def _time_column(table: TextTable, latencies: int, options: EventOptions) -> tuple[int, bool]:
    """Returns the index of the column of times, and whether they are the events' ends."""
    if wanted := options.start or options.end:
        return table.column(wanted), not options.start
    for words in (_START, _END):
        named = [n for n, name in enumerate(table.names) if words & _words(name) and n != latencies]
        if len(named) == 1:
            return named[0], words is _END
    raise SmiscopeError(
        ": it is not clear which column has the events' times, or whether each is a start or an "
        f"end. Name it with --start or with --end. The columns are {table.listing}."
    )


def _numbered(table: TextTable, chunks: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields the lines under the header, with the number from 0 of each chunk's first."""
    yield from table.chunks()
    number = table.text.count("\n") + 1
    for chunk in chunks:
        lines = chunk.split("\n")
        yield number, lines
        number += len(lines)


def _latencies(
    reader: ColumnReader, first_line: int, lines: list[str]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the latencies in some lines, and the number of each one's line."""
    reader.read_chunk(first_line, lines)
    values_us = np.array(reader.values_us)
    del reader.values_us[:]
    if values_us.max(initial=0) > MAX_TIME_NS / US:
        raise SmiscopeError(": a latency is over a year. Check --column and --unit.")
    numbers = first_line + np.flatnonzero(np.fromiter(map(bool, lines), bool, len(lines)))
    if len(numbers) != len(values_us):
        rows = reader.table.rows_of(first_line, lines)
        mark = reader.decimal_mark
        numbers = np.array([n for n, row in rows if read_time(n, row[reader.index], mark)], int)
    return (values_us * US).round().astype(np.int64), numbers

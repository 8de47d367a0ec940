# SPDX-License-Identifier: MIT
"""Parses oslat: its table, with a column for each core, and its JSON."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from smiscope_core.model import Bound, Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import HISTOGRAM_INCOMPLETE, Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.truncation import (
    cut_short,
    drop_cut_line,
    json_errors,
    json_objects,
)

SIGNATURE = re.compile(
    r"\d\s+\(including\s+overflows\)|^\s*(?:\d{3,}|\d+\.\d{3})\s+\(us\):\s+\d|Max-Min:\s+\d"
    r'|"freq":\s*\d+,\s*"min"|Trace threshold \(\d+ us\) triggered',
    re.M | re.I,
)
_COMPLETE_LINE = re.compile(r"[)}!]\s*$")
# White space includes line breaks, as mailers wrap these lines.
_ROW = re.compile(
    r"(?<!\S)(?:(?P<edge>\d+(?:\.\d+)?)\s+\(us\)|(?P<name>Core|Minimum|Average|Maximum|Duration)):"
    r"(?P<cells>(?:\s+(?:-?\d+(?:\.\d+)?|-?nan)(?!\S|\s+\(us\):))+)",
    re.I,
)
_ELIDED = re.compile(r"\.\.|…|\n\s*(?!overflows\)|\(including)\S")
"""Between two rows, an ellipsis or any other line stands for rows that were left out."""
_STOPPED_AT = re.compile(r"us\)\s+triggered\s+(?:on\s+cpu\s+\d+\s+)?with\s+(\d+(?:\.\d+)?)\s+us")

_Table = dict[str | float, list[float]]
"""These are the rows by name, or by their bucket's upper edge in us."""


def read(text: str) -> Log:
    """Reads `latency_max` and the like. A latency is the time of one turn of a busy loop."""
    whole, notices = drop_cut_line(text, _COMPLETE_LINE, closes=True)
    runs = [_from_table(*found, notices) for found in _tables(whole) if _has_figures(found[0])]
    with json_errors("oslat"):
        documents = () if runs else json_objects(whole, "num_threads", notices)
        runs += [_from_json(document) for document in documents]
    unknown = (ThreadLatencies("latency", "all"),)
    runs += [ToolRun(unknown, break_us=float(us)) for us in _STOPPED_AT.findall(whole)[:1]]
    return validated_log("oslat", runs, notices)


def _tables(text: str) -> Iterator[tuple[_Table, bool]]:
    """Yields each table, and whether a line among its buckets stands for rows left out."""
    table: _Table = {}
    elided, bucket_end = False, None
    for row in _ROW.finditer(text):
        key: str | float = float(row["edge"]) if row["edge"] else row["name"].lower()
        if key in table or (table and key == "core"):
            yield table, elided
            table, elided, bucket_end = {}, False, None
        if bucket_end and _ELIDED.search(text, bucket_end, row.start()):
            elided = True
        bucket_end = row.end() if row["edge"] else None
        table[key] = list(map(float, row["cells"].split()))
    yield table, elided


def _has_figures(table: _Table) -> bool:
    return any(key == "maximum" or isinstance(key, float) for key in table)


def _from_table(table: _Table, elided: bool, notices: list[Notice]) -> ToolRun:
    buckets = {key: row for key, row in table.items() if isinstance(key, float)}
    width = Counter(map(len, table.values())).most_common(1)[0][0]
    cores = table.get("core") or list(map(float, range(width)))
    rows = {key: row for key, row in table.items() if len(row) == len(cores)}
    if len(rows) < len(table):
        notices.append(Notice("rows-left-out", "Rows without a cell for each core were left out."))
    if "maximum" not in table:
        notices.append(cut_short("oslat's closing rows are missing"))
    step_us, even = _step_us(buckets)
    # `--zero-omit` leaves holes, but then no empty row but the last.
    has_holes = not even and any(not any(row) for row in list(buckets.values())[:-1])
    shortened = elided or has_holes
    series = []
    for column, core in enumerate(cores):
        own = {key: row[column] for key, row in rows.items()}
        counts = {edge: int(own[edge]) for edge in buckets if own.get(edge, 0) > 0}
        figures = [own.get(name) for name in ("minimum", "average", "maximum")]
        whole = not shortened and all(edge in rows for edge in buckets)
        end_us = max(buckets, default=0) if whole else None
        series.append(_core(int(core), figures, counts, step_us, end_us))
    if buckets and "maximum" in table and any(part.overflows is None for part in series):
        notices.append(HISTOGRAM_INCOMPLETE)
    return ToolRun(tuple(series), _duration(table.get("duration", ())))


def _from_json(document: Mapping[str, Any]) -> ToolRun:
    threads = list(document.get("thread", {}).values())
    if not any("freq" in thread for thread in threads):
        return ToolRun(())  # Another of rt-tests' programs.
    edges = {edge for thread in threads for edge in thread.get("histogram", {})}
    # With buckets that are no whole microseconds, the extremes alone are in ns.
    per_us = 1000 if any("." in edge for edge in edges) else 1
    step_us, end_us = _step_us(map(float, edges))[0], max(map(float, edges), default=0)
    series = []
    for number, thread in enumerate(threads):
        counts = {float(edge): int(n) for edge, n in thread.get("histogram", {}).items()}
        scales = {"min": per_us, "avg": 1, "max": per_us}
        figures = [thread[key] / scale if key in thread else None for key, scale in scales.items()]
        series.append(_core(int(thread.get("cpu", number)), figures, counts, step_us, end_us))
    if len(threads) < int(document["num_threads"]):  # Cut off; the rest may hold the maximum.
        series.append(ThreadLatencies("latency", f"thread{len(threads)}"))
    return ToolRun(
        tuple(series), _duration([float(t["duration"]) for t in threads if "duration" in t])
    )


def _step_us(edges_us: Iterable[float]) -> tuple[float, bool]:
    """Returns the buckets' width, and whether none is left out."""
    edges_ns = sorted(round(edge * 1000) for edge in edges_us)
    steps = {b - a for a, b in pairwise(edges_ns)}
    # `--bias` shifts the edges, so the steps between them tell more where there are enough.
    return math.gcd(*(steps if len(edges_ns) > 4 else edges_ns)) / 1000, len(steps) < 2


def _core(
    core: int,
    figures: Sequence[float | None],
    counts: dict[float, int],
    step_us: float,
    end_us: float | None,
) -> ThreadLatencies:
    """`end_us` is the edge of the last bucket, which also takes all that is longer."""
    minimum, mean, maximum = (None if us is None or math.isnan(us) else us for us in figures)
    bucket_width_us = 0 if step_us in (1, 0.001) else step_us
    overflows = None
    if counts and end_us is not None and maximum is not None:
        overflows = counts.pop(end_us, 0) if maximum > end_us else 0
        has_max = overflows or abs(max(counts, default=0) - maximum) <= step_us
        has_min = minimum is None or min(counts, default=end_us) <= minimum + step_us + 1e-6
        overflows = overflows if has_max and has_min else None
    histogram: Counter[float] = Counter()
    for edge, count in counts.items():
        histogram[edge if maximum is None or maximum < 0 else min(edge, maximum)] += count
    samples = None if overflows is None else histogram.total() + overflows
    # oslat takes its mean from the buckets' upper edges.
    bounds: dict[str, Bound] = {"mean": "upper"} if bucket_width_us else {}
    return ThreadLatencies(
        "latency",
        f"cpu{core}",
        samples,
        minimum,
        mean,
        maximum,
        histogram,
        overflows,
        bucket_width_us,
        bounds,
    )


def _duration(seconds: Sequence[float]) -> tuple[Metric, ...]:
    return (Metric("duration", max(seconds), "s"),) if seconds else ()

# SPDX-License-Identifier: MIT
"""Parses RTAI's latency and preempt tests: a row for each second, and then a histogram."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median

from smiscope_core.model import US, Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.truncation import drop_cut_line, missing_data

# Xenomai 2.0 prints the same tags and whole nanoseconds, under other headings.
SIGNATURE = re.compile(
    r"RTH\|\s+lat min\|[a-z |]{0,60}?(?:ovl m|overruns|jit fast)"
    r"|\A(?![\s\S]*?(?:RTH|RTS)\s*\|)[\s\S]*?RTD(?:\|\s*-?\d+){6}(?![\d.])"
)
_COMPLETE_LINE = re.compile(r"RTD(?:\|[ \d-]{11}){5,6}$|RTD(?:\|[ \d-]{12}){5}$|EXECTIME")
_PART = re.compile(
    r"(?P<title>RTAI [Tt]estsuite)|RTH\|(?P<head>[^\n]*)|RTD(?P<row>(?:\s*\|\s*-?\d[\d.]*)*)"
    r"|counts *\| *latency\s*\n(?P<histogram>(?:[ \t]*\d+[ \t|]+-?\d+\s*\n)+)"
)
_USUAL = ("lat min", "ovl min", "lat avg", "lat max", "ovl max", "overruns")
_SECONDS = re.compile(r"(?:average time|avrgtime) = (\d+) \(s\)")
_EARLIEST_US = -10_000
_SPIKE, _MIN_SPIKES = 10, 4
"""A spike is a row's maximum so many times the usual one, and so many make a beat."""

_Row = dict[str, int]


def read(text: str) -> Log:
    """Returns `latency_max`, `_mean`, `_min`, `overruns`, and from a histogram the quantiles."""
    text, notices = drop_cut_line(text, _COMPLETE_LINE)
    stated = _SECONDS.search(text)
    row_s = int(stated[1]) if stated else 1
    runs = [_parse_run(*run, row_s, notices) for run in _split_runs(text, notices) if run[0]]
    return validated_log("RTAI", runs, notices, _EARLIEST_US)


def _split_runs(text: str, notices: list[Notice]) -> Iterator[tuple[list[_Row], str]]:
    """Yields each run's rows and histogram. A run also ends where its overall maximum falls."""
    names: Sequence[str] = _USUAL
    rows: list[_Row] = []
    damaged = 0
    for part in _PART.finditer(text):
        if part["row"] is None:
            head = [name.strip(" -") for name in (part["head"] or "").split("|")]
            # A heading that a mailer wrapped still begins as it did.
            head = list(_USUAL) if head[:2] == list(_USUAL[:2]) else head
            if head != list(names):
                yield rows, part["histogram"] or ""
                names, rows = head if part["head"] else names, []
        elif {"lat min", "lat avg", "lat max"} <= set(names) and "lat best" not in names:
            if not (row := _row(names, part["row"])):
                damaged += "." not in part["row"]  # Xenomai's rows have decimals.
                continue
            if rows and row.get("ovl max", 0) < rows[-1].get("ovl max", 0):
                yield rows, ""
                rows = []
            rows.append(row)
    yield rows, ""
    if damaged:
        notices.append(missing_data(f"Rows that are damaged were left out: {damaged:,}."))


def _row(names: Sequence[str], text: str) -> _Row | None:
    cells = text.split("|")[1:]
    if len(cells) != len(names) or "." in text:
        return None
    row = dict(zip(names, map(int, cells), strict=True))
    minimum, maximum = row["lat min"], row["lat max"]
    return (
        row
        if row.get("ovl min", minimum) <= minimum <= maximum <= row.get("ovl max", maximum)
        else None
    )


def _parse_run(rows: list[_Row], histogram: str, row_s: int, notices: list[Notice]) -> ToolRun:
    if rows[-2:-1] == rows[-1:]:  # It prints its last row again when it is stopped.
        rows = rows[:-1]
    minimum = min(row.get("ovl min", row["lat min"]) for row in rows) / US
    maximum = max(row.get("ovl max", row["lat max"]) for row in rows) / US
    mean = fmean(row["lat avg"] for row in rows) / US
    if minimum < 0:
        text = f"RTAI sets its timer early, so latencies go down to {minimum:g} us. They are kept."
        notices.append(Notice("negative-latencies", text))
    series = ThreadLatencies("latency", "all", None, minimum, mean, maximum)
    if histogram:
        series = _with_histogram(series, histogram, notices)
    extras = []
    if "overruns" in rows[0]:
        extras.append(Metric("overruns", max(row["overruns"] for row in rows), "count", "lower"))
    events = [(float(n * row_s), row["lat max"] / US) for n, row in enumerate(rows)]
    notices += _spikes(events, row_s)
    return ToolRun((series,), tuple(extras), None, tuple(e for e in events if e[1] >= 0))


def _with_histogram(series: ThreadLatencies, text: str, notices: list[Notice]) -> ThreadLatencies:
    """It names no unit, so its ends must be the rows' extremes in whole microseconds."""
    numbers = list(map(int, re.findall(r"-?\d+", text)))
    counts: Counter[float] = Counter()
    for count, us in zip(numbers[::2], numbers[1::2], strict=True):
        counts[us] += count
    counts = +counts
    ends = zip((min, max), (series.min_us or 0, series.max_us or 0), strict=True)
    if counts and all(abs(end(counts) - us) <= 1 for end, us in ends):
        return replace(series, samples=counts.total(), histogram=counts, overflows=0)
    text = "The histogram's ends are not the rows' extremes, so there are no quantiles."
    notices.append(missing_data(text))
    return series


def _spikes(events: Sequence[tuple[float, float]], row_s: int) -> Iterator[Notice]:
    usual_us = median(us for _, us in events)
    spikes = [(at_s, us) for at_s, us in events if us > _SPIKE * max(usual_us, 1)]
    spacings = [b[0] - a[0] for a, b in pairwise(spikes)]
    if len(spikes) >= _MIN_SPIKES and max(spacings) - row_s <= min(spacings) > row_s:
        lengths = sorted(us for _, us in spikes)
        yield Notice(
            "periodic-gaps",
            f"{len(spikes):,} spikes of {lengths[0]:,.0f} to {lengths[-1]:,.0f} us come about "
            f"{fmean(spacings):.3g} s apart, as a firmware timer's SMIs would.",
            "`smiscope detect` shows whether they are SMIs.",
        )

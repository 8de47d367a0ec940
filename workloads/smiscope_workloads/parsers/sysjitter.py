# SPDX-License-Identifier: MIT
"""Parses sysjitter: its summary, with a column for each core, and the lists that `--raw` writes."""

import re
from collections.abc import Iterator
from dataclasses import replace

from smiscope_core.model import SECOND, US, Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import (
    Log,
    ThreadLatencies,
    ToolRun,
    figure_metric,
    series_of,
)
from smiscope_workloads.parsers.truncation import cut_short, drop_cut_line, missing_data

SIGNATURE = re.compile(r"int_(?:max|min|median)\(ns\):\s+\d|int_n_per_sec:|n_interruptions: \d")
_COMPLETE_LINE = re.compile(r"int_total\(%\):.*\.\d{3}$|^[ \d]{16}(?: [ \d]{10}){2,3}$")
_ROW = re.compile(
    r"(?<!\S)(core_i|int_n|(?:threshold|runtime|int_\w+)\((?:ns|%)\)):((?:\s+\d+(?:\.\d+)?(?!\S))+)"
)
_RAW_START = re.compile(r"(?=threshold: \d+ns\s)")
_RAW_ROW = re.compile(r"^[ \t]*(\d+)(?:[ \t]+\d+){1,2}[ \t]+(\d+)[ \t]*$", re.M)
_QUANTILES = {"median": "p50", "99": "p99", "999": "p999"}

_Table = dict[str, list[float]]


def read(text: str) -> Log:
    """Returns `noise_max` and the like, noise being any interruption above the threshold."""
    text, notices = drop_cut_line(text, _COMPLETE_LINE, closes=True)
    runs = [_summary(table, notices) for table in _tables(text) if table]
    runs += [_raw(part, notices) for part in _RAW_START.split(text)[1:]]
    return validated_log("sysjitter", runs, notices)


def _tables(text: str) -> Iterator[_Table]:
    table: _Table = {}
    for key, cells in _ROW.findall(text):
        if key in table:
            yield table
            table = {}
        table[key] = list(map(float, cells.split()))
    yield table


def _summary(table: _Table, notices: list[Notice]) -> ToolRun:
    cores = table.get("core_i") or list(map(float, range(max(map(len, table.values())))))
    rows = {key: row for key, row in table.items() if len(row) == len(cores)}
    if len(rows) < len(table):
        notices.append(missing_data("Rows without a cell for each core were left out."))
    if "int_max(ns)" not in table:
        notices.append(cut_short("sysjitter's row int_max is missing"))
    series = []
    for column, core in enumerate(cores):
        keys = ("int_min(ns)", "int_mean(ns)", "int_max(ns)")
        minimum, mean, maximum = (rows[key][column] / US if key in rows else None for key in keys)
        count = int(rows["int_n"][column]) if "int_n" in rows else None
        series.append(ThreadLatencies("noise", f"cpu{core:.0f}", count, minimum, mean, maximum))
    return ToolRun(tuple(series), tuple(_extras(rows, len(cores))), thresholded=True)


def _extras(rows: _Table, cores: int) -> Iterator[Metric]:
    # A quantile of all cores together is at most that of the worst.
    for key, name in _QUANTILES.items():
        if ns := max(rows.get(f"int_{key}(ns)", [0])):
            metric = figure_metric("noise", name, ns / US)
            yield replace(metric, bound="upper") if cores > 1 else metric
    if lost := rows.get("int_total(ns)"):
        yield Metric("noise_total", sum(lost) / US, "us", "lower")
    if shares := rows.get("int_total(%)"):
        yield Metric("cpu_available_min", 100 - max(shares), "%", "higher", "min")
    if thresholds := rows.get("threshold(ns)"):
        yield Metric("threshold", max(thresholds) / US, "us")
    if runtimes := rows.get("runtime(ns)"):
        yield Metric("duration", min(runtimes) / SECOND, "s")


def _raw(text: str, notices: list[Notice]) -> ToolRun:
    """A row's first cell is the time at which the interruption ended, and its last the length."""
    rows = ((int(end), int(ns)) for end, ns in (row.groups() for row in _RAW_ROW.finditer(text)))
    events = tuple((max(end - ns, 0) / SECOND, ns / US) for end, ns in rows)
    series = series_of("noise", "all", [us for _, us in events])
    extras = [Metric("threshold", int(re.findall(r"\d+", text[:40])[0]) / US, "us")]
    stated = re.search(r"n_interruptions: (\d+)", text)
    runtime = re.search(r"total_runtime: (\d+\.\d+) seconds", text)
    if not stated or int(stated[1]) != len(events):
        notices.append(cut_short(f"it lists {len(events):,} interruptions, which is not its count"))
        series = ThreadLatencies("noise", "all", max_us=series.max_us, bounds={"max": "lower"})
    elif runtime:
        extras.append(Metric("duration", float(runtime[1]), "s"))
    return ToolRun((series,), tuple(extras), None, events, thresholded=True)

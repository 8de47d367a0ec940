# SPDX-License-Identifier: MIT
"""This module lays a table out for the page: titles in words, units in cells, and no blanks."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import pandas as pd

from smiscope_analysis.names import capitalised, in_words
from smiscope_analysis.report.elements import Table
from smiscope_analysis.text import number, quantity, span

MAX_ROWS = 200
"""A longer table is cut on the page, and whole in its CSV file."""
_MAX_WIDTH = 140
"""A table that needs more characters to a line than A4 has is shown in several parts."""
_LONG_TEXT = 24
"""A text of this length may be broken into lines."""
_GROUPING = ("target", "machine", "workload", "workload and deadline", "file", "source", "metric")
"""In these leading columns, a repeated name is shown once."""
_OF_NAMES = ("metric", "fact")
"""The cells of these columns are names that need putting into words."""
_RAW_TITLE = re.compile(r"[a-z][a-z0-9_]*")
_NUMERIC_CELL = re.compile(r"([+\-x]?[0-9][0-9,.e+%-]*( [^ ]+)?( to .*|, .*)?|unknown|too .*)?")
_UNITS: dict[str, Callable[[float], str]] = {
    "_per_s": lambda rate: f"{number(rate)} a second",
    "_us": span,
    "_ms": lambda time_ms: span(1000 * time_ms),
    "_s": lambda time_s: quantity(time_s, "s"),
}
"""A column whose name ends so has the unit in its cells, and not in its title."""
_TITLES = {
    "burst": "In a burst",
    "counter_per_s": "Rate by the counter",
    "delta_ms": "Time since the last",
    "driver_us": "Length by the driver",
    "fired_per_s": "Rate fired",
    "gap_max_us": "Longest interval",
    "gap_p50_us": "Median interval",
    "gap_p99_us": "99th-percentile interval",
    "gap_p999_us": "99.9th-percentile interval",
    "late_other": "Late, other causes",
    "late_smi": "Late by an SMI",
    "late_stall": "Late by a stall",
    "late_unknown": "Late, cause unknown",
    "max_us": "Longest",
    "n": "Trials",
    "p50_us": "Median",
    "reference_s": "Time by the RTC",
    "requested_per_s": "Rate requested",
    "requested_us": "Length requested",
    "smis_in_gap": "SMIs in the gap",
}
_RETITLED = {
    "Keys": "Settings",
    "Least (us)": "Minimum (us)",
    "Most (us)": "Maximum (us)",
    "In SMM": "Time in SMM",
    "Column": "Quantity",
    "r": "Correlation",
}
"""These titles of CSV files read badly on a page."""


@dataclass(frozen=True)
class Column:
    title: str
    cells: list[str]
    is_numeric: bool

    @property
    def width(self) -> int:
        """Returns the characters that it needs, with its margins, if long texts are broken."""
        widest_cell = min(max(map(len, self.cells), default=0), _LONG_TEXT)
        return max(widest_cell, *map(len, self.title.split(" "))) + 2


def cell_text(cell: Any) -> str:
    if pd.isna(cell):
        return "\N{EN DASH}"
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return f"{cell:,}" if isinstance(cell, Integral) else number(float(cell))
    return str(cell)


def numeric_columns(frame: pd.DataFrame) -> list[bool]:
    """Tells for each column whether it holds numbers, which are aligned to the right."""
    return [
        all(pd.isna(cell) or _NUMERIC_CELL.fullmatch(cell_text(cell)) for cell in column)
        for _, column in frame.head(MAX_ROWS).items()
    ]


def column_title(name: str) -> str:
    """Turns `smi_gap_us` into `SMI gap`. A title that is in words already stays as it is."""
    if name in _TITLES or not _RAW_TITLE.fullmatch(name):
        return _TITLES.get(name, name)
    return capitalised(in_words(name.removesuffix(_unit_suffix(name))))


def parts(table: Table) -> Iterator[list[Column]]:
    """Yields the columns to show. Each part of a wide table repeats those that name the rows."""
    columns = _columns(table)
    count = next((place for place, column in enumerate(columns) if column.is_numeric), 1)
    names, part = columns[: min(max(count, 1), 4)], list[Column]()
    for column in columns[len(names) :]:
        if part and sum(one.width for one in (*names, *part, column)) > _MAX_WIDTH:
            yield [*names, *part]
            part = []
        part.append(column)
    yield [*names, *part]


def _columns(table: Table) -> list[Column]:
    whole = table.shown() if table.view is None else table.view
    if whole.columns[0] in ("target", "Target") and whole.iloc[:, 0].nunique() == 1:
        whole = whole.iloc[:, 1:]
    shown = whole.head(MAX_ROWS)
    # Beside titles in words, a lower-case one is a name of the user's, such as a condition's.
    is_raw = table.view is None and all(map(_RAW_TITLE.fullmatch, map(str, shown.columns[:1])))
    columns = [
        Column(
            column_title(str(name)) if is_raw else _RETITLED.get(str(name), str(name)),
            [_cell(str(name), cell, is_raw) for cell in cells.tolist()],
            is_numeric,
        )
        for (name, cells), is_numeric in zip(shown.items(), numeric_columns(shown), strict=True)
        if any(not pd.isna(cell) and cell != "" for cell in cells)
    ]
    for above, row in reversed(list(pairwise(range(len(shown))))):
        for column in columns[:-1]:
            if column.title.lower() not in _GROUPING or column.cells[above] != column.cells[row]:
                break
            column.cells[row] = ""
    return columns


def _unit_suffix(name: str) -> str:
    return next((suffix for suffix in _UNITS if name.endswith(suffix)), "")


def _cell(name: str, cell: Any, is_raw: bool) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, str) and name.lower() in _OF_NAMES:
        return capitalised(in_words(cell))
    suffix = _unit_suffix(name)
    if is_raw and suffix and isinstance(cell, Real) and not pd.isna(cell):
        return _UNITS[suffix](float(cell))
    return cell_text(cell)

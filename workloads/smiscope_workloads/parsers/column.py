# SPDX-License-Identifier: MIT
"""Parses a plain column of latencies, as programs write it and as people save it."""

import itertools
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import methodcaller

from smiscope_core.model import Notice, SmiscopeError
from smiscope_workloads.parsers.table import (
    CELL,
    US_IN,
    TextTable,
    cells_of,
    errors_with_name,
    find_table,
    is_row,
    line_error,
    missing_rows,
    read_time,
)
from smiscope_workloads.parsers.truncation import missing_data

MAX_SAMPLES = 50_000_000
_TOO_MANY = f": it has over {MAX_SAMPLES:,} samples. Split it, or keep fewer."

_NOT_PLAIN = re.compile(r"[^0-9.\n ]")
_LATENCY_NAME = re.compile(r"latenc|\blat\b|lat_|delay|response|duration|jitter|rtt|elapsed", re.I)
_COUNT_NAME = re.compile(
    r"(?<![a-z])(?:(?:total)?counts?|freq(?:uency)?|hits|samples|occurrences|percentile)(?![a-z])",
    re.I,
)
_STATISTIC = re.compile(
    r"(?<![a-z])(?:m(?:in|ax)(?:imum)?|mean|median|avg|average|stde?v?|stddev|p\d\d+)(?![a-z\d])"
    r"|^\d+(?:\.\d+)?(?:%|th)",
    re.I,
)
_JSON = re.compile(r'[\s\ufeff]*[\[{]\s*[\[{]?\s*"[^"\n]*"\s*:')
_MIN_BUCKETS = 8
"""So many samples rise one after another by chance once in 40,320 files."""


def read_column(
    text: str,
    name: str,
    unit: str | None,
    column: str | None = None,
    assume: str | None = None,
    *,
    stored: bool = False,
) -> tuple[Sequence[float], list[Notice]]:
    """Returns the latencies in us, in the file's order. Errors begin with `name` and the line.

    `column` is a header or a number from 1. A cell's own unit counts first. `unit` must agree with
    the header's, and `assume` serves, with a warning, where nothing names one. A file that is
    `stored` in a run, as one with `assume` is, must open, so a doubt about it is only a warning.
    """
    with errors_with_name(name):
        if text.count("\n") > 2 * MAX_SAMPLES:
            raise SmiscopeError(_TOO_MANY)
        reader, problem = open_column(text, unit, column, assume, lenient=bool(stored or assume))
        for number, lines in reader.table.chunks():
            reader.read_chunk(number, lines)
        if not reader.values_us:
            raise SmiscopeError(f": column {reader.index + 1} is empty. Choose another.")
    notices = missing_rows(name, reader.missing)
    if reader.assumed:
        text = f"{name} names no unit, so its numbers were taken as {assume}."
        notices.append(missing_data(text, "Say so, or correct it, with samples_unit."))
    if problem:
        notices.append(missing_data(f"{name}{problem}", ""))
    return reader.values_us, notices


def open_column(
    text: str, unit: str | None, column: str | None, assume: str | None, *, lenient: bool
) -> tuple["ColumnReader", SmiscopeError | None]:
    """Finds the column. A doubt about it is raised or, if `lenient`, returned."""
    wanted = column and column.strip().casefold()

    def is_header(names: Sequence[str]) -> bool:
        if not names:  # Only a number can choose among columns that have no names.
            return bool(wanted)
        return any(_names_latencies(name) or name.casefold() == wanted for name in names)

    if _JSON.match(text):
        raise SmiscopeError(": it is JSON, not a table. Write one latency on each line.")
    table = find_table(text, is_header)
    lines = next(table.chunks(), (0, [""]))[1][:1000]
    rows = [cells_of(line, table.delimiter) for line in lines if is_row(line)]
    rows = [row for row in rows if len(row) >= table.width]
    index = _choose_column(table, rows, wanted)
    problem = _summary_error(table, rows, index)
    unit = _column_unit(table, index, unit)
    mark, ambiguity = table.decimal_mark([index]) if lenient or not problem else (".", None)
    if (problem := problem or ambiguity) and not lenient:
        raise problem
    return ColumnReader(table, index, unit, assume, mark), problem


def _names_latencies(name: str) -> bool:
    """It is true of `Response time` and `Wake-up latency (us)`, but not of `Latency test`."""
    last = (cells_of(name, " ") or [""])[-1]
    return bool(_LATENCY_NAME.search(name if last.casefold().startswith("time") else last))


def _choose_column(table: TextTable, rows: Sequence[Sequence[str]], wanted: str | None) -> int:
    if wanted:
        return table.column(wanted)
    numeric = {index for row in rows for index, cell in enumerate(row) if CELL.fullmatch(cell)}
    by_name = {index for index, name in enumerate(table.names) if _LATENCY_NAME.search(name)}
    with_unit = {index for index in by_name if table.unit(index)}
    for indexes in (by_name, with_unit, numeric, set(range(len(table.names)))):
        if len(indexes) == 1 and min(indexes) < len(table.names):
            return min(indexes)
    raise line_error(
        table.first_line,
        f"several columns could hold the latencies: {table.listing}. Choose one with --column, "
        "or in a plan with samples_column.",
    )


def _column_unit(table: TextTable, index: int, given: str | None) -> str | None:
    if given and table.unit(index) not in (None, given):
        raise SmiscopeError(
            f": its header, {table.names[index]!r}, says {table.unit(index)}, but the unit was "
            f"given as {given}. Correct one of them."
        )
    return given or table.unit(index)


def _summary_error(
    table: TextTable, rows: Sequence[Sequence[str]], index: int
) -> SmiscopeError | None:
    """Tells why the first rows are those of a summary or a histogram, if they are."""
    remedy = "Give a file with one row for each sample."
    labels = list(dict.fromkeys(row[0] for row in rows if index and _STATISTIC.search(row[0])))
    if _STATISTIC.search(table.names[index]):
        labels = [table.names[index]]
    elif len(labels) == 1 and not _STATISTIC.fullmatch(labels[0].rstrip(":")):
        labels = []
    if labels:
        return SmiscopeError(f": it is a summary, with figures such as {labels[0]!r}. {remedy}")
    columns = [[_approximate(cell) for cell in cells] for cells in zip(*rows, strict=False)]
    rising = [all(a < b for a, b in itertools.pairwise(values)) for values in columns]
    for other, (name, values) in enumerate(zip(table.names, columns, strict=False)):
        if {b - a for a, b in itertools.pairwise(values)} <= {1} or index >= len(columns):
            continue  # It numbers the rows.
        counts = len(rows) >= _MIN_BUCKETS and all(value % 1 == 0 for value in values)
        if name:
            is_histogram = _COUNT_NAME.search(name) and (other == index or rising[index])
        else:
            is_histogram = counts and rising[index] and not rising[other] and len(set(values)) > 2
        if is_histogram and len(columns) > 1:
            return SmiscopeError(f": it is a histogram: column {other + 1} has counts. {remedy}")
    return None


def _approximate(cell: str) -> float:
    """Returns a cell's number, well enough to tell whether a column rises."""
    found = re.match(r"[+-]?\d+(?:[.,]\d+)?", cell)
    return float(found[0].replace(",", ".")) if found else math.nan


@dataclass
class ColumnReader:
    table: TextTable
    index: int
    unit: str | None
    assume: str | None
    decimal_mark: str
    values_us: "array[float]" = field(default_factory=lambda: array("d"))
    missing: int = 0
    assumed: bool = False
    units_in_cells: bool = False

    def read_chunk(self, first: int, lines: list[str]) -> None:
        for number, cells in (
            () if self._read_bare_numbers(lines) else self.table.rows_of(first, lines)
        ):
            if not (time := read_time(number, cells[self.index], self.decimal_mark)):
                self.missing += 1
            elif (value := float(time[0])) < 0:
                raise line_error(
                    number,
                    f"{time[0][:60]} is negative, which no latency is. Time both ends by one "
                    "monotonic clock, and leave out marks for missing values.",
                )
            else:
                self.values_us.extend(_in_us([value], self._unit(number, *time)))
        if len(self.values_us) > MAX_SAMPLES:
            raise SmiscopeError(_TOO_MANY)

    def _read_bare_numbers(self, lines: list[str]) -> bool:
        """Reads a chunk of bare numbers ten times as fast. Returns False if it holds more."""
        table, cells = self.table, list(filter(None, lines))
        if self.decimal_mark != "." or table.delimiter == "|" or not (self.unit or self.assumed):
            return False
        if table.delimiter:
            mark, width = table.delimiter, len(table.names)
            rows = [" ".join(line.split()) for line in cells] if mark == " " else cells
            text = mark.join(rows)
            if set(map(methodcaller("count", mark), rows)) != {width - 1} or "#" in text:
                return False
            cells = text.split(mark)[self.index :: width]
        if _NOT_PLAIN.search("\n".join(cells)):
            return False
        with suppress(ValueError):
            values = array("d", map(float, cells))
            unit = self.unit or self.assume or ""
            if math.inf not in values:
                self.values_us += values if unit == "us" else array("d", _in_us(values, unit))
                return True
        return False

    def _unit(self, number: int, digits: str, own: str | None) -> str:
        if own and not self.assumed:
            self.units_in_cells = True
            return own
        if self.unit:
            return self.unit
        if self.assume and not (own or self.units_in_cells):
            self.assumed = True
            return self.assume
        cause = "some numbers have a unit and some have none"
        if not (own or self.units_in_cells):
            cause = f"{digits[:60]} has no unit"
        remedy = f"Give it with --unit, or in a plan with samples_unit: {', '.join(US_IN)}."
        raise line_error(number, f"{cause}. {remedy}")


def _in_us(values: Sequence[float], unit: str) -> Iterator[float]:
    """Converts to the picosecond, so that 1.1 ms is exactly a deadline of 1100 us."""
    if unit == "ns":
        return (value / 1000 for value in values)
    scale = US_IN[unit]
    return iter(values) if unit == "us" else (round(value * scale, 6) for value in values)

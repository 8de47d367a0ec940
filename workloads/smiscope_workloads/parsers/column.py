# SPDX-License-Identifier: MIT
"""A plain column of latencies, as programs write it and as people save it."""

import itertools
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from smiscope_core.model import Notice, SmiscopeError
from smiscope_workloads.parsers.table import (
    CELL,
    US_IN,
    TextTable,
    cells_of,
    find_table,
    is_row,
    line_error,
    missing_rows,
    named,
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
    """The latencies in us, in the file's order. Errors begin with `name` and the line.

    `column` is a header or a number from 1. A cell's own unit counts first. `unit` must agree with
    the header's, and `assume` serves, with a warning, where nothing names one. A file that is
    `stored` in a run, as one with `assume` is, must open, so a doubt about it is only a warning.
    """
    wanted, lenient = column and column.strip().casefold(), stored or assume

    def is_header(names: Sequence[str]) -> bool:
        if not names:  # Only a number can choose among columns that have no names.
            return bool(wanted)
        return any(_names_latencies(name) or name.casefold() == wanted for name in names)

    with named(name):
        if text.count("\n") > 2 * MAX_SAMPLES:
            raise SmiscopeError(_TOO_MANY)
        if _JSON.match(text):
            raise SmiscopeError(": it is JSON, not a table. Write one latency on each line.")
        table = find_table(text, is_header)
        lines = next(table.chunks(), (0, [""]))[1][:1000]
        rows = [cells_of(line, table.delimiter) for line in lines if is_row(line)]
        rows = [row for row in rows if len(row) >= table.width]
        place = _place(table, rows, wanted)
        doubt = _not_samples(table, rows, place)
        unit = _column_unit(table, place, unit)
        mark, ambiguity = table.decimal_mark([place]) if lenient or not doubt else (".", None)
        if (doubt := doubt or ambiguity) and not lenient:
            raise doubt
        reader = _Reader(table, place, unit, assume, mark)
        for number, lines in table.chunks():
            reader.take(number, lines)
        if not reader.values_us:
            raise SmiscopeError(f": column {place + 1} is empty. Choose another.")
    notices = missing_rows(name, reader.missing)
    if reader.assumed:
        text = f"{name} names no unit, so its numbers were taken as {assume}."
        notices.append(missing_data(text, "Say so, or correct it, with samples_unit."))
    if doubt:
        notices.append(missing_data(f"{name}{doubt}", ""))
    return reader.values_us, notices


def _names_latencies(name: str) -> bool:
    """It is true of `Response time` and `Wake-up latency (us)`, but not of `Latency test`."""
    last = (cells_of(name, " ") or [""])[-1]
    return bool(_LATENCY_NAME.search(name if last.casefold().startswith("time") else last))


def _place(table: TextTable, rows: Sequence[Sequence[str]], wanted: str | None) -> int:
    numbered = [f"{n} ({name})" if name else str(n) for n, name in enumerate(table.names, 1)]
    known = ", ".join(numbered[:20])
    if wanted:
        for place, (name, header) in enumerate(itertools.zip_longest(table.names, table.header)):
            if wanted in (name.casefold(), (header or "").casefold(), str(place + 1)):
                return place
        raise SmiscopeError(f": there is no column {wanted!r}. Choose from {known}.")
    numeric = {place for row in rows for place, cell in enumerate(row) if CELL.fullmatch(cell)}
    by_name = {place for place, name in enumerate(table.names) if _LATENCY_NAME.search(name)}
    for places in (by_name, numeric, set(range(len(table.names)))):
        if len(places) == 1 and min(places) < len(table.names):
            return min(places)
    raise line_error(
        table.first_line,
        f"several columns could hold the latencies: {known}. Choose one with --column, or in a "
        "plan with samples_column.",
    )


def _column_unit(table: TextTable, place: int, given: str | None) -> str | None:
    if given and table.unit(place) not in (None, given):
        raise SmiscopeError(
            f": its header, {table.names[place]!r}, says {table.unit(place)}, but the unit was "
            f"given as {given}. Correct one of them."
        )
    return given or table.unit(place)


def _not_samples(
    table: TextTable, rows: Sequence[Sequence[str]], place: int
) -> SmiscopeError | None:
    """Tells why the first rows are those of a summary or a histogram, if they are."""
    remedy = "Give a file with one row for each sample."
    labels = list(dict.fromkeys(row[0] for row in rows if place and _STATISTIC.search(row[0])))
    if _STATISTIC.search(table.names[place]):
        labels = [table.names[place]]
    elif len(labels) == 1 and not _STATISTIC.fullmatch(labels[0].rstrip(":")):
        labels = []
    if labels:
        return SmiscopeError(f": it is a summary, with figures such as {labels[0]!r}. {remedy}")
    columns = [[_rough(cell) for cell in cells] for cells in zip(*rows, strict=False)]
    rising = [all(a < b for a, b in itertools.pairwise(values)) for values in columns]
    for other, (name, values) in enumerate(zip(table.names, columns, strict=False)):
        if {b - a for a, b in itertools.pairwise(values)} <= {1} or place >= len(columns):
            continue  # It numbers the rows.
        counts = len(rows) >= _MIN_BUCKETS and all(value % 1 == 0 for value in values)
        if name:
            is_histogram = _COUNT_NAME.search(name) and (other == place or rising[place])
        else:
            is_histogram = counts and rising[place] and not rising[other] and len(set(values)) > 2
        if is_histogram and len(columns) > 1:
            return SmiscopeError(f": it is a histogram: column {other + 1} has counts. {remedy}")
    return None


def _rough(cell: str) -> float:
    """Returns a cell's number, well enough to tell whether a column rises."""
    found = re.match(r"[+-]?\d+(?:[.,]\d+)?", cell)
    return float(found[0].replace(",", ".")) if found else math.nan


@dataclass
class _Reader:
    table: TextTable
    place: int
    unit: str | None
    assume: str | None
    decimal_mark: str
    values_us: "array[float]" = field(default_factory=lambda: array("d"))
    missing: int = 0
    assumed: bool = False
    units_in_cells: bool = False

    def take(self, first: int, lines: list[str]) -> None:
        for number, cells in () if self._take_plain(lines) else self.table.rows_of(first, lines):
            if not (time := read_time(number, cells[self.place], self.decimal_mark)):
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

    def _take_plain(self, lines: list[str]) -> bool:
        """Takes bare numbers ten times as fast, and none unless all are."""
        table, cells = self.table, list(filter(None, lines))
        if self.decimal_mark != "." or table.delimiter == "|" or not (self.unit or self.assumed):
            return False
        if table.delimiter:
            rows = [line.split(table.delimiter.strip(" ") or None) for line in cells]
            if set(map(len, rows)) != {len(table.names)} or "#" in "".join(cells):
                return False
            cells = [row[self.place] for row in rows]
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
        fault = "some numbers have a unit and some have none"
        if not (own or self.units_in_cells):
            fault = f"{digits[:60]} has no unit"
        remedy = f"Give it with --unit, or in a plan with samples_unit: {', '.join(US_IN)}."
        raise line_error(number, f"{fault}. {remedy}")


def _in_us(values: Sequence[float], unit: str) -> Iterator[float]:
    """To the picosecond, so that 1.1 ms is exactly a deadline of 1100 us."""
    if unit == "ns":
        return (value / 1000 for value in values)
    scale = US_IN[unit]
    return iter(values) if unit == "us" else (round(value * scale, 6) for value in values)

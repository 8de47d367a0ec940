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
from smiscope_workloads.parsers.column_layout import (
    CELL,
    PROMPT,
    US_IN,
    Layout,
    cells_of,
    find_layout,
    is_blank,
    not_a_number,
    short_unit,
)

MOST_SAMPLES = 50_000_000

_PIECE_CHARS = 2**20
_HEAD_LINES = 1000
_NOT_PLAIN = re.compile(r"[^0-9.\n ]")
GROUPED = {
    ",": re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"),
    ".": re.compile(r"[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?"),
}
"""A number with that mark between its thousands."""
_OTHER_MARK = {",": ".", ".": ","}


def read_column(
    text: str, name: str, unit: str | None, column: str | None = None, assume: str | None = None
) -> tuple[Sequence[float], list[Notice]]:
    """The latencies in us, in the file's order. Errors begin with `name` and the line.

    A cell's own unit counts first. `unit` must agree with the header's, and `assume` serves, with
    a warning, where nothing names one.
    """
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        if text.count("\n") > 2 * MOST_SAMPLES:
            raise _too_many()
        layout = find_layout(list(itertools.islice(_lines(text), _HEAD_LINES)), column)
        if unit and layout.unit not in (None, unit):
            raise SmiscopeError(
                f": its header, {layout.header!r}, says {layout.unit}, but the unit was given as "
                f"{unit}. Correct one of them."
            )
        reader = _Reader(layout, unit or layout.unit, assume, _decimal_mark(text, layout))
        for number, lines in _pieces(text, layout.first_line):
            reader.take(number, lines)
        if not reader.values_us:
            raise SmiscopeError(f": column {layout.place + 1} is empty. Choose another.")
    except SmiscopeError as error:
        raise SmiscopeError(f"{name}{error}") from None
    return reader.values_us, reader.notices(name)


def _too_many() -> SmiscopeError:
    return SmiscopeError(f": it has over {MOST_SAMPLES:,} samples. Split it, or keep fewer.")


def _lines(text: str) -> Iterator[str]:
    return (line for _, lines in _pieces(text, 0) for line in lines)


def _pieces(text: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """A megabyte of lines at a time, with the number of the first, from 0."""
    start = number = 0
    while start < len(text):
        end = text.find("\n", start + _PIECE_CHARS)
        end = len(text) if end < 0 else end
        lines = text[start:end].replace("\xa0", " ").split("\n")
        yield max(number, skipped), lines[max(skipped - number, 0) :]
        start, number = end + 1, number + len(lines)


def _decimal_mark(text: str, layout: Layout) -> str:
    """The first number that can be read only one way decides for all."""
    if "," not in text or (layout.delimiter == "," and '"' not in text):
        return "."
    doubtful = None
    for first, lines in _pieces(text, layout.first_line):
        for number, line in enumerate(lines, first):
            cells = cells_of(line, layout.delimiter)
            found = CELL.fullmatch(cells[layout.place]) if len(cells) > layout.place else None
            if not found or not (marks := re.findall("[.,]", found[1])):
                continue
            if len(marks) > 1:
                return _OTHER_MARK[marks[0]]
            if not GROUPED[marks[0]].fullmatch(found[1]):
                return str(marks[0])
            if marks == [","]:
                doubtful = doubtful or (number, found[1])
    if doubtful:
        number, cell = doubtful
        raise SmiscopeError(
            f", line {number + 1}: {cell} may be {cell.replace(',', '.')} or "
            f"{cell.replace(',', '')}, and no other line tells. Save it with a decimal point and "
            "no separator between thousands."
        )
    return "."


@dataclass
class _Reader:
    layout: Layout
    unit: str | None
    assume: str | None
    decimal_mark: str
    values_us: "array[float]" = field(default_factory=lambda: array("d"))
    empty_cells: int = 0
    assumed: bool = False
    units_in_cells: bool = False

    def take(self, first: int, lines: list[str]) -> None:
        if not self._take_plain(lines):
            for number, line in enumerate(lines, first):
                self._take_line(number, line)
        if len(self.values_us) > MOST_SAMPLES:
            raise _too_many()

    def _take_plain(self, lines: list[str]) -> bool:
        """Bare numbers, ten times as fast. Takes none unless all are."""
        layout, cells = self.layout, list(filter(None, lines))
        if self.decimal_mark != "." or not (self.unit or self.assumed):
            return False
        if layout.delimiter:
            rows = [line.split(layout.delimiter.strip(" ") or None) for line in cells]
            if set(map(len, rows)) != {layout.width} or any(map(is_blank, cells)):
                return False
            cells = [row[layout.place] for row in rows]
        if _NOT_PLAIN.search("\n".join(cells)):
            return False
        with suppress(ValueError):
            values = array("d", map(float, cells))
            unit = self.unit or self.assume or ""
            if math.inf not in values:
                self.values_us += values if unit == "us" else array("d", _in_us(values, unit))
                return True
        return False

    def _take_line(self, number: int, line: str) -> None:
        layout = self.layout
        cells = cells_of(line, layout.delimiter)
        cell = cells[layout.place] if len(cells) == layout.width else line
        found = CELL.fullmatch(cell) if len(cells) == layout.width else None
        if found and not line.lstrip().startswith("#"):
            self.values_us.extend(
                _in_us([self._value(number, found[1])], self._unit(number, found))
            )
        elif is_blank(line) or PROMPT.match(line) or cell.strip().strip('"') == layout.header:
            return  # Files that were joined repeat their header.
        elif not cell.strip(' "'):
            self.empty_cells += 1
        else:
            raise not_a_number(number, cell)

    def _value(self, number: int, digits: str) -> float:
        mark, plain = _OTHER_MARK[self.decimal_mark], digits
        if mark in digits and GROUPED[mark].fullmatch(digits):
            plain = digits.replace(mark, "")
        elif mark in digits:
            raise SmiscopeError(
                f", line {number + 1}: {digits[:60]} has a {mark!r} where other lines have a "
                f"decimal {self.decimal_mark!r}. Use a decimal point throughout."
            )
        try:
            value = float(plain.replace(",", "."))
        except ValueError:
            value = math.inf
        if value == math.inf:
            raise not_a_number(number, digits)
        if value < 0:
            raise SmiscopeError(
                f", line {number + 1}: {digits[:60]} is negative, which no latency is. Time both "
                "ends by one monotonic clock, and leave out marks for missing values."
            )
        return value

    def _unit(self, number: int, found: re.Match[str]) -> str:
        if found[2] and not self.assumed:
            self.units_in_cells = True
            return short_unit(found[2])
        if self.unit:
            return self.unit
        if self.assume and not (found[2] or self.units_in_cells):
            self.assumed = True
            return self.assume
        fault = "some numbers have a unit and some have none"
        if not (found[2] or self.units_in_cells):
            fault = f"{found[1][:60]} has no unit"
        raise SmiscopeError(
            f", line {number + 1}: {fault}. Give it with --unit, or in a plan with samples_unit: "
            f"{', '.join(US_IN)}."
        )

    def notices(self, name: str) -> list[Notice]:
        empty = Notice(
            f"{name} has {self.empty_cells:,} rows with no latency, which are left out.",
            "They may be the slowest, so fill them in or remove them.",
            blocks_pass=True,
        )
        assumed = Notice(
            f"{name} names no unit, so its numbers were taken as {self.assume}.",
            "Say so, or correct it, with samples_unit.",
            blocks_pass=True,
        )
        return [empty] * bool(self.empty_cells) + [assumed] * self.assumed


def _in_us(values: Sequence[float], unit: str) -> Iterator[float]:
    """To the picosecond, so that 1.1 ms is exactly a deadline of 1100 us."""
    if unit == "ns":
        return (value / 1000 for value in values)
    scale = US_IN[unit]
    return iter(values) if unit == "us" else (round(value * scale, 6) for value in values)

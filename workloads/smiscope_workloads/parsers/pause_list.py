# SPDX-License-Identifier: MIT
"""A table of pauses with the columns `start_us` and `length_us`, as a spreadsheet saves it."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, DecimalException

from smiscope_core.model import Notice, SmiscopeError, Trace
from smiscope_core.model.trace import MOST_PAUSES, TOO_MANY
from smiscope_workloads.parsers.column import GROUPED
from smiscope_workloads.parsers.column_layout import (
    CELL,
    PROMPT,
    UNIT,
    cells_of,
    is_blank,
    short_unit,
)

_NS_IN = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_NAME = re.compile(rf"\W*(start|length|recorded|target)(?:[\W_]*({UNIT}))?\W*", re.I)
_SPACED = re.compile(r"[0-9]{1,3}(?: [0-9]{3})+(?:[.,][0-9]*)?")
_MOST_TITLE_LINES = 200


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]
    places: dict[str, int]
    units: dict[str, str | None]


def has_header(text: str) -> bool:
    return _find_header(text[:100_000].splitlines()) is not None


def read_pause_list(text: str, name: str) -> list[Trace]:
    """One trace, or one for each name in a column `target`. Errors begin with `name`."""
    lines = text.replace("\xa0", " ").replace("\u202f", " ").splitlines()
    header = _find_header(lines)
    if header is None:
        raise SmiscopeError(
            f"{name} has no header with start_us and length_us. Put those names above the columns."
        )
    if len(lines) > MOST_PAUSES and sum(not is_blank(line) for line in lines) > (
        MOST_PAUSES + header.line + 1
    ):
        raise SmiscopeError(f"{name} {TOO_MANY}.")
    try:
        return _traces(name, header, lines)
    except _Fault as fault:
        raise SmiscopeError(f"{name}, line {fault.args[0] + 1}: {fault.args[1]}") from None


class _Fault(Exception):
    """A line's number from 0, and what is wrong with it."""


def _find_header(lines: Sequence[str]) -> _Header | None:
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in "\t;,| ":
            cells = _cells(line.lstrip("# "), delimiter)
            found = {place: m for place, cell in enumerate(cells) if (m := _NAME.fullmatch(cell))}
            # Of two columns with one name, the first counts.
            places = {m[1].lower(): place for place, m in reversed(found.items())}
            if {"start", "length"} <= places.keys():
                units = {
                    key: found[at][2] and short_unit(found[at][2]) for key, at in places.items()
                }
                return _Header(number, delimiter, cells, places, units)
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    cells = (cell.strip(' "') for cell in cells_of(line, delimiter))
    return [
        cell.replace(" ", "") if " " in cell and _SPACED.fullmatch(cell) else cell for cell in cells
    ]


def _rows(header: _Header, lines: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    width = len(header.cells)
    for number in range(header.line + 1, len(lines)):
        line = lines[number]
        if not line[:1].isdigit() and (
            is_blank(line) or PROMPT.match(line) or not line.strip("|-: ")
        ):
            continue
        cells = _cells(line, header.delimiter)
        if any(cells[width:]):
            raise _Fault(
                number,
                f"it has {len(cells)} cells under a header of {width}. If its numbers hold commas, "
                "save it with a decimal point and no separator between thousands.",
            )
        if cells != header.cells:  # Files that were joined repeat their header.
            yield number, cells + [""] * (width - len(cells))


def _decimal_mark(header: _Header, lines: Sequence[str]) -> str:
    """The first number that can be read only one way decides for all."""
    places = [place for key, place in header.places.items() if key != "target"]
    doubtful = None
    for number, cells in _rows(header, lines):
        for found in filter(None, (CELL.fullmatch(cells[place]) for place in places)):
            marks = re.findall("[.,]", found[1])
            if len(marks) > 1:
                return "," if marks[0] == "." else "."
            if marks and not GROUPED[marks[0]].fullmatch(found[1]):
                return str(marks[0])
            # Semicolons are the mark of a place where a point may part thousands.
            if marks == [","] or (marks and header.delimiter == ";"):
                doubtful = doubtful or (number, found[1])
    if doubtful:
        number, cell = doubtful
        raise _Fault(
            number,
            f"{cell} may be {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}, and no other "
            "line tells. Save it with commas between the columns and a decimal point.",
        )
    return "."


def _time_ns(header: _Header, number: int, cells: Sequence[str], key: str, mark: str) -> int:
    cell, unit = cells[header.places[key]], header.units[key]
    found = CELL.fullmatch(cell)
    digits, other = found[1] if found else "", "," if mark == "." else "."
    if other in digits:
        digits = digits.replace(other, "") if GROUPED[other].fullmatch(digits) else ""
    unit = short_unit(found[2]) if found and found[2] else unit
    try:
        time_ns = Decimal(digits.replace(",", ".")) * _NS_IN[unit or "us"]
    except DecimalException:
        time_ns = Decimal("inf")
    if abs(time_ns) > 2**62 or (time_ns < 0 and key != "start"):
        raise _Fault(number, f"{cell[:60]!r} is no {key}. Write a number such as 12{mark}5.")
    if unit is None:
        raise _Fault(number, f"{cell} has no unit. Call its column {key}_us or {key}_ms.")
    return round(time_ns)


def _traces(name: str, header: _Header, lines: Sequence[str]) -> list[Trace]:
    mark, places = _decimal_mark(header, lines), header.places
    pauses: dict[str, list[tuple[int, int]]] = defaultdict(list)
    recorded_ns: dict[str, int] = {}
    empty = itertools.count()
    guessed: Counter[str] = Counter()
    for number, cells in _rows(header, lines):
        target = cells[places["target"]] if "target" in places else ""
        start_ns = _time_ns(header, number, cells, "start", mark)
        if length_ns := _time_ns(header, number, cells, "length", mark):
            pauses[target].append((start_ns, length_ns))
            guessed[target] += "unseen" in cells
        else:
            next(empty)
        if target not in recorded_ns and "recorded" in places and cells[places["recorded"]]:
            recorded_ns[target] = _time_ns(header, number, cells, "recorded", mark)
    left_out = next(empty)
    notices = [Notice(f"{name} has {left_out:,} rows of length 0, which are left out.")]
    return [
        Trace.of(
            f"{name} ({target})" if len(pauses) > 1 else name,
            some,
            recorded_ns.get(target),
            [*(notices if left_out else ()), *_guessed(name, guessed[target])],
        )
        for target, some in (pauses or {"": []}).items()
    ]


def _guessed(name: str, rows: int) -> list[Notice]:
    """In the pauses.csv of `detect`, a row labelled `unseen` has a guess for its length."""
    text = f"{name} has {rows:,} rows labelled unseen, whose lengths are guesses."
    remedy = "Name the run's folder instead, which has the evidence on their lengths."
    return [Notice(text, remedy, blocks_pass=True)] if rows else []

# SPDX-License-Identifier: MIT
"""Finds the latencies in a file that may have a title, a header and other columns."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from smiscope_core.model import SmiscopeError

US_IN = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
"""The units that a user may name."""

UNIT = r"(?:[nuµμm]?s(?:ecs?)?|(?:nano|micro|milli)?seconds?)"
_NUMBER = r"[+-]?(?:[0-9][0-9.,]*|\.[0-9]+)(?:e[+-]?[0-9]+)?"
CELL = re.compile(rf'\s*"?\s*({_NUMBER})\s*({UNIT})?\s*"?\s*', re.I)
"""A number and its unit, if it has one."""
_SPACED_UNIT = re.compile(rf"(?<=[0-9]) +(?={UNIT}\b)|(?<=\S) +(?=[(\[]{UNIT}[)\]])", re.I)
_HEADER_UNIT = re.compile(rf"(?:^|[\s_(\[/,-])({UNIT})[)\]]?$", re.I)
_UNIT_CELL = re.compile(rf"[(\[]?(?:{UNIT}|-)?[)\]]?", re.I)
_LATENCY_NAME = re.compile(r"latenc|\blat\b|lat_|delay|response|duration|jitter|rtt|elapsed", re.I)
_SPOILT_SAMPLE = re.compile(r"\s*(?:[+-]?\.?[0-9][^\s:/-]*|[+-]?(?:nan|inf\w*))\s*", re.I)
PROMPT = re.compile(r"\s*(?:\$|\S+@\S+.*[$#%]|PS .*>|[A-Z]:\\.*>)(?:\s|$)|\s*```")
_MOST_TITLE_LINES = 50


@dataclass(frozen=True)
class Layout:
    first_line: int
    """That of the first sample, from 0."""
    delimiter: str | None
    """None for a single column; a space stands for any white space."""
    width: int
    place: int
    header: str | None
    """The column's own."""

    @property
    def unit(self) -> str | None:
        found = _HEADER_UNIT.search(self.header or "")
        return short_unit(found[1]) if found else None


def short_unit(word: str) -> str:
    """`ms` for `milliseconds` or `MSEC`."""
    word = word.casefold()
    if word.startswith(("micro", "u", "\N{GREEK SMALL LETTER MU}")):
        return "us"
    return {"n": "ns", "m": "ms", "s": "s"}[word[0]]


def is_blank(line: str) -> bool:
    """Also a comment, and a spreadsheet's empty row."""
    return not line.strip(' \t,;"') or line.lstrip().startswith("#")


def cells_of(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return [line]
    if delimiter == " ":
        return _SPACED_UNIT.sub("", line).split()
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]


def find_layout(lines: Sequence[str], column: str | None) -> Layout:
    """From a file's first lines. `column` is a header or a number from 1.

    Raises SmiscopeError, whose text goes after the file's name.
    """
    rows = {n: line for n, line in enumerate(lines) if not (is_blank(line) or PROMPT.match(line))}
    shapes = {n: shape for n, line in rows.items() if (shape := _shape(line))}
    if not shapes:
        where = (
            f", line {max(rows) + 1}: {rows[max(rows)].strip()[:60]!r} is no number" if rows else ""
        )
        raise SmiscopeError(f"{where}: it holds no latencies. Write one number on each line.")
    # Of shapes that are equally common the later wins, as a title comes first.
    delimiter, width = Counter(reversed(shapes.values())).most_common(1)[0][0]
    first = next(n for n, shape in shapes.items() if shape == (delimiter, width))
    above = [n for n in rows if n < first]
    if (
        spoilt := [n for n in above if _SPOILT_SAMPLE.fullmatch(rows[n])]
        or above[_MOST_TITLE_LINES:]
    ):
        raise not_a_number(spoilt[0], rows[spoilt[0]])
    head = _head(lines, first, above)
    samples = [rows[n] for n, shape in shapes.items() if shape == (delimiter, width)]
    if delimiter is None and _commas_part_columns(samples, head, column, first):
        delimiter, width = ",", samples[0].count(",") + 1
    names = _names(head, delimiter, width)
    upper = _names(rows[above[-2]], delimiter, width) if len(above) > 1 and width > 1 else []
    if upper and any(map(CELL.fullmatch, names)):  # It is a row of samples, with a spoilt one.
        raise not_a_number(above[-1], head)
    units = [""] * width
    if upper and names and all(map(_UNIT_CELL.fullmatch, names)):
        names, units = upper, [name.strip("()[]-") for name in names]
    place = _place(names, cells_of(samples[0], delimiter), column, first)
    header = f"{names[place]} {units[place]}".strip() if names else None
    return Layout(first, delimiter, width, place, header)


def _names(line: str, delimiter: str | None, width: int) -> list[str]:
    names = [cell.strip().strip('"') for cell in cells_of(line, delimiter)]
    return names if line and len(names) == width else []


def not_a_number(line: int, text: str) -> SmiscopeError:
    return SmiscopeError(
        f", line {line + 1}: {text.strip()[:60]!r} is not a latency. Write a number such as 12.5 "
        "or 12.5us, or put # before the line."
    )


def _shape(line: str) -> tuple[str | None, int] | None:
    """A line's delimiter and its number of cells, if one of them is a number."""
    if CELL.fullmatch(line):
        return None, 1
    commas_decimal = bool(re.search(r"[0-9],[0-9]+ +[0-9]|[0-9] +[0-9]+,[0-9]+ *$", line))
    for delimiter in "\t;" + (" ," if commas_decimal and ":" not in line else ", "):
        cells = cells_of(line, delimiter)
        if len(cells) > 1 and any(map(CELL.fullmatch, cells)):
            return delimiter, len(cells)
    return None


def _head(lines: Sequence[str], first: int, above: Sequence[int]) -> str:
    """The line that may name the columns. numpy and gnuplot write it as a comment."""
    if above:
        return lines[above[-1]].strip()
    comments = [line.strip() for line in lines[:first] if line.lstrip().startswith("#")]
    return comments[-1].lstrip("# ") if comments else ""


def _commas_part_columns(samples: Sequence[str], head: str, column: str | None, first: int) -> bool:
    """`1,5` is two columns, or else one with a decimal comma."""
    counts = {line.count(",") for line in samples}
    if len(counts) > 1 or counts == {0} or '"' in samples[0]:
        return False
    names = cells_of(head, ",")
    if len(names) == 2 and re.fullmatch(UNIT, names[1].strip(), re.I):  # `Latency, us`
        return False
    if counts != {1} or len(names) == 2 or any("." in line.partition(",")[2] for line in samples):
        return True
    if column is not None and column.strip().casefold() != head.casefold():
        return True
    if _LATENCY_NAME.search(head) or _HEADER_UNIT.search(head):
        return False
    raise SmiscopeError(
        f", line {first + 1}: {samples[0].strip()[:60]!r} may be two columns, or one number with a "
        "comma in it. Put a header above it, such as `latency` or `cycle,latency`."
    )


def _place(names: Sequence[str], cells: Sequence[str], column: str | None, first: int) -> int:
    numbered = [f"{n} ({name})" if name else str(n) for n, name in _numbered(names, len(cells))]
    known = ", ".join(numbered[:20])
    if column is not None:
        wanted = column.strip().casefold()
        for number, name in _numbered(names, len(cells)):
            if wanted in (name.casefold(), str(number)):
                return number - 1
        raise SmiscopeError(f": there is no column {column!r}. Choose from {known}.")
    numeric = [place for place, cell in enumerate(cells) if CELL.fullmatch(cell)]
    named = [place for place, name in enumerate(names) if _LATENCY_NAME.search(name)]
    for places in (named, numeric):
        if len(places) == 1:
            return places[0]
    raise SmiscopeError(
        f", line {first + 1}: several columns could hold the latencies: {known}. Choose one with "
        "--column, or in a plan with samples_column."
    )


def _numbered(names: Sequence[str], width: int) -> list[tuple[int, str]]:
    return list(enumerate(names or [""] * width, 1))

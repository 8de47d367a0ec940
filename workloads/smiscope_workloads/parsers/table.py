# SPDX-License-Identifier: MIT
"""Finds the header, delimiter and numbers of a table of times, as people really save it.

Errors begin with a comma or a colon, so that the file's name can go before them.
"""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from smiscope_core.model import Notice, SmiscopeError
from smiscope_workloads.parsers.pasted import normalise_text
from smiscope_workloads.parsers.truncation import line_chunks, missing_data

US_IN = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
"""These are the units that a user may name."""
UNIT = r"(?:[nuµμm]?s(?:ecs?)?|(?:nano|micro|milli)?seconds?)"
_NUMBER = r"[+-]?(?:[1-9][0-9]{0,2}(?: [0-9]{3})+(?![0-9])|\.?[0-9])[0-9.,]*(?:e[+-]?[0-9]+)?"
CELL = re.compile(rf"({_NUMBER})\s*({UNIT})?", re.I)
"""This matches a number and its unit, if it has one."""

_MISSING = re.compile(r"|-|[+-]?nan|<?n/?a>?|null|none|#N/A|#(?:DIV/0|VALUE|NUM|REF)!", re.I)
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"),
    ".": re.compile(r"[+-]?[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]*)?"),
}
"""Each pattern matches a number with that mark between its thousands."""
_OTHER_MARK = {",": ".", ".": ","}
_SPACED_UNIT = re.compile(rf"(?<=[0-9]) +(?={UNIT}\b)|(?<=\S) +(?=[(\[]{UNIT}[)\]])", re.I)
_HEADER_UNIT = re.compile(rf"(?:^|[\s_(\[/,-])({UNIT})[)\]]?$", re.I)
_UNIT_CELL = re.compile(rf"[(\[]?(?:{UNIT}|-)?[)\]]?", re.I)
_MALFORMED_NUMBER = re.compile(r"[+-]?\.?[0-9][^\s:/-]*|[+-]?inf\w*", re.I)
_NO_ROW = re.compile(
    r'[\t ,;"|]*$|[|:+= -]*--[|:+= -]*$|```|(?:\$|\S+@\S+.*[$#%]|PS .*>|[A-Z]:\\.*>)(?:\s|$)'
)
"""This matches a spreadsheet's empty row, a rule, a fence or a prompt."""
_COMMENT = re.compile(r"#(?!N/A|(?:DIV/0|VALUE|NUM|REF)!)")
_QUOTING = re.compile(r"[ \t]*(?:> ?)+")
_BROKEN_ROW = re.compile(
    r'(?<![^\n,;\t])"(?:[^"\n]|"")*+\n((?:[^"]|""){0,4000}+)"(?![^\n,;\t])(?:[^\n"]|"[^"]*")*+'
)
"""This matches a quoted cell that holds a line break, and the rest of its row."""
_HEAD_LINES, _MAX_TITLE_LINES, _MAX_TITLE_ROWS = 1000, 200, 5

Row = tuple[int, list[str]]
"""This is a line's number from 0, and its cells."""
IsHeader = Callable[[Sequence[str]], bool]
_Shape = tuple[str | None, int]
"""This is a delimiter and a number of cells."""


@dataclass(frozen=True)
class TextTable:
    text: str
    first_line: int
    """This is the line after the header, from 0."""
    delimiter: str | None
    """It is None for a single column, and a space stands for any white space."""
    width: int
    """Most rows have so many cells. No row may have fewer."""
    names: list[str]
    """These are the columns' names, which are empty if there is no header."""
    header: list[str]
    """These are the header's cells as they stand, which files that were joined repeat."""

    @property
    def listing(self) -> str:
        """Returns the columns' numbers and names, for an error message."""
        numbered = [f"{n} ({name})" if name else str(n) for n, name in enumerate(self.names, 1)]
        return ", ".join(numbered[:20])

    def column(self, wanted: str) -> int:
        """Returns the index of the column that has this header, or this number from 1."""
        wanted = wanted.strip().casefold()
        for index, (name, header) in enumerate(itertools.zip_longest(self.names, self.header)):
            if wanted in (name.casefold(), (header or "").casefold(), str(index + 1)):
                return index
        raise SmiscopeError(f": there is no column {wanted!r}. Choose from {self.listing}.")

    def unit(self, column: int) -> str | None:
        found = _HEADER_UNIT.search(self.names[column])
        return _short_unit(found[1]) if found else None

    def chunks(self) -> Iterator[tuple[int, list[str]]]:
        """Yields a megabyte of lines at a time, with the number of the first."""
        return line_chunks(self.text, self.first_line)

    def rows(self) -> Iterator[Row]:
        return (row for first, lines in self.chunks() for row in self.rows_of(first, lines))

    def rows_of(self, first: int, lines: Sequence[str]) -> Iterator[Row]:
        max_cells = len(self.names)
        for number, line in enumerate(lines, first):
            if not line[:1].isdigit() and not is_row(line):
                continue
            if (cells := cells_of(line, self.delimiter)) == self.header:
                continue
            if len(cells) < self.width or any(cells[max_cells:]):
                raise line_error(
                    number,
                    f"{_quoted(line)} does not have the table's {max_cells} cells, but "
                    f"{len(cells)}. If it is no row, put # before it. If its numbers hold commas, "
                    "save it with a decimal point and no separator between thousands.",
                )
            yield number, cells + [""] * (max_cells - len(cells))

    def decimal_mark(self, columns: Sequence[int]) -> tuple[str, SmiscopeError | None]:
        """The first number that can be read only one way decides. If none does, it says why."""
        ambiguity = None
        has_commas = "," in self.text and (self.delimiter != "," or '"' in self.text)
        for number, cells in self.rows() if has_commas or self.delimiter == ";" else ():
            for found in filter(None, (CELL.fullmatch(cells[column]) for column in columns)):
                digits, marks = found[1], re.findall("[.,]", found[1])
                if len(marks) > 1:
                    return _OTHER_MARK[marks[0]], None
                if marks and not _GROUPED[marks[0]].fullmatch(digits):
                    return marks[0], None
                # Semicolons are the sign of a locale in which a point may part thousands.
                if not ambiguity and (marks == [","] or (marks and self.delimiter == ";")):
                    ambiguity = line_error(
                        number,
                        f"{digits} may be {digits.replace(',', '.')} or "
                        f"{digits.replace(marks[0], '')}, and no other line tells. Save it with "
                        "commas between the columns, a decimal point and no other separator.",
                    )
        return ".", ambiguity


def clean_table(text: str) -> str:
    """Returns the text with plain line ends, no mail quoting, and each row on one line."""
    text = _strip_quoting(normalise_text(text))
    return _BROKEN_ROW.sub(_join_broken_row, text) if '"' in text else text


def find_table(text: str, is_header: IsHeader) -> TextTable:
    """Cleans the text and finds its layout. `is_header` knows the names that the caller seeks."""
    text = clean_table(text)
    head = itertools.chain.from_iterable(lines for _, lines in line_chunks(text))
    lines = [line.strip(" ") for line in itertools.islice(head, _HEAD_LINES)]
    rows = {number: line for number, line in enumerate(lines) if is_row(line)}
    shapes = {number: shape for number, line in rows.items() if (shape := _shape(line))}
    if not shapes:
        number, line = max(rows.items(), default=(0, ""))
        if not line:
            raise SmiscopeError(": it holds no numbers. Write one row on each line.")
        if any(is_header(cells_of(line, delimiter)) for delimiter in "\t;|, "):
            raise NoRowsError(": it has a header, but no rows under it. Save the rows too.")
        raise not_a_number(number, line)
    # Of shapes that are equally common the later wins, as a title comes first.
    shape = Counter(reversed(shapes.values())).most_common(1)[0][0]
    first = next(n for n in shapes if shapes[n] == shape or CELL.fullmatch(rows[n]))
    body = [rows[n] for n in shapes if n >= first]
    delimiter, width = _resolve_delimiter(shape, body, lines[:first], is_header)
    at, names = _header(lines, first, (delimiter, width), is_header)
    start = at + 1 if names else first
    above = [n for n in rows if n < (at if names else first)]
    if malformed := [n for n in above if _MALFORMED_NUMBER.fullmatch(rows[n]) and not names]:
        raise not_a_number(malformed[0], rows[malformed[0]])
    if len(above) > _MAX_TITLE_LINES:
        raise not_a_number(above[0], rows[above[0]])
    header, below = names, next((n for n in rows if n >= start), start)
    units = _names(rows.get(below, ""), (delimiter, width))
    if (
        len(units) == len(names) > 1
        and all(map(_UNIT_CELL.fullmatch, units))
        and any(cell.strip("-") for cell in units)
    ):
        pairs = zip(names, units, strict=True)
        names, start = [f"{name} {unit.strip('()[]-')}".strip() for name, unit in pairs], below + 1
    return TextTable(text, start, delimiter, width, names or [""] * width, header)


def read_time(number: int, cell: str, mark: str) -> tuple[str, str | None] | None:
    """Returns a cell's digits with a decimal point, and its own unit; None if it has no value."""
    if not (found := CELL.fullmatch(cell)):
        if _MISSING.fullmatch(cell):
            return None
        raise not_a_number(number, cell)
    digits, other = found[1].replace(" ", ""), _OTHER_MARK[mark]
    if other in digits and not _GROUPED[other].fullmatch(digits):
        raise line_error(
            number,
            f"{digits[:60]} has a {other!r} where other lines have a decimal {mark!r}. Use a "
            "decimal point throughout.",
        )
    digits = digits.replace(other, "").replace(",", ".")
    if digits.count(".") > 1 or not math.isfinite(float(digits)):
        raise not_a_number(number, cell)
    return digits, found[2] and _short_unit(found[2])


def missing_rows(name: str, count: int) -> list[Notice]:
    rows = "1 row" if count == 1 else f"{count:,} rows"
    text = f"{name} has {rows} with a missing value, left out."
    remedy = "A missing time may be the longest, so fill it in or remove its row."
    return [missing_data(text, remedy)] if count else []


@contextmanager
def errors_with_name(name: str) -> Iterator[None]:
    try:
        yield
    except SmiscopeError as error:
        raise type(error)(f"{name}{error}") from None


class NoRowsError(SmiscopeError):
    """The table has a header and nothing under it."""


def line_error(number: int, text: str) -> SmiscopeError:
    return SmiscopeError(f", line {number + 1}: {text}")


def not_a_number(number: int, text: str) -> SmiscopeError:
    remedy = "Write a time such as 12.5 or 12.5us, or put # before the line."
    return line_error(number, f"{_quoted(text)} is not a number. {remedy}")


def is_row(line: str) -> bool:
    """pandas writes a missing value in a single column as two quotation marks."""
    line = line.strip()
    return line == '""' or not (_NO_ROW.match(line) or _COMMENT.match(line))


def cells_of(line: str, delimiter: str | None) -> list[str]:
    if delimiter == " ":
        cells = _SPACED_UNIT.sub("", line).split()
    elif delimiter is None:
        cells = [line]
    elif delimiter == "|":
        cells = line.strip().removeprefix("|").removesuffix("|").split("|")
    elif '"' not in line:
        cells = line.split(delimiter)
    else:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            cells = [line]
    return [cell.strip(' \t"') for cell in cells]


def _quoted(text: str) -> str:
    return repr(text.strip()[:60])


def _short_unit(word: str) -> str:
    """Returns `ms` for `milliseconds` or `MSEC`."""
    word = word.casefold()
    if word.startswith(("micro", "u", "\N{GREEK SMALL LETTER MU}")):
        return "us"
    return {"n": "ns", "m": "ms", "s": "s"}[word[0]]


def _strip_quoting(text: str) -> str:
    """Removes only what most lines begin with, since `>1000` may also stand for an overflow."""
    lines = [line for line in text[:10_000].split("\n") if line.strip()]
    marks = Counter(found[0].rstrip() for found in map(_QUOTING.match, lines) if found)
    for mark, count in marks.most_common(1):
        if count > len(lines) / 2:
            return re.sub(f"(?m)^{re.escape(mark)} ?", "", text)
    return text


def _join_broken_row(row: re.Match[str]) -> str:
    """Keeps the later lines' numbers. Stray quotation marks around whole rows join nothing."""
    if any((_shape(line) or (" ", 0))[0] != " " for line in row[1].split("\n") if line):
        return row[0]
    return row[0].replace("\n", " ") + "\n" * row[0].count("\n")


def _shape(line: str) -> _Shape | None:
    """Returns None for a line without a number."""
    alone = cells_of(line, None)[0]
    if _MISSING.fullmatch(alone) or (CELL.fullmatch(alone) and len(cells_of(alone, " ")) == 1):
        return None, 1
    commas_decimal = bool(re.search(r"[0-9],[0-9]+ +[0-9]|[0-9] +[0-9]+,[0-9]+ *$", line))
    for delimiter in "\t;|" + (" ," if commas_decimal and ":" not in line else ", "):
        cells = cells_of(line, delimiter)
        if len(cells) > 1 and any(map(CELL.fullmatch, cells)):
            return delimiter, len(cells)
    values = filter(None, cells_of(line, "|")) if line.startswith("|") else ()
    return ("|", 1) if any(CELL.fullmatch(c) or _MISSING.fullmatch(c) for c in values) else None


def _resolve_delimiter(
    shape: _Shape, body: Sequence[str], above: Sequence[str], is_header: IsHeader
) -> _Shape:
    """`1,5` and `1 500` are two cells or one number. The header and the other rows decide."""
    heads = [line for line in above if is_row(line) and not _shape(line)]
    head = (heads or [line.lstrip("# ") for line in above if _COMMENT.match(line)] or [""])[-1]
    if shape[0] == " " and all(CELL.fullmatch(line) or _MISSING.fullmatch(line) for line in body):
        words = len(cells_of(head, " "))
        one_name = words == 1 and is_header([head])
        if one_name or (words != shape[1] and any(" " not in line for line in body[:-1])):
            return None, 1
    commas = Counter(line.count(",") for line in body)
    count, names = commas.most_common(1)[0][0], cells_of(head, ",")
    if shape[0] not in (None, " ") or not count or body[0].startswith('"'):
        return shape
    if [bool(_UNIT_CELL.fullmatch(name)) for name in names] == [False, True] and names[1]:
        return shape  # `Latency, us`
    if len(names) > 1 and (is_header(names) or (len(commas) == 1 and not shape[0])):
        return ",", count + 1
    if shape[0] or len(commas) > 1 or is_header([head]) or _HEADER_UNIT.search(head):
        return shape
    if count > 1 or any("." in line.partition(",")[2] for line in body) or is_header([]):
        return ",", count + 1
    raise line_error(
        len(above),
        f"{_quoted(body[0])} may be two columns, or one number with a comma in it. Put a header "
        "above it that names each column.",
    )


def _names(line: str, shape: _Shape) -> list[str]:
    """Returns nothing for a line that cannot be the header of rows of that shape."""
    delimiter, width = shape
    line = line.lstrip("# ") if _COMMENT.match(line) else line
    names = cells_of(line.replace("|", " ") if delimiter == " " else line, delimiter)
    fits = len(names) == width or (len(names) > 1 and delimiter != " ")
    fits = fits and not _MALFORMED_NUMBER.fullmatch(line)
    return names if fits and any(names) and not any(map(CELL.fullmatch, names)) else []


def _header(
    lines: Sequence[str], first: int, shape: _Shape, is_header: IsHeader
) -> tuple[int, list[str]]:
    """Returns the header's line and names. All lines under it are rows, however spoilt.

    It is the last line above the numbers with the names that are sought, or else the last line
    there. It is a comment, as numpy and gnuplot write it, only if no other text follows.
    """
    texts = [n for n in range(first) if is_row(lines[n]) and _shape(lines[n]) != shape]
    start = max((n for n in texts if _names(lines[n], shape)), default=0)
    comments = [n for n in range(start, first) if _COMMENT.match(lines[n])]
    # A title may hold numbers too, as `Threshold,10` does.
    early = itertools.takewhile(lambda n: not lines[n][:1].isdigit(), range(first, len(lines)))
    late = itertools.islice((n for n in early if is_row(lines[n])), _MAX_TITLE_ROWS + 1)
    for number in (*reversed(texts), *reversed(comments), *(late if shape[0] else ())):
        names = _names(lines[number], shape)
        between = (cells_of(lines[n], shape[0]) for n in texts if n > number)
        is_title = any(len(cells) < shape[1] for cells in between)
        is_title |= shape[0] == " " and any(n > number for n in texts if not _shape(lines[n]))
        is_title |= len(names) > 1 and sum(map(bool, names)) == 1
        if names and not is_title and is_header(names):
            return number, names
    for number in texts[-1:] or comments[-1:]:
        if len(names := _names(lines[number], shape)) == shape[1]:
            return number, names
    return first, []

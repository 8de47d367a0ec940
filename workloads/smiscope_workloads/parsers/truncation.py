# SPDX-License-Identifier: MIT
"""Reads a tool's output that may be cut off, and warns of what may be missing."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json

from smiscope_core.model import Notice, SmiscopeError
from smiscope_workloads.parsers.pasted import strip_markup

_OBJECT = re.compile(r'\{\s*"')
_CLOSING = re.compile(r"(?:[@:\]~].*[$#>]|^\$|</\w+>|```)\s*$")
"""This matches a last line that is a prompt or closes a pasted block, and so shows no cut."""


def line_chunks(text: str, skipped: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yields a megabyte of lines at a time, with the number of the first, counted from 0."""
    start = number = 0
    while start < len(text):
        end = text.find("\n", start + 2**20)
        end = len(text) if end < 0 else end
        lines = text[start:end].split("\n")
        yield max(number, skipped), lines[max(skipped - number, 0) :]
        start, number = end + 1, number + len(lines)


def each_line(text: str) -> Iterator[str]:
    """Yields the lines that are not blank, without holding all of a large file's at once."""
    for _, lines in line_chunks(text):
        yield from filter(None, map(str.rstrip, lines))


def drop_cut_line(
    text: str, whole: re.Pattern[str], *, aligned: bool = False, closes: bool = False
) -> tuple[str, list[Notice]]:
    """Returns plain text without a last line that may have been cut.

    A file that was cut and one that was saved without its last line break look alike, so such a
    line counts only if it has the shape `whole` or, in a table that is `aligned` to the right, is
    laid out like the line above it. `closes` is for formats that show their own end.
    """
    text = strip_markup(text)
    start = text.rfind("\n") + 1
    last = text[start:]
    if not last or _CLOSING.search(last[-1000:]):
        return text[:start], []
    above = text[max(start - 2 * len(last) - 10, 0) : start].rstrip().rpartition("\n")[2]
    fits = aligned and "  " in last and _layout(last) == _layout(above)
    if fits or last.isspace() or whole.search(last[-1000:]):
        warning = "The last line has no line break. If the file was cut off, results are missing."
        return text, [] if closes else [Notice("output-cut-short", warning)]
    cut = missing_data(
        f"The file seems cut off: its last line, ending {last.strip()[-30:]!r}, was left out.",
        "If that line is whole, add a line break after it.",
    )
    return text[:start], [cut]


def _layout(line: str) -> tuple[int, int]:
    return len(line.rstrip()), len(line.split())


def complete_lines(
    text: str, whole: re.Pattern[str], *, aligned: bool = False, closes: bool = False
) -> tuple[list[str], list[Notice]]:
    """Returns the lines of `drop_cut_line`."""
    text, notices = drop_cut_line(text, whole, aligned=aligned, closes=closes)
    return list(each_line(text)), notices


def json_objects(text: str, key: str, notices: list[Notice]) -> Iterator[dict[str, Any]]:
    """Yields the JSON objects that have that key. Of a cut one, it yields what is whole."""
    position = 0 if f'"{key}"' in text else len(text)
    while start := _OBJECT.search(text, position):
        try:
            found, position = json.JSONDecoder().raw_decode(text, start.start())
        except ValueError:
            position = text.find("\n{", start.end()) + 1 or len(text)
            notices.append(cut_short("its JSON does not end"))
            # A value is whole only once its comma has come.
            part = text[start.start() : position].rpartition(",")[0]
            found = from_json(part or "{}", allow_partial=True)
        if key in found:
            yield found


@contextmanager
def json_errors(tool: str) -> Iterator[None]:
    """Guards code that takes a tool's JSON to have the types that the tool gives it."""
    try:
        yield
    except (TypeError, AttributeError, ValueError, RecursionError, OverflowError) as error:
        raise SmiscopeError(
            f"The JSON is not as {tool} writes it ({error}). Use the file as it was written."
        ) from None


def cut_short(what: str) -> Notice:
    return missing_data(f"The output is cut off: {what}.")


def missing_data(text: str, remedy: str = "Import the whole output if you have it.") -> Notice:
    """Returns a warning about a part of a log that may have held its worst figure."""
    return Notice("log-incomplete", text, remedy, blocks_pass=True)

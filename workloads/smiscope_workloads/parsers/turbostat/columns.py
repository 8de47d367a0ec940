# SPDX-License-Identifier: MIT
"""Recognises turbostat's column headings since 2013, and joins rows that a mailer wrapped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from smiscope_workloads.parsers.metrics import slug

Kind = Literal["place", "time", "smi", "%", "MHz", "GHz", "W", "J", "count", "other"]


@dataclass(frozen=True)
class Column:
    """`name` is the same for every spelling that a column has had."""

    heading: str
    name: str
    kind: Kind


_HEADINGS: tuple[tuple[str, str, Kind], ...] = (
    (r"package|pkg?|die|l3|node|module|core?|cr|cpu|(?:x2)?apic", r"\g<0>", "place"),
    (r"time_of_day_seconds", "time_of_day", "time"),
    (r"time", "seconds", "time"),
    (r"smi|count_0x034", "smi", "smi"),
    (r"busy%|%busy|%c0", "busy", "%"),
    (r"(?:cpu)?%(c\d+)", r"cpu_\1", "%"),
    (r"(?:pkg?)?%(pc\d+)", r"pkg_\1", "%"),
    (r"(poll|c\d\w*)%", r"idle_\1", "%"),
    (r"(pkg|ram)_%", r"\1_throttled", "%"),
    (r"\w*%\w*", r"\g<0>", "%"),
    (r"(poll|c\d\w*)", r"idle_\1_entries", "count"),
    (r"irq|nmi", r"\g<0>", "count"),
    (r"ghz", "bzy_mhz", "GHz"),
    (r"tsc", "tsc_mhz", "GHz"),
    (r"\w+mhz[\d.]*", r"\g<0>", "MHz"),
    (r"(pkg|cor|gfx|ram|sys)(?:watt|_w)", r"\1_power", "W"),
    (r"(pkg|cor|gfx|ram|sys)_j", r"\1_energy", "J"),
    (r"\w+tmp|corethr|ipc|usec|llc\w+|l2\w+|(?:poll|c\d\w*)[+-]", r"\g<0>", "other"),
)
_WORD = re.compile(r"[A-Za-z%][\w%.+-]*")
_FUSED = re.compile(r"(?<=Watt)(?=[A-Z])|(?<=_J)(?=[A-Z])|(?<=%pc\d)(?=P)|(?<=%pc10)(?=[A-Z])")
"""Some versions leave out the tab between two headings."""


def _known(heading: str) -> Column | None:
    for pattern, name, kind in _HEADINGS:
        if found := re.fullmatch(pattern, heading.lower()):
            return Column(heading, slug(found.expand(name)), kind)
    return None


def parse_header(line: str) -> tuple[Column, ...]:
    """Returns the columns that a line names, if it is a header. `--add` makes unknown ones."""
    line = re.sub(r"(count|MSR) (0x)", r"\1_\2", line, flags=re.I)  # The old options -c and -m.
    words = [part for word in line.split() for part in _FUSED.split(word)]
    if not all(len(word) < 40 and _WORD.fullmatch(word) for word in words):
        return ()
    known = [_known(word) for word in words]
    measured = [c for c in known if c and c.kind != "place" and c.name != "seconds"]
    if not measured or 2 * known.count(None) > len(words):
        return ()
    return tuple(c or Column(w, slug(w), "other") for c, w in zip(known, words, strict=True))


def fits(columns: Sequence[Column], cells: Sequence[str]) -> bool:
    """Returns whether cells can be the first columns' own, as their decimal points show."""
    points = {"place": False, "%": True, "W": True, "MHz": False, "count": False, "smi": False}
    return len(cells) <= len(columns) and all(
        points.get(column.kind, "." in cell) == ("." in cell)
        for column, cell in zip(columns, cells, strict=False)
        if cell[-1].isdecimal()
    )


def join_wrapped_rows(columns: Sequence[Column], lines: Sequence[str]) -> list[str]:
    """Joins wrapped rows. Returns none if a line could be a short row or the rest of a row."""
    rows: list[list[str]] = []
    # A row reaches at least its first figure with decimals.
    shortest = next((at + 1 for at, column in enumerate(columns) if column.kind == "%"), 1)
    for cells in map(str.split, lines):
        last = rows[-1] if rows else []
        continues = bool(last) and fits(columns[len(last) :], cells)
        starts = len(cells) >= shortest and fits(columns, cells)
        # A summary has every column.
        if continues and (not starts or len(rows) == 1 or last[0] == "-"):
            last += cells
        elif starts and not continues:
            rows.append(cells)
        else:
            return []
    return [" ".join(row) for row in rows]

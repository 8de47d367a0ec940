# SPDX-License-Identifier: MIT
"""Restores the lines of cyclictest that a mailer wrapped, or a person put side by side."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise

_NUMBERS = re.compile(r"\s*\d{5,}(?:\s+\d{5,})*")
_LIST = re.compile(r"[A-Za-z].*:(?:\s+\d{5,}){5,}$")
"""This matches a closing line that is long enough to have been wrapped."""
_MIN_CELLS = 7
"""A line that fills a mail's width has at least so many cells."""
_MAX_LINES = 64
"""One row is wrapped over at most so many lines."""
_LABEL = re.compile(r"T:\s*\d+(?=\s+\()|# (?:Total|\w+ Latencies|Histogram Overflows|SMIs):")


def split_side_by_side(lines: Iterable[str]) -> Iterator[str]:
    """Yields one row on each line. Runs that stand side by side come one after the other."""
    for runs, group in groupby(lines, _side_by_side_runs):
        rows = map(_pieces, group)
        yield from chain.from_iterable(zip(*rows, strict=True) if runs > 1 else rows)


def _side_by_side_runs(line: str) -> int:
    labels = _LABEL.findall(line)
    return len(labels) if len(set(labels)) < 2 else 1


def _pieces(line: str) -> list[str]:
    if line.count(":") < 2:  # Most lines of a long log are a histogram's.
        return [line]
    starts = [label.start() for label in _LABEL.finditer(line)][1:]
    return [line[a:b].rstrip(" \t|") for a, b in pairwise([0, *starts, len(line)])]


def join_wrapped_lines(lines: Iterable[str]) -> Iterator[str]:
    """Joins wrapped rows. Only the lines' lengths tell the rest of a row from a new one."""
    pending = ""
    for numeric, group in groupby(lines, lambda line: bool(_NUMBERS.fullmatch(line))):
        if not numeric:
            for line in group:
                yield pending
                pending = line
            continue
        rows = list(group)
        # Buckets have six digits, and only the line of totals has more than five.
        if _LIST.search(pending[:300]) and len(rows[0].split()[0]) != len("000000"):
            pending = " ".join([pending, *rows])
        else:
            yield pending
            yield from _rows(rows)
            pending = ""
    yield pending


def _rows(lines: Sequence[str]) -> Iterator[str]:
    cells = [line.split() for line in lines]
    steps = range(1, _MAX_LINES) if len(cells[0]) >= _MIN_CELLS else ()
    step = next((step for step in steps if _is_table(cells, step)), 1)
    return (" ".join(lines[at : at + step]) for at in range(0, len(lines), step))


def _is_table(cells: Sequence[Sequence[str]], step: int) -> bool:
    """Returns whether each `step` lines make a row: all alike, and with rising latencies."""
    alike = all(len(line) == len(cells[at % step]) for at, line in enumerate(cells))
    return (
        alike
        and len(cells) >= 2 * step
        and all(int(a[0]) < int(b[0]) for a, b in pairwise(cells[::step]))
    )

# SPDX-License-Identifier: MIT
"""Restores the lines of cyclictest that a mailer wrapped, or a person put side by side."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise

_NUMBERS = re.compile(r"\s*\d{5,}(?:\s+\d{5,})*")
_LIST = re.compile(r"[A-Za-z].*:(?:\s+\d{5,}){5,}$")
"""A closing line that is long enough to have been wrapped."""
_FEWEST_CELLS = 7
"""In a line that fills a mail's width."""
_MAX_LINES = 64
"""For one row."""
_LABEL = re.compile(r"T:\s*\d+(?=\s+\()|# (?:Total|\w+ Latencies|Histogram Overflows|SMIs):")


def apart(lines: Iterable[str]) -> Iterator[str]:
    """A row to a line. Runs that stand side by side come one after the other."""
    for runs, group in groupby(lines, _runs_abreast):
        rows = map(_pieces, group)
        yield from chain.from_iterable(zip(*rows, strict=True) if runs > 1 else rows)


def _runs_abreast(line: str) -> int:
    labels = _LABEL.findall(line)
    return len(labels) if len(set(labels)) < 2 else 1


def _pieces(line: str) -> list[str]:
    if line.count(":") < 2:  # Most lines of a long log are a histogram's.
        return [line]
    starts = [label.start() for label in _LABEL.finditer(line)][1:]
    return [line[a:b].rstrip(" \t|") for a, b in pairwise([0, *starts, len(line)])]


def rejoined(lines: Iterable[str]) -> Iterator[str]:
    """The rest of a histogram's row looks like a row; only the lines' lengths tell them apart."""
    held = ""
    for numeric, group in groupby(lines, lambda line: bool(_NUMBERS.fullmatch(line))):
        if not numeric:
            for line in group:
                yield held
                held = line
            continue
        rows = list(group)
        # Buckets have six digits, and only the line of totals has more than five.
        if _LIST.search(held[:300]) and len(rows[0].split()[0]) != len("000000"):
            held = " ".join([held, *rows])
        else:
            yield held
            yield from _rows(rows)
            held = ""
    yield held


def _rows(lines: Sequence[str]) -> Iterator[str]:
    cells = [line.split() for line in lines]
    steps = range(1, _MAX_LINES) if len(cells[0]) >= _FEWEST_CELLS else ()
    step = next((step for step in steps if _is_table(cells, step)), 1)
    return (" ".join(lines[at : at + step]) for at in range(0, len(lines), step))


def _is_table(cells: Sequence[Sequence[str]], step: int) -> bool:
    """Whether each `step` lines make a row: all alike, and with rising latencies."""
    alike = all(len(line) == len(cells[at % step]) for at, line in enumerate(cells))
    return (
        alike
        and len(cells) >= 2 * step
        and all(int(a[0]) < int(b[0]) for a, b in pairwise(cells[::step]))
    )

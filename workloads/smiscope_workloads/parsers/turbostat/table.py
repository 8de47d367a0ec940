# SPDX-License-Identifier: MIT
"""Finds turbostat's intervals among its rows.

An interval is a summary row and a row for each CPU, which stops after the last column that the
CPU speaks for. Only the summary is kept whole; of the CPUs' rows only the SMI count is read.
"""

import math
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice, zip_longest

import numpy as np

from smiscope_core.model import Notice, SmiscopeError
from smiscope_workloads.parsers.truncation import cut_short
from smiscope_workloads.parsers.turbostat.columns import (
    Column,
    fits,
    join_wrapped_rows,
    parse_header,
)

_ELAPSED = re.compile(r"\s*(\d+\.\d+)\s+sec")
_STARTS = re.compile(r"turbostat(?:\s+(?:version|v\d|-)|$)|[$#%]\s.*turbostat\s")
"""This matches turbostat's first line, or the command that starts it."""
_NUMBERS = re.compile(r"[-\d.\s]+")
_WRAPPED = re.compile(r"-\d+|\d{10,}")
_ROW_START = frozenset("-0123456789")
_MAX_CPUS = 8192
_BATCH_ROWS = 4096

Cells = list[str]
_Block = tuple[int, tuple[Column, ...], list[str], bool]
"""A block has a header's run, columns and rows, and whether the header was wrapped."""


@dataclass
class TurbostatTable:
    """These are successive intervals with the same columns."""

    columns: tuple[Column, ...]
    values: "array[float]" = field(default_factory=lambda: array("d"))
    """These are the summaries, row after row."""
    smis: "array[float]" = field(default_factory=lambda: array("d"))
    """Each interval raised the largest per-CPU total by this. It is NaN without rows for CPUs."""
    runs: "array[int]" = field(default_factory=lambda: array("l"))
    """This tells which start of turbostat each interval belongs to."""


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan  # Such as "-", "**.**" and "(neg)".


def _is_count(cell: str) -> bool:
    """A difference that wrapped has ten digits or more."""
    return cell.isdecimal() and len(cell) < 10


def _shape(cells: Cells) -> list[bool]:
    return ["." in cell for cell in cells]


class Reader:
    """Reads a log's lines into `tables`."""

    def __init__(self) -> None:
        self.tables: list[TurbostatTable] = []
        self.notices: dict[Notice, None] = {}
        self.elapsed_s: list[float] = []
        """Each run with a command says that the command took so long."""
        self._header = lru_cache(maxsize=64)(parse_header)
        self._totals: dict[str, int] = {}
        self._largest = 0
        self._last: tuple[Sequence[Column], Cells, list[str]] | None = None
        """This is the latest interval: its columns, summary and CPUs' rows."""
        self._fewer_cpus = False
        self._headerless_widths: set[int] = set()
        """These are the lengths of the lines of numbers that were under no header."""
        self._lists_cpus: bool | None = None
        self._undecided: list[tuple[int, Sequence[str]]] = []
        """These unlabelled blocks do not show whether their rows are CPUs or intervals."""
        self._place: int | None = None
        self._smi: int | None = None
        self._run = 0
        self._bad_summaries: list[str] = []
        """These say what is wrong with each summary that does not fit its header."""

    def read(self, lines: Iterable[str]) -> None:
        for run, columns, rows, wrapped in self._blocks(lines):
            if run != self._run:
                self._run, self._totals, self._largest = run, {}, 0
            if rows:
                self._read_block(columns, rows, wrapped)
            elif columns:
                self._warn(cut_short("a header of turbostat has no rows"))
        self._decide(len(self._undecided) > 1)
        self.tables = [table for table in self.tables if table.smis]
        if self._bad_summaries:
            remedy = "Restore the header or the line breaks."
            if len(self._bad_summaries) == sum(len(table.smis) for table in self.tables):
                raise SmiscopeError(f"{self._bad_summaries[0]} {remedy}")
            left_out = f"Such summary rows were left out: {len(self._bad_summaries):,} in all."
            self._warn(Notice("rows-left-out", f"{self._bad_summaries[0]} {left_out}", remedy))
        if self.tables and len(self.tables[0].columns) in self._headerless_widths:
            self._warn(Notice("rows-left-out", "Rows that stand under no header were left out."))
        if self._last and (self._fewer_cpus or _lacks_cpus(*self._last)):
            self._warn(
                Notice(
                    "rows-missing",
                    "The last interval lacks some CPUs' rows: the log is cut off, or a selection.",
                )
            )

    def _warn(self, notice: Notice) -> None:
        self.notices[notice] = None

    def _blocks(self, lines: Iterable[str]) -> Iterator[_Block]:
        columns: tuple[Column, ...] = ()
        rows: list[str] = []
        wrapped = interrupted = ended = False
        run = 0
        for line in lines:
            if line.endswith("sec") and (elapsed := _ELAPSED.fullmatch(line)):
                self.elapsed_s.append(float(elapsed[1]))
                ended = True
            elif line.lstrip()[0] in _ROW_START and "--" not in line:
                if columns and (not interrupted or _is_table_row(line, rows, columns)):
                    rows.append(line)
                elif _NUMBERS.fullmatch(line):
                    self._headerless_widths.add(len(line.split()))
            elif not (named := self._header(line)):
                interrupted = True
                ended = ended or bool(_STARTS.search(line[:300]))
            elif columns and not rows and not interrupted and not set(named) & set(columns):
                columns, wrapped = columns + named, True
            else:
                yield run, columns, rows, wrapped
                run += ended
                columns, rows, wrapped, interrupted, ended = named, [], False, False, False
        yield run, columns, rows, wrapped

    def _read_block(self, columns: tuple[Column, ...], rows: Sequence[str], wrapped: bool) -> None:
        if not self.tables or self.tables[-1].columns != columns:
            self._begin(columns)
        if wrapped and (whole := join_wrapped_rows(columns, rows)):
            self._warn(Notice("lines-joined", "The lines are wrapped, and were joined again."))
            rows, wrapped = whole, False
        if wrapped:
            self._read_wrapped(rows)
        elif self._place is None:
            self._read_unlabelled(rows)
        else:
            self._read_labelled(rows, self._place)
        self._assign(self._run)

    def _assign(self, run: int) -> None:
        """Gives the latest intervals to a run."""
        table = self.tables[-1]
        table.runs.extend([run] * (len(table.smis) - len(table.runs)))

    def _begin(self, columns: tuple[Column, ...]) -> None:
        self._decide(len(self._undecided) > 1)
        self.tables.append(TurbostatTable(columns))
        kinds = [column.kind for column in columns]
        self._place = kinds.index("place") if "place" in kinds else None
        self._smi = kinds.index("smi") if "smi" in kinds else None
        self._lists_cpus = None

    def _read_labelled(self, rows: Sequence[str], place: int) -> None:
        """Under Core, CPU and the like a summary has dashes, or until 2014 blanks."""
        columns = self.tables[-1].columns
        places = [at for at, column in enumerate(columns) if column.kind == "place"]
        first, end = places[0], places[-1] + 1
        splits = max(end, (self._smi or 0) + 1)
        by_cpu = any(column.name == "cpu" for column in columns)
        summary: Cells = []
        cpus: dict[str, str] = {}
        smis: dict[str, str] = {}
        for row in rows:
            cells = row.split(None, splits)
            label = cells[place] if place < len(cells) else ""
            key = " ".join(cells[first:end]) if by_cpu else str(len(cpus))
            if (is_summary := label == "-" or "." in label) or key in cpus:
                self._add(summary, cpus, smis)
                summary, cpus, smis = [], {}, {}
            if is_summary:
                summary = row.split() if label == "-" else ["-"] * len(places) + row.split()
            elif label.isdecimal():
                cpus[key] = row
                if self._smi is not None and self._smi < len(cells):
                    smis[key] = cells[self._smi]
        self._add(summary, cpus, smis)

    def _read_unlabelled(self, rows: Sequence[str]) -> None:
        """`--Summary` prints a row for each interval; `--show` without CPU, one for each CPU."""
        self._undecided.append((self._run, rows))
        if self._lists_cpus is None and len(rows) > 1:
            self._lists_cpus = _is_one_interval(self.tables[-1].columns, rows)
        if self._lists_cpus is not None:
            self._decide(self._lists_cpus)

    def _decide(self, lists_cpus: bool) -> None:
        """Where the figures never tell, a repeated header does: `--Summary` prints it once."""
        for run, rows in self._undecided:
            if lists_cpus and len(rows) > 1:
                self._add_unlabelled(rows)
            else:
                for start in range(0, len(rows), _BATCH_ROWS):
                    self._add_summaries(rows[start : start + _BATCH_ROWS])
            self._assign(run)
        self._undecided = []

    def _add_summaries(self, rows: Sequence[str]) -> None:
        """Adds the rows at once if they are whole and all numbers, as most of a long log is."""
        table = self.tables[-1]
        with suppress(ValueError):
            values = np.loadtxt(rows, comments=None, ndmin=2)
            if values.shape == (len(rows), len(table.columns)):
                table.values.frombytes(values.tobytes())
                table.smis.extend([math.nan] * len(rows))
                return
        for row in rows:
            self._add_summary(row.split(), math.nan)

    def _add_unlabelled(self, rows: Sequence[str]) -> None:
        cpus = {str(number): row for number, row in enumerate(rows[1:])}
        smis = {}
        if self._smi is not None:
            smis = {key: "".join(row.split()[self._smi :][:1]) for key, row in cpus.items()}
        self._add(rows[0].split(), cpus, smis)

    def _read_wrapped(self, rows: Sequence[str]) -> None:
        """Where short rows and wrapped rows cannot be told apart, only the summary is read."""
        columns = self.tables[-1].columns
        cells = chain.from_iterable(row.split() for row in rows)
        if self._place is not None and "." in rows[0].split()[0] and self._place == 0:
            cells = chain(["-"] * sum(column.kind == "place" for column in columns), cells)
        self._add_summary(list(islice(cells, len(columns))), math.nan)
        self._warn(
            Notice(
                "rows-left-out",
                "The lines are wrapped, so only the first row under each header was read.",
                "Import the log as turbostat wrote it.",
            )
        )

    def _add(self, summary: Cells, cpus: dict[str, str], smis: dict[str, str]) -> None:
        if not summary and not cpus:
            return
        rise, totals = math.nan, self._totals
        counts = [(key, int(cell)) for key, cell in smis.items() if _is_count(cell)]
        if len(counts) < len(smis) and any(map(_WRAPPED.fullmatch, smis.values())):
            self._warn(
                Notice(
                    "smi-count-invalid", "Some CPUs' SMI counts are impossible, and were left out."
                )
            )
        if counts:
            for key, count in counts:
                totals[key] = totals.get(key, 0) + count
            # An SMI that falls between two CPUs' readings is in two intervals, but counts once.
            largest = max(self._largest, *(totals[key] for key, _ in counts))
            rise, self._largest = largest - self._largest, largest
        self._fewer_cpus = self._last is not None and len(cpus) < len(self._last[2])
        self._last = self.tables[-1].columns, summary, list(cpus.values())
        if not summary:
            summary = _summarised(self.tables[-1].columns, cpus.values())
            self._warn(
                Notice("rows-missing", "Summary rows are missing; the listed CPUs' rows stand in.")
            )
        self._add_summary(summary, rise)

    def _add_summary(self, cells: Cells, smis: float) -> None:
        table = self.tables[-1]
        missing = len(table.columns) - len(cells)
        if missing < 0 or (missing and not fits(table.columns, cells)):
            self._bad_summaries.append(
                f"turbostat's header names {len(table.columns)} columns, but the row "
                f"{' '.join(cells)[:60]!r} has {len(cells)}."
            )
            cells, missing = [], len(table.columns)
        elif missing:
            self._warn(cut_short("a summary row lacks columns"))
        table.values.extend(map(_number, cells + ["-"] * missing))
        table.smis.append(smis)


def _lacks_cpus(columns: Sequence[Column], summary: Cells, rows: Iterable[str]) -> bool:
    """Returns whether an interval's counts add up to less than its summary says."""
    by_column = zip_longest(*(row.split() for row in rows), fillvalue="0")
    return any(
        sum(map(_number, cells)) < _number(total)
        for column, total, cells in zip(columns, summary, by_column, strict=False)
        if column.kind in ("count", "smi")
    )


def _is_table_row(line: str, rows: Sequence[str], columns: Sequence[Column]) -> bool:
    """Returns whether a line after some other output is turbostat's again."""
    cells = line.split()
    if not min(len(columns), 5) <= len(cells) <= len(columns):
        return False
    if any(cell != "-" and math.isnan(_number(cell)) for cell in cells[:5]):
        return False
    shapes = (_shape(row.split())[: len(cells)] for row in (*rows[:2], *rows[-1:]))
    return not rows or _shape(cells) in shapes


def _is_one_interval(columns: Sequence[Column], rows: Sequence[str]) -> bool | None:
    """Returns whether the first unlabelled row sums up the others, or None if they do not show."""
    if len(rows) > _MAX_CPUS:
        return False
    whole = [cells for cells in map(str.split, rows) if fits(columns, cells)]
    first, *others = [list(map(_number, cells)) for cells in whole] or [[]]
    if not others:
        return None
    if any(len(row) < len(first) for row in others[:-1]):
        return True
    verdicts = []
    for column, total, *cells in zip(columns, first, *others, strict=False):
        if column.name == "time_of_day":
            return bool(cells[0] <= total)
        if column.kind == "smi" and len(columns) == 1 and any(cells):
            # Equal intervals add up by chance, but CPUs take their SMIs together.
            verdicts.append(len(cells) > 1 and min(cells) >= max(cells) // 2)
        if column.kind in ("smi", "count", "W", "J") and (total or any(cells)):
            verdicts.append(abs(total - sum(cells)) <= 0.01 * len(rows) * (column.kind in "WJ"))
        elif column.name in ("busy", "avg_mhz"):
            tolerance = 0.02 if column.name == "busy" else 1
            verdicts.append(abs(total - sum(cells) / len(cells)) <= tolerance + 0.002 * total)
    return all(verdicts) if verdicts else None


def _summarised(columns: Sequence[Column], rows: Iterable[str]) -> Cells:
    """Makes a summary as turbostat does: counts and watts are added up, and the rest averaged."""
    summary = []
    by_column = zip_longest(*(row.split() for row in rows))
    for column, cells in zip(columns, by_column, strict=False):
        values = [_number(cell) for cell in cells if cell is not None]
        adds_up = column.kind in ("smi", "count", "W", "J")
        summary.append(str(sum(values) / (1 if adds_up else len(values))))
    return summary + ["-"] * (len(columns) - len(summary))

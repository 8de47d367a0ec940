# SPDX-License-Identifier: MIT
"""Parses a table with the columns `start_us` and `length_us`, such as `detect`'s pauses.csv."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

from smiscope_core.model import SECOND, US, Metric, Notice, PauseTrace, SmiscopeError
from smiscope_core.model.trace import MAX_PAUSES, TOO_MANY
from smiscope_workloads.parsers.latency import PARTIAL, DatedPause, Log, ToolRun, series_of
from smiscope_workloads.parsers.metrics import slug
from smiscope_workloads.parsers.table import (
    UNIT,
    US_IN,
    NoRowsError,
    Row,
    TextTable,
    errors_with_name,
    find_table,
    line_error,
    missing_rows,
    read_time,
)
from smiscope_workloads.parsers.truncation import missing_data

_IN_HEADER = rf'(?=.*(?:\b{{0}}[_ (\[]+{UNIT}\b|(?<![^\n,;|\t"]) *{{0}} *(?![^\n,;|\t"])))'
# The detector's gaps.txt has such columns too, and a reader of its own.
SIGNATURE = re.compile(
    f"^(?=.*length)(?!.*timed_by){_IN_HEADER.format('start')}{_IN_HEADER.format('length')}",
    re.I | re.M,
)
_COLUMNS = rf"start[\W_]+(?:unix|error)(?=[\W_]+{UNIT})|start|length|recorded|target|label"
_NAME = re.compile(rf"\W*({_COLUMNS})(?:[\W_]*{UNIT})?\W*", re.I)
_TEXTS = ("target", "label")
_NS_IN = {unit: round(us * US) for unit, us in US_IN.items()}


@dataclass
class _Machine:
    timed: list[tuple[int, int]] = field(default_factory=list)
    guessed: list[tuple[int, int]] = field(default_factory=list)
    """In the pauses.csv of `detect`, a row labelled `unseen` has a guess for its length."""
    recorded_ns: int | None = None
    dated: list[DatedPause] = field(default_factory=list)
    is_partial: bool = False

    def notices(self, name: str) -> list[Notice]:
        count = f"{len(self.guessed):,}"
        text = f"{name} has rows labelled unseen, whose lengths are guesses: {count}."
        remedy = "Name the run's folder instead, which has the evidence on their lengths."
        notices = [missing_data(text, remedy)] if self.guessed else []
        if self.is_partial:
            text = f"{name} comes from a log that lists only some of the machine's pauses."
            notices.append(missing_data(text, "Name that log, or the run's folder, instead."))
        return notices


def read(text: str) -> Log:
    """Returns `gap_max` and the like, of the pauses that were timed."""
    machines, notices = _parse_machines(text, "The table")
    notices += [notice for one in machines.values() for notice in one.notices("The table")]
    notices.append(
        missing_data(
            "A table of pauses does not show what its detector missed, or whether rows were lost.",
            "For a pass, judge the run's gaps.txt.",
        )
    )
    series = tuple(
        series_of("gap", slug(target) or "all", [length / US for _, length in one.timed])
        for target, one in machines.items()
    )
    recorded_ns = max(one.recorded_ns or 0 for one in machines.values())
    extras = (Metric("duration", recorded_ns / SECOND, "s"),) if recorded_ns else ()
    pauses = next(iter(machines.values())).timed if len(machines) == 1 else []
    events = tuple((start / SECOND, length / US) for start, length in pauses)
    dated = tuple(next(iter(machines.values())).dated) if pauses else ()
    run = ToolRun(series, extras, None, events, thresholded=True, dated=dated)
    return Log("pause list", (run,), (*notices,))


def traces(text: str, name: str) -> list[PauseTrace]:
    """Returns one trace, or one for each name in a column `target`. Errors begin with `name`."""
    machines, notices = _parse_machines(text, name)
    return [
        PauseTrace.of(
            f"{name} ({target})" if len(machines) > 1 else name,
            one.timed + one.guessed,
            one.recorded_ns,
            notices + one.notices(name),
        )
        for target, one in machines.items()
    ]


def _find_columns(names: Sequence[str]) -> dict[str, int]:
    """Of two columns with one name, the first counts."""
    found = [(_NAME.fullmatch(name), index) for index, name in enumerate(names)]
    return {
        re.sub(r"[\W_]+", "_", name[1].lower()): index for name, index in reversed(found) if name
    }


def _is_header(names: Sequence[str]) -> bool:
    return not names or {"start", "length"} <= _find_columns(names).keys()


def _parse_machines(text: str, name: str) -> tuple[dict[str, _Machine], list[Notice]]:
    machines: defaultdict[str, _Machine] = defaultdict(_Machine)
    missing = zeros = 0
    with suppress(NoRowsError), errors_with_name(name):
        table = find_table(text, _is_header)
        columns, time_ns = _find_columns(table.names), _time_reader(table)
        for row in table.rows():
            start_ns, length_ns, cells = time_ns(row, "start"), time_ns(row, "length"), row[1]
            if length_ns == 0:
                zeros += 1
            elif start_ns is None or length_ns is None:
                missing += 1
            else:
                one = machines[cells[columns["target"]] if "target" in columns else ""]
                (one.guessed if "unseen" in cells else one.timed).append((start_ns, length_ns))
                one.is_partial |= PARTIAL in cells
                if "unseen" not in cells and (unix_ns := time_ns(row, "start_unix")):
                    label = cells[columns["label"]] if "label" in columns else "unknown"
                    error_ns = time_ns(row, "start_error") or 0
                    one.dated.append(DatedPause(start_ns, length_ns, unix_ns, error_ns, label))
                if one.recorded_ns is None:
                    one.recorded_ns = time_ns(row, "recorded")
    notices = missing_rows(name, missing)
    if zeros:
        text = f"{name} has rows of length 0, left out: {zeros:,}."
        notices.append(Notice("rows-left-out", text))
    return machines or {"": _Machine()}, notices


def _time_reader(table: TextTable) -> Callable[[Row, str], int | None]:
    """Validates the table, and returns a function that reads a row's named cell in ns."""
    if not _is_header(table.names):
        raise SmiscopeError(
            " has no header with start_us and length_us. Put those names above the columns."
        )
    if sum(line[:1] not in ("", "#") for _, some in table.chunks() for line in some) > MAX_PAUSES:
        raise SmiscopeError(f" {TOO_MANY}.")
    columns = _find_columns(table.names)
    mark, ambiguity = table.decimal_mark([at for key, at in columns.items() if key not in _TEXTS])
    if ambiguity:
        raise ambiguity
    units = {key: table.unit(index) for key, index in columns.items()}

    def time_ns(row: Row, key: str) -> int | None:
        if key not in columns:
            return None
        number, cell = row[0], row[1][columns[key]]
        if not (time := read_time(number, cell, mark)):
            return None
        if not (unit := time[1] or units[key]):
            raise line_error(number, f"{cell} has no unit. Call its column {key}_us or {key}_ms.")
        if abs(float(time[0])) * _NS_IN[unit] > 2**62 or (float(time[0]) < 0 and key != "start"):
            raise line_error(number, f"{cell[:60]!r} is no {key}. Write a time such as 12{mark}5.")
        return round(Decimal(time[0]) * _NS_IN[unit]) if float(time[0]) else 0

    return time_ns

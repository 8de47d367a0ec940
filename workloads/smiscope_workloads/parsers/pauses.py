# SPDX-License-Identifier: MIT
"""A table of pauses with the columns `start_us` and `length_us`, such as `detect`'s pauses.csv."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

from smiscope_core.model import SECOND, US, Metric, Notice, PauseTrace, Reading, SmiscopeError
from smiscope_core.model.trace import MAX_PAUSES, TOO_MANY
from smiscope_workloads.parsers.latency import Log, ToolRun, series_of
from smiscope_workloads.parsers.pasted import normalised
from smiscope_workloads.parsers.table import (
    UNIT,
    US_IN,
    NoRowsError,
    TextTable,
    find_table,
    line_error,
    missing_rows,
    named,
    read_time,
)
from smiscope_workloads.parsers.text import missing_data, slug

_IN_HEADER = rf'(?=.*(?:\b{{0}}[_ (\[]+{UNIT}\b|(?<![^\n,;|\t"]) *{{0}} *(?![^\n,;|\t"])))'
# The detector's gaps.txt has such columns too, and a reader of its own.
SIGNATURE = re.compile(
    f"^(?=.*length)(?!.*timed_by){_IN_HEADER.format('start')}{_IN_HEADER.format('length')}",
    re.I | re.M,
)
_NAME = re.compile(rf"\W*(start|length|recorded|target)(?:[\W_]*{UNIT})?\W*", re.I)
_NS_IN = {unit: round(us * US) for unit, us in US_IN.items()}


@dataclass
class _Machine:
    timed: list[tuple[int, int]] = field(default_factory=list)
    guessed: list[tuple[int, int]] = field(default_factory=list)
    """In the pauses.csv of `detect`, a row labelled `unseen` has a guess for its length."""
    recorded_ns: int | None = None

    def notices(self, name: str) -> list[Notice]:
        count = f"{len(self.guessed):,}"
        text = f"{name} has rows labelled unseen, whose lengths are guesses: {count}."
        remedy = "Name the run's folder instead, which has the evidence on their lengths."
        return [missing_data(text, remedy)] if self.guessed else []


def parse(text: str) -> Reading:
    """Returns `gap_max` and the like, of the pauses that were timed."""
    return read(text).reading()


def read(text: str) -> Log:
    machines, notices = _machines(text, "The table")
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
    return Log(
        "pause list", (ToolRun(series, extras, None, events, thresholded=True),), (*notices,)
    )


def traces(text: str, name: str) -> list[PauseTrace]:
    """One trace, or one for each name in a column `target`. Errors begin with `name`."""
    machines, notices = _machines(text, name)
    return [
        PauseTrace.of(
            f"{name} ({target})" if len(machines) > 1 else name,
            one.timed + one.guessed,
            one.recorded_ns,
            notices + one.notices(name),
        )
        for target, one in machines.items()
    ]


def _places(names: Sequence[str]) -> dict[str, int]:
    """Of two columns with one name, the first counts."""
    found = [(_NAME.fullmatch(name), place) for place, name in enumerate(names)]
    return {name[1].lower(): place for name, place in reversed(found) if name}


def _is_header(names: Sequence[str]) -> bool:
    return not names or {"start", "length"} <= _places(names).keys()


def _machines(text: str, name: str) -> tuple[dict[str, _Machine], list[Notice]]:
    machines: defaultdict[str, _Machine] = defaultdict(_Machine)
    left_out: Counter[int | None] = Counter()
    with suppress(NoRowsError), named(name):
        _read_rows(find_table(normalised(text), _is_header), machines, left_out)
    notices = missing_rows(name, left_out[None])
    if left_out[0]:
        notices.append(
            Notice("rows-left-out", f"{name} has rows of length 0, left out: {left_out[0]:,}.")
        )
    return machines or {"": _Machine()}, notices


def _check(table: TextTable) -> None:
    if not _is_header(table.names):
        raise SmiscopeError(
            " has no header with start_us and length_us. Put those names above the columns."
        )
    lines = (line for _, some in table.chunks() for line in some)
    if sum(line[:1] not in ("", "#") for line in lines) > MAX_PAUSES:
        raise SmiscopeError(f" {TOO_MANY}.")


def _read_rows(
    table: TextTable, machines: dict[str, _Machine], left_out: Counter[int | None]
) -> None:
    _check(table)
    places = _places(table.names)
    mark, doubt = table.decimal_mark([at for key, at in places.items() if key != "target"])
    if doubt:
        raise doubt
    units = {key: table.unit(place) for key, place in places.items()}

    def time_ns(number: int, cells: Sequence[str], key: str) -> int | None:
        cell = cells[places[key]]
        if not (time := read_time(number, cell, mark)):
            return None
        if not (unit := time[1] or units[key]):
            raise line_error(number, f"{cell} has no unit. Call its column {key}_us or {key}_ms.")
        if abs(float(time[0])) * _NS_IN[unit] > 2**62 or (float(time[0]) < 0 and key != "start"):
            raise line_error(number, f"{cell[:60]!r} is no {key}. Write a time such as 12{mark}5.")
        return round(Decimal(time[0]) * _NS_IN[unit]) if float(time[0]) else 0

    for number, cells in table.rows():
        start_ns, length_ns = time_ns(number, cells, "start"), time_ns(number, cells, "length")
        if start_ns is None or not length_ns:
            left_out[0 if length_ns == 0 else None] += 1
            continue
        machine = machines[cells[places["target"]] if "target" in places else ""]
        (machine.guessed if "unseen" in cells else machine.timed).append((start_ns, length_ns))
        if machine.recorded_ns is None and "recorded" in places:
            machine.recorded_ns = time_ns(number, cells, "recorded")

# SPDX-License-Identifier: MIT
"""Parses times of day: ISO 8601, or a number of seconds or their fractions since 1970."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_core.model import MS, SECOND, US, SmiscopeError
from smiscope_workloads.parsers.table import line_error

_NUMBER = re.compile(r"[0-9]{1,20}(?:\.[0-9]{0,20})?(?:[eE]\+?[0-9]{1,2})?")
_ISO = re.compile(
    r"(\d{4}[-/]?\d\d[-/]?\d\d[T ]+\d\d?:?\d\d(:?\d\d)?(?:\.(\d+))?)"
    r" ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.I,
)
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?", re.I)
_YEARS_NS = range(10**9 * SECOND, 4 * 10**9 * SECOND)
"""These are the years 2001 to 2096, in which a number's size tells its unit."""


def parse_time_zone(name: str) -> tzinfo:
    """Raises ValueError with the fix."""
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    try:
        if found := _OFFSET.fullmatch(name):
            offset = f"{found[1]}{found[2]:0>2}{found[3] or '00'}"
            return datetime.strptime(offset, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"{name!r} is not a time zone; write one like Europe/Berlin, UTC or +02:00"
        ) from None


@dataclass(frozen=True, eq=False)
class Timestamps:
    unix_ns: NDArray[np.int64]
    ambiguous: NDArray[np.bool_]
    resolution_ns: int
    """This is the worth of the finest digit, as programs leave out the zeros at the end."""


def parse_timestamps(cells: Sequence[str], lines: Sequence[int], zone: tzinfo | None) -> Timestamps:
    """`lines` has each cell's line from 0, for errors. `zone` serves the times that name none."""
    unix_ns, ambiguous = np.zeros(len(cells), np.int64), np.zeros(len(cells), bool)
    resolution_ns = _YEARS_NS.stop
    texts: dict[bool, dict[int, str]] = {True: {}, False: {}}
    for index, written in enumerate(cells):
        cell = written.replace(",", ".")
        if _NUMBER.fullmatch(cell):
            unix_ns[index], digit_ns = _since_1970(cell, lines[index])
        elif iso := _ISO.fullmatch(cell):
            named = iso[4] or ""
            texts[bool(named)][index] = iso[1].upper() + ("Z" if named.isalpha() else named)
            digit_ns = SECOND // 10 ** len(iso[3] or "") if iso[2] else 60 * SECOND
        else:
            raise _not_a_time(lines[index], written)
        resolution_ns = min(resolution_ns, digit_ns)
    for has_zone, some in texts.items():
        if not some:
            continue
        at = np.array(list(some))
        times = pd.to_datetime(list(some.values()), format="ISO8601", utc=has_zone, errors="coerce")
        for index in at[~((times.year > 2000) & (times.year < 2097))][:1]:
            raise _not_a_time(lines[index], cells[index])
        if not has_zone:
            times, ambiguous[at] = _localised(times, zone, [(lines[n], cells[n]) for n in some])
        unix_ns[at] = times.tz_convert(None).as_unit("ns").to_numpy().view(np.int64)
    return Timestamps(unix_ns, ambiguous, resolution_ns)


def _since_1970(cell: str, line: int) -> tuple[int, int]:
    """Returns the time and the worth of its last digit."""
    number = Decimal(cell)
    for unit_ns in (SECOND, MS, US, 1):
        if (time_ns := int(number * unit_ns)) in _YEARS_NS:
            return time_ns, int(Decimal(unit_ns).scaleb(int(number.as_tuple().exponent)))
    raise line_error(
        line,
        f"{cell} is not a time since 1970 in s, ms, us or ns. A time since the boot or since the "
        "test began cannot be matched with SMIs, so log the time of day.",
    )


def _localised(
    times: pd.DatetimeIndex, zone: tzinfo | None, places: Sequence[tuple[int, str]]
) -> tuple[pd.DatetimeIndex, NDArray[np.bool_]]:
    if zone is None:
        raise line_error(
            places[0][0],
            f"{places[0][1]!r} names no time zone. Give the zone of the clock that wrote it with "
            "--time-zone, as in --time-zone UTC or --time-zone Europe/Berlin.",
        )
    summer, winter = (
        times.tz_localize(zone, ambiguous=np.full(len(times), is_dst), nonexistent="NaT")
        for is_dst in (True, False)
    )
    for index in np.flatnonzero(summer.isna())[:1]:
        raise line_error(
            places[index][0],
            f"the clocks of {zone} skipped {places[index][1]!r} for daylight saving time, so the "
            "file is in another zone. Correct --time-zone.",
        )
    return summer, np.asarray(summer != winter)


def _not_a_time(line: int, cell: str) -> SmiscopeError:
    return line_error(
        line,
        f"{cell[:60]!r} is not a date and time. Write it year first, as in "
        "2026-03-01T14:05:09.123456Z, or as seconds since 1970.",
    )

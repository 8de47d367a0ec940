# SPDX-License-Identifier: MIT
"""Expands the lists of a `[[conditions]]` table, and turns its `share` into a period."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from smiscope_core.model import MS, US, format_time, parse_time
from smiscope_core.model.load import MAX_SHARE_PERCENT

Table = dict[str, Any]

_SUFFIXES = {"duration": "{}", "period": "every {}", "share": "at {}"}


def expand_sweeps(table: Table) -> Iterator[Table]:
    """Yields a table for each combination of the listed values, or raises ValueError."""
    lists = {key: table[key] for key in _SUFFIXES if isinstance(table.get(key), list)}
    if not all(lists.values()):
        raise ValueError('a list is empty; put times in it, like ["5ms", "10ms"]')
    for values in itertools.product(*lists.values()):
        point = table | dict(zip(lists, values, strict=True))
        if lists and "name" in table:
            suffixes = (_SUFFIXES[key].format(point[key]) for key in lists)
            point["name"] = " ".join((str(table["name"]), *suffixes))
        yield _with_period(point) if "share" in point else point


def _with_period(table: Table) -> Table:
    """Replaces `share` by the period at which the pauses take that share of the time."""
    if "period" in table:
        raise ValueError("share takes the place of period; remove one of them")
    if "duration" not in table or str(table.get("generator")).strip().lower() == "chipset":
        raise ValueError("share needs a duration, and the generator delay or stall")
    burst = table.get("burst", 1)
    try:
        paused_ns = parse_time(table["duration"]) * (burst if isinstance(burst, int) else 1)
    except ValueError as error:
        raise ValueError(f"duration: {error}") from None
    period_ns = paused_ns / _read_share(table["share"])
    if str(table.get("timing")).strip().lower() == "gap":
        period_ns -= paused_ns
    step_ns = US if period_ns >= MS else 1
    period = format_time(round(period_ns / step_ns) * step_ns)
    return {key: value for key, value in table.items() if key != "share"} | {"period": period}


def _read_share(written: object) -> float:
    digits, sign, rest = str(written).partition("%")
    try:
        percent = float(digits)
    except ValueError:
        percent = math.nan
    if not sign or rest.strip() or not 1e-6 <= percent <= MAX_SHARE_PERCENT:
        raise ValueError(
            f'share: {written!r} is no share of the time; write one like "2%" or "0.5%", up to '
            f"{MAX_SHARE_PERCENT}%"
        )
    return percent / 100

# SPDX-License-Identifier: MIT
"""Converts between times as users write them (`1.43ms`) and whole nanoseconds."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer

US = 1_000
MS = 1_000_000
SECOND = 1_000_000_000
MAX_TIME_NS = 366 * 86_400 * SECOND

_DRIVER_UNITS = {"s": SECOND, "ms": MS, "us": US, "ns": 1}
_UNITS = _DRIVER_UNITS | {
    "\N{GREEK SMALL LETTER MU}s": US,
    "m": 60 * SECOND,
    "min": 60 * SECOND,
    "h": 3_600 * SECOND,
    "d": 86_400 * SECOND,
}
_TIME = re.compile(r"\s*([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*([^\W\d]*)\s*")


def parse_time(written: object) -> int:
    """Returns the nanoseconds in a time such as `150us`. Raises ValueError with the fix."""
    match = _TIME.fullmatch(str(written).casefold())
    if not match:
        raise ValueError(f'{written!r} is not a time; write one like "150us", "1.43ms" or "8s"')
    number, unit = match.groups()
    if not unit:
        raise ValueError(f'{number} has no unit; write "{number}us", "{number}ms" or "{number}s"')
    if unit not in _UNITS:
        raise ValueError(f"{written!r} has an unknown unit; use ns, us, ms, s, min, h or d")
    time_ns = round(Decimal(number) * _UNITS[unit])
    if time_ns > MAX_TIME_NS:
        raise ValueError(f"{written!r} is over a year; write a shorter time")
    return time_ns


def parse_signed_time(written: str) -> int:
    """Parses a time that may have a sign, such as `-1.5ms`."""
    if written.startswith("-"):
        return -parse_time(written[1:])
    return parse_time(written.removeprefix("+"))


def format_time(time_ns: int) -> str:
    """Returns the exact, shortest spelling that both `parse_time` and the driver read."""
    unit = next((unit for unit, size in _DRIVER_UNITS.items() if time_ns >= size), "s")
    return f"{(Decimal(time_ns) / _DRIVER_UNITS[unit]).normalize():f}{unit}"


def time_in_words(time_ns: int) -> str:
    """Formats a time exactly, with a space before the unit, as in `1.43 ms`."""
    exact = format_time(time_ns)
    digits = exact.rstrip("nums")
    return f"{digits} {exact.removeprefix(digits)}"


TimeNs = Annotated[int, BeforeValidator(parse_time), PlainSerializer(format_time, return_type=str)]
"""This is a model field that is written with a unit and held in nanoseconds."""

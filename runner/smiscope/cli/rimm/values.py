# SPDX-License-Identifier: MIT
"""Reads the values of `rimm`'s options. Each function raises ValueError with the fix."""

import re
from fractions import Fraction

from smiscope.cli.values import parse_percent, positive_time
from smiscope_analysis.models.rimm.scenario import NamedCheck

_DECIMAL = r"[0-9]{1,12}(?:\.[0-9]{0,12})?|\.[0-9]{1,12}"
_RATE = re.compile(rf"({_DECIMAL})(?: */ *({_DECIMAL}))?")
_FREQUENCY = re.compile(rf"({_DECIMAL}) *([kmg]?)hz", re.IGNORECASE)
_CHECK = re.compile(r"([^=]+)=([^:]+)(?:: *([1-9][0-9]{0,8}))? *")


def rate(written: str) -> Fraction:
    if not (found := _RATE.fullmatch(written)):
        raise ValueError(f"{written!r} is not a rate; write a number like 12, 0.5 or 1/3600")
    count, seconds = (Fraction(part or 1) for part in found.groups())
    if not count or not seconds:
        raise ValueError("nothing happens at a rate of zero; write one like 12 or 0.5")
    return count / seconds


def share(written: str) -> float:
    if not 1e-12 <= (found := parse_percent(written)) <= 1:
        raise ValueError(f"{written} is no share of the time; write one above 0% and up to 100%")
    return found


def frequency(written: str) -> float:
    found = _FREQUENCY.fullmatch(written)
    if not found or not float(found[1]):
        raise ValueError(f"{written!r} is not a frequency; write one like 3GHz or 1460MHz")
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[found[2].lower()]


def named_check(written: str) -> NamedCheck:
    if not (found := _CHECK.fullmatch(written)) or not found[1].strip():
        raise ValueError(
            f"{written!r} is not a Check; write its name and cost, like text=416ms, or with a "
            "priority from 1, like idt=135us:10"
        )
    return NamedCheck(
        found[1].strip(), positive_time(found[2]), int(found[3]) if found[3] else None
    )

# SPDX-License-Identifier: MIT
"""Lists of CPUs as Linux and its tools write them: `2,4-7`."""

import re
from collections.abc import Iterable

from ClusterShell.RangeSet import RangeSet

MAX_CPUS = 8_192
_PART = re.compile(r"\s*([0-9]{1,4})\s*(?:-\s*([0-9]{1,4})\s*)?")


def parse_cpus(text: str) -> set[int]:
    """Raises ValueError with the fix. Each range is bounded before RangeSet spells it out."""
    parts = [_PART.fullmatch(part) for part in text.split(",", MAX_CPUS)]
    ends = {(int(part[1]), int(part[2] or part[1])) for part in parts if part}
    in_order = all(first <= last < MAX_CPUS for first, last in ends)
    if not all(parts) or not in_order or sum(b - a for a, b in ends) > 8 * MAX_CPUS:
        raise ValueError(f'{text[:60]!r} is not a list of CPUs; write one like "2,4-7"')
    return set(RangeSet.fromlist([f"{first}-{last}" for first, last in ends]).intiter())


def format_cpus(cpus: Iterable[int]) -> str:
    """With ranges, as short as can be."""
    return str(RangeSet.fromlist(list(map(str, cpus))))

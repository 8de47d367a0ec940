# SPDX-License-Identifier: MIT
"""Predicts what pauses do to a task at the worst phase, which a few trials may never meet."""

import math

from smiscope_core.model import US


def worst_response(unpaused: float, pause: float, cycle: float) -> float:
    """Returns a task's time if a pause begins as it is released. All times are in one unit.

    The least R = unpaused + ceil(R / cycle) * pause, as in Joseph and Pandya's response-time
    analysis, with the pauses as the task of highest priority.
    """
    if pause >= cycle:
        return math.inf
    return unpaused + pause * max(1, math.ceil(unpaused / (cycle - pause)))


def late_cycles(response: float, bound: float, period: float) -> int:
    """Returns how many releases in a row take over `bound`, if the first takes `response`."""
    return max(0, math.ceil((response - bound) / period))


def locked(period_ns: int, load_period_ns: int, pause_ns: float) -> bool:
    """Returns whether pauses meet a task at phases so far apart that some cases never arise.

    Those phases are the multiples of the two periods' greatest common divisor.
    """
    return math.gcd(period_ns, load_period_ns) > max(pause_ns / 2, US)

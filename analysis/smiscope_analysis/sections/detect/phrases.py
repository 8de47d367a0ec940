# SPDX-License-Identifier: MIT
"""Numbers as they stand in a sentence."""

import numpy as np


def figure(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def span(time_us: float) -> str:
    size, unit = (1e6, "s") if time_us >= 1e6 else (1e3, "ms") if time_us >= 1e3 else (1, "us")
    return f"{figure(time_us / size, 4)} {unit}"


def percent(share: float) -> str:
    return f"{figure(100 * share, 4 if share > 0.99 else 3)}%"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

# SPDX-License-Identifier: MIT
"""Lengths and shares as they stand in a sentence."""

from smiscope_analysis.wording import quantity


def span(time_us: float) -> str:
    return quantity(time_us, "us")


def percent(share: float) -> str:
    """With a digit more near the whole, where coverage lies."""
    return quantity(100 * share, "%", 4 if share > 0.99 else 3)

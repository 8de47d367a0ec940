# SPDX-License-Identifier: MIT
"""These are the numeric columns that several tables share, and their formats."""

import math
from collections.abc import Callable

import pandas as pd

from smiscope_analysis.report import wording
from smiscope_analysis.report.elements import Format, Row
from smiscope_analysis.stats.effects import change_columns
from smiscope_analysis.stats.intervals import Interval, Scale
from smiscope_analysis.text import UNKNOWN, quantity, supported
from smiscope_core.model import Metric


def cell(column: str, formatter: Callable[[float], str], missing: str = UNKNOWN) -> Format:
    """Returns a format that passes one column's number to `formatter`."""
    return lambda row: missing if pd.isna(row[column]) else formatter(row[column])


def count(column: str) -> Format:
    """Returns a format that gives a text like `1,002`."""
    return cell(column, "{:,.0f}".format)


def with_interval(column: str, low: str, high: str, formatter: Callable[[float], str]) -> Format:
    """Returns a format like `106 us (104 us to 108 us)`, without the ends if they are unknown."""

    def text(row: Row) -> str:
        value, first, last = (cell(name, formatter)(row) for name in (column, low, high))
        return value if first == UNKNOWN else f"{value} ({first} to {last})"

    return text


def unit_columns(metric: Metric) -> Row:
    shown = {"shown_unit": metric.shown_unit} if metric.is_event_rate else {}
    return {"unit": metric.unit, **shown}


def unit_in(row: Row) -> str:
    """Returns the unit to show for a row that has the `unit_columns`."""
    return str(row["unit"] if pd.isna(row.get("shown_unit")) else row["shown_unit"])


def in_unit(column: str, margin: str = "") -> Format:
    """Returns a format like `8.817 MB/s`, with the digits that the column `margin` supports."""

    def text(row: Row) -> str:
        value: float = math.nan if pd.isna(row[column]) else row[column]
        return quantity(supported(value, row.get(margin, math.nan)), unit_in(row))

    return text


def change_numbers(before: float, after: float, change: Interval, scale: Scale) -> Row:
    """Returns the change's columns of effects.csv, and the `scale` on which it was estimated."""
    return {"scale": scale, **change_columns(before, after, change, scale)}


def change_texts(row: Row) -> tuple[str, str]:
    """Formats the change and its interval from the `change_numbers` and the unit."""
    names = ("ratio", "ci_low", "ci_high")
    if row["scale"] != "ratio":
        names = ("difference", "difference_low", "difference_high")
    return wording.change(Interval(*(row[name] for name in names)), row["scale"], unit_in(row))

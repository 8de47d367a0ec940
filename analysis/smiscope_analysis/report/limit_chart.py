# SPDX-License-Identifier: MIT
"""This module draws figures as bars against their limit: of machines, loads or logs."""

from collections.abc import Sequence, Sized
from typing import Literal, NamedTuple

from matplotlib.axes import Axes

from smiscope_analysis.names import shortened
from smiscope_analysis.report import style
from smiscope_analysis.report.first_screen import OUTCOME_WORDS
from smiscope_analysis.text import quantity, scaled_unit
from smiscope_core.model import Outcome

MAX_BARS = 16
_LOOKS = {
    "pass": (style.BLUE, ""),
    "fail": (style.VERMILION, "///"),
    "unsure": (style.ORANGE, ".."),
    "error": (style.ORANGE, ".."),
    None: (style.BLUE, ""),
}
"""A colour and a hatching, so that the outcomes also differ in black and white."""


class Bar(NamedTuple):
    name: str
    value: float
    text: str
    """This is the value as it is written beside the bar."""
    outcome: Outcome | Literal["error"] | None


def worth_drawing(bars: Sequence[Bar]) -> bool:
    """Tells whether there are bars to compare. A single number is better written."""
    return len(bars) > 1 and any(bar.value > 0 for bar in bars)


def height_for(bars: Sized) -> float:
    return min(0.45 + 0.07 * len(bars), 1.15)


def draw_bars(bars: Sequence[Bar], what: str, unit: str, limit: float | None, ax: Axes) -> None:
    """Draws the first `MAX_BARS` bars, from the top."""
    bars, names = bars[:MAX_BARS], shortened([bar.name for bar in bars])
    largest = max(limit or 0, *(bar.value for bar in bars))
    size, shown_unit = scaled_unit(largest, unit)
    for place, bar in enumerate(bars):
        color, hatch = _LOOKS[bar.outcome]
        ax.barh(place, bar.value / size, 0.6, color=color, hatch=hatch, edgecolor="white", lw=0)
        text = f"{bar.text}: {OUTCOME_WORDS[bar.outcome]}" if bar.outcome else bar.text
        box = {"facecolor": "white", "linewidth": 0, "pad": 1}
        at = bar.value / size, place
        ax.annotate(text, at, (5, 0), textcoords="offset points", va="center", bbox=box, zorder=4)
    if limit is not None:
        label = f"Limit, {quantity(limit, unit, 6)}"
        ax.axvline(limit / size, color=style.BLACK, linestyle="--", lw=1, label=label)
    ax.set_yticks(range(len(bars)), [style.plain(names[bar.name], 32) for bar in bars])
    ax.set(xlabel=style.plain(f"{what} ({shown_unit})", 72), ylim=(len(bars) - 0.4, -0.6))
    ax.set_xlim(-0.01 * largest / size, 1.4 * largest / size)
    ax.grid(axis="y", visible=False)
    style.legend_below(ax)

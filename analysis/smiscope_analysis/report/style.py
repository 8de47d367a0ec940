# SPDX-License-Identifier: MIT
"""This module gives every figure Okabe and Ito's colour-blind-safe palette, and safe labels."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.lines import Line2D
from matplotlib.ticker import LogFormatterSciNotation
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from smiscope_analysis.readers.run import Run
from smiscope_core.model import BASELINE

BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#000000", "#707070"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)
MARKERS = "osD^vP"
LINESTYLES = ("-", "--", "-.", ":")
MAX_LABEL_LENGTH = 48

_RC: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "grid.color": "#E4E4E4",
    "legend.edgecolor": "none",
    "legend.fontsize": 8.5,
    "legend.framealpha": 0.85,
    "lines.linewidth": 1.5,
    "lines.markersize": 5,
    "svg.hashsalt": "smiscope",  # Otherwise each SVG gets random ids.
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.minor.pad": 5,  # In line with the labels of the longer major ticks.
    "ytick.minor.pad": 5,
}


def applied() -> AbstractContextManager[None]:
    """Applies the style inside a `with` block. The report draws every chart inside one."""
    return mpl.rc_context(_RC)


def color(number: int) -> str:
    """Returns the colour of the series of that number, counted from 0."""
    return PALETTE[number % len(PALETTE)]


def marker(number: int) -> str:
    """Returns a series' marker, which with the colour tells 42 series apart."""
    return MARKERS[number % len(MARKERS)]


def linestyle(number: int) -> str:
    """Returns a series' line style, which changes when the colours have been used up."""
    return LINESTYLES[number // len(PALETTE) % len(LINESTYLES)]


def condition_color(run: Run, condition: str) -> str:
    """Returns the colour that a condition has in every figure. The baseline is grey."""
    if condition == BASELINE:
        return GREY
    loads_first = sorted((name for name in run.conditions if name != BASELINE), key=run.is_sham)
    return color(loads_first.index(condition))


def plot_shams(ax: Axes, x: ArrayLike, y: ArrayLike) -> None:
    """Marks the generator's share, in the same way in every figure."""
    ax.plot(x, y, "x", color=GREY, label="the generator alone (sham)")


def target_color(run: Run, target: str) -> str:
    return color(run.targets.index(target))


class _PlainLog(LogFormatterSciNotation):
    """This labels ticks as ordinary numbers, and those at 2 and 5 if there are few decades."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        usual = super().__call__(x, pos)
        low, high = sorted(self.axis.get_view_interval()) if self.axis else (0, 0)
        between = 0 < high < 300 * low and f"{x:e}".startswith(("2.000", "5.000"))
        plain = x == 0 or 1e-5 < abs(x) < 1e8
        return f"{x:,.10g}" if plain and (usual or between) else usual


def plain_log_ticks(axis: Axis) -> None:
    """Writes `1,000` in place of a power of ten, unless the chart chose its own labels."""
    if type(axis.get_major_formatter()) is LogFormatterSciNotation:
        axis.set_major_formatter(_PlainLog())
        if axis.get_scale() == "log":
            axis.set_minor_formatter(_PlainLog(labelOnlyBase=False, minor_thresholds=(0.7, 0.4)))


def legend_below(ax: Axes) -> None:
    """Puts a legend under the axes, where it hides no data, with each label once."""
    handles, labels = ax.get_legend_handles_labels()
    once = dict(zip(map(str, labels), handles, strict=True))
    if once:
        below = ScaledTranslation(0, -0.47, ax.figure.dpi_scale_trans)
        ax.legend(
            once.values(),
            once.keys(),
            loc="upper left",
            bbox_to_anchor=(0, 0),
            bbox_transform=ax.transAxes + below,
            ncols=max(1, min(4, 104 // (max(map(len, once)) + 8))),
            borderaxespad=0,
            handlelength=3.6 if any(map(_is_dashed, once.values())) else None,
        )


def _is_dashed(handle: object) -> bool:
    """Tells whether a line needs a longer sample for its dashes to show beside its marker."""
    return isinstance(handle, Line2D) and handle.is_dashed() and handle.get_marker() != "None"


def plain(text: str, longest: int = MAX_LABEL_LENGTH) -> str:
    """Makes a label of users' text: one line, cut in the middle if long, and never a formula."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    if len(text) > longest:
        text = f"{text[: longest // 2]}\N{HORIZONTAL ELLIPSIS}{text[-((longest - 1) // 2) :]}"
    # A legend leaves out labels that begin with an underscore.
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")

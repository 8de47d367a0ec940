# SPDX-License-Identifier: MIT
"""This module plots the tails of distributions."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from smiscope_analysis.report import style
from smiscope_analysis.stats.distribution import Distribution

_PLOTTED_STEPS = 400


def draw_tails(
    ax: Axes,
    tails: Mapping[str, Distribution],
    xlabel: str = "Latency (us)",
    colors: Mapping[str, str] | None = None,
    linestyles: Mapping[str, str] | None = None,
) -> None:
    """Draws the share of samples at or above each value, on log axes. A dot marks each maximum."""
    for number, (label, tail) in enumerate(tails.items()):
        values, shares = _steps(tail)
        if len(values):
            ax.plot(
                values,
                shares,
                drawstyle="steps-pre",
                color=(colors or {}).get(label, style.color(number)),
                linestyle=(linestyles or {}).get(label, style.linestyle(number)),
                marker="o",
                markevery=[-1],
                label=style.plain(label, 72),
            )
    ax.set(xlabel=xlabel, ylabel="Share of samples at or above (0 to 1)")
    if ax.lines:
        ax.set(xscale="log", yscale="log")
        # Below the medians every line lies flat at the top, however far it reaches.
        medians = [tail.quantile(0.5) or 0 for tail in tails.values() if tail.total]
        ax.set_xlim(left=max(ax.get_xlim()[0], min(medians) / 3))
        style.legend_below(ax)


def _steps(tail: Distribution) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns the corners of a tail, thinned to those that log axes can tell apart."""
    shares = np.cumsum(tail.counts[::-1])[::-1] / max(tail.total, 1)
    drawable = (tail.values_us > 0) & np.isfinite(tail.values_us)
    values, shares = tail.values_us[drawable], shares[drawable]
    if len(values) <= _PLOTTED_STEPS:
        return values, shares
    keep = np.zeros(len(values), dtype=bool)
    keep[[0, -1]] = True
    for axis in np.log(values), np.log(shares):
        moves = np.diff(np.floor(axis / np.ptp(axis) * _PLOTTED_STEPS)) != 0
        keep[:-1] |= moves
        keep[1:] |= moves
    return values[keep], shares[keep]

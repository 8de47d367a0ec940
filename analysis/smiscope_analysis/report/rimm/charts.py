# SPDX-License-Identifier: MIT
"""This module draws the figures of a simulated queue."""

from collections.abc import Iterator
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray

from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart
from smiscope_analysis.report.rimm import wording
from smiscope_analysis.report.rimm.variations import Variation
from smiscope_analysis.report.rimm.wording import INPUTS, MAIN, OUTPUTS
from smiscope_analysis.stats.rimm import Estimate, input_row
from smiscope_analysis.text import span
from smiscope_core.model import US

_MAX_POINTS = 1500
_TITLES = {
    "policies": "The policies side by side",
    "bin-size": "Scaling by Bin size",
    "bin-and-task-size": "Scaling by Bin size, with larger Tasks",
    "bin-rate": "Scaling by Bin rate",
    "arrival-rate": "Scaling by arrival rate",
}


def fill_chart(estimate: Estimate, bins: pd.DataFrame) -> Chart:
    step, work_us = -(-len(bins) // _MAX_POINTS), bins["work_us"]
    shown = f" One Bin in {step:,} is drawn." if step > 1 else ""
    caption = (
        f"The run with seed {estimate.seeds[0]}, {wording.policy_in_words(estimate.scenario)}: "
        f"{span(work_us.mean())} on average, with a standard deviation of "
        f"{span(work_us.std(ddof=0))}.{shown}"
    )

    def draw(ax: Axes) -> None:
        ax.plot(bins["time_s"][::step], work_us[::step], ".", markersize=3, label="a Bin")
        ax.axhline(work_us.mean(), color=style.VERMILION, label="mean")
        size_us = estimate.scenario.bin_ns / US
        ax.axhline(size_us, color=style.GREY, linestyle="--", label="the Bin's size")
        ax.set(xlabel="Time (s)", ylabel="Work in the Bin (us)", ylim=(0, 1.06 * size_us))
        style.legend_below(ax)

    return Chart("bins", "How full the Bins are", caption, "model", draw)


def variation_chart(variation: Variation) -> Chart:
    first = variation.estimates[0]
    left_out = [OUTPUTS[name][0].lower() for name in MAIN if not first.outputs[name].value > 0]
    caption = f"{wording.seeds_in_words(first)} {variation.note}"
    if left_out:
        caption += f" Left out, as the first has none: {'; '.join(left_out)}."
    title = _TITLES.get(variation.name, f"By {INPUTS[variation.varied]}")
    draw = _draw_bars if variation.varied in ("policy", "sizes") else _draw_lines
    return Chart(variation.name, title, caption.strip(), "model", partial(draw, variation))


def _against_first(variation: Variation) -> Iterator[tuple[str, NDArray[np.float64]]]:
    """Yields each main output's means and interval ends, in percent of the first mean."""
    for name in MAIN:
        figures = np.array([astuple(one.outputs[name]) for one in variation.estimates]).T
        if figures[0, 0] > 0:
            yield name, 100 * figures / figures[0, 0]


def _draw_lines(variation: Variation, ax: Axes) -> None:
    values = np.array([input_row(e.scenario)[variation.varied] for e in variation.estimates])
    order = np.argsort(values)
    for name, figures in _against_first(variation):
        mean, low, high = figures[:, order]
        place, label = MAIN.index(name), OUTPUTS[name][0]
        look = {"color": style.color(place), "marker": style.marker(place), "label": label}
        ax.plot(values[order], mean, mfc="none", markersize=5 + place, **look)  # type: ignore[arg-type]
        ax.vlines(values[order], low, high, color=style.color(place), linewidth=1)
    first = wording.input_in_words(values[0].item())
    ax.set(xlabel=INPUTS[variation.varied], ylabel=f"Against the figure at {first} (%)")
    ax.set_ylim(bottom=0)
    style.legend_below(ax)


def _draw_bars(variation: Variation, ax: Axes) -> None:
    found = dict(_against_first(variation))
    figures, width = np.array(list(found.values())), 0.8 / len(variation.estimates)
    cases, by_policy = [one.scenario for one in variation.estimates], variation.varied == "policy"
    labels = [wording.policy_in_words(case) if by_policy else case.sizes for case in cases]
    for place, label in enumerate(labels):
        mean, low, high = figures[:, :, place].T
        middles = np.arange(len(found)) - 0.4 + (place + 0.5) * width
        ax.bar(middles, mean, 0.92 * width, color=style.color(place), label=label)
        ax.vlines(middles, low, high, color=style.BLACK, linewidth=1)
    ax.set_xticks(range(len(found)), [OUTPUTS[name][0] for name in found])
    ax.set_ylabel(f"Against {labels[0]} (%)")
    ax.grid(axis="x", visible=False)
    style.legend_below(ax)

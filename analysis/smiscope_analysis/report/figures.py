# SPDX-License-Identifier: MIT
"""This module draws a chart with its title and source, on given axes or into files."""

import textwrap
import warnings
from pathlib import Path
from typing import BinaryIO

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart

SIZE_INCHES = (7.6, 4.2)
_DOTS_PER_INCH = 130
_LEGEND_ROW_INCHES = 0.19


def draw_on(chart: Chart, ax: Axes) -> None:
    with style.applied():
        chart.draw(ax)
        for axis in (ax.xaxis, ax.yaxis):
            style.plain_log_ticks(axis)
        lines = textwrap.wrap(chart.title, 76, max_lines=2, placeholder="...")
        ax.set_title("\n".join(style.plain(line, 80) for line in lines), loc="left", pad=17)
        ax.annotate(
            style.plain(f"Source: {chart.source}", 110),
            (0, 1),
            xytext=(0, 5),
            xycoords="axes fraction",
            textcoords="offset points",
            color=style.GREY,
            fontsize=8.5,
        )


def make_room(figure: Figure, ax: Axes) -> None:
    """Makes a figure of our own taller by what a long legend takes."""
    if legend := ax.get_legend():
        rows = legend.get_window_extent().height / figure.dpi / _LEGEND_ROW_INCHES
        figure.set_figheight(figure.get_figheight() + max(rows - 2, 0) * _LEGEND_ROW_INCHES)


def save(chart: Chart, png: Path | BinaryIO, svg: Path | None = None) -> None:
    """Writes the chart's files, which hold no date, so the same data gives the same bytes."""
    with style.applied(), warnings.catch_warnings():
        # A name in a script that the font lacks is still whole in the caption and the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        size = SIZE_INCHES[0], SIZE_INCHES[1] * chart.height
        layout = ConstrainedLayoutEngine()
        figure = Figure(size, _DOTS_PER_INCH, layout=layout)
        FigureCanvasAgg(figure)
        ax = figure.add_subplot()
        draw_on(chart, ax)
        make_room(figure, ax)
        layout.execute(figure)
        figure.set_layout_engine(None)  # Otherwise each file is drawn twice, once for its layout.
        figure.savefig(png, dpi=_DOTS_PER_INCH, metadata={"Software": None})
        if svg:
            figure.savefig(svg, dpi=_DOTS_PER_INCH, metadata={"Date": None, "Creator": None})

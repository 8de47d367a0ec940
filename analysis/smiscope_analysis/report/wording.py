# SPDX-License-Identifier: MIT
"""This module words changes and their confidence intervals, for the terminal and the page."""

import math

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.comparison.difference import Difference
from smiscope_analysis.stats.effects import Effect, margin_of
from smiscope_analysis.stats.intervals import Interval, Scale
from smiscope_analysis.text import number, quantity, supported, supported_place


def change(interval: Interval, scale: Scale, unit: str) -> tuple[str, str]:
    """Formats a ratio or difference and its interval, as `-10.02%` and `-10.11% to -9.93%`."""
    if math.isnan(interval.value):
        return "", ""

    def one(value: float) -> str:
        if scale == "difference":
            size = quantity(abs(supported(value, interval.margin)), unit, 3).replace("%", " points")
            return size if value == 0 else f"{'+' if value > 0 else '-'}{size}"
        if interval.value >= 3 or interval.high >= 10:
            shown = supported(value, interval.margin)
            return f"x{number(shown, 3)}" if value < 1e6 else f"x{value:.0e}"
        places = 2 if abs(value - 1) < 1 else 0
        if 0 < interval.margin < math.inf:
            places = max(0, min(places, supported_place(100 * interval.margin)))
        return f"{round(value - 1, places + 2) + 0.0:+.{places}%}"

    low, high = one(interval.low), one(interval.high)
    ends = f"{low.removesuffix(' ' + high.partition(' ')[2])} to {high}"  # One unit for both.
    if scale == "ratio" and interval.low < 0.01 and interval.high > 100:
        ends = "too wide to use"
    return one(interval.value), ends if interval.known else ""


def change_in_words(interval: Interval, scale: Scale, unit: str) -> str:
    """Returns a text like `-10.02%, 95% interval -10.11% to -9.93%`."""
    value, ends = change(interval, scale, unit)
    return f"{value}, 95% interval {ends}" if ends else f"{value}, no interval"


def effect_in_words(effect: Effect) -> str:
    """Returns a text like `fell from 8.8 MB/s to 7.9 MB/s (-10%, 95% interval -11% to -9%)`.

    A change that its interval leaves in doubt is not called a rise or a fall.
    """
    before, after, interval = effect.baseline, effect.value, effect.change
    scale, unit = effect.series.scale, effect.series.metric.shown_unit
    if before == after:
        return f"stayed at {quantity(after, unit)}"
    control = " with the sham" if effect.is_net else ""
    verb, size = "rose" if after > before else "fell", change_in_words(interval, scale, unit)
    if interval.low <= (1 if scale == "ratio" else 0) <= interval.high:
        verb, size = "went", f"{size}, so perhaps by chance"
    before = supported(before, margin_of(effect.series.points[effect.control].values()))
    after = supported(after, effect.margin)
    return f"{verb} from {quantity(before, unit)}{control} to {quantity(after, unit)} ({size})"


def describe_generator_share(effect: Effect) -> str:
    """Returns a sentence on the generator's own part in a change, or nothing if it has none."""
    if effect.includes_generator:
        return "That includes the generator's own timer, as there is no sham to subtract."
    if not (effect.is_net and effect.sham) or math.isnan(effect.sham.change.value):
        return ""
    share = change_in_words(
        effect.sham.change, effect.series.scale, effect.series.metric.shown_unit
    )
    return f"The generator's own share ({share}) is subtracted."


def difference_in_words(row: Difference) -> str:
    """Returns a text like `104 ms against 4 ms (x26, 95% interval ...)`."""
    unit = row.metric.shown_unit
    a, b = (
        quantity(supported(side.value, margin_of(side.points)), unit) for side in (row.a, row.b)
    )
    return f"{b} against {a} ({change_in_words(row.change, row.scale, unit)})"


def direction(row: Difference) -> str:
    return "worse" if row.worsening.value > 0 else "better"


def title_for(run: Run, target: str, title: str) -> str:
    """Adds the target to a chart's title if the run has several."""
    return f"{title}: {target}" if len(run.targets) > 1 else title

# SPDX-License-Identifier: MIT
"""What each load did to each workload, and the heaviest load that it bears."""

import math

import pandas as pd

from smiscope.model import BASELINE
from smiscope_analysis import summary, wording
from smiscope_analysis.estimating import Effect, effects_of
from smiscope_analysis.parts import Section, Table
from smiscope_analysis.run import Run
from smiscope_analysis.series import Series, all_series, leading
from smiscope_analysis.stats import Interval

ORDER = 10

_CAPTION = (
    "Each condition against the baseline of the same blocks. SMIs is the mean count in a trial's "
    "timed window, and In SMM the share of that window which the injected pauses took."
)


def section(run: Run) -> Section | None:
    if run.manifest.kind != "plan" or not all_series(run):
        return None
    if len(run.conditions) < 2:
        return Section("Results", tables=(Table("values", "Values", summary.value_table(run)),))
    leads = [leading(group) for group in all_series(run).values()]
    shown = [] if len(run.targets) >= summary.MANY_TARGETS else leads
    findings = (_finding(series) for series in shown if series)
    every = summary.headline(run)
    main = [series for series in every if series.main or series in leads]
    others = [series for series in every if series not in main]
    # With several targets, their own section has the table to read first.
    tables = (
        Table("summary", "Main metrics", _summary(run, main), _CAPTION, len(run.targets) > 1),
        Table(
            "other-metrics", "Other metrics", _summary(run, others), "effects.csv has all.", True
        ),
    )
    filled = tuple(table for table in tables if len(table.frame))
    return Section("Effects", findings=tuple(filter(None, findings)), tables=filled)


def _summary(run: Run, shown: list[Series]) -> pd.DataFrame:
    rows = [
        {
            "Workload": wording.subject(run, series.target, series.workload),
            "Metric": series.metric.name,
            **summary.effect_cells(effect),
            "Trials": len(effect.points),
        }
        for series in shown
        for effect in effects_of(series).values()
    ]
    return pd.DataFrame(rows)


def loss(effect: Effect) -> Interval:
    """How much worse than the baseline, as a share of it; for a percentage, in points."""
    series = effect.series
    sign = 1 if series.metric.better == "lower" else -1
    if series.scale == "ratio":
        return effect.change.mapped(sign, -sign)
    whole = 100 if series.metric.unit == "%" else abs(effect.baseline)
    if whole:
        return effect.change.mapped(sign / whole)
    return Interval(math.inf if sign * effect.change.value > 0 else 0)


def heaviest_within(effects: list[Effect], tolerance: float) -> Effect | None:
    """The load with the most time in SMM whose whole interval stays within the tolerance."""
    dosed = [effect for effect in effects if effect.paused_share > 0]
    within = [effect for effect in dosed if _most_loss(effect) <= tolerance]
    return max(within, key=lambda effect: effect.paused_share, default=None)


def _most_loss(effect: Effect) -> float:
    lost = loss(effect)
    return lost.high if lost.known else lost.value


def _named(effect: Effect) -> str:
    run = effect.series.run
    held = "stalled" if run.stalls(effect.condition) else "in SMM"
    share = effect.paused_share
    dose = "" if math.isnan(share) else f"; {wording.percent(share)} of the time {held}"
    return f'"{effect.condition}" ({wording.load(run, effect.condition)}{dose})'


def _finding(series: Series) -> str | None:
    loaded = [
        effect
        for effect in effects_of(series).values()
        if effect.condition != BASELINE and not math.isnan(effect.change.value)
    ]
    if not loaded:
        return None
    metric = series.metric
    sign = 1 if metric.better == "lower" else -1
    worst = max(loaded, key=lambda effect: sign * effect.change.value)
    subject = wording.subject(series.run, series.target, series.workload)
    return (
        f"{subject}: {metric.name} {worst.in_words()} under "
        f"{'the worst load, ' if len(loaded) > 1 else ''}{_named(worst)}. "
        f"{_tolerance_finding(series, loaded)}"
    ).strip()


def _tolerance_finding(series: Series, loaded: list[Effect]) -> str:
    tolerance = series.run.tolerance
    bound = wording.percent(tolerance)
    if series.metric.unit == "%":
        bound = bound.replace("%", " points")
    dosed = [effect for effect in loaded if effect.paused_share > 0]
    if not dosed:
        return ""
    best = heaviest_within(dosed, tolerance)
    if best is None and len(dosed) == 1 and loss(dosed[0]).value > tolerance:
        return f"That is past the tolerance of {bound}."
    if best is None:
        if any(loss(effect).value <= tolerance for effect in dosed):
            return f"The trials vary too much to show that any load stays within {bound}."
        return f"No tested load stays within {bound} of the baseline."
    if len(dosed) == 1:
        return f"That is within the tolerance of {bound}."
    text = f"The heaviest tested load that stays within {bound} of the baseline is {_named(best)}."
    lighter = [
        f'"{effect.condition}"'
        for effect in dosed
        if effect.paused_share < best.paused_share and loss(effect).value > tolerance
    ]
    if lighter:
        text += f" Lighter loads can still do worse: {wording.listed(lighter)} did."
    return text

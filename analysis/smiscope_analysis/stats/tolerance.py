# SPDX-License-Identifier: MIT
"""Finds how much a load takes from a workload, and the heaviest load that it tolerates."""

import math
import statistics

from smiscope_analysis.stats.effects import Effect, effects_of, loaded_effects
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.phases import is_locked
from smiscope_analysis.stats.series import Series, all_series
from smiscope_analysis.stats.speed import is_speed
from smiscope_core.model import BASELINE

_NOISY_WIDTH = 1.5


def is_noisy(series: Series) -> bool:
    """Returns whether most intervals of a speed are so wide that a narrow one is luck."""
    widths = [e.change.high / e.change.low for e in loaded_effects(series) if e.change.low > 0]
    return is_speed(series) and len(widths) > 1 and statistics.median(widths) > _NOISY_WIDTH


def loss(effect: Effect) -> Interval:
    """Returns the loss as a share of the baseline or, for a percentage, in points."""
    series = effect.series
    sign = 1 if series.metric.better == "lower" else -1
    if series.scale == "ratio":
        return effect.change.mapped(sign, -sign)
    whole = 100 if series.metric.unit == "%" else abs(effect.baseline)
    if whole or math.isnan(effect.change.value):
        return effect.change.mapped(sign / whole)
    return Interval(math.inf if sign * effect.change.value > 0 else 0)


def effects_on_all_metrics(effect: Effect) -> list[Effect]:
    """Returns the same load's effect on each metric that has a direction, the probes' too."""
    series = effect.series
    group = all_series(series.run)[series.target, series.workload]
    effects = (
        effects_of(other)[effect.condition]
        for other in group
        if other.metric.better and not other.sleeps and effect.condition in other.points
        if other.points.get(BASELINE)
    )
    return [one.net or one for one in effects]


def limiting_effect(effect: Effect, tolerance: float) -> Effect | None:
    """Returns a metric that is not clearly within the tolerance, preferring one that is past it."""
    doubtful = [
        e
        for e in effects_on_all_metrics(effect)
        if not _max_loss(e) <= tolerance or is_noisy(e.series) or sham_is_past(e, tolerance)
    ]
    return min(doubtful, key=lambda e: not is_past(e, tolerance), default=None)


def sham_is_past(effect: Effect, tolerance: float) -> bool:
    """Returns whether the sham alone is past the tolerance, and so may hide what the pauses do."""
    return bool(effect.sham and is_past(effect.sham, tolerance))


def is_past(effect: Effect, tolerance: float) -> bool:
    lost = loss(effect)
    return (lost.low if lost.known else lost.value) > tolerance


def is_phase_locked(effect: Effect) -> bool:
    return is_locked(effect.series.run, effect.series.workload, effect.condition)


def on_modelled_link(series: Series) -> bool:
    return bool(series.run.facts(series.target).link and series.run.manifest.peers)


def heaviest_within(effects: list[Effect], tolerance: float) -> Effect | None:
    """Returns the load with the most time in SMM that keeps every metric within the tolerance.

    A load that locks in phase with the workload may have done so by luck, and is never chosen.
    Nor is any on a modelled link, which sets the speed whatever the SMIs do.
    """
    if any(on_modelled_link(effect.series) for effect in effects):
        return None
    dosed = [effect for effect in effects if effect.paused_share > 0]
    within = [e for e in dosed if not limiting_effect(e, tolerance) and not is_phase_locked(e)]
    return max(within, key=lambda effect: effect.paused_share, default=None)


def _max_loss(effect: Effect) -> float:
    lost = loss(effect)
    return lost.high if lost.known else lost.value

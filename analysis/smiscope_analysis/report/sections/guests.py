# SPDX-License-Identifier: MIT
"""This section compares guests with hosts and bare machines, and bounds their doses' errors."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import effect_tables, style
from smiscope_analysis.report.elements import Chart, Format, Section, Table, formatted
from smiscope_analysis.report.formats import cell, with_interval
from smiscope_analysis.stats.effects import effects_of
from smiscope_analysis.stats.speed import speed, speed_series
from smiscope_analysis.stats.trials import measured
from smiscope_analysis.text import number, span
from smiscope_core.model import SECOND, US
from smiscope_core.model.records import XEN_DOM0

_COLUMNS = ["target", "place", "workload", "condition", "paused", "lost", "lost_low", "lost_high"]
_SHOWN: dict[str, Format | None] = {
    **{name.capitalize(): cell(name, str) for name in _COLUMNS[:4]},
    "Time paused": cell("paused", "{:.2f}%".format),
    "Speed lost (95% interval)": with_interval("lost", "lost_low", "lost_high", "{:.2f}%".format),
}


def section(run: Run) -> Section | None:
    hosted = run.manifest.injectors or any(run.facts(name).hypervisor for name in run.targets)
    if not hosted or len(run.targets) >= effect_tables.MANY_TARGETS:
        return None
    losses = pd.DataFrame(_losses(run), columns=_COLUMNS)
    heaviest = losses.groupby("condition")["paused"].mean().astype(float).nlargest(1).index
    charts = (
        Chart(
            f"guests-{condition}",
            f"Speed lost under {run.describe(condition)}",
            "Each against its own baseline, with the 95% interval. The line is the mean share of "
            "the time that the real machine was paused.",
            run.source(),
            partial(_draw, run, losses[losses["condition"] == condition]),
        )
        for condition in heaviest
    )
    caption = "The time is that for which the real machine was paused."
    view = formatted(losses, _SHOWN)
    table = Table("guests", "Bare machine, host and guest", losses.round(2), caption, view=view)
    return Section("Guests", tuple(_doses(run)), tuple(charts), () if losses.empty else (table,))


def _place(run: Run, target: str) -> str:
    facts = run.facts(target)
    if facts.hypervisor == XEN_DOM0:
        return f"host: {XEN_DOM0}"
    if facts.in_guest or target in run.manifest.injectors:
        return f"guest: {facts.hypervisor}" if facts.hypervisor else "guest"
    return "bare machine"


def _doses(run: Run) -> Iterator[str]:
    for target, host in run.manifest.injectors.items():
        doses = (one.dose for one in measured(run) if one.trial.target == target)
        errors = [(d.edge_error_ns, d.elapsed_s) for d in doses if d.edge_error_ns and d.elapsed_s]
        if errors:
            error_us = max(error_ns for error_ns, _ in errors) / US
            points = max(100 * 2 * error_ns / SECOND / seconds for error_ns, seconds in errors)
            yield (
                f"The dose of {target} is that of {host}, over the guest's timed window. Their "
                f"clocks are lined up to within {span(error_us)}, which can move a trial's time in "
                f"SMM by at most {number(points, 2)} points."
            )


def _losses(run: Run) -> Iterator[tuple[object, ...]]:
    for series in speed_series(run):
        for condition, effect in effects_of(series).items():
            kept = speed(effect)
            if run.load(condition) and not math.isnan(kept.value):
                names = (series.target, _place(run, series.target), series.workload, condition)
                shares = (effect.paused_share, 1 - kept.value, 1 - kept.high, 1 - kept.low)
                yield *names, *(100 * share for share in shares)


def _draw(run: Run, losses: pd.DataFrame, ax: Axes) -> None:
    workloads = [name for name in run.workloads if name in set(losses["workload"])]
    shifts = np.linspace(-0.4, 0.4, len(run.targets) + 2)[1:]
    for order, (target, shift) in enumerate(zip(run.targets, shifts, strict=False)):
        own, color = losses[losses["target"] == target], style.target_color(run, target)
        places = own["workload"].map(workloads.index) + shift
        label = style.plain(f"{_place(run, target)}, {target}", 48)
        ax.plot(own["lost"], places, style.marker(order), color=color, label=label)
        ax.hlines(places, own["lost_low"], own["lost_high"], color=color)
    ax.axvline(losses["paused"].mean(), color=style.BLACK, linewidth=1, label="time paused")
    ax.set_yticks(range(len(workloads)), [style.plain(name, 32) for name in workloads])
    ax.set(xlabel="Speed lost (%)", ylim=(len(workloads) - 0.5, -0.5))
    largest = max(losses["lost"].max(), losses["paused"].max(), 1)
    ax.set_xlim(min(losses["lost"].min(), 0) - 0.05 * largest, 1.4 * largest)
    style.legend_below(ax)

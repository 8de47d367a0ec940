# SPDX-License-Identifier: MIT
"""Reports speed against the time in SMM and against the SMI count, and the cost of one SMI."""

import math
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import effect_tables, style
from smiscope_analysis.report.elements import Chart, Format, Section, Table, formatted
from smiscope_analysis.report.formats import cell, with_interval
from smiscope_analysis.stats.effects import Effect, loaded_effects
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.series import Series
from smiscope_analysis.stats.speed import Fit, fits, loss_per_share, speed, speed_series, steps
from smiscope_analysis.text import listed, quantity, span

_SPEED = "Speed (% of baseline)"
_SHAM_CAPTION = " A condition that has a sham is shown net of it, and a grey cross shows the sham."
_MAX_NAMED = 12
_MAX_FINDINGS = 2
_NOTABLE = 0.15
_ANOTHER_RATE = 1.25
"""Rates closer than this factor are one, and a line through them would show nothing."""
_COST_COLUMNS: dict[str, Format | None] = {
    "Target": lambda row: str(row.get("target", "")),
    "Workload": cell("workload", str),
    "Pauses": cell("pauses", str),
    "Length": cell("length_us", span),
    "Work lost to each": with_interval("cost_us", "cost_low_us", "cost_high_us", span),
    "Speed lost for each 1% in SMM": with_interval(
        "loss_per_smm", "loss_low", "loss_high", "{:.3f}%".format
    ),
    "Generator's own cost": cell("generator_cost_us", span, ""),
    "Cost with the generator": cell("with_generator_us", span),
}


def section(run: Run) -> Section | None:
    every = [series for series in speed_series(run) if steps(series)]
    if not every:
        return None
    by_workload = {name: [s for s in every if s.workload == name] for name in run.workloads}
    # One chart can tell workloads apart, but not also targets, or loads that differ only in place.
    together = len(run.targets) == 1 and not run.manifest.peers
    groups = {"": every} if together else by_workload
    charts = [_dose_chart(run, name, group) for name, group in groups.items() if _dosed(group)]
    few = len(run.targets) < effect_tables.MANY_TARGETS
    charts += [_count_chart(series) for series in every if few and fits(series)]
    findings = (
        list(map(_finding, every)) if len(every) <= _MAX_FINDINGS else [_range_finding(every)]
    )
    costs = pd.DataFrame([_row(fit) for series in every for fit in fits(series)])
    table = Table(
        "smi-cost",
        "Cost of one SMI",
        costs,
        "Lost speed fitted against the SMI rate, for each length of SMI, with 95% intervals. "
        "The cost is the work lost to one SMI, net of the generator's where a sham gave that. For "
        "a pause under 1 ms it is unknown without a sham. If the speed lost is under 1%, the "
        "workload hides part of each SMI; if it is over 1%, an SMI, or its generator, costs more "
        "than its length.",
        view=formatted(costs, _COST_COLUMNS),
    )
    return Section(
        "Throughput",
        findings=tuple(filter(None, findings)),
        charts=tuple(charts),
        tables=(table,) if len(table.frame) else (),
    )


def _dosed(group: list[Series]) -> list[Effect]:
    effects = (effect for series in group for effect in loaded_effects(series))
    return [effect for effect in effects if not math.isnan(effect.paused_share)]


def _dose_chart(run: Run, workload: str, group: list[Series]) -> Chart:
    return Chart(
        "-".join(filter(None, ("throughput", workload))),
        f"{workload}: speed against time in SMM" if workload else "Speed against time in SMM",
        "Each mark is a condition, with its 95% interval. Work that loses only the time in SMM "
        "falls on the dashed line, 1 - d. An elapsed time counts as its inverse."
        + (_SHAM_CAPTION if run.twins else ""),
        run.source(),
        partial(_draw_dose, group),
    )


def _draw_dose(group: list[Series], ax: Axes) -> None:
    run, effects = group[0].run, _dosed(group)
    reach = min(max(1.15 * max(100 * effect.paused_share for effect in effects), 0.01), 100)
    ax.plot([0, reach], [100, 100 - reach], "--", color=style.GREY, label="1 - d (model)")
    for effect in effects:
        stalls = run.stalls(effect.condition)
        number, label = group.index(effect.series), _series_label(effect.series)
        color = style.color(number)
        if len(group) == 1:
            number = list(filter(run.is_loaded, run.conditions)).index(effect.condition)
            color = style.condition_color(run, effect.condition)
            label = f"{effect.condition}: {run.describe(effect.condition)}"
        elif stalls:
            label += " (stall, not an SMI)"
        if len(effects if len(group) == 1 else group) > _MAX_NAMED:
            number, color, label = 0, style.BLUE, "stall, not an SMI" if stalls else "measured"
        value, low, high = (100 * end for end in astuple(speed(effect)))
        share = 100 * effect.paused_share
        ax.vlines(share, low, high, color=color, linewidth=1)
        look = {"color": color, "markerfacecolor": "white" if stalls else color}
        ax.plot(share, value, style.marker(number), label=style.plain(label, 96), **look)  # type: ignore[arg-type]
    if shams := [(100 * e.paused_share, 100 * speed(e.sham).value) for e in effects if e.sham]:
        style.plot_shams(ax, *np.transpose(shams))
    state = "in SMM or stalled" if any(run.stalls(e.condition) for e in effects) else "in SMM"
    ax.set(xlabel=f"Time {state}, d (%)", ylabel=_SPEED, xlim=(0, reach))
    _keep_in_view(ax, [100 * speed(effect).value for effect in effects] + [100, 100 - reach])
    style.legend_below(ax)


def _keep_in_view(ax: Axes, values: list[float]) -> None:
    """One wide interval would otherwise flatten every mark."""
    spread, (bottom, top) = max(values) - min(values), ax.get_ylim()
    ax.set_ylim(max(bottom, min(values) - spread, 0), min(top, max(values) + spread))


def _series_label(series: Series) -> str:
    several = len(series.run.targets) > 1
    return series.target if several else f"{series.workload}, {series.label}"


def _count_chart(series: Series) -> Chart:
    run = series.run
    subject = run.subject(series.target, series.workload)
    return Chart(
        f"smi-count-{subject}",
        f"{subject}: lost speed against the SMI count",
        f"Each mark is one trial's {series.label}, against the SMIs that it took beyond its "
        "baseline's. A length of SMI that ran at several rates has its fit as a line, in its 95% "
        "band; the plan `rates` sweeps them." + (_SHAM_CAPTION if run.twins else ""),
        run.source(series.target),
        partial(_draw_count, fits(series)),
    )


def _draw_count(some: list[Fit], ax: Axes) -> None:
    every = [step for fit in some for step in fit.steps]
    rates, losses = [step.rate_hz for step in every], [100 * step.loss for step in every]
    wide = max(rates) > 20 * min(rates) or max(losses) > 20 * min(losses) > 0
    for number, fit in enumerate(some):
        own = [step.rate_hz for step in fit.steps]
        color = style.condition_color(fit.series.run, fit.steps[0].condition)
        if _is_swept(fit):
            swept = np.geomspace(min(own), max(own), 40)
            line, lower, upper = (100 * cost * swept for cost in astuple(fit.cost_s))
            ax.plot(swept, line, color=color, linewidth=1)
            ax.fill_between(swept, lower, upper, color=color, alpha=0.15, linewidth=0)
        label = f"{fit.kind}: {quantity(fit.cost_s.value, 's')} lost to each"
        label += ", with the generator" if fit.includes_generator else ""
        if fit.cost_s.value <= 0 or fit.cost_s.low <= 0:
            label = f"{fit.kind}: no clear loss"
        lost = [100 * step.loss for step in fit.steps]
        ax.plot(own, lost, style.marker(number), color=color, label=style.plain(label, 72))
    if shams := {s: 100 * (1 - s.sham_speed) for s in every if s.is_net}:
        style.plot_shams(ax, [s.rate_hz for s in shams], [*shams.values()])
        losses += [lost for lost in shams.values() if lost > 0 or not wide]
    what = "SMIs or stalls" if any(fit.stalls for fit in some) else "SMI count"
    ax.set(xlabel=f"{what} (per second)", ylabel="Speed lost (% of baseline)")
    if wide:
        ax.set(xscale="log", xlim=(min(rates) / 2, 2 * max(rates)))
    else:
        ax.set_xlim(0, 1.1 * max(rates))
    if wide and min(losses) > 0:  # The fits are straight lines again.
        ax.set(yscale="log", ylim=(min(losses) / 4, max(losses) * 2))
    else:
        margin = max(np.ptp([0, *losses]), 0.1) / 4
        ax.set_ylim(min(0, *losses) - margin / 4, max(0, *losses) + margin)
    style.legend_below(ax)


def _is_swept(fit: Fit) -> bool:
    """Compares the conditions' mean rates, as a short trial may hold one SMI more than the next."""
    rates = pd.Series([step.rate_hz for step in fit.steps])
    means = rates.groupby(np.array([step.condition for step in fit.steps])).mean()
    return bool(means.max() > _ANOTHER_RATE * means.min())


def _row(fit: Fit) -> dict[str, object]:
    series = fit.series
    cost_us = astuple(Interval(math.nan) if fit.includes_generator else fit.cost_s.mapped(1e6))
    generator_s = fit.generator_cost_s.value
    return {
        **({"target": series.target} if len(series.run.targets) > 1 else {}),
        "workload": series.workload,
        "pauses": fit.kind,
        "length_us": fit.length_s * 1e6,
        **dict(zip(("cost_us", "cost_low_us", "cost_high_us"), cost_us, strict=True)),
        **dict(
            zip(
                ("loss_per_smm", "loss_low", "loss_high"), astuple(loss_per_share(fit)), strict=True
            )
        ),
        "generator_cost_us": generator_s * 1e6,
        "with_generator_us": (fit.cost_s.value + (generator_s if fit.is_net else 0)) * 1e6,
    }


def _overall(series: Series) -> Interval:
    return loss_per_share(*_smi_fits(series))


def _smi_fits(series: Series) -> list[Fit]:
    return [fit for fit in fits(series) if not fit.stalls]


def _generator_note(every: list[Series]) -> str:
    """Returns a sentence on whether the generator's own work is in the figures."""
    some = [fit for series in every for fit in _smi_fits(series)]
    if kinds := list(dict.fromkeys(fit.kind for fit in some if fit.includes_generator)):
        return f" No sham was run for {listed(kinds, 3)}, so that includes the generator's work."
    costs_s = [fit.generator_cost_s for fit in some if fit.is_net]
    if len(every) == len(costs_s) == 1 and not costs_s[0].low <= 0 and costs_s[0].value > 0:
        return (
            f" The generator's own {quantity(costs_s[0].value, 's', 2)} for each SMI is subtracted."
        )
    return " The generator's own work is subtracted." if costs_s else ""


def _is_informative(loss: Interval) -> bool:
    """A figure that is mostly noise stays in the table, and out of the findings."""
    return loss.high - loss.low < max(2 * loss.value, 1) if loss.known else loss.value > 0


def _range_finding(every: list[Series]) -> str | None:
    known = [(loss, series) for series in every if _is_informative(loss := _overall(series))]
    if len(known) < 2:
        return _finding(known[0][1]) if known else None
    known.sort(key=lambda pair: pair[0].value)
    lowest, highest = (
        f"{_share(loss)} for {series.run.subject(series.target, series.workload)}"
        for loss, series in (known[0], known[-1])
    )
    note = _generator_note([series for _, series in known])
    return f"The speed lost to each 1% of time in SMM ranges from {lowest} to {highest}.{note}"


def _finding(series: Series) -> str | None:
    overall = _overall(series)
    if not _is_informative(overall):
        return None
    subject = series.run.subject(series.target, series.workload)
    text = f"{subject} loses {_share(overall)} of its speed for each 1% of time in SMM."
    losses = {fit.kind: loss_per_share(fit) for fit in _smi_fits(series)}
    if unlike := [kind for kind, own in losses.items() if _differs(own, overall)]:
        odd = max(unlike, key=lambda kind: abs(losses[kind].value - overall.value))
        text += f" With {odd} it is {_share(losses[odd])}."
    return text + _generator_note([series])


def _differs(own: Interval, overall: Interval) -> bool:
    """The longest pauses outweigh the rest in the overall fit, and could hide them."""
    return own.low > overall.value + _NOTABLE or own.high < overall.value - _NOTABLE


def _share(loss: Interval) -> str:
    digits = 3 if loss.high - loss.low < 0.02 else 2
    value, low, high = (f"{end:.{digits}f}%" for end in astuple(loss))
    return f"{value} (95% interval {low} to {high})" if loss.known else f"{value} (no interval)"

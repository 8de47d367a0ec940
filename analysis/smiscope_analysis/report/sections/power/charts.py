# SPDX-License-Identifier: MIT
"""Draws SMIs beside residency, power and frequency."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart
from smiscope_analysis.stats.correlation import correlate
from smiscope_analysis.stats.effects import effects_of
from smiscope_analysis.stats.power import Subject
from smiscope_analysis.stats.residency import WITHOUT_SMM
from smiscope_core.model import BASELINE

_MAX_STEPS = 600
_MAX_VECTOR_POINTS = 1000
_RESIDENCY = "Residency (% of time)"


def charts(run: Run, subject: Subject) -> Iterator[Chart]:
    states, points = subject.states, subject.points
    chart = partial(_chart, subject)
    timeline = subject.point == "interval" and len(points) > 1
    if timeline:
        caption = "turbostat's intervals in order."
        if len(points) > _MAX_STEPS:
            caption += " Each step shows its intervals' mean residency and their largest SMI count."
        yield chart("timeline", "the log over time", caption, partial(_timeline, subject=subject))
    if timeline and points["smis"].nunique() > 1 and len(points) > 2:
        caption = (
            "A point for each interval, and a least-squares line for each column. The "
            "legend gives Pearson's r with its 95% interval."
        )
        frequency = [name for name in subject.named("MHz") if name == "bzy_mhz"]
        for name, what, names, axis in (
            ("residency", "C-state residency", states, _RESIDENCY),
            ("watts", "power", subject.named("W"), "Power (W)"),
            ("frequency", "frequency", frequency, "Frequency while busy (MHz)"),
        ):
            if names:
                draw = partial(_scatter, subject=subject, names=names, axis=axis)
                yield chart(name, f"SMIs against {what}", caption, draw)
    if subject.point == "trial" and points["smis"].notna().any():
        caption = "turbostat's intervals inside each trial's timed window, in the order of the run."
        yield chart(
            "smis", "SMIs in each interval", caption, partial(_smis, run=run, subject=subject)
        )
    if states and not timeline:
        caption = "The mean over all CPUs."
        yield chart(
            "states", "time in each state", caption, partial(_bars, run=run, subject=subject)
        )


def _chart(subject: Subject, name: str, title: str, caption: str, draw: partial[None]) -> Chart:
    name = f"power-{name}" if subject.alone else f"power-{name}-{subject.title}"
    return Chart(name, subject.about(title), caption, subject.source, draw)


def _heading(subject: Subject, name: str) -> str:
    return style.plain(subject.columns[name].heading)


def _scatter(ax: Axes, subject: Subject, names: Sequence[str], axis: str) -> None:
    for number, name in enumerate(names):
        x, y = subject.points[["smis", name]].dropna().to_numpy(float).T
        color, many = style.color(number), len(x) > _MAX_VECTOR_POINTS
        found, label = correlate(x, y), _heading(subject, name)
        if found:
            r = found.r
            label += f": r = {r.value:+.2f}"
            label += f" ({r.low:+.2f} to {r.high:+.2f})" if r.known else ""
        distinct = np.unique(x + 1j * y)  # Far quicker than by rows.
        ax.plot(
            distinct.real,
            distinct.imag,
            style.marker(number),
            color=color,
            alpha=0.3 if many else 0.7,
            markersize=2 if many else 4.5,
            label=label,
            rasterized=many,
        )
        if found:
            ends = np.array([x.min(), x.max()])
            ax.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color=color, linewidth=1)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=subject.smi_label, ylabel=axis)
    ax.set_ylim(bottom=0)
    style.legend_below(ax)


def _steps(frame: pd.DataFrame) -> tuple[int, pd.Series]:
    """Returns how many intervals make one step of a plot, and each interval's step."""
    size = -(-len(frame) // _MAX_STEPS)
    return size, pd.Series(np.arange(len(frame)) // size * size + 1, index=frame.index)


def _timeline(ax: Axes, subject: Subject) -> None:
    names, axis = subject.states, _RESIDENCY
    if not names:
        names, axis = subject.named("W"), "Power (W)"
    size, step = _steps(subject.points)
    means = subject.points[names].groupby(step).mean()
    for number, name in enumerate(names):
        ax.plot(means[name], color=style.color(number), label=_heading(subject, name))
    for number, before in enumerate(accumulate(map(len, subject.runs[:-1]))):
        label = None if number else "A new run"
        ax.axvline(before + 0.5, color=style.GREY, linestyle=":", label=label)
    ax.set(xlabel="Interval (number)", ylabel=axis)
    ax.set_ylim(bottom=0)
    smis = subject.points["smis"].groupby(step).max()
    if smis.notna().any():
        counts = ax.twinx() if names else ax
        counts.bar(smis.index[smis > 0], smis[smis > 0], 0.8 * size, color=style.GREY, alpha=0.45)
        counts.set(ylabel=subject.smi_label, ylim=(0, max(smis.max(), 1) * 1.05))
        counts.locator_params(axis="y", integer=True)
        counts.grid(visible=not names)
        counts.spines["right"].set_visible(bool(names))
        ax.fill_between([], [], color=style.GREY, alpha=0.45, label="SMIs")
    ax.locator_params(axis="x", integer=True)
    style.legend_below(ax)


def _smis(ax: Axes, run: Run, subject: Subject) -> None:
    frame = subject.intervals
    # The shams are drawn as the baseline is, since neither has injected SMIs.
    conditions = frame["condition"].where(frame["condition"].map(run.is_loaded), BASELINE)
    for number, condition in enumerate(c for c in run.conditions if not run.is_sham(c)):
        own, is_control = frame[conditions == condition], condition == BASELINE and run.twins
        ax.plot(
            own.index + 1,
            own["smis"],
            style.marker(number),
            color=style.condition_color(run, condition),
            markersize=3,
            label="baseline and shams" if is_control else style.plain(run.label(condition)),
            rasterized=len(frame) > _MAX_VECTOR_POINTS,
        )
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.set(xlabel="Interval (number)", ylabel="SMIs in the interval (count)")
    ax.set_ylim(-0.3, max(frame["smis"].max(), 1) * 1.5)
    style.legend_below(ax)


def _smm_percent(subject: Subject, condition: str) -> float:
    effect = effects_of(subject.series[subject.states[0]])[condition]
    return 0 if effect.series.run.stalls(condition) else 100 * effect.dose("smm_fraction")


def _bars(ax: Axes, run: Run, subject: Subject) -> None:
    means = subject.points.groupby("condition")[subject.states].mean()
    means = means.loc[[condition for condition in run.conditions if condition in means.index]]
    places, left = np.arange(len(means)), np.zeros(len(means))
    for number, name in enumerate(subject.states):
        shares = means[name].fillna(0).to_numpy()
        hatch = "//" if number >= len(style.PALETTE) else None
        label = _heading(subject, name)
        ax.barh(places, shares, 0.6, left, color=style.color(number), hatch=hatch, label=label)
        left += shares
    if all(name.endswith(WITHOUT_SMM) for name in subject.states):
        in_smm = [_smm_percent(subject, condition) for condition in means.index]
        ax.barh(places, in_smm, 0.6, left, color=style.BLACK, label="in SMM")
    planned = subject.point == "trial"
    ax.set_yticks(places, [style.plain(run.label(c), 30) if planned else "" for c in means.index])
    ax.set(xlabel=_RESIDENCY, ylabel="Condition" if planned else "Whole log")
    ax.set_xlim(left=0)
    ax.set_ylim(len(means) - 0.3, -0.7)
    ax.grid(axis="y", visible=False)
    style.legend_below(ax)

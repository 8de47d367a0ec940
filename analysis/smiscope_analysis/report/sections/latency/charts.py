# SPDX-License-Identifier: MIT
"""This module draws histograms, tails and timelines of latencies."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart
from smiscope_analysis.report.tails import draw_tails
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.intervals import Floats
from smiscope_analysis.stats.latency import Curve
from smiscope_analysis.text import span
from smiscope_core.model import US
from smiscope_workloads.parsers.latency import ThreadLatencies

_BINS_PER_DECADE = 24
_LINEAR_BINS = 100
_MAX_SIDE_BY_SIDE = len(style.LINESTYLES)
_OVERFLOWS = " Overflows of the histogram are drawn at the maximum, so the tail is an upper bound."


def charts(run: Run, panel: str, curves: Sequence[Curve]) -> Iterator[Chart]:
    """Yields the charts of one workload or imported file."""
    targets = list(dict.fromkeys(curve.trial.target for curve in curves))[:_MAX_SIDE_BY_SIDE]
    drawn = [curve for curve in curves if curve.distribution and curve.trial.target in targets]
    source = run.source()
    note = _OVERFLOWS if any(curve.overflows for curve in drawn) else ""
    if any(part.bucket_width_us for curve in drawn for part in curve.series):
        note += " The tool's buckets are wide; a tail counts each sample at the top of its bucket."
    if len(targets) < len({curve.trial.target for curve in curves}):
        note += f" The first {len(targets)} targets are drawn; the table has all."
    if drawn:
        colors = {
            curve.label: style.condition_color(run, curve.trial.condition)
            if run.manifest.kind == "plan"
            else style.color(number)
            for number, curve in enumerate(drawn)
        }
        lines = {c.label: style.LINESTYLES[targets.index(c.trial.target)] for c in drawn}
        tails = {curve.label: curve.distribution for curve in drawn if curve.distribution}
        yield Chart(
            f"latency-tail-{panel}",
            f"{panel}: latency tail",
            f"The share of samples that took at least so long; a dot marks the maximum.{note}",
            source,
            partial(_tails, tails, colors, lines, _marks(run, drawn[0])),
        )
        for target in targets:
            own = [curve for curve in drawn if curve.trial.target == target]
            subject = run.subject(target, panel)
            yield Chart(
                f"latency-histogram-{subject}",
                f"{subject}: latency histogram",
                f"All threads or CPUs together. On a logarithmic axis, bins widen.{note}",
                run.source(target),
                partial(_histogram, curves=own, colors=colors),
            )
    elif any(_has_numbered_maximum(part) for curve in curves for part in curve.series):
        caption = "The log has no whole histogram, so only maxima are known."
        draw = partial(_maxima, curves=curves)
        yield Chart(f"latency-maxima-{panel}", f"{panel}: maxima", caption, source, draw)
    if any(curve.test.events for curve in curves):
        caption = (
            "Each listed sample, or the longest of its window or second. Even spacing of long ones "
            "points to a periodic source, such as an SMI."
        )
        draw = partial(_timeline, curves=curves)
        yield Chart(f"latency-timeline-{panel}", f"{panel}: samples", caption, source, draw)


def _marks(run: Run, curve: Curve) -> dict[str, float]:
    """Returns the deadline and the limit on the maximum, in us, where there are any."""
    own = (one for one in run.limits if one.workload == curve.trial.workload)
    limits = [one.figures("us").get("max") for one in own if one.metric == "latency_max"]
    if run.kind == "import":
        limits = [(run.import_options.limit_ns or 0) / US]
    marks = {"deadline": curve.deadline_us, "limit": min(filter(None, limits), default=None)}
    return {name: us for name, us in marks.items() if us}


def _tails(
    tails: dict[str, Distribution],
    colors: dict[str, str],
    linestyles: dict[str, str],
    marks: dict[str, float],
    ax: Axes,
) -> None:
    for (name, us), dashes in zip(marks.items(), (":", "--"), strict=False):
        ax.axvline(us, color=style.BLACK, linestyle=dashes, lw=1, label=f"{name}, {span(us)}")
    draw_tails(ax, tails, colors=colors, linestyles=linestyles)


def _histogram(ax: Axes, curves: Sequence[Curve], colors: dict[str, str]) -> None:
    shown = {curve.label: curve.distribution for curve in curves if curve.distribution}
    values = np.concatenate([one.values_us for one in shown.values()])
    # The tools count in whole steps, and a bin narrower than a step would stay empty.
    step = 1.0 if (values == values.round()).all() else 0.001
    low, high = max(values.min(), step), values.max() + step
    wide = high - low > _LINEAR_BINS * step and high / low > 10
    if wide:
        count = int(np.log10(high / low) * _BINS_PER_DECADE) + 1
        edges = np.append(values.min(), np.geomspace(low, high, count))
        edges = np.unique((edges / step).round()) * step
    else:
        width = np.ceil((high - values.min()) / step / _LINEAR_BINS) * step
        edges = np.arange(values.min(), high + width, width)
    widths = {
        curve.label: max((part.bucket_width_us for part in curve.series), default=0)
        for curve in curves
    }
    lowest = values.min() - max(widths.values())
    for label, one in shown.items():
        binned = np.histogram(one.values_us, edges, weights=one.counts)
        steps = _buckets(one, widths[label]) if widths[label] else binned
        ax.stairs(*steps, color=colors[label], label=style.plain(label, 72), linewidth=1.3)
    if wide and lowest > 0:
        ax.set_xscale("log")
    elif wide:
        ax.set_xscale("symlog", linthresh=min(low, 1), linscale=0.3)
        ax.set_xlim(left=0)
    if max(one.total for one in shown.values()) > 100:
        ax.set_yscale("log")
        ax.set_ylim(bottom=0.5)
    else:
        ax.locator_params(axis="y", integer=True)
    ax.set(xlabel="Latency (us)", ylabel="Samples in the bin (count)")
    style.legend_below(ax)


def _buckets(one: Distribution, width_us: float) -> tuple[Floats, Floats]:
    """Returns the counts and edges of the tool's own buckets, whose samples stand at the top."""
    tops = one.values_us
    bottoms = np.maximum(tops - width_us, np.append(0, tops[:-1]))
    counts = np.column_stack([one.counts, np.zeros(len(tops))])
    return counts.ravel()[:-1], np.column_stack([bottoms, tops]).ravel()


def _has_numbered_maximum(part: ThreadLatencies) -> bool:
    return part.max_us is not None and part.place[-1].isdecimal()


def _maxima(ax: Axes, curves: Sequence[Curve]) -> None:
    for number, curve in enumerate(curves):
        known = list(filter(_has_numbered_maximum, curve.series))
        places = [int("".join(filter(str.isdecimal, part.place))) for part in known]
        maxima = [part.max_us or 0 for part in known]
        label = style.plain(curve.label)
        ax.plot(places, maxima, style.marker(number), color=style.color(number), label=label)
        if "max_before_break" in curve.figures:
            stop = f"{label} that stopped the tool"
            ax.axhline(curve.figures["max"], color=style.color(number), linestyle=":", label=stop)
    first, last = ax.get_xlim()
    ax.set_xlim(first - 0.4, last + 0.4)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="Thread or CPU (number)", ylabel="Maximum (us)")
    ax.set_ylim(0, ax.get_ylim()[1] * 1.05)
    style.legend_below(ax)


def _listed(curves: Sequence[Curve]) -> Iterator[tuple[str, Floats, Floats]]:
    """Yields each curve's samples, by source where some are periodic."""
    for curve in (curve for curve in curves if curve.test.events):
        times, values = np.array(sorted(curve.test.events)).T
        times -= times[0]
        if not (curve.split and curve.split.periodic):
            yield curve.label, times, values
            continue
        for place, source in enumerate(curve.split.sources):
            own = curve.split.labels == place
            yield f"{curve.label}, {source.timing} ({source.count:,})", times[own], values[own]


def _timeline(ax: Axes, curves: Sequence[Curve]) -> None:
    for number, (label, times, values) in enumerate(_listed(curves)):
        ax.plot(
            times,
            values,
            style.marker(number),
            color=style.color(number),
            markersize=3.5,
            label=style.plain(label),
            rasterized=len(times) > 2000,
        )
    ax.set(xlabel="Time since the first sample (s)", ylabel="Length (us)")
    ax.set_ylim(0, ax.get_ylim()[1] * 1.05)
    style.legend_below(ax)

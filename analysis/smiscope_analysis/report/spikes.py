# SPDX-License-Identifier: MIT
"""These are the sentences, plots and tables with which a report says which spikes were SMIs."""

from collections.abc import Iterator
from datetime import UTC
from functools import partial

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Row, Table
from smiscope_analysis.report.formats import cell
from smiscope_analysis.report.tails import draw_tails
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.spikes.join import Attribution, Label, Reason
from smiscope_analysis.stats.spikes.outline import thinned
from smiscope_analysis.stats.spikes.table import spike_table
from smiscope_analysis.text import counted, listed, number, span
from smiscope_core.model import SECOND, US

LABELS = {Label.SMI: "SMI", Label.NOT_SMI: "Not SMI", Label.UNSURE: "Unsure"}
REASONS = {
    Reason.HELD: "An SMI lay inside it",
    Reason.FITS: "An SMI fits it, and chance is unlikely",
    Reason.QUEUED: "It waited behind one that an SMI held up",
    Reason.NO_SMI: "No SMI fell in it",
    Reason.TOO_SHORT: "Its SMIs were too short",
    Reason.NONE_COUNTED: "Its own count of SMIs was 0",
    Reason.COULD_BE_CHANCE: "An SMI may fit it, but so it might by chance",
    Reason.UNCOUNTED: "It met a pause or an unwatched time with no count of SMIs",
    Reason.UNRECORDED: "SMIs were not recorded at that time",
    Reason.TIME_IN_DOUBT: "Its time of day is in doubt",
}
_LOOKS = {
    Label.SMI: (style.VERMILION, "o"),
    Label.NOT_SMI: (style.BLUE, "^"),
    Label.UNSURE: (style.BLACK, "x"),
}
_WORST = 5


def answer_in_words(found: Attribution, noun: str = "spike") -> str:
    """Returns a sentence such as `7 of 54 spikes were SMIs.`"""
    total, by_smi, unsure = len(found.reason), found.count(Label.SMI), found.count(Label.UNSURE)
    if not total:
        return f"There were no {noun}s."
    if estimate := found.by_smi_estimate:
        which = f"only {by_smi:,} can be picked out" if by_smi else "none can be picked out"
        return f"About {estimate:,} of {counted(total, noun)} came from SMIs, though {which}."
    if unsure == total:
        return f"It is not known whether the {counted(total, noun)} came from SMIs."
    doubt = f", and {unsure:,} more may have been" if unsure else ""
    if not by_smi and unsure:
        return f"At least {total - unsure:,} of {counted(total, noun)} did not come from SMIs."
    if total == 1:
        return f"The one {noun} was {'an' if by_smi else 'not an'} SMI."
    if not by_smi:
        return f"None of the {counted(total, noun)} was an SMI."
    verb = "was an SMI" if by_smi == 1 else "were SMIs"
    return f"{by_smi:,} of {counted(total, noun)} {verb}{doubt}."


def chance_in_words(found: Attribution) -> str:
    """Compares the count with chance. Returns nothing if no spike could be an SMI's."""
    if found.by_chance is None or found.explained_by_chance is None or not found.by_chance:
        return ""
    text = f"If the two were unrelated, {_about(found.by_chance)} would have overlapped an SMI"
    if not (found.count(Label.SMI) or Reason.COULD_BE_CHANCE in found.reason):
        return f"{text}."
    text += f", and an SMI could have accounted for {_about(found.explained_by_chance)}."
    if found.beyond_chance:
        return f"{text} The match is more than chance."
    return f"{text} The match is no more than chance would give."


def caveat_in_words(found: Attribution) -> str:
    """Returns nothing unless SMIs are blamed for no more spikes than chance would give."""
    if not found.count(Label.SMI) or found.beyond_chance:
        return ""
    return "That is no more than chance would give, if the events had nothing to do with the SMIs."


def _about(count: float) -> str:
    return "fewer than 0.1" if count < 0.1 else f"about {number(count, 2)}"


def without_in_words(found: Attribution) -> str:
    """Says what would be left without SMIs. Returns nothing if no spike is an SMI's."""
    if not found.count(Label.SMI):
        return ""
    low_us, high_us = (int(ns.max()) / US for ns in (found.without_min_ns, found.without_max_ns))
    worst_us, threshold_us = found.spikes.latency_ns.max() / US, found.spikes.threshold_ns / US
    if high_us <= threshold_us:
        return f"Without SMIs, nothing would have taken over {span(threshold_us)}."
    if low_us >= 0.9 * worst_us:
        return (
            f"The worst, at {span(worst_us)}, was not an SMI, and would remain if SMIs were gone."
        )
    left = _range(max(low_us, threshold_us), high_us)
    if low_us < threshold_us:
        left = f"at most {span(high_us)}"
    return f"Without SMIs, the worst would have been {left}, against {span(worst_us)}."


def sources_in_words(found: Attribution) -> str:
    """Says which sources the SMIs came from, the one with the most spikes first."""
    counts = np.bincount(found.source[found.source >= 0])
    order = [index for index in np.argsort(-counts, kind="stable").tolist() if counts[index]]
    if len(order) == 1:
        return f"The source was {source_in_words(found, order[0])}."
    parts = [f"{counts[index]:,} came from {source_in_words(found, index)}" for index in order]
    return f"By source, {listed(parts)}." if parts else ""


def source_in_words(found: Attribution, index: int) -> str:
    source = found.sources[index]
    if source.period_us is None:
        return "irregular SMIs"
    length = ""
    if source.p50_us:
        length = (
            f" of about {span(round(source.p50_us))}"
            if source.sampled
            else f" of {span(source.p50_us)}"
        )
    return f"SMIs{length} {source.timing}"


def _range(low_us: float, high_us: float) -> str:
    return span(high_us) if high_us <= 1.02 * low_us else f"{span(low_us)} to {span(high_us)}"


def timeline_chart(found: Attribution, source: str, origin_ns: int | None = None) -> Chart:
    """Times count from `origin_ns`. Without it, they are since 1970, and show as times of day."""
    caption = (
        "Each spike stands at its latency, and each SMI at its length. A spike that an SMI caused "
        "is at its time, and seldom far above it. Points that hide each other are drawn once."
    )
    draw = partial(_draw_timeline, found, origin_ns)
    return Chart("spike_timeline", "Spikes and SMIs over time", caption, source, draw)


def _draw_timeline(found: Attribution, origin_ns: int | None, ax: Axes) -> None:
    def along(time_ns: ArrayLike) -> NDArray[np.float64]:
        if origin_ns is None:
            return np.asarray(mdates.date2num(np.asarray(time_ns, "datetime64[ns]")))  # type: ignore[no-untyped-call]
        return np.asarray((np.asarray(time_ns) - origin_ns) / SECOND)

    spikes, outline = found.spikes, found.outline
    ends_ns = np.r_[spikes.start_ns, spikes.end_ns, np.ravel(outline.recorded_ns).astype(np.int64)]
    first_ns, last_ns = int(ends_ns.min()), int(ends_ns.max())
    time_ns, length_ns = outline.points()
    kept = thinned(time_ns, length_ns, last_ns - first_ns)
    time_ns, length_ns = time_ns[kept], length_ns[kept]
    timed, name = length_ns > 0, f"SMIs ({outline.smis:,})"
    plot = partial(ax.plot, linestyle="", color=style.ORANGE, rasterized=len(kept) > 2000)
    if timed.any():
        points = along(time_ns[timed]), length_ns[timed] / US
        plot(*points, marker="|", markersize=8, label=name)
    if not timed.all():
        points = along(time_ns[~timed]), np.full((~timed).sum(), 0.015)
        name = "SMIs of unknown length" if timed.any() else f"{name}, of unknown length"
        plot(*points, marker=2, transform=ax.get_xaxis_transform(), label=name)
    for label, (color, marker) in _LOOKS.items():
        if len(own := np.flatnonzero(found.label == label)):
            name = f"Spike: {LABELS[label]} ({len(own):,})"
            own = own[thinned(spikes.start_ns[own], spikes.latency_ns[own], last_ns - first_ns)]
            points = along(spikes.start_ns[own]), spikes.latency_ns[own] / US
            many = len(own) > 2000
            plot(*points, marker=marker, markersize=4, color=color, rasterized=many, label=name)
    for hole_ns in _holes(outline.recorded_ns, first_ns, last_ns):
        ax.axvspan(*along(hole_ns), color="#EBEBEB", zorder=0, label="SMIs not recorded")
    threshold_us = spikes.threshold_ns / US
    name = f"Threshold, {span(threshold_us)}"
    ax.axhline(threshold_us, color=style.BLACK, linestyle="--", lw=1, label=name)
    ax.set(xlabel="Time (s)", ylabel="Latency or length (us)", yscale="log")
    low_us, high_us = ax.get_ylim()
    ax.set_ylim(low_us / 1.5, high_us * 1.3)
    if origin_ns is None:
        locator = mdates.AutoDateLocator(tz=UTC)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(mdates.ConciseDateFormatter(locator, tz=UTC))  # type: ignore[no-untyped-call]
        ax.set_xlabel("Time (UTC)")
    style.legend_below(ax)


def _holes(spans_ns: list[tuple[int, int]], first_ns: int, last_ns: int) -> Iterator[list[int]]:
    """Yields the visible times that a recording leaves out."""
    reached_ns = first_ns
    for start_ns, end_ns in sorted([*spans_ns, (last_ns, last_ns)]) if spans_ns else ():
        if start_ns - reached_ns > (last_ns - first_ns) / 500:
            yield [reached_ns, start_ns]
        reached_ns = max(reached_ns, end_ns)


def tail_chart(found: Attribution, events: Distribution, source: str) -> Chart:
    """`events` has the latencies of all the events, spikes included."""

    def draw(ax: Axes) -> None:
        best, worst = found.tails_without(events)
        tails = {"As measured": events, "Without SMIs, at worst": worst, "At best": best}
        colors = dict(zip(tails, (style.VERMILION, style.BLUE, style.SKY), strict=True))
        draw_tails(ax, tails, colors=colors, linestyles={"At best": ":"})
        ax.axvline(found.spikes.threshold_ns / US, color=style.BLACK, linestyle="--", lw=1)

    caption = (
        "Each spike has its time in SMM taken off. The two bounds differ where that time is not "
        "known exactly. Events under the threshold, which is the dashed line, are left as they are."
    )
    return Chart("tail_without_smis", "The tail as it would be without SMIs", caption, source, draw)


def worst_table(found: Attribution, origin_ns: int | None = None) -> Table:
    """Lists the longest spikes of each label. `origin_ns` is as for `timeline_chart`."""
    longest_first = np.argsort(-found.spikes.latency_ns, kind="stable")
    labels = found.label[longest_first]
    chosen = np.concatenate([longest_first[labels == label][:_WORST] for label in Label])

    def start(row: Row) -> str:
        if origin_ns is None:
            return f"{pd.Timestamp(row['start_ns']):%Y-%m-%d %H:%M:%S.%f}"
        return f"{(row['start_ns'] - origin_ns) / SECOND:,.6f} s"

    def why(row: Row) -> str:
        index = int(found.source[row["spike"]])
        source = f": {source_in_words(found, index)}" if index >= 0 else ""
        return REASONS[Reason[row["reason"].upper()]] + source

    formats = {
        "Kind": lambda row: LABELS[Label[row["label"].upper()]],
        "Start" if origin_ns is not None else "Start (UTC)": start,
        "Latency": cell("latency_us", span),
        "Without SMIs": lambda row: _range(row["without_min_us"], row["without_max_us"]),
        "Why": why,
    }
    frame = spike_table(found, chosen).assign(spike=chosen)
    return Table("worst_spikes", "The worst spikes of each kind", frame, "", False, formats)

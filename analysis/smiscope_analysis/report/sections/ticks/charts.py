# SPDX-License-Identifier: MIT
"""This module draws the intervals between timer ticks."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart
from smiscope_analysis.report.tails import draw_tails
from smiscope_analysis.stats.ticks.gaps import GapCause
from smiscope_analysis.stats.ticks.summary import TickSummary
from smiscope_analysis.stats.ticks.totals import Case, Repeats, case_name

MAX_PANELS = 32
_MAX_TARGETS = len(style.PALETTE)
_LOOKS = {
    GapCause.ON_TIME: ("on time", style.GREY, ".", 3),
    GapCause.SLEEP: ("tickless sleep", style.SKY, "s", 3),
    GapCause.EARLY: ("early", style.BLUE, "v", 3.5),
    GapCause.LATE_SMI: ("late: SMI", style.VERMILION, "^", 4.5),
    GapCause.LATE_STALL: ("late: stall, not an SMI", style.PURPLE, "D", 4),
    GapCause.LATE_OTHER: ("late: no SMI", style.GREEN, "o", 4),
    GapCause.LATE_UNKNOWN: ("late: cause unknown", style.ORANGE, "P", 4.5),
}


def charts(run: Run, cases: Mapping[Case, Repeats]) -> Iterator[Chart]:
    worst_first = sorted(cases, key=lambda case: -(cases[case].totals.gaps.max_us or 0))
    targets = list(dict.fromkeys(case.target for case in worst_first))[:_MAX_TARGETS]
    for workload in run.workloads:
        chosen = {c: r for c, r in cases.items() if c.workload == workload and c.target in targets}
        if any(repeats.totals.gaps.total for repeats in chosen.values()):
            yield from _overview(run, workload, chosen)
    shown = set(worst_first[:MAX_PANELS])
    for case, repeats in cases.items():
        if case in shown:
            yield Chart(
                f"tick-gaps-{case.target}-{case.workload}-{case.condition}",
                f"Tick intervals: {case_name(run, case)}",
                f"All CPUs, in the block with the longest interval. HZ={repeats.worst.hz}; "
                f"traced by {repeats.worst.tracer}.",
                run.source(case.target),
                partial(draw_gaps, summary=repeats.worst),
            )


def _overview(run: Run, workload: str, cases: Mapping[Case, Repeats]) -> Iterator[Chart]:
    targets = list(dict.fromkeys(case.target for case in cases))
    if len(targets) > 1:
        some = "" if len(run.targets) <= _MAX_TARGETS else " Only the worst targets are drawn."
        yield Chart(
            f"tick-targets-{workload}",
            f"Tick intervals side by side: {workload}",
            f"Each line runs from the median to the longest interval; a bar marks the 99th "
            f"percentile. Sleeps are left out.{some}",
            run.source(),
            partial(_draw_targets, run=run, cases=cases),
        )
    for target in targets:
        own = {case.condition: r.totals.gaps for case, r in cases.items() if case.target == target}
        if any(gaps.total for gaps in own.values()):
            yield Chart(
                f"tick-tails-{target}-{workload}",
                f"Tail of the tick intervals: {run.subject(target, workload)}",
                "All CPUs and blocks, without tickless sleeps. A dot marks the longest interval.",
                run.source(target),
                partial(
                    draw_tails,
                    tails={run.label(condition): gaps for condition, gaps in own.items()},
                    xlabel="Tick interval (us)",
                    colors={run.label(name): style.condition_color(run, name) for name in own},
                ),
            )


def draw_gaps(ax: Axes, summary: TickSummary) -> None:
    """Draws each gap at the time when it ended."""
    points, period_ms = summary.points, 1000 / summary.hz
    for verdict, (label, color, marker, size) in _LOOKS.items():
        own = points[points["verdict"] == verdict]
        if len(own):
            count = sum(int(cpu.verdicts[verdict]) for cpu in summary.cpus.values())
            x, y = own["time_s"], own["gap_us"] / 1000
            ax.plot(x, y, marker, color=color, markersize=size, label=f"{label} ({count:,})")
    ax.axhline(period_ms, color=style.BLACK, linewidth=0.5, zorder=1)
    low, high = ax.get_ylim()
    ax.set_ylim(max(min(low, period_ms * 0.95), -high / 30), max(high, period_ms * 1.05))
    ax.set(xlabel="Time in the trial (s)", ylabel="Tick interval (ms)")
    ax.set_xlim(left=0)
    style.legend_below(ax)


def _draw_targets(ax: Axes, run: Run, cases: Mapping[Case, Repeats]) -> None:
    targets = list(dict.fromkeys(case.target for case in cases))
    conditions = [name for name in run.conditions if any(c.condition == name for c in cases)]
    offsets = np.linspace(-0.3, 0.3, len(targets) + 2)[1:-1] * 1.4
    for number, (target, offset) in enumerate(zip(targets, offsets, strict=True)):
        label = style.plain(target)
        for case, repeats in cases.items():
            gaps = repeats.totals.gaps
            if case.target == target and gaps.total:
                x_ms = [(gaps.quantile(share) or 0) / 1000 for share in (0.5, 0.99, 1)]
                y = [conditions.index(case.condition) + offset] * 3
                color, marker = style.color(number), style.marker(number)
                ax.plot(x_ms, y, color=color, marker=marker, markevery=[2], label=label)
                ax.plot(x_ms[1], y[1], color=color, marker="|", markersize=9)
    ax.set_yticks(range(len(conditions)), [style.plain(run.label(name), 28) for name in conditions])
    ax.set(xscale="log", xlabel="Tick interval (ms)", ylim=(len(conditions) - 0.5, -0.5))
    style.legend_below(ax)

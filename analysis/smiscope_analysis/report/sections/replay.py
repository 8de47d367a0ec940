# SPDX-License-Identifier: MIT
"""This section compares what was played of each trace with what was recorded."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Section, Table, formatted
from smiscope_analysis.report.formats import cell, count
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.replay import Played, Stretch, played_by
from smiscope_analysis.text import counted, number, percent, span
from smiscope_core.model import Notice

_MAX_SHOWN = 6
_POINTS = 2000
_CAPTION = (
    "Played pauses are those in the timed windows, as the driver measured them. The counts of "
    "those left out run from each start of the load."
)


def section(run: Run) -> Section | None:
    cells = grouped(run.finished, lambda s: (s.trial.condition, s.trial.target, s.trial.workload))
    found = {key: played for key, some in cells.items() if (played := played_by(run, some))}
    if not found:
        return None
    by_condition: dict[str, dict[str, Played]] = defaultdict(dict)
    for (condition, target, workload), played in found.items():
        if run.kind == "detect":
            by_condition[played.load.trace][target] = played
        else:
            by_condition[run.label(condition)][run.subject(target, workload)] = played
    named = {
        f'"{condition}" during {subject}' if run.kind == "plan" else subject: played
        for condition, some in by_condition.items()
        for subject, played in some.items()
    }
    notices = [notice for played in found.values() for notice in played.load.recorded.notices]
    for name, played in named.items():
        notices += (replace(n, text=f"{name}: {n.text}") for n in shortfalls(played))
    return Section(
        "Replayed traces",
        tuple(f"{name}: {in_words(played)}." for name, played in named.items())[:_MAX_SHOWN],
        tuple(
            Chart(
                f"replay-{condition}",
                "Recorded and played pauses" + ("" if run.kind == "detect" else f": {condition}"),
                "Where the lines agree, the trials took the recording's load. A played line that "
                "ends further left never met its longest pauses.",
                run.source(),
                partial(_draw, some),
            )
            for condition, some in list(by_condition.items())[:_MAX_SHOWN]
        ),
        (_table(by_condition),),
        tuple(dict.fromkeys(notices)),
    )


def in_words(played: Played) -> str:
    def brief(stretch: Stretch) -> str:
        of = stretch.figures()
        longest = f", up to {span(of['max_us'])}" if of["pauses"] else ""
        return f"{number(of['per_s'], 3)} a second{longest}, {percent(of['share'])} of the time"

    pauses = counted(played.played.lengths.total, "pause")
    asked = "asked for" if played.load.mixed_sources else "recorded"
    return f"{pauses} played, {brief(played.played)}; {asked}, {brief(played.recorded)}"


def shortfalls(played: Played) -> Iterator[Notice]:
    is_mix = bool(played.load.mixed_sources)
    longer = played.longer_than_played
    if longer and is_mix:
        longest = span(played.recorded.lengths.max_us or 0)
        text = f"None of the mixed load's longest pauses, of {longest}, was played."
        yield Notice("longest-pauses-not-played", text, "Measure for several of their periods.")
    elif longer:
        yield Notice(
            "longest-pauses-not-played",
            f"The trace's longest pauses were missed: {longer:,} of them, up to "
            f"{span(played.recorded.lengths.max_us or 0)}, are longer than any that was played. "
            "Worst cases are understated.",
            f"Measure for longer, as the trace lasts {number(played.recorded.seconds)} s, or set "
            "`offset` just before them.",
        )
    overhead = span(played.overhead_us)
    if played.load.is_smi:
        cost, lift = f"entry and exit take {overhead}", "The generator `stall` may play them."
    else:
        cost, lift = f"holding the CPUs takes {overhead}", "Lengthen them, or leave them out."
    causes = {
        "too_short": (f"too short to be played, as {cost} here", lift),
        "too_close": (
            "too close to a longer one to be played",
            "The driver needs 20 us between pauses. To keep their time, join them in the file.",
        ),
        "missed": (
            "not played, as CPU 0 was over 10 ms late",
            "Look for what keeps interrupts off there.",
        ),
    }
    for key, (reason, remedy) in causes.items():
        if pauses := played.left_out[key]:
            text = f"{counted(pauses, 'pause')} {'was' if pauses == 1 else 'were'} {reason}."
            yield Notice("pauses-not-played", text, remedy)


def _table(by_condition: dict[str, dict[str, Played]]) -> Table:
    rows = []
    for condition, some in by_condition.items():
        recorded = next(iter(some.values())).recorded
        rows.append({"Load": condition, "Pauses of": "the recording"} | recorded.figures())
        rows += [
            {"Load": condition, "Pauses of": subject, **played.played.figures(), **played.left_out}
            for subject, played in some.items()
        ]
    whole = "{:,.0f}".format
    formats = {
        "Load": None,
        "Pauses of": None,
        "Count": count("pauses"),
        "A second": cell("per_s", partial(number, digits=3)),
        "Median": cell("p50_us", span, ""),
        "99%": cell("p99_us", span, ""),
        "Longest": cell("max_us", span, ""),
        "Of the time": cell("share", percent),
        "Too short": cell("too_short", whole, ""),
        "Too close": cell("too_close", whole, ""),
        "Too late": cell("missed", whole, ""),
    }
    frame = pd.DataFrame(rows)
    view = formatted(frame, formats).rename(columns={"99%": "99th percentile"})
    view = view.drop(columns="Load") if len(by_condition) == 1 else view
    return Table("replay", "Recorded and played", frame, _CAPTION, formats=formats, view=view)


def _draw(some: dict[str, Played], ax: Axes) -> None:
    recorded = next(iter(some.values())).recorded
    _tail(ax, recorded, label="recorded", color=style.GREY, linewidth=4, alpha=0.5)
    for place, (subject, played) in enumerate(list(some.items())[:_MAX_SHOWN]):
        _tail(ax, played.played, label=style.plain(f"played: {subject}"), color=style.color(place))
    low, high = recorded.lengths.values_us[[0, -1]]
    ax.set(xscale="log", yscale="log", xlim=(low / 1.5, high * 1.5))
    ax.set(xlabel="Length (us)", ylabel="Pauses at least this long (a second)")
    style.legend_below(ax)


def _tail(ax: Axes, stretch: Stretch, **look: object) -> None:
    lengths = stretch.lengths
    if not lengths.total:
        return
    rates = lengths.counts[::-1].cumsum()[::-1] / stretch.seconds
    # Evenly in the logarithm of the rank, which keeps each of the longest.
    kept = len(rates) - np.unique(np.geomspace(1, len(rates), _POINTS).round().astype(int))[::-1]
    lengths_us = np.r_[lengths.values_us[0] / 1.5, lengths.values_us[kept]]
    (line,) = ax.plot(lengths_us, np.r_[rates[0], rates[kept]], drawstyle="steps-pre")
    line.set(marker="o", markevery=[-1], markersize=line.get_markersize(), **look)

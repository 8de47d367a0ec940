# SPDX-License-Identifier: MIT
"""This section shows the share of time that the frame loop spent at each frame rate."""

from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Section, Table
from smiscope_core.model import BASELINE, Notice, SmiscopeError
from smiscope_core.raw_files import STDOUT
from smiscope_workloads.frames import time_shares

BIN_FPS = 5
BINS = (*(f"{low}-{low + BIN_FPS}" for low in range(0, 60, BIN_FPS)), "60+")
SLOW_BINS = list(BINS[: 30 // BIN_FPS])
MAX_CHARTS = 8

_BANDS = (
    ("below 10", BINS[:2], style.BLACK),
    ("10 to 30", BINS[2:6], style.VERMILION),
    ("30 to 45", BINS[6:9], style.ORANGE),
    ("45 to 60", BINS[9:12], style.SKY),
)


def section(run: Run) -> Section | None:
    bins, notices = frame_bins(run)
    if bins.empty:
        return Section("Frame rate", notices=notices) if notices else None
    loops = [rows for _, rows in bins.groupby(["target", "workload"], sort=False)]
    loops.sort(key=lambda rows: -_slow_percent(rows).max())
    caption = "Percent of the time in each bin of frames a second, as the mean over trials."
    if len(loops) > MAX_CHARTS:
        caption += f" The charts show the {MAX_CHARTS} worst loops."
    return Section(
        "Frame rate",
        findings=(_finding(run, loops[0]),),
        charts=tuple(_chart(run, rows, n) for n, rows in enumerate(loops[:MAX_CHARTS], 1)),
        tables=(Table("frame-bins", "Time by frame rate", bins, caption),),
        notices=notices,
    )


def frame_bins(run: Run) -> tuple[pd.DataFrame, tuple[Notice, ...]]:
    """Returns a row for each target, workload and condition, and warnings on unreadable trials."""
    trials: defaultdict[tuple[str, str, str], list[list[float]]] = defaultdict(list)
    notices = []
    for stored in run.finished:
        trial = stored.trial
        if run.workload_table(trial.workload).get("name") != "frames":
            continue
        try:
            binned = _binned(time_shares(stored.raw_of("workload").text(STDOUT)))
        except SmiscopeError as error:
            text = f"Trial {trial.index} is not in the frame bins."
            notices.append(Notice("frames-unreadable", text, str(error)))
        else:
            trials[trial.target, trial.workload, trial.condition].append(binned)
    rows = [
        (target, workload, condition, len(found), *np.mean(found, axis=0).round(3))
        for target in run.targets
        for workload in run.workloads
        for condition in run.conditions
        if (found := trials.get((target, workload, condition)))
    ]
    columns = ["target", "workload", "condition", "n", *BINS]
    return pd.DataFrame(rows, columns=columns), tuple(notices)


def _binned(shares: dict[int, float]) -> list[float]:
    binned = [0.0] * len(BINS)
    for fps, share in shares.items():
        binned[min(fps // BIN_FPS, len(BINS) - 1)] += share
    return binned


def _slow_percent(rows: pd.DataFrame) -> "pd.Series[float]":
    """Returns the percentage of the time below 30 frames a second, by condition."""
    return rows.set_index("condition")[SLOW_BINS].sum(axis=1)


def _name(run: Run, rows: pd.DataFrame) -> str:
    return run.subject(*rows.iloc[0][["target", "workload"]])


def _finding(run: Run, rows: pd.DataFrame) -> str:
    slow = _slow_percent(rows)
    worst = str(slow.idxmax())
    if slow[worst] == 0:
        return "No frame loop fell below 30 frames a second."
    against = ""
    if BASELINE in slow and worst != BASELINE:
        against = f", against {slow[BASELINE]:.1f}% in the baseline"
    return (
        f"{_name(run, rows)} spent {slow[worst]:.1f}% of its time below 30 frames a second "
        f"under {run.label(worst)}{against}."
    )


def _chart(run: Run, rows: pd.DataFrame, number: int) -> Chart:
    return Chart(
        name=f"frame-rate-{number}",
        title=f"Time below 60 frames a second: {_name(run, rows)}",
        caption="A frame that meets a pause takes that much longer, and counts for all its time.",
        source=run.source(rows["target"].iloc[0]),
        draw=partial(_draw, run, rows),
    )


def _draw(run: Run, rows: pd.DataFrame, ax: Axes) -> None:
    places, left = np.arange(len(rows)), np.zeros(len(rows))
    for label, bins, color in _BANDS:
        share = rows[list(bins)].sum(axis=1).to_numpy()
        bars = ax.barh(places, share, left=left, color=color, label=f"{label} a second")
        left = left + share
    ax.bar_label(bars, [f"{total:.1f}%" for total in left], padding=3)
    ax.set_yticks(places, [style.plain(run.label(name)) for name in rows["condition"]])
    ax.invert_yaxis()
    ax.set_xlim(0, max(1.0, left.max() * 1.12))
    ax.set_xlabel("Share of the time (%)")
    ax.grid(axis="y", visible=False)
    style.legend_below(ax)

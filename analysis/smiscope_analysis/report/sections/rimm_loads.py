# SPDX-License-Identifier: MIT
"""This section shows how much a plan's `integrity` loads checked, and what that cost."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.rimm import read_bins
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Format, Section, Table, formatted
from smiscope_analysis.report.formats import cell, count
from smiscope_analysis.stats.effects import effects_of
from smiscope_analysis.stats.rimm_runs import bin_figures
from smiscope_analysis.stats.speed import speed, speed_series
from smiscope_analysis.stats.trials import measured
from smiscope_analysis.text import fine_percent, number, percent, span
from smiscope_core.model.rimm import BINS

_ALIKE = 0.15
"""Two loads whose hashing rates differ by at most this share do the same work."""
_SHOWN: dict[str, Format | None] = {
    "Target": cell("target", str),
    "Condition": cell("condition", str),
    "Bytes in a Bin": count("bytes_per_bin"),
    "KiB checked a second": cell("kib_per_s", number),
    "Longest SMI": cell("longest_smi_us", span),
    "SMIs within the budget": cell("within_budget", fine_percent),
    "Time spent hashing": cell("hashing_share", percent),
    "Speed kept": cell("speed", fine_percent, ""),
    "Maximum latency": cell("latency_max_us", span, ""),
}


def section(run: Run) -> Section | None:
    loads = pd.DataFrame(_rows(run))
    if loads.empty:
        return None
    caption = (
        "The speed is the mean over the workloads that have one, and the latency the longest of "
        "any; the other sections have each with its interval."
    )
    view = formatted(loads, _SHOWN)
    table = Table("integrity", "Checking done, and its cost", loads.round(4), caption, view=view)
    chart = Chart(
        "integrity",
        "The longest SMI against the checking done",
        "Lower and further right is better.",
        run.source(),
        partial(_draw, run, loads),
    )
    return Section("Integrity checks", tuple(_same_work(loads)), (chart,), (table,))


def _rows(run: Run) -> Iterator[dict[str, object]]:
    for target in run.targets:
        for condition in (c for c in run.conditions if run.generator(c) == "integrity"):
            own = [
                one
                for one in measured(run)
                if (one.trial.target, one.trial.condition, one.status) == (target, condition, "ok")
                and one.stored.raw_of("injector").has(BINS)
            ]
            load = run.load(condition)
            frames = [read_bins(one.stored.raw_of("injector")) for one in own]
            if not (load and load.pause_ns and sum(map(len, frames))):
                continue
            bins = pd.concat(frames)
            fired = sum(one.dose.fired or 0 for one in own)
            seconds = sum(one.dose.elapsed_s or 0 for one in own)
            speeds = (series for series in speed_series(run) if series.target == target)
            effects = (effects_of(series).get(condition) for series in speeds)
            tails = (one.metric("latency_max") for one in own)
            yield {
                "target": target,
                "condition": condition,
                "bytes_per_bin": bins["bytes"].mean(),
                "kib_per_s": bins["bytes"].mean() * fired / seconds / 1024,
                **bin_figures(bins, load.pause_ns),
                "speed": pd.Series([speed(e).value for e in effects if e], dtype=float).mean(),
                "latency_max_us": pd.Series([m.value for m in tails if m], dtype=float).max(),
            }


def _same_work(loads: pd.DataFrame) -> Iterator[str]:
    for _, own in loads.groupby("target", sort=False):
        ranked = own.sort_values("longest_smi_us")
        long = ranked.iloc[-1]
        short = ranked[(ranked["kib_per_s"] / long["kib_per_s"] - 1).abs() <= _ALIKE].head(1)
        if len(short) and 2 * short["longest_smi_us"].iloc[0] < long["longest_smi_us"]:
            yield f"For about the same checking, {_in_words(short.iloc[0])}; {_in_words(long)}."


def _in_words(load: "pd.Series[float]") -> str:
    text = (
        f'"{load["condition"]}" hashes {number(load["kib_per_s"], 3)} KiB a second in SMIs of up '
        f"to {span(load['longest_smi_us'])}"
    )
    text += "" if pd.isna(load["speed"]) else f", at {100 * load['speed']:.1f}% of the speed"
    tail = load["latency_max_us"]
    return text if pd.isna(tail) else f"{text}, with a longest latency of {span(tail)}"


def _draw(run: Run, loads: pd.DataFrame, ax: Axes) -> None:
    for order, load in enumerate(loads.to_dict("records")):
        label = style.plain(run.subject(load["target"], load["condition"]), 40)
        color = style.condition_color(run, load["condition"])
        point = load["kib_per_s"], load["longest_smi_us"]
        ax.plot(*point, style.marker(order), color=color, label=label)
    ax.set(xlabel="Hashed (KiB a second)", ylabel="Longest SMI (us)", xscale="log", yscale="log")
    style.legend_below(ax)

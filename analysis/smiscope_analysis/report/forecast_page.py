# SPDX-License-Identifier: MIT
"""This module writes the page of `predict`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from smiscope_analysis.report import style
from smiscope_analysis.report.elements import (
    Chart,
    Headline,
    KeyFigure,
    Row,
    Section,
    Table,
    formatted,
)
from smiscope_analysis.report.formats import cell, count
from smiscope_analysis.report.page import write_model_page
from smiscope_analysis.stats.predict.estimate import Prediction
from smiscope_analysis.stats.predict.scaling import Forecast
from smiscope_analysis.text import counted, fine_percent, listed, percent, quantity, span
from smiscope_core.model import US

_MODELS = {"simgrid": "SimGrid", "closed-form": "closed form"}
_INTERVAL = (
    "The interval is the 95% one of the mean over the nodes' phases. It covers neither the model's "
    "own error nor pauses that the recording missed."
)


def write_forecast_page(found: Forecast, folder: Path) -> Path:
    return write_model_page(folder, _headline(found), [speeds(found), _setup(found)], {})


def _headline(found: Forecast) -> Headline:
    last, traces = found.rows()[-1], found.trace_rows()
    nodes, longest_us = counted(last["nodes"], "node"), max(row["max_us"] for row in traces)
    return Headline(
        "How much do these pauses slow a job on many nodes?",
        f"On {nodes}, the job would keep {fine_percent(last['speed'])} of its speed.",
        (
            KeyFigure("Speed, independent pauses", fine_percent(last["speed_independent"]), nodes),
            KeyFigure("Speed, pauses in step", fine_percent(last["speed_in_step"]), nodes),
            KeyFigure("Longest pause", span(longest_us), "as recorded"),
            KeyFigure(
                "Time paused", percent(max(row["share"] for row in traces)), "at most, a node"
            ),
        ),
        f"That is with the nodes' pauses {found.phases.replace('-', ' ')}.",
        {"Job": _job(found), "Pauses": listed([Path(row["trace"]).name for row in traces], 3)},
        replaces=(_finding(found),),
    )


def speeds(found: Forecast) -> Section:
    other = "in_step" if found.phases == "independent" else "independent"
    formats = {
        "Nodes": count("nodes"),
        f"Speed, {found.phases.replace('-', ' ')}": cell("speed", fine_percent),
        "95% interval": _interval,
        f"Speed, {other.replace('_', ' ')}": cell(f"speed_{other}", fine_percent),
        "Model": lambda row: _MODELS[row["model"]],
    }
    title = "Model: speed against that without pauses"
    table = Table("predictions", title, pd.DataFrame(found.rows()), _INTERVAL, formats=formats)
    chart = Chart(
        "prediction",
        "Speed of a synchronising job against its number of nodes",
        f"A model, not a measurement: {_job(found)}. {_INTERVAL}",
        "model",
        partial(_draw, found),
    )
    return Section("Speed", (_finding(found),), (chart,), (table,), tuple(found.notices()))


def _interval(row: Row) -> str:
    low, high = fine_percent(row["speed_low"]), fine_percent(row["speed_high"])
    return low if low == high else f"{low.rstrip('%')} to {high}"


def _job(found: Forecast) -> str:
    return f"{found.job.test} after every {span(found.job.step_ns / US)} of work"


def _finding(found: Forecast) -> str:
    last = found.rows()[-1]
    return (
        f"Model, not measured: with {_job(found)}, a job on {counted(last['nodes'], 'node')} keeps "
        f"{fine_percent(last['speed_independent'])} of its speed if their pauses are independent, "
        f"and {fine_percent(last['speed_in_step'])} if they are in step."
    )


def _setup(found: Forecast) -> Section:
    job = found.job
    settings = {
        "Job": f"One rank on each node, {_job(found)}",
        "Message": counted(job.message_bytes, "byte"),
        "Network": f"One switch; {span(job.latency_ns / US)} from node to node, and links of "
        f"{quantity(job.bandwidth, 'bit/s')}",
        "A pause stops": "Work, and passing messages on" if job.blocking else "Work, not messages",
        "Seed": str(found.seed),
    }
    formats = {
        "Trace": lambda row: row["trace"],
        "Pauses": count("pauses"),
        "Recorded for": cell("loop_us", span),
        "Longest": cell("max_us", span),
        "Of the time": cell("share", percent),
    }
    traces = pd.DataFrame(found.trace_rows())
    view = formatted(traces, {**formats, "Trace": lambda row: Path(row["trace"]).name})
    return Section(
        "What was modelled",
        tables=(
            Table("job", "The job", pd.DataFrame(settings.items(), columns=["setting", "value"])),
            Table("traces", "Traces", traces, "Nodes take them in turn.", None, formats, view),
        ),
    )


def _draw(found: Forecast, ax: Axes) -> None:
    _series(ax, found.independent, "independent", style.BLUE, "-")
    _series(ax, found.in_step, "in step", style.GREY, "--")
    sizes = [p.nodes for p in found.independent]
    lowest = min(100 * p.row()["speed_low"] for p in (*found.independent, *found.in_step))
    lost = max(100 - lowest, 1e-6)
    ax.set(xscale="log", xlabel="Nodes (count)", ylabel="Speed (% of that without pauses)")
    ax.set_ylim(max(lowest - lost / 5, 0), 100 + lost / 25)
    ax.set_xlim(sizes[0] / 1.3, sizes[-1] * 1.3)
    ticks = sizes[:1]
    for nodes in sizes[1:]:
        if nodes / ticks[-1] > (sizes[-1] / sizes[0]) ** (1 / 13):
            ticks.append(nodes)
    ax.set_xticks(ticks)
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda nodes, _: f"{nodes:,.0f}"))
    style.legend_below(ax)


def _series(ax: Axes, some: Sequence[Prediction], phases: str, color: str, line: str) -> None:
    rows = pd.DataFrame([p.row() for p in some])
    ax.plot(rows["nodes"], 100 * rows["speed"], color=color, linestyle=line)
    ax.vlines(rows["nodes"], 100 * rows["speed_low"], 100 * rows["speed_high"], color=color)
    for model, own in rows.groupby("model", sort=False):
        face, label = color if model == "simgrid" else "white", f"{phases} ({_MODELS[str(model)]})"
        ax.plot(own["nodes"], 100 * own["speed"], "o", color=color, mfc=face, label=label)

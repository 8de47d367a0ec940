# SPDX-License-Identifier: MIT
"""This section models an MPI run's load on more nodes, beside measured and published results."""

import math
from dataclasses import astuple
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.models.cluster import cluster_speed
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.tables import published
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Section, Table
from smiscope_analysis.stats.effects import Effect, effects_of
from smiscope_analysis.stats.speed import speed, speed_series
from smiscope_analysis.text import PHASES, quantity
from smiscope_core.model import SECOND, Load

_NODES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 1_000, 10_000, 100_000)
_STEPS_S = (1e-4, 1e-2, 1e-1, 1.0)


def section(run: Run) -> Section | None:
    jobs = [name for name in run.workloads if run.workload_table(name).get("name") == "mpi"]
    loads = {name: load for name in run.conditions if (load := _timing(run.load(name)))}
    if not jobs or not loads:
        return None
    # The load that was put on all nodes, if any was; of those, the heaviest.
    chosen = max(loads, key=lambda n: (len(run.loaded(n)) > 1, loads[n][0] / loads[n][1]))
    pause_s, period_s = loads[chosen]
    roles = {"injector", "peer"} if run.manifest.peers else {"injector"}
    everywhere = [n for n in loads if loads[n] == loads[chosen] and run.loaded(n) == roles]
    ours = [
        effect
        for series in speed_series(run)
        for name, effect in effects_of(series).items()
        if series.workload in jobs and name in everywhere and not math.isnan(effect.change.value)
    ]
    model = pd.DataFrame(
        (nodes, step_s, cluster_speed(nodes, pause_s, period_s, step_s))
        for step_s in _STEPS_S
        for nodes in _NODES
    ).set_axis(["nodes", "step_s", "speed"], axis="columns")
    pauses = f"a pause of {quantity(pause_s, 's')} every {quantity(period_s, 's')}"
    chart = Chart(
        "cluster",
        "Speed of a synchronising job against its number of nodes",
        f"The lines are a model, not a measurement: every node takes {pauses} at its own phase, "
        "and all wait for the slowest after each step of work. The published marks are for SMIs "
        "of 100 to 110 ms each second (Bhatia et al.).",
        "; ".join(["model", "published", *([run.source()] if ours else [])]),
        partial(_draw, model, pause_s / period_s, ours),
    )
    finding = _finding(model, pauses, pause_s / period_s)
    return Section("Many nodes (model)", (finding,), (chart,), (_table(model),))


def _timing(load: Load | None) -> tuple[float, float] | None:
    """Returns the pause and period in seconds, if the model covers them. A burst is one pause."""
    if load is None or load.pause_ns is None or load.period_ns is None:
        return None
    return load.longest_ns / SECOND, load.period_ns / SECOND


def _finding(model: pd.DataFrame, load: str, share: float) -> str:
    at = model[model["step_s"] == 1e-2].set_index("nodes")["speed"].to_dict()
    return (
        f"Model, not measured: with {load} on every node at independent phases, a job that "
        f"synchronises every 10 ms keeps {at[2]:.0%} of its speed on 2 nodes, {at[8]:.0%} on 8 and "
        f"{at[100_000]:.0%} on 100,000. With the pauses in step it keeps {1 - share:.0%} on any."
    )


def _table(model: pd.DataFrame) -> Table:
    wide = 100 * model.pivot(index="nodes", columns="step_s", values="speed")
    wide.columns = pd.Index(f"step of {quantity(step_s, 's')}" for step_s in _STEPS_S)
    return Table("cluster-model", "Model: speed (% of baseline)", wide.round(1).reset_index())


def _draw(model: pd.DataFrame, share: float, ours: list[Effect], ax: Axes) -> None:
    for number, step_s in enumerate(_STEPS_S):
        line = model[model["step_s"] == step_s]
        label = f"model: step of {quantity(step_s, 's')}"
        ax.plot(line["nodes"], 100 * line["speed"], color=style.color(number), label=label)
    ax.axhline(100 * (1 - share), color=style.GREY, linestyle="--", label="model: pauses in step")
    theirs = published("mpi").query("on == 'all'")
    ax.plot(theirs["nodes"], theirs["value"], "x", color=style.BLACK, label="published")
    for effect in ours:
        run = effect.series.run
        nodes = 1 + len(run.manifest.peers)
        condition = run.condition(effect.condition)
        phases = condition.phases if condition and nodes > 1 else None
        in_step, label = phases == "in-step", f"measured{PHASES[phases]}"
        label += " (stall, not an SMI)" if run.stalls(effect.condition) else ""
        value, low, high = 100 * np.array(astuple(speed(effect)))
        ax.vlines(nodes, low, high, color=style.PURPLE, linewidth=0.8, alpha=0.6)
        face = "none" if in_step else style.PURPLE
        ax.plot(nodes, value, "s" if in_step else "o", color=style.PURPLE, mfc=face, label=label)
    top = max([100, *(100 * speed(effect).value for effect in ours)])
    ax.set(xscale="log", xlabel="Nodes (count)", ylabel="Speed (% of baseline)", ylim=(0, top + 5))
    style.legend_below(ax)

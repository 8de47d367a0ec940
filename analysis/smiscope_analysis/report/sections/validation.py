# SPDX-License-Identifier: MIT
"""This section compares independent measures of each load, in a run with the workload `gaps`."""

import math
import statistics
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import limits_of
from smiscope_analysis.report import style, wording
from smiscope_analysis.report.elements import Chart, Headline, KeyFigure, Section, Table
from smiscope_analysis.report.run_facts import trials_error
from smiscope_analysis.stats.speed import speed_series, steps
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.text import counted, quantity
from smiscope_core.model import SECOND, US, Load, Notice, Periodic
from smiscope_core.raw_files import STDOUT
from smiscope_workloads.gaps import read_seen

_METHODS = {
    "requested_us": "Requested",
    "driver_us": "Driver: TSC around the pause",
    "gap_us": "Gap seen by a process",
    "lost_work_us": "OpenSSL's lost work",
}
_SLACK_US, _SLACK = 30, 0.02
"""A gap may exceed the driver's figure by this much: it holds the timer's interrupt too."""
_MAX_TARGETS = 4
_CAPTION = (
    "Lengths are of one pause. The driver's is the mean; it cannot time a chipset timer's SMIs. "
    "The gap is the median of those in which MSR 0x34 moved or, for a stall and without that "
    "counter, of as many of the longest gaps as were fired. The lost work is lost throughput over "
    "the rate. The counter is read by the process that saw the gaps, and includes the firmware's "
    "SMIs."
)


def section(run: Run) -> Section | None:
    rows = [row for target in run.targets for row in _rows(run, target)]
    if not rows:
        return None
    frame = pd.DataFrame(rows)
    by_target = {str(name): own for name, own in frame.groupby("target", sort=False)}
    shown = list(by_target.items())[:_MAX_TARGETS]
    table = frame.assign(condition=frame["condition"].map(run.label)).round(2)
    return Section(
        "The dose, measured independently",
        findings=tuple(filter(None, (_finding(run, target, own) for target, own in shown))),
        charts=tuple(
            Chart(
                f"dose-{target}",
                wording.title_for(run, target, "One pause by each instrument"),
                "Marks that line up agree. What a process sees and loses includes the driver's own "
                "cost, which shows for the shortest pauses.",
                run.source(target),
                partial(_draw, run=run, doses=own),
            )
            for target, own in shown
        ),
        tables=(Table("dose", "Length and rate of each load", table, _CAPTION),),
        notices=tuple(_disagreements(run, frame)),
        headline=None if limits_of(run) else _headline(run, frame),
    )


def _headline(run: Run, doses: pd.DataFrame) -> Headline | None:
    excess_us = (doses["gap_us"] - doses["driver_us"]).dropna().abs()
    if excess_us.empty:
        return None
    confirmed = f"{len(excess_us) - len(_mismatches(doses))} of {int(doses['driver_us'].count())}"
    return Headline(
        "Are the injected pauses as long as the driver says?",
        f"A second instrument confirms the length of {confirmed} loads that the driver timed.",
        (
            KeyFigure("Loads confirmed", confirmed, f"{len(doses)} were run"),
            KeyFigure("Median difference", quantity(excess_us.median(), "us", 3)),
            KeyFigure("Largest difference", quantity(excess_us.max(), "us", 3)),
        ),
        error=trials_error(run),
        replaces=() if run.targets[1:] else (_finding(run, run.targets[0], doses) or "",),
    )


def _rows(run: Run, target: str) -> Iterator[dict[str, object]]:
    gap_trials = [
        one
        for one in measured(run)
        if (one.status, one.trial.target) == ("ok", target)
        and run.workload_table(one.trial.workload).get("name") == "gaps"
    ]
    for condition in run.conditions:
        trials = [one for one in gap_trials if one.trial.condition == condition]
        load = run.load(condition)
        if not trials or not isinstance(load, Periodic) or "injector" not in run.loaded(condition):
            continue
        means = pd.DataFrame([_observed_dose(load, one) for one in trials]).mean()
        yield {
            "target": target,
            "condition": condition,
            "requested_us": load.pause_ns / US if load.pause_ns else math.nan,
            "driver_us": means["driver_us"],
            "gap_us": means["gap_us"],
            "lost_work_us": _lost_work_us(run, target, condition),
            "requested_per_s": load.rate_hz,
            "fired_per_s": means["fired_per_s"],
            "counter_per_s": means["counter_per_s"],
        }


def _observed_dose(load: Load, one: Measured) -> dict[str, float]:
    seen, dose = read_seen(one.stored.raw_of("workload").text(STDOUT)), one.dose_columns()
    fired = one.dose.fired or 0
    if seen.smis is not None and load.is_smi:
        own_ns = [ns for ns, smis in zip(seen.lengths_ns, seen.smis, strict=True) if smis == 1]
    elif load.pause_ns:
        own_ns = seen.lengths_ns
    else:
        own_ns = []  # Pauses of unknown length cannot be told from interrupts.
    own_ns = sorted(own_ns, reverse=True)[:fired]
    paused_us = dose["smm_fraction"] * dose["elapsed_s"] * SECOND / US
    window = one.stored.raw_of("injector").window()
    timed = fired and window and not window.length_requested
    smis = math.nan if seen.smis is None else sum(seen.smis)
    return {
        "driver_us": paused_us / fired if timed else math.nan,
        "gap_us": statistics.median(own_ns) / US if own_ns else math.nan,
        "fired_per_s": dose["fired"] / dose["elapsed_s"],
        "counter_per_s": smis * SECOND / seen.elapsed_ns,
    }


def _lost_work_us(run: Run, target: str, condition: str) -> float:
    costs_s = [
        (1 - step.speed) / step.rate_hz
        for series in speed_series(run)
        if (series.target, run.workload_table(series.workload).get("name")) == (target, "openssl")
        for step in steps(series)
        if step.condition == condition and step.rate_hz > 0
    ]
    return statistics.mean(costs_s) * SECOND / US if costs_s else math.nan


def _mismatches(doses: pd.DataFrame) -> pd.DataFrame:
    allowed_us = (_SLACK * doses["driver_us"]).clip(lower=_SLACK_US)
    return doses[(doses["gap_us"] - doses["driver_us"]).abs() > allowed_us]


def _finding(run: Run, target: str, doses: pd.DataFrame) -> str | None:
    excess_us = (doses["gap_us"] - doses["driver_us"]).dropna()
    if excess_us.empty:
        return None
    loads = counted(int(doses["driver_us"].count()), "load")
    where = f" on {target}" if len(run.targets) > 1 else ""
    return (
        f"The gaps that a process saw{where} confirm the driver's length for "
        f"{len(excess_us) - len(_mismatches(doses))} of {loads} that it timed; the "
        f"median difference is {quantity(excess_us.abs().median(), 'us', 3)}."
    )


def _disagreements(run: Run, frame: pd.DataFrame) -> Iterator[Notice]:
    for row in _mismatches(frame).to_dict("records"):
        yield Notice(
            "lengths-disagree",
            f"Under {run.label(row['condition'])} on {row['target']}, the driver reports pauses of "
            f"{quantity(row['driver_us'], 'us')} but a process saw "
            f"{quantity(row['gap_us'], 'us')}.",
            "smm_fraction is off by as much. See docs/driver.md for what each length includes.",
        )


def _draw(ax: Axes, run: Run, doses: pd.DataFrame) -> None:
    for turn, (column, name) in enumerate(_METHODS.items()):
        places = [row + (turn - 1.5) * 0.17 for row in range(len(doses))]
        lengths_us = doses[column].where(doses[column] > 0)
        if lengths_us.notna().any():
            color = style.color(turn - 1) if turn else style.GREY
            ax.plot(lengths_us, places, style.marker(turn), color=color, label=name)
    ax.set_yticks(range(len(doses)), [style.plain(run.label(c), 32) for c in doses["condition"]])
    ax.set(xlabel="Length (us)", ylim=(len(doses) - 0.5, -0.5))
    if ax.lines:
        ax.set_xscale("log")
    style.legend_below(ax)

# SPDX-License-Identifier: MIT
"""This section shows who is billed for the time in SMM, as the probe `accounting` measured it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.accounting import accounts_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Section, Table
from smiscope_analysis.text import quantity
from smiscope_core.model import BASELINE, SmiscopeError

_ACCOUNTS = {
    "utime_ms": "user time by ticks (utime)",
    "total_ms": "user and system time by ticks (total)",
    "runtime_ms": "scheduler's run time (rtime)",
    "billed_user_ms": "user time as billed (rtime x utime / total)",
    "tsc_ms": "on a CPU, by the TSC",
    "ran_ms": "on a CPU, less the pauses",
}
_DRAWN = ("total_ms", "runtime_ms", "tsc_ms", "ran_ms")
_MAX_CHARTS = 6


def section(run: Run) -> Section | None:
    trials = pd.DataFrame(_rows(run))
    if trials.empty:
        return None
    cases = {}
    for (target, workload), own in trials.groupby(["target", "workload"], sort=False):
        means = own.groupby("condition")[list(_ACCOUNTS)].mean()
        in_order = [condition for condition in run.conditions if condition in means.index]
        cases[str(target), str(workload)] = means.loc[in_order]
    # A workload's targets stand together, so that none is left out for another's workloads.
    shown = sorted(cases.items(), key=lambda case: run.workloads.index(case[0][1]))[:_MAX_CHARTS]
    caption = (
        "In ms; means over blocks, of all the threads that the trial started. Published for a 3 s "
        "run on Linux 3.7.6 under 100 ms SMIs each second: utime 2,708, total 2,709, rtime 3,002, "
        "billed 3,000; without SMIs 3,003, 3,009, 3,008 and 3,002 (Delgado and Karavanic 2013, "
        "table 5)."
    )
    frame = _table(run, cases)
    view = frame.set_axis(["Target", "Workload", "Account", *frame.columns[3:]], axis="columns")
    return Section(
        "Process accounting",
        findings=tuple(text for case, means in shown for text in _finding(run, *case, means)),
        charts=tuple(
            Chart(
                f"accounting-{target}-{workload}",
                f"CPU time of {run.subject(target, workload)}, four ways",
                "times(), top and cgroups report the scheduler's run time. Ticks only divide it "
                "between user and system.",
                run.source(target),
                partial(_draw, run=run, means=means),
            )
            for (target, workload), means in shown
        ),
        tables=(Table("accounting", "CPU time billed", frame, caption, view=view),),
    )


def _rows(run: Run) -> Iterator[dict[str, object]]:
    for stored in run.finished:
        with suppress(SmiscopeError):  # The report shows it from `measure`.
            if accounts := accounts_of(run, stored):
                yield stored.trial.model_dump() | accounts


def _table(run: Run, cases: dict[tuple[str, str], pd.DataFrame]) -> pd.DataFrame:
    blocks = {
        case: means.rename(index=run.label, columns=_ACCOUNTS).T for case, means in cases.items()
    }
    table = pd.concat(blocks, names=["target", "workload", "account"]).round(1)
    return table.rename_axis(columns=None).reset_index(allow_duplicates=True)


def _finding(run: Run, target: str, workload: str, means: pd.DataFrame) -> Iterator[str]:
    paused_ms = (means["tsc_ms"] - means["ran_ms"]).drop(BASELINE, errors="ignore").dropna()
    if len(paused_ms):
        condition = str(paused_ms.idxmax())
        billed, ran, ticks = (
            quantity(means[key][condition] / 1000, "s", 3)
            for key in ("runtime_ms", "ran_ms", "total_ms")
        )
        yield (
            f"Under {run.describe(condition)}, {run.subject(target, workload)} was "
            f"billed {billed} of CPU time and ran for {ran}. The ticks alone charged {ticks}."
        )


def _draw(ax: Axes, run: Run, means: pd.DataFrame) -> None:
    width = 0.8 / len(_DRAWN)
    for number, key in enumerate(_DRAWN):
        places = np.arange(len(means)) + (number - (len(_DRAWN) - 1) / 2) * width
        seconds = means[key] / 1000
        bars = ax.bar(places, seconds, width, color=style.color(number), label=_ACCOUNTS[key])
        if len(means) <= 5:
            ax.bar_label(bars, fmt="%.2f", fontsize=8)
    ax.set_xticks(range(len(means)), [style.plain(run.label(name), 28) for name in means.index])
    ax.set(xlabel="Condition", ylabel="CPU time (s)")
    ax.grid(axis="x", visible=False)
    style.legend_below(ax)

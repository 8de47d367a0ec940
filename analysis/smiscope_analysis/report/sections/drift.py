# SPDX-License-Identifier: MIT
"""This section shows whether the system clock keeps time through SMIs, from the probe `drift`."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.drift import MAX_CLOCK_DRIFT, read_drift
from smiscope_analysis.readers.host import dosed_window
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style, wording
from smiscope_analysis.report.elements import Chart, Section, Table
from smiscope_analysis.text import UNKNOWN, quantity
from smiscope_core.model import MS, SECOND, SmiscopeError

_MAX_TARGETS = 4


def section(run: Run) -> Section | None:
    trials = pd.DataFrame(_rows(run))
    if trials.empty:
        return None
    totals = trials.groupby(["target", "condition"], sort=False).sum(min_count=1).reset_index()
    order = {"condition": run.conditions, "target": run.targets}
    totals = totals.sort_values([*order], key=lambda names: names.map(order[str(names.name)].index))
    totals["kept_time"] = totals["drift_ms"].abs() <= (
        totals["uncertainty_ms"] + totals["reference_s"] * 1000 * MAX_CLOCK_DRIFT
    )
    worst = totals.groupby("target")["drift_ms"].agg(lambda drifts: drifts.abs().max())
    targets = [name for name in run.targets if name in worst.nlargest(_MAX_TARGETS)]
    table = totals.assign(condition=totals["condition"].map(run.label)).round(3)
    caption = (
        "Sums over all trials. Negative drift is time that the system clock lost. The reference "
        "is the machine's RTC. A clock kept time if it stayed within the uncertainty plus 600 ppm."
    )
    return Section(
        "Clock drift",
        findings=tuple(_finding(run, t, totals[totals["target"] == t]) for t in targets),
        charts=tuple(
            Chart(
                f"drift-{target}",
                wording.title_for(run, target, "The system clock as SMIs add up"),
                "A point for each trial. Published: Linux 3.0.4 lost the length of each long SMI "
                "(Bhatia et al.), which is the dashed line.",
                run.source(target),
                partial(_draw, run=run, trials=trials[trials["target"] == target]),
            )
            for target in targets
        ),
        tables=(Table("drift", "System clock against the RTC", table, caption),),
    )


def _rows(run: Run) -> Iterator[dict[str, object]]:
    for stored in run.finished:
        with suppress(SmiscopeError):  # The report shows it from `measure`.
            window, _ = dosed_window(run, stored)
            drift = read_drift(stored.raw)
            paused_ns = window.smm_ns if window else None
            yield {
                "target": stored.trial.target,
                "condition": stored.trial.condition,
                "reference_s": drift.reference_ns / SECOND,
                "paused_s": float("nan") if paused_ns is None else paused_ns / SECOND,
                "drift_ms": drift.gained_ns / MS,
                "uncertainty_ms": drift.uncertainty_ns / MS,
            }


def _finding(run: Run, target: str, totals: pd.DataFrame) -> str:
    source = run.facts(target).clocksource or UNKNOWN
    clock = f"The system clock of {target} (clocksource {source})"
    drifted = totals[~totals["kept_time"]]
    if drifted.empty:
        return (
            f"{clock} kept time through {quantity(totals['paused_s'].sum(), 's', 3)} of "
            f"pauses: it stayed within {totals['drift_ms'].abs().max():.2g} ms of the RTC."
        )
    row = drifted.iloc[int(drifted["drift_ms"].abs().argmax())]
    return (
        f"{clock} {'gained' if row['drift_ms'] > 0 else 'lost'} "
        f"{quantity(abs(row['drift_ms']) / 1000, 's', 3)} in {row['reference_s']:,.0f} s "
        f"under {run.describe(row['condition'])}; the pauses took "
        f"{quantity(row['paused_s'], 's', 3)}."
    )


def _draw(ax: Axes, run: Run, trials: pd.DataFrame) -> None:
    max_s = 0.0
    for number, condition in enumerate(run.conditions):
        own = trials[trials["condition"] == condition]
        if len(own):
            paused_s = [0, *own["paused_s"].cumsum()]
            ax.plot(
                paused_s,
                [0, *own["drift_ms"].cumsum() / 1000],
                color=style.condition_color(run, condition),
                marker=style.marker(number),
                label=style.plain(run.label(condition)),
            )
            max_s = max(max_s, own["paused_s"].sum())
    ax.plot([0, max_s], [0, -max_s], "k--", linewidth=1, label="if every pause were lost (model)")
    ax.set(xlabel="Time in pauses so far (s)", ylabel="System clock minus RTC (s)")
    style.legend_below(ax)

# SPDX-License-Identifier: MIT
"""Reports SMIs against C-state residency and power, from the probe `turbostat` or its logs."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Section, Table
from smiscope_analysis.report.sections.power import net
from smiscope_analysis.report.sections.power.charts import charts
from smiscope_analysis.stats.correlation import Correlation, correlate
from smiscope_analysis.stats.power import Subject, subjects
from smiscope_analysis.text import counted, listed, quantity
from smiscope_core.model import Notice
from smiscope_workloads.parsers.turbostat.intervals import time_mean

_MAX_DRAWN = 6
_CORRELATIONS = (
    "Pearson's r between SMIs and each column; constant columns have none and are left out. "
    "Neighbouring points resemble each other, so the 95% interval uses the number of independent "
    "points that they are worth. One interval in twenty misses by chance, and in a log that was "
    "not randomised a third cause, such as work or heat, may move both."
)


def section(run: Run) -> Section | None:
    found = subjects(run)
    if not found:
        return None
    drawn = found[:_MAX_DRAWN]
    caption = "The whole machine's figures for each of turbostat's intervals."
    if len(drawn) < len(found):
        caption += f" Only the first {len(drawn)} logs or workloads are drawn."
    planned = [one for one in found if one.point == "trial"]
    intervals = pd.concat({one.title: one.intervals for one in found}, names=["source"])
    tables: tuple[Table, ...] = (
        net.table(run, planned),
        Table("power-conditions", "Means by condition", _means(run, planned)),
        Table("power-correlations", "Correlations with SMIs", _table(found), _CORRELATIONS),
        Table("power-intervals", "Intervals", intervals.reset_index(level=0), caption),
    )
    if len(found) == 1:
        tables = tuple(
            replace(table, frame=table.frame.drop(columns=["Source", "source"], errors="ignore"))
            for table in tables
        )
    notices = (n for one in planned for n in (net.missing_shams(run, one), _unavailable(one)))
    return Section(
        "C-states and power",
        tuple(text for one in drawn for text in _findings(run, one)),
        tuple(chart for one in drawn for chart in (*net.charts(one), *charts(run, one))),
        tuple(table for table in tables if len(table.frame)),
        tuple(dict.fromkeys(filter(None, notices))),
    )


def _correlation(subject: Subject, name: str) -> Correlation | None:
    return correlate(subject.points["smis"].to_numpy(float), subject.points[name].to_numpy(float))


def _table(found: list[Subject]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Source": subject.title,
            "Column": subject.columns[name].heading,
            "r": round(one.r.value, 3),
            "Low": round(one.r.low, 3),
            "High": round(one.r.high, 3),
            "Points": one.points,
            "Independent": round(one.independent),
        }
        for subject in found
        if subject.point == "interval"
        for kind in ("%", "W", "J", "MHz")
        for name in subject.named(kind)
        if name != "tsc_mhz" and (one := _correlation(subject, name))
    )


def _means(run: Run, planned: list[Subject]) -> pd.DataFrame:
    rows = []
    for subject in planned:
        units = {"smis": "SMIs (1/s)"} | {
            name: f"{subject.columns[name].heading} ({'1/s' if kind == 'count' else kind})"
            for kind in ("%", "W", "MHz", "count")
            for name in subject.named(kind)
        }
        means = subject.points.groupby("condition")[list(units)].mean()
        conditions = [condition for condition in run.conditions if condition in means.index]
        rows += [
            {"Source": subject.title, "Column": heading}
            | {run.label(condition): means.loc[condition, name] for condition in conditions}
            for name, heading in units.items()
        ]
    return pd.DataFrame(rows)


def _findings(run: Run, subject: Subject) -> Iterator[str]:
    points = subject.points
    idle = [name for name in subject.states if name != "busy"]
    main = [max(idle, key=lambda name: np.nanmean(points[name]))] if idle else subject.states
    main += filter(None, [subject.main_meter])
    if subject.point == "interval":
        yield _overview(subject, main)
        yield from _by_run(subject, main) if subject.runs else ()
        for column in (subject.columns[name] for name in main):
            what = f"{'residency' if column.kind == '%' else 'power'} ({column.heading})"
            if one := _correlation(subject, column.name):
                yield subject.about(_in_words(one, what))
    elif main:  # The effects' findings have the watts.
        yield from map(subject.about, net.findings(run, subject))
    else:
        yield subject.about(
            "this machine reports no C-state residency and no power, so the run cannot show what "
            "SMIs do to them."
        )


def _overview(subject: Subject, main: list[str]) -> str:
    smis, count = subject.intervals["smis"], len(subject.intervals)
    intervals = counted(count, "interval")
    text = f"the log has {intervals} and no count of the machine's SMIs."
    if smis.notna().any():
        text = f"the log has {counted(int(smis.sum()), 'SMI')} in {intervals}"
        hit = [f"{place + 1:,}" for place in np.flatnonzero(smis > 0)]
        if 0 < len(hit) < count:
            text += f", all in {len(hit):,} of them (number {listed(hit, 4)})"
        text += "."
    means = [
        f"{column.heading} was {quantity(subject.mean(column.name), column.kind)}"
        for column in (subject.columns[name] for name in main)
    ]
    text += f" On average, {listed(means)}." if means else ""
    if count > 1 and subject.points["smis"].nunique() == 1:
        text += " The SMI count never changes, so it has no correlation with anything."
    return subject.about(text)


def _by_run(subject: Subject, main: list[str]) -> Iterator[str]:
    for column in (subject.columns[name] for name in main):
        means = (time_mean(run.values[column.name], run.seconds) for run in subject.runs)
        phrases = [
            f"{quantity(mean, column.kind)} in run {number}" for number, mean in enumerate(means, 1)
        ]
        yield subject.about(f"{column.heading} was {listed(phrases)}.")


def _in_words(one: Correlation, what: str) -> str:
    r, points = one.r, counted(one.points, "interval")
    if not r.known:
        return (
            f"{what} correlates with SMIs at r = {r.value:+.2f}, but {points} so alike or so few "
            "allow no interval."
        )
    verdict = "shows no clear link with SMIs"
    if not r.low <= 0 <= r.high:
        verdict = f"is {'higher' if r.value > 0 else 'lower'} where there are more SMIs"
    return (
        f"{what} {verdict}: the correlation is r = {r.value:+.2f} (95% interval {r.low:+.2f} to "
        f"{r.high:+.2f}, from {points})."
    )


def _unavailable(subject: Subject) -> Notice | None:
    """Returns a warning about what a plan asked for and the machine does not have."""
    shares = subject.named("%")
    have = {
        "C-state residency by the hardware's counters": any(
            re.fullmatch(r"cpu_c\d+|pkg_pc\d+", name) for name in shares
        ),
        "the running frequency": "bzy_mhz" in subject.named("MHz"),
        "power": bool(subject.named("W")),
        "the kernel's cpuidle view": any(name.startswith("cpuidle_") for name in shares),
        "the SMI count": bool(subject.points["smis"].notna().any()),
    }
    missing = [name for name, present in have.items() if not present]
    if not missing:
        return None
    return Notice(
        "power-unavailable",
        f"Unavailable on this machine ({subject.source}): {listed(missing)}.",
        "They need an Intel processor outside a virtual machine, with a cpuidle driver.",
    )

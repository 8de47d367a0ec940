# SPDX-License-Identifier: MIT
"""This section is the report of `smiscope qualify`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.qualification import qualifying_test
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import tool_runs_of
from smiscope_analysis.report import spikes, style
from smiscope_analysis.report.elements import Chart, Headline, KeyFigure, Section, Table
from smiscope_analysis.report.first_screen import verdict_on_all
from smiscope_analysis.report.formats import cell, count
from smiscope_analysis.report.sections.qualify.hosts import (
    HostAnswer,
    answers,
    ranking,
)
from smiscope_analysis.report.sections.smis import smm_in_words, spike_evidence
from smiscope_analysis.stats.measures.qualify import LOAD_BUSY
from smiscope_analysis.stats.samples import KIND
from smiscope_analysis.stats.series import distributions
from smiscope_analysis.stats.spikes.join import Label
from smiscope_analysis.stats.trials import WORKLOAD
from smiscope_analysis.text import UNKNOWN, counted, duration, listed, span
from smiscope_core.model import US

_MAX_EXPLAINED = 8


def section(run: Run) -> Section | None:
    if (test := qualifying_test(run)) is None:
        return None
    ranked = answers(run, test)
    worst = next((answer for answer in ranked if answer.measured.readings), None)
    charts, tables = _evidence(worst, named=len(ranked) > 1) if worst else ([], [])
    if len(ranked) == 1:
        chance = [spikes.chance_in_words(worst.late.found)] if worst and worst.late else []
        findings = [*ranked[0].suggestions(), *(chance if worst and worst.explanation() else ())]
    else:
        findings = [
            f"{answer.target}: {' '.join(describe(answer))}"
            for answer in ranked[:_MAX_EXPLAINED]
            if answer.status != "pass"
        ]
        tables.insert(0, ranking(ranked))
    return Section(
        "Qualification",
        tuple(filter(None, findings)),
        tuple(charts),
        tuple(tables),
        opens=len(ranked) > 1,
        headline=headline(ranked),
    )


def describe(answer: HostAnswer) -> list[str]:
    """Returns a machine's whole result, in sentences."""
    opening = [answer.verdict.message] if answer.measured.readings or not answer.error else []
    return [*opening, *filter(None, [answer.error]), *answer.explanation(), *answer.suggestions()]


def headline(ranked: Sequence[HostAnswer]) -> Headline:
    first, test = ranked[0], ranked[0].test
    load = "under load" if test.stress else "at rest"
    asked = f"within {span((test.deadline or 0) / US)} {load}, for {duration(test.seconds or 0)}?"
    facts = {"Load": _load(ranked)}
    if len(ranked) == 1:
        question = f"Does {first.target} keep its wake-up latency {asked}"
        detail = " ".join(first.explanation())
        return Headline(question, first.verdict, _figures(first), detail, facts, first.error)
    lost = [answer.target for answer in ranked if answer.error]
    return Headline(
        f"Do {len(ranked):,} machines keep their wake-up latency {asked}",
        verdict_on_all([(a.target, a.verdict) for a in ranked], len(ranked), "machines"),
        _fleet_figures(ranked),
        facts=facts,
        error=f"The test of {listed(lost)} ended in an error." if lost else None,
    )


def _load(ranked: Sequence[HostAnswer]) -> str:
    first = ranked[0]
    layouts = Counter(answer.layout.describe() for answer in ranked if answer.layout)
    parts = [
        text if len(layouts) == 1 else f"{text} ({counted(machines, 'machine')})"
        for text, machines in layouts.most_common(3)
    ]
    if len(ranked) == 1 and (busy := first.value(LOAD_BUSY)) is not None:
        parts[0] += f" ({busy:.0f}% busy)"
    if first.run.generator(first.measured.trial.condition):
        parts.append(f"injected {first.run.describe(first.measured.trial.condition)}")
    return "; ".join(parts)


def _figures(answer: HostAnswer) -> tuple[KeyFigure, ...]:
    if (worst_us := answer.value("latency_max")) is None:
        return ()
    test, late, smis = answer.test, answer.late, answer.value("smi_count")
    figures = [
        KeyFigure("Worst latency", span(worst_us), f"limit {span((test.deadline or 0) / US)}")
    ]
    wakeups = f"of {answer.value('latency_samples') or 0:,.0f} wake-ups"
    if late and late.spikes:
        by_smi = f", {late.found.count(Label.SMI):,} by SMIs" if smis is not None else ""
        figures.append(KeyFigure("Spikes over the limit", f"{late.spikes:,}", wakeups + by_smi))
    elif late:
        figures.append(KeyFigure("Spikes over the limit", "0", wakeups))
    smm = smm_in_words(*(answer.value(f"smi_time_lost{end}") for end in ("", "_low", "_high")))
    note = f"{smm} of the time" if smis else ""
    figures.append(KeyFigure("SMIs", UNKNOWN if smis is None else f"{smis:,.0f}", note))
    if late and late.found.count(Label.SMI) and answer.measured.status == "ok":
        return (
            *figures,
            KeyFigure("Worst without SMIs", span(late.max_without_smis_us), "at most"),
        )
    seconds = min(round(answer.measured.readings[WORKLOAD].covered_s or 0), test.seconds or 0)
    planned = f"of {duration(test.seconds or 0)}"
    return (*figures, KeyFigure("Measured for", duration(seconds), planned))


def _fleet_figures(ranked: Sequence[HostAnswer]) -> tuple[KeyFigure, ...]:
    statuses, among = Counter(answer.status for answer in ranked), f"of {len(ranked):,}"
    worst = max(ranked, key=lambda answer: answer.value("latency_max") or 0)
    worst_us = worst.value("latency_max")
    return (
        KeyFigure("Passed", f"{statuses['pass']:,}", among),
        KeyFigure("Failed", f"{statuses['fail']:,}", among),
        KeyFigure("No verdict", f"{statuses['no verdict'] + statuses['error']:,}", among),
        *([KeyFigure("Worst latency", span(worst_us), worst.target)] if worst_us else ()),
    )


def _evidence(answer: HostAnswer, *, named: bool) -> tuple[list[Chart], list[Table]]:
    """Returns one machine's plots and tables. The timeline leads if there are spikes."""
    charts: list[Chart] = []
    tables: list[Table] = []
    if (late := answer.late) and len(late.found.reason):
        charts, table = spike_evidence(answer.run, answer.measured, late)
        tables.append(table)
    charts += filter(None, [_histogram(answer)])
    tables.append(_cpu_table(answer))
    suffix = f": {answer.target}" if named else ""
    return (
        [replace(chart, title=chart.title + suffix) for chart in charts],
        [replace(table, title=table.title + suffix) for table in tables],
    )


def _histogram(answer: HostAnswer) -> Chart | None:
    wakeups = distributions(answer.run, answer.measured).get(KIND)
    if not (wakeups and wakeups.total):
        return None
    limit_us = (answer.test.deadline or 0) / US

    def draw(ax: Axes) -> None:
        for name, color, own in (
            ("Within the limit", style.BLUE, wakeups.values_us <= limit_us),
            ("Over the limit", style.VERMILION, wakeups.values_us > limit_us),
        ):
            if own.any():
                ax.vlines(wakeups.values_us[own], 0.5, wakeups.counts[own], color, lw=3, label=name)
        ax.axvline(
            limit_us, color=style.BLACK, linestyle="--", lw=1, label=f"Limit, {span(limit_us)}"
        )
        ax.set(xlabel="Latency (us)", ylabel="Wake-ups", yscale="log")
        ax.set_xlim(left=0)
        ax.set_ylim(bottom=0.5)
        style.legend_below(ax)

    caption = "This counts every wake-up that was due, on all the measured CPUs."
    source = answer.run.source(answer.target)
    return Chart("wakeups", "Wake-up latencies against the limit", caption, source, draw)


def _cpu_table(answer: HostAnswer) -> Table:
    frame = pd.DataFrame(
        {
            "CPU": thread.place.removeprefix("cpu"),
            "wakeups": thread.samples,
            "min_us": thread.min_us,
            "mean_us": thread.mean_us,
            "max_us": thread.max_us,
        }
        for test in tool_runs_of(answer.run, answer.measured.stored)
        for thread in test.series
    )
    formats = {
        "CPU": None,
        "Wake-ups": count("wakeups"),
        "Best": cell("min_us", span),
        "Mean": cell("mean_us", span),
        "Worst": cell("max_us", span),
    }
    return Table("qualify-cpus", "Latency on each CPU", frame, formats=formats)

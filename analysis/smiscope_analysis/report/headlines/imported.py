# SPDX-License-Identifier: MIT
"""This module makes the first screen for other tools' logs."""

from collections.abc import Iterator
from dataclasses import replace

from smiscope_analysis.names import capitalised, in_words
from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Headline, KeyFigure
from smiscope_analysis.report.first_screen import verdict_on_all
from smiscope_analysis.report.sections.verdicts import largest, verdicts
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.text import bounded, listed, quantity, span
from smiscope_core.model import US, Metric, Quantile, worst_verdict


def headline(run: Run) -> Headline:
    logs = [one for one in measured(run) if one.metrics()]
    names = list(dict.fromkeys(file_name(run, one.stored) for one in measured(run)))
    subject = f"these {len(names):,} logs" if names[1:] else f"this log of {listed(run.workloads)}"
    verb, limit_ns = "do" if names[1:] else "does", run.import_options.limit_ns
    limit = "" if limit_ns is None else span(limit_ns / US)
    facts = {"Logs" if names[1:] else "Log": listed(names, 3), "Tools": listed(run.workloads)}
    facts |= {} if names[1:] else {"Tools": ""}
    worst = max(logs, key=lambda one: ((found := largest(one)) and found.value) or 0, default=None)
    metrics = list(_main_metrics(worst)) if worst else []
    where = f"in {file_name(run, worst.stored)}" if worst and names[1:] else ""
    figures = [KeyFigure(capitalised(in_words(m.name)), _value(m), where) for m in metrics[:3]]
    if worst and limit and largest(worst):
        figures[0] = replace(figures[0], note=", ".join(filter(None, (where, f"limit {limit}"))))
    if worst and worst.dose.smi_count is not None:
        figures.append(KeyFigure("SMIs", f"{worst.dose.smi_count:,}", where))
    if judged := verdicts(run):
        verdict = verdict_on_all(judged, len(judged), "logs")
        worst_own = worst_verdict(own for _, own in judged)
        kept = f"stay within {limit}" if limit else "keep the deadline"
        said = tuple(f"{name}: {own.headline}" for name, own in judged if own is worst_own)
        question = f"{verb.capitalize()} {subject} {kept}?"
        return Headline(question, verdict, tuple(figures), facts=facts, replaces=said)
    answer = "There is no figure to show."
    if metrics:
        answer = f"The {in_words(metrics[0].name)} was {_value(metrics[0])} {where}".strip() + "."
    detail = "No limit was given, so nothing was judged."
    return Headline(f"What {verb} {subject} show?", answer, tuple(figures), detail, facts)


def _main_metrics(one: Measured) -> Iterator[Metric]:
    """Yields the largest latency, and then the other known figures, the most telling first."""
    first = largest(one)
    yield from filter(None, [first])
    rest = (m for _, m in one.metrics() if m.value is not None and m != first and m.name != "smis")
    yield from sorted(rest, key=_interest)


def _interest(metric: Metric) -> tuple[bool, bool, bool]:
    is_tail = isinstance(metric.statistic, Quantile) and metric.statistic.share > 0.5
    return not metric.better, metric.latency and not is_tail, metric.statistic == "min"


def _value(metric: Metric) -> str:
    return bounded(quantity(metric.value or 0, metric.shown_unit), metric.bound)

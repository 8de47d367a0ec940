# SPDX-License-Identifier: MIT
"""This section says which of a file's latency spikes were SMIs."""

from collections.abc import Iterator
from datetime import UTC, datetime

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import spikes
from smiscope_analysis.report.elements import Headline, KeyFigure, Section
from smiscope_analysis.report.run_facts import time_in_words
from smiscope_analysis.stats.spikes.explanation import Explanation
from smiscope_analysis.stats.spikes.join import Attribution, Label
from smiscope_analysis.stats.spikes.stored import explanation_of
from smiscope_analysis.text import UNKNOWN, counted, number, span
from smiscope_core.model import SECOND, US

_FIGURES = {Label.SMI: "SMIs", Label.NOT_SMI: "Not SMIs", Label.UNSURE: "Unsure"}


def section(run: Run) -> Section:
    return explanation_section(explanation_of(run))


def explanation_section(explanation: Explanation) -> Section:
    found, source = explanation.found, explanation.source
    headline = _headline(explanation)
    if not len(found.reason):
        return Section(
            "Spikes", (str(headline.answer),), notices=explanation.notices, headline=headline
        )
    origin_ns = None if explanation.machine else 0
    charts = [spikes.timeline_chart(found, source, origin_ns)]
    if found.count(Label.SMI):
        charts.append(spikes.tail_chart(found, explanation.events, source))
    findings = spikes.answer_in_words(found), *sentences(explanation)
    return Section(
        "Spikes",
        findings,
        tuple(charts),
        (spikes.worst_table(found, origin_ns),),
        explanation.notices,
        opens=True,
        headline=headline,
    )


def sentences(explanation: Explanation) -> Iterator[str]:
    """Yields what follows the answer: what would be left, the chance, the sources, what to do."""
    found = explanation.found
    if explanation.verdict:
        return
    wordings = spikes.without_in_words, spikes.chance_in_words, spikes.sources_in_words
    yield from filter(None, (in_words(found) for in_words in wordings))
    if found.by_smi_estimate or (found.count(Label.SMI) and found.beyond_chance):
        yield "To find what raises these SMIs, run `smiscope detect` on the machine."
    if found.count(Label.NOT_SMI):
        yield (
            "For the cause of the spikes that were not SMIs, use `rtla timerlat` or a trace of "
            "the program."
        )


def _headline(explanation: Explanation) -> Headline:
    found, events = explanation.found, explanation.events
    threshold = span(found.spikes.threshold_ns / US)
    usual = f", usually {span(found.spikes.usual_ns / US)}" if found.spikes.usual_ns else ""
    facts = {
        "Events": f"{events.total:,} in {explanation.file}{usual}",
        "SMIs from": explanation.method,
        "Start": "",
        "End": "",
    }
    if explanation.facts.kernel is None:
        facts |= {"Machine": explanation.machine or "", "BIOS": "", "Kernel": ""}
    question = f"Did SMIs cause the spikes over {threshold}?"
    if not len(found.reason):
        answer = (
            f"None of {counted(events.total, 'event')} took over {threshold}. The longest took "
            f"{span(events.max_us or 0)}."
        )
        return Headline(question, answer, facts=facts)
    if explanation.machine:
        for name, time_ns in (
            ("First", found.spikes.start_ns.min()),
            ("Last", found.spikes.end_ns.max()),
        ):
            facts[f"{name} spike"] = time_in_words(datetime.fromtimestamp(time_ns // SECOND, UTC))
    return Headline(
        question,
        explanation.verdict or spikes.answer_in_words(found),
        tuple(key_figures(found)),
        spikes.caveat_in_words(found) or spikes.without_in_words(found),
        facts,
    )


def key_figures(found: Attribution) -> Iterator[KeyFigure]:
    for label, name in _FIGURES.items():
        worst_us = found.max_us(label)
        note = "" if worst_us is None else f"the worst took {span(worst_us)}"
        yield KeyFigure(name, f"{found.count(label):,}", note)
    if found.by_chance is None:
        yield KeyFigure("By chance", UNKNOWN)
    else:
        value = number(round(found.by_chance, 2), 2)
        yield KeyFigure("By chance", value, "would overlap an SMI if unrelated")

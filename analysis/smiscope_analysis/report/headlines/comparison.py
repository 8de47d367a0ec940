# SPDX-License-Identifier: MIT
"""This module makes the first screen of a comparison."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from smiscope_analysis.names import capitalised
from smiscope_analysis.report import wording
from smiscope_analysis.report.comparison_wording import (
    conclusion,
    finding_on,
    own_verdict,
    shown_rows,
)
from smiscope_analysis.report.elements import Headline, KeyFigure
from smiscope_analysis.report.first_screen import OUTCOME_WORDS
from smiscope_analysis.report.run_facts import run_facts
from smiscope_analysis.stats.comparison import Comparison
from smiscope_analysis.stats.comparison.difference import Difference, notable
from smiscope_analysis.stats.effects import margin_of
from smiscope_analysis.text import percent, quantity, supported

_OPENINGS = ("Pass: ", "Fail: ", "No verdict: ")
"""The terminal needs these before a reason, while the page has the verdict beside it."""


def comparison_headline(comparison: Comparison, names: Sequence[str]) -> Headline:
    a, b = f"{names[0]} (A)", f"{names[1]} (B)"
    rows = shown_rows(comparison)
    clear = sorted(notable(rows), key=lambda row: row.worsening.value < 0)
    chosen = _most_telling(comparison, [*clear, *rows])
    figures, facts = tuple(_figures(comparison, chosen)), _facts(comparison)
    said = tuple(map(finding_on, chosen))
    if verdict := conclusion(comparison):
        opening = next((text for text in _OPENINGS if verdict.reason.startswith(text)), "")
        shown = replace(verdict, reason=verdict.reason.removeprefix(opening))
        question = f"Is {b} at most {percent(comparison.limit or 0)} worse than {a}?"
        return Headline(question, shown, figures, facts=facts, replaces=(verdict.message, *said))
    worse = sum(row.worsening.value > 0 for row in clear)
    answer = (
        f"B is worse in {worse:,} and better in {len(clear) - worse:,} of {len(rows):,} figures."
    )
    if not clear:
        answer = "No figure clearly differs."
    detail = "No limit was given, so nothing was judged."
    return Headline(f"How does {b} differ from {a}?", answer, figures, detail, facts, replaces=said)


def _most_telling(comparison: Comparison, rows: Sequence[Difference]) -> list[Difference]:
    """Returns the rows that decided the verdict, and then the first of the others."""
    order = {"fail": 0, "unsure": 1}
    known = [row for row in dict.fromkeys(rows) if row.metric.better] or list(dict.fromkeys(rows))
    known.sort(key=lambda row: order.get(comparison.rows[row].outcome or "", 2))
    return known[: 3 if own_verdict(comparison.b) else 4]


def _figures(comparison: Comparison, rows: Sequence[Difference]) -> Iterator[KeyFigure]:
    """Yields B's figure of each row, and B's own verdict."""
    own_a, own_b = own_verdict(comparison.a), own_verdict(comparison.b)
    for row in rows:
        unit = row.metric.shown_unit
        a, b = (quantity(supported(s.value, margin_of(s.points)), unit) for s in (row.a, row.b))
        change = wording.change(row.change, row.scale, unit)[0] if a != b else ""
        yield KeyFigure(capitalised(row.name), b, f"{a} in A, {change}" if change else f"{a} in A")
    if own_b:
        before = f"{OUTCOME_WORDS[own_a.outcome]} in A" if own_a else ""
        yield KeyFigure("B against its own limits", OUTCOME_WORDS[own_b.outcome], before)


def _facts(comparison: Comparison) -> dict[str, str]:
    """Gives each fact once if the runs share it, and otherwise for both."""
    a, b = (run_facts(run) for run in (comparison.a, comparison.b))
    return {
        name: "\n".join(f"{side}: {text}" for side, text in zip("AB", texts, strict=True) if text)
        if texts[0] != texts[1]
        else texts[0]
        for name in {**b, **a}
        for texts in [(a.get(name, ""), b.get(name, ""))]
    }

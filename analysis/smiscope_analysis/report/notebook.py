# SPDX-License-Identifier: MIT
"""This module turns sections into the output of a notebook's cell."""

import io
from collections.abc import Iterator, Sequence
from html import escape

from smiscope_analysis.report import figures
from smiscope_analysis.report.elements import Section
from smiscope_core.model import Notice

Output = dict[str, str | bytes]
"""This is one thing to show, by media type."""

_MAX_ROWS = 40


def outputs(sections: Sequence[Section], notices: Sequence[Notice]) -> Iterator[Output]:
    """Yields the warnings, findings, figures and tables, in that order."""
    for notice in notices:
        yield _text(f"Warning: {notice.message}", "em")
    for section in sections:
        yield from map(_text, section.findings)
    for chart in (chart for section in sections for chart in section.charts):
        png = io.BytesIO()
        figures.save(chart, png)
        yield {"image/png": png.getvalue(), "text/plain": chart.title}
        yield _text(f'{chart.caption} Name: "{chart.name}".', "small")
    for table in (table for section in sections for table in section.tables):
        yield _text(table.title, "strong")
        shown = table.shown()
        html = shown.to_html(index=False, max_rows=_MAX_ROWS, na_rep="")
        yield {"text/html": _without_formulas(html), "text/plain": repr(shown)}
        yield _text(f'{table.caption} Name: "{table.name}".', "small")


def _text(text: str, tag: str = "span") -> Output:
    html = _without_formulas(f"<p><{tag}>{escape(text)}</{tag}></p>")
    return {"text/html": html, "text/plain": text}


def _without_formulas(html: str) -> str:
    """Keeps Jupyter from typesetting what stands between two dollar signs."""
    return f'<div class="mathjax_ignore tex2jax_ignore">{html}</div>'

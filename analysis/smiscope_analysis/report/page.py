# SPDX-License-Identifier: MIT
"""This module writes sections as one self-contained HTML page, with their figures and CSV files."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from smiscope_analysis.report import figures
from smiscope_analysis.report.elements import Chart, Headline, Section
from smiscope_analysis.report.first_screen import banner, split_notices
from smiscope_analysis.report.page_folder import FIGURES, PAGE, replacing
from smiscope_analysis.report.page_tables import MAX_ROWS, parts
from smiscope_core import __version__
from smiscope_core.model import Notice

Rows = pd.DataFrame | Iterator[pd.DataFrame]
"""This is a table, whole or in pieces."""

_OPEN_ROWS = 24
"""A longer table is folded, so that it does not bury what follows."""
_PRINTED_ROWS = 150
"""A longer table that is folded would fill pages of paper, and is not printed."""
_OPEN_CHARTS = 6
_EMBEDDED_BYTES = 50_000
"""The page holds a table's file up to this size, and otherwise only names it."""

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-][0-9][0-9,.]*(e[+-]?[0-9]+)?%?")


def file_stem(name: str) -> str:
    """Makes any text safe as part of a file's name."""
    return re.sub(r"[^a-z0-9_]+", "-", name.lower())[:80].strip("-") or "unnamed"


def with_file_names(
    sections: Mapping[str, Section], taken_tables: Sequence[str]
) -> dict[str, Section]:
    """Names every chart and table as its file will be, and uses no name twice."""
    charts: set[str] = set()
    tables = set(taken_tables)

    def claim(name: str, taken: set[str]) -> str:
        stem, number = file_stem(name), 1
        while stem in taken:
            number += 1
            stem = f"{file_stem(name)}-{number}"
        taken.add(stem)
        return stem

    return {
        topic: replace(
            section,
            charts=tuple(replace(c, name=claim(c.name, charts)) for c in section.charts),
            tables=tuple(replace(t, name=claim(t.name, tables)) for t in section.tables),
        )
        for topic, section in sections.items()
    }


def write_csv(rows: Rows, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        for piece, frame in enumerate([rows] if isinstance(rows, pd.DataFrame) else rows):
            # A time since 1970 needs 16 digits for its microseconds.
            times_of_day = {
                name: frame[name].map("{:.6f}".format, na_action="ignore")
                for name in frame
                if isinstance(name, str) and name.endswith("_unix_s")
            }
            _escape_formulas(frame).assign(**times_of_day).to_csv(
                file, header=not piece, index=False, float_format="%.12g"
            )


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Puts an apostrophe before each text that a spreadsheet would run as a formula."""

    def as_text(cell: Any) -> Any:
        risky = isinstance(cell, str) and _FORMULA.match(cell)
        return f"'{cell}" if risky and not _SIGNED_NUMBER.fullmatch(cell) else cell

    safe = frame.rename(columns=as_text)
    for place, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(place, safe.iloc[:, place].map(as_text).array)
        elif dtype == "float64":  # A long log repeats its values, and pandas formats each anew.
            codes, bits = pd.factorize(safe.iloc[:, place].to_numpy().view("int64"))
            texts = pd.Series(bits.view("float64")).map("{:.12g}".format, na_action="ignore")
            safe.isetitem(place, texts.astype("category").array.take(codes))
    return safe


def write_page(
    folder: Path,
    headline: Headline,
    source: str,
    sections: Sequence[Section],
    notices: Sequence[Notice],
    data: Mapping[str, Rows],
) -> Path:
    """Writes the page. The sections come from `with_file_names`; the notes precede the last.

    `source` says whether the figures are from hardware, emulation, a model or a publication.
    `data` is saved as CSV without being shown.
    """
    shown = banner(headline)
    warnings, notes = split_notices(notices, headline)
    tables = {table.name: table.saved() for section in sections for table in section.tables}
    lead, sections = _without_lead(sections)
    sections = [replace(one, tables=tuple(t for t in one.tables if t.is_shown)) for one in sections]
    on_page = {table.name for section in sections for table in section.tables}
    findings = dict.fromkeys(text for section in sections for text in section.findings)
    said = " ".join((shown.large, *shown.sentences))
    with replacing(folder) as draft:
        for name, frame in {**data, **tables}.items():
            write_csv(frame, draft / f"{name}.csv")
        html = _template().render(
            headline=headline,
            banner=shown,
            source=source,
            lead=lead,
            findings=[
                text for text in findings if text not in said and text not in headline.replaces
            ],
            warnings=warnings,
            notes=notes,
            version=__version__,
            sections=[section for section in sections[:-1] if section.charts or section.tables],
            closing=sections[-1],
            data=list(data),
            unshown=[name for name in tables if name not in on_page],
            image=lambda chart: _image(chart, draft / FIGURES),
            download=lambda name: _download(draft / f"{name}.csv"),
            parts=parts,
            max_rows=MAX_ROWS,
            open_rows=_OPEN_ROWS,
            printed_rows=_PRINTED_ROWS,
            open_charts=_OPEN_CHARTS,
        )
        (draft / PAGE).write_text(html, encoding="utf-8", errors="backslashreplace")
    return folder / PAGE


def _without_lead(sections: Sequence[Section]) -> tuple[Chart | None, list[Section]]:
    """Takes out the first chart of the section that has the headline, or else of the page."""
    heading = next((section for section in sections if section.headline), None)
    owner = next((one for one in (heading, *sections) if one and one.charts), None)
    rest = [replace(one, charts=one.charts[1:]) if one is owner else one for one in sections]
    return owner.charts[0] if owner else None, rest


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("smiscope_analysis", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")


def _image(chart: Chart, folder: Path) -> str:
    png = folder / f"{chart.name}.png"
    figures.save(chart, png, png.with_suffix(".svg"))
    return f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"


def _download(path: Path) -> str | None:
    if path.stat().st_size > _EMBEDDED_BYTES:
        return None
    return f"data:text/csv;base64,{base64.b64encode(path.read_bytes()).decode()}"


def write_model_page(
    folder: Path, headline: Headline, sections: Sequence[Section], data: Mapping[str, pd.DataFrame]
) -> Path:
    """Writes a page on which nothing was measured, as `write_page` does."""
    source = "Model. No figure here is a measurement."
    notices = [notice for section in sections for notice in section.notices]
    return write_page(
        folder,
        replace(headline, question=f"{headline.question} (model)"),
        source,
        sections,
        notices,
        data,
    )

# SPDX-License-Identifier: MIT
"""This module presents a comparison as sentences, tables, figures and a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import page, style, wording
from smiscope_analysis.report.comparison_wording import conclusion, source_findings
from smiscope_analysis.report.elements import Chart, Format, Headline, Section, Table
from smiscope_analysis.report.formats import (
    cell,
    change_numbers,
    change_texts,
    count,
    in_unit,
    unit_columns,
)
from smiscope_analysis.report.page_folder import refuse_links
from smiscope_analysis.report.sections import TOPICS
from smiscope_analysis.report.tails import draw_tails
from smiscope_analysis.stats.comparison import Comparison
from smiscope_analysis.stats.comparison.difference import Difference, notable, size
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.effects import margin_of
from smiscope_analysis.stats.series import headline
from smiscope_analysis.text import listed, span
from smiscope_core.model import SmiscopeError

_CHARTED_ROWS = 14
_TAILS_PER_CHART = 4
_MAX_FINDINGS = 5
_LOOKS = {"worse": (style.VERMILION, "s"), "better": (style.BLUE, "D")}


def shown_rows(comparison: Comparison) -> list[Difference]:
    """Returns the main metrics and others that did not pass, or all if there are no conditions."""
    main = set(headline(comparison.b))
    rows = [
        row
        for row, judgement in comparison.rows.items()
        if row.b.series in main or not row.has_conditions or judgement.outcome in ("fail", "unsure")
    ]
    return rows or list(comparison.rows)


def _numbers(comparison: Comparison, row: Difference) -> dict[str, Any]:
    numbers = {"number_a": row.a.value, "number_b": row.b.value, **unit_columns(row.metric)}
    numbers |= change_numbers(row.a.value, row.b.value, row.change, row.scale)
    numbers |= {"margin_a": margin_of(row.a.points), "margin_b": margin_of(row.b.points)}
    outcome = comparison.rows[row].outcome
    return numbers | ({} if comparison.limit is None else {"Verdict": outcome or ""})


def _table(name: str, title: str, rows: list[dict[str, Any]], caption: str = "") -> Table:
    """Makes a table of rows that have their names and then their `_numbers`."""
    names = (heading for heading in ("Workload", "Metric", "Condition") if heading in rows[0])
    formats: dict[str, Format | None] = {
        **dict.fromkeys(names),
        "A": in_unit("number_a", "margin_a"),
        "B": in_unit("number_b", "margin_b"),
        "Change": lambda row: change_texts(row)[0],
        "95% interval": lambda row: change_texts(row)[1],
    }
    if "Verdict" in rows[0]:
        formats["Verdict"] = None
    return Table(name, title, pd.DataFrame(rows), caption, folded=False, formats=formats)


def brief(comparison: Comparison) -> list[Table]:
    """Returns the tables that the terminal shows."""
    groups = defaultdict(list)
    for row in shown_rows(comparison):
        better = f" ({row.metric.better} is better)" if row.metric.better else ""
        if row.has_conditions:
            heading = f"{row.subject}: {row.b.series.title}{better}"
            first = {"Condition": row.condition}
        else:
            heading, first = row.subject, {"Metric": row.b.series.title}
        groups[heading].append(first | _numbers(comparison, row))
    tables = [_table("differences", title, rows) for title, rows in groups.items()]
    return [*tables, *_facts_section(comparison).tables]


def _findings(comparison: Comparison) -> Iterator[str]:
    if verdict := conclusion(comparison):
        yield verdict.message
    yield from source_findings(comparison)
    clear = notable(shown_rows(comparison))
    for row in clear[:_MAX_FINDINGS]:
        yield f"B is {wording.direction(row)} in {row.name}: {wording.difference_in_words(row)}."
    if not clear and any(row.change.known for row in comparison.rows):
        yield "No main metric differs beyond its interval and by 0.1% or more."
    if names := list(dict.fromkeys(comparison.facts["fact"])):
        yield f"The machines differ in {listed(names, 8)}."


def _source(comparison: Comparison) -> str:
    a, b = comparison.a.source(), comparison.b.source()
    return a if a == b else f"A: {a}; B: {b}"


def draw_ratios(rows: Sequence[Difference], xlabel: str, ax: Axes) -> None:
    """Draws each difference as a ratio with its confidence interval."""
    names = []
    for place, row in enumerate(rows):
        condition = f", {row.condition}" if row.has_conditions else ""
        names.append(style.plain(f"{row.subject}, {row.b.series.title}{condition}", 44))
        label = wording.direction(row) if notable([row]) else "no clear change"
        color, marker = _LOOKS.get(label, (style.GREY, "o"))
        ax.plot(row.change.value, place, marker, color=color, label=label)
        ax.hlines(place, row.change.low, row.change.high, color=color)
    ratios = [1, *(row.change.value for row in rows)]
    margin = max((max(ratios) / min(ratios)) ** 0.25, 1.02)
    ax.axvline(1, color=style.BLACK, linewidth=0.8)
    ax.set(xlabel=xlabel, ylim=(len(rows) - 0.5, -0.5))
    if max(ratios) > 10 * min(ratios):
        ax.set_xscale("log")
    ax.set_xlim(min(ratios) / margin, max(ratios) * margin)
    ax.set_yticks(range(len(rows)), names, fontsize=8)
    style.legend_below(ax)


def _ratio_charts(comparison: Comparison) -> Iterator[Chart]:
    rows = [row for row in shown_rows(comparison) if row.scale == "ratio" and row.metric.better]
    largest = set(sorted(rows, key=size)[-_CHARTED_ROWS:])
    which = f"The {_CHARTED_ROWS} largest changes" if len(rows) > _CHARTED_ROWS else "Each change"
    if rows:
        yield Chart(
            "differences",
            "B against A",
            f"{which}, with the 95% interval where both runs have several trials.",
            _source(comparison),
            partial(draw_ratios, [row for row in rows if row in largest], "B / A (ratio)"),
        )


def _tail_charts(comparison: Comparison) -> Iterator[Chart]:
    runs = {"A": comparison.a, "B": comparison.b}
    for topic in TOPICS:
        if not topic.tails or any(run.manifest.kind not in topic.kinds for run in runs.values()):
            continue
        try:
            sides = {letter: topic.tails(run) for letter, run in runs.items()}
        except SmiscopeError:
            continue  # The run's own report warns of the damaged file.
        keys = list({**sides["A"], **sides["B"]}) if all(sides.values()) else []
        for start in range(0, len(keys), _TAILS_PER_CHART):
            yield Chart(
                f"tails-{topic.name}",
                f"Tails of A and B: {topic.name}",
                "The share of samples at or above each time. A is dashed and B solid; a dot "
                "marks each maximum.",
                _source(comparison),
                partial(_draw_overlay, sides, keys[start : start + _TAILS_PER_CHART]),
            )


def _draw_overlay(sides: dict[str, dict[str, Distribution]], keys: list[str], ax: Axes) -> None:
    lines, colors, linestyles = {}, {}, {}
    for number, key in enumerate(keys):
        for side, (letter, tails) in enumerate(sides.items()):
            if key in tails:
                label = f"{letter}: {key}"
                lines[label], linestyles[label] = tails[key], ("--", "-")[side]
                colors[label] = style.color(number if len(keys) > 1 else side)
    draw_tails(ax, lines, "Latency or gap (us)", colors, linestyles)


def _facts_section(comparison: Comparison) -> Section:
    frame = comparison.facts.rename(columns=str.capitalize)
    if len(comparison.pairing.targets) == 1:
        frame = frame.drop(columns="Target")
    tables = (Table("facts", "Facts that differ", frame),) if len(frame) else ()
    return Section("Machines", tables=tables)


def _sources_section(comparison: Comparison) -> Section:
    frame = comparison.sources.rename(columns={"verdict": "Verdict"}).fillna({"Verdict": ""})
    formats: dict[str, Format | None] = {
        **({"target": None} if len(comparison.pairing.targets) > 1 else {}),
        "Source or cause": lambda row: str(row["name"]),
        "Change": lambda row: str(row["change"]),
        **{f"SMIs in {k.upper()}": count(f"count_{k}") for k in "ab"},
        **{f"Median in {k.upper()}": cell(f"p50_us_{k}", span, "") for k in "ab"},
        **{f"Longest in {k.upper()}": cell(f"max_us_{k}", span, "") for k in "ab"},
        **({} if comparison.limit is None else {"Verdict": None}),
    }
    table = Table("sources", "Sources and causes", frame, folded=False, formats=formats)
    return Section("Sources and causes", tables=(table,) if len(frame) else ())


def comparison_sections(comparison: Comparison) -> dict[str, Section]:
    rows = [
        {"Workload": row.subject, "Metric": row.b.series.title}
        | ({"Condition": row.condition} if row.has_conditions else {})
        | _numbers(comparison, row)
        for row in shown_rows(comparison)
    ]
    table = _table("summary", "Main metrics", rows, "differences.csv has them all.")
    charts = tuple(_ratio_charts(comparison))
    parts = {
        "differences": Section("Differences", tuple(_findings(comparison)), charts, (table,)),
        "sources": _sources_section(comparison),
        "tails": Section("Tails", charts=tuple(_tail_charts(comparison))),
        "machines": _facts_section(comparison),
    }
    return page.with_file_names(parts, ["differences"])


def _origin(run: Run) -> str:
    if run.kind == "import":
        return f"imported from {run.manifest.name}"
    return f"a run of {run.manifest.name} on {listed(run.targets, 3)} ({run.source()})"


def write_comparison(comparison: Comparison, folder: Path | None = None) -> Path:
    """Writes the page, by default among B's derived files, and returns it."""
    a, b = comparison.a, comparison.b
    names = [run.store.folder.resolve().name for run in (a, b)]
    if folder is None:
        folder = b.store.report_folder / f"against-{page.file_stem(names[0])}"
        refuse_links(folder.parent, folder)
    subtitle = " ".join(
        f"{letter} is {name}, {_origin(run)}."
        for letter, name, run in zip("AB", names, (a, b), strict=True)
    )
    title = f"SMI comparison: {names[1]} against {names[0]}"
    data = {"differences": comparison.table}
    parts = list(comparison_sections(comparison).values())
    return page.write_page(
        folder,
        Headline(title, conclusion(comparison) or ""),
        subtitle,
        parts,
        comparison.notices,
        data,
    )

# SPDX-License-Identifier: MIT
"""This section shows a run's targets side by side when they are few, or ranks many."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.names import capitalised, in_words
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import effect_tables, style, wording
from smiscope_analysis.report.elements import Chart, Format, Row, Section, Table
from smiscope_analysis.report.formats import change_numbers, change_texts, unit_columns, unit_in
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.comparison.difference import Difference, differences, notable
from smiscope_analysis.stats.series import Series, all_series, headline
from smiscope_analysis.text import counted, listed, percent, quantity, scaled_unit
from smiscope_core.model import Facts

_MAX_FINDINGS = 2
_MAX_CHARTS = 12
_SLEEPS = (
    "An idle tickless CPU sleeps through most SMIs, so its intervals show only those that happen "
    "to meet a wake-up. Judge jitter by a busy workload."
)


def section(run: Run) -> Section | None:
    if len(run.targets) < 2 or not all_series(run):
        return None
    if len(run.targets) >= effect_tables.MANY_TARGETS:
        tables = effect_tables.rankings(run)
        return Section("Targets", tuple(_ends_of_rankings(tables)), tables=tuple(tables))
    by_metric = grouped(headline(run), lambda series: (series.workload, series.metric.name))
    rows = {target: _against_first(run, target) for target in run.targets[1:]}
    charted = [group for group in by_metric.values() if group[0].metric.better and group[0].main]
    findings = [
        _finding(run, target, own)
        for target, own in rows.items()
        if any(row.metric.better for row in own)
    ]
    if any(row.b.series.sleeps for own in rows.values() for row in notable(own)):
        findings.append(_SLEEPS)
    return Section(
        "Targets side by side",
        (*findings, *_differing_facts(run)),
        tuple(map(_chart, charted[:_MAX_CHARTS])),
        (_side_by_side(run, list(by_metric.values()), rows),),
    )


def _ends_of_rankings(tables: list[Table]) -> Iterator[str]:
    for table in tables:
        ranked = table.shown()[table.frame["place"].notna()]
        if len(ranked):
            worst, best = ranked.iloc[0], ranked.iloc[-1]
            yield (
                f"{table.title}: from {worst['Target']} ({worst['Value']}) to {best['Target']} "
                f"({best['Value']}), of {counted(len(ranked), 'target')} measured."
            )


def _differing_facts(run: Run) -> Iterator[str]:
    reached = [run.facts(name) for name in run.targets if name in run.manifest.facts]
    facts = [name for name in Facts.model_fields if len({getattr(f, name) for f in reached}) > 1]
    if facts:
        names = listed([*map(in_words, facts)], 8)
        yield f"The targets differ in {names}; the values are under Setup."


def _against_first(run: Run, target: str) -> list[Difference]:
    main, conditions = set(headline(run)), [(name, name) for name in run.conditions]
    return [
        row
        for workload in run.workloads
        for row in differences(run, run, (run.targets[0], target), (workload, workload), conditions)
        if row.b.series in main
    ]


def _finding(run: Run, target: str, rows: list[Difference]) -> str:
    """Words the clear differences. Those within the tolerance are left to the table."""
    first, bound = run.targets[0], percent(run.tolerance)
    large = [row for row in notable(rows) if abs(row.worsening.value) > run.tolerance]
    if not large:
        return f"{target} against {first}: no main metric clearly differs by more than {bound}."
    named = [
        f"{row.b.series.label} of {row.b.series.workload}{row.under} is "
        f"{wording.direction(row)}, at {wording.difference_in_words(row)}"
        for row in large[:_MAX_FINDINGS]
    ]
    rest = f"No other main metric clearly differs by more than {bound}."
    if large[_MAX_FINDINGS:]:
        rest = f"The table has {len(large) - _MAX_FINDINGS} more past {bound}."
    return f"{target} against {first}: {'; '.join(named)}. {rest}"


def _side_by_side(run: Run, groups: list[list[Series]], rows: dict[str, list[Difference]]) -> Table:
    changes = {(row.b.series, row.b.condition): row for own in rows.values() for row in own}
    lines = []
    for group, condition in ((g, c) for g in groups for c in run.conditions_of(g[0].workload)):
        metric = group[0].metric
        line: dict[str, object] = {"Workload": group[0].workload, "Metric": metric.name}
        line |= {"Condition": run.label(condition), **unit_columns(metric)}
        line |= {f"{target} number": math.nan for target in run.targets}
        for series in (series for series in group if series.points.get(condition)):
            sample = series.sample(series.points[condition].values())
            numbers = {"number": sample.figure(series.scale)}
            if row := changes.get((series, condition)):
                numbers |= change_numbers(row.a.value, row.b.value, row.change, row.scale)
            line |= {f"{series.target} {key}": value for key, value in numbers.items()}
        lines.append(line)
    formats: dict[str, Format | None] = dict.fromkeys(("Workload", "Metric", "Condition"))
    formats |= {target: partial(_cell, target) for target in run.targets}
    caption = f"After each value, its change from {run.targets[0]}, with the 95% interval."
    return Table("targets", "Main metrics by target", pd.DataFrame(lines), caption, False, formats)


def _cell(target: str, row: Row) -> str:
    own = {key.removeprefix(f"{target} "): value for key, value in row.items()}
    text = quantity(own["number"], unit_in(own))
    if pd.isna(own.get("scale")):
        return text
    change, ends = change_texts(own)
    return f"{text}, {change}" + (f" ({ends})" if ends else "")


def _chart(group: list[Series]) -> Chart:
    first = group[0]
    return Chart(
        f"targets-{first.workload}-{first.metric.name}",
        f"{first.workload}: {first.label} by target",
        f"Each mark is one trial. {str(first.metric.better).capitalize()} is better.",
        first.run.source(),
        partial(_draw, group),
    )


def _draw(group: list[Series], ax: Axes) -> None:
    run, metric = group[0].run, group[0].metric
    values = [p.value for series in group for cell in series.points.values() for p in cell.values()]
    conditions = run.conditions_of(group[0].workload)
    size, unit = scaled_unit(max(values, default=0), metric.shown_unit)
    for series, shift in zip(group, np.linspace(-0.4, 0.4, len(group) + 2)[1:], strict=False):
        marks = [
            (point.value / size, conditions.index(condition) + shift)
            for condition, cell in series.points.items()
            for point in cell.values()
        ]
        ax.plot(
            [value for value, _ in marks],
            [place for _, place in marks],
            style.marker(run.targets.index(series.target)),
            color=style.target_color(run, series.target),
            alpha=0.8,
            label=style.plain(series.target),
        )
    labels = [style.plain(run.label(condition), 32) for condition in conditions]
    ax.set_yticks(range(len(labels)), labels)
    ax.set(
        xlabel=style.plain(f"{capitalised(group[0].label)} ({unit})"),
        ylim=(len(labels) - 0.5, -0.5),
    )
    if values and max(values) > 20 * min(values) > 0:
        ax.set_xscale("log")
    style.legend_below(ax)

# SPDX-License-Identifier: MIT
"""Lays out the effects as small tables, for the terminal and the page."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import wording
from smiscope_analysis.report.elements import Format, Row, Table
from smiscope_analysis.report.formats import (
    cell,
    change_numbers,
    change_texts,
    in_unit,
    unit_columns,
)
from smiscope_analysis.stats.effects import Effect, effects_of, net_columns
from smiscope_analysis.stats.series import Series, all_series, headline, leading
from smiscope_analysis.text import listed, number, percent
from smiscope_core.model import BASELINE

MANY_TARGETS = 5
"""From this many on, targets are ranked instead of being shown one by one."""
_BRIEF_METRICS = 10
_BRIEF_LINES = 30


def heading(series: Series) -> str:
    """Returns a heading such as `openssl: throughput (higher is better)`."""
    better = f" ({series.metric.better} is better)" if series.metric.better else ""
    return f"{series.workload}: {series.title}{better}"


def _in_smm(row: Row) -> str:
    text = percent(row["smm_fraction"])
    if not math.isnan(row["peer_smm_fraction"]):
        text += f", peer {percent(row['peer_smm_fraction'])}"
    return f"{text} stalled" if row["stalls"] else text


_FORMATS: Mapping[str, Format | None] = {
    "Condition": None,
    "Value": in_unit("number", "margin"),
    "Change": lambda row: "" if row["Condition"] == BASELINE else change_texts(row)[0],
    "95% interval": lambda row: change_texts(row)[1],
    "SMIs": lambda row: number(row["smi_count"], 3),
    "In SMM": _in_smm,
}
"""These format the rows of `effect_row`."""


def effect_formats(run: Run) -> Mapping[str, Format | None]:
    """Returns the formats for a table of effects. With shams, it shows the net change."""
    if not run.twins:
        return _FORMATS
    return {
        **{heading: _FORMATS[heading] for heading in ("Condition", "Value")},
        "Net change": lambda row: "" if row["Condition"] == BASELINE else _net_texts(row)[0],
        "95% interval": lambda row: _net_texts(row)[1],
        "Generator": None,
        **{heading: _FORMATS[heading] for heading in ("SMIs", "In SMM")},
    }


def _net_texts(row: Row) -> tuple[str, str]:
    if row["masked"]:
        return "hidden", ""
    net = {key.removeprefix("net_"): row[key] for key in row if key.startswith("net_")}
    return change_texts(row if pd.isna(net.get("difference")) else {**row, **net})


def effect_rows(series: Series) -> Iterator[tuple[Effect, dict[str, Any]]]:
    """Yields each condition's effect and row. A sham twin is a column of its real condition."""
    run = series.run
    for effect in filter(None, map(effects_of(series).get, run.conditions_without_twins)):
        share = {"Generator": _generator_share(effect), "masked": effect.is_masked}
        yield effect, effect_row(effect) | (share if run.twins else {})


def _generator_share(effect: Effect) -> str:
    series = effect.series
    if effect.sham and (effect.net or not effect.points):
        return wording.change(effect.sham.change, series.scale, series.metric.shown_unit)[0]
    return "included" if series.run.is_loaded(effect.condition) else ""


def effect_row(effect: Effect) -> dict[str, Any]:
    series, run = effect.series, effect.series.run
    return {
        "Condition": run.label(effect.condition),
        "number": effect.value,
        **unit_columns(series.metric),
        **change_numbers(effect.baseline, effect.value, effect.change, series.scale),
        **net_columns(effect),
        **{key: effect.dose(key) for key in ("smi_count", "smm_fraction", "peer_smm_fraction")},
        "stalls": run.stalls(effect.condition),
        "margin": effect.margin,
    }


def value_table(run: Run, title: str, max_metrics: int | None = None) -> Table:
    """Returns each workload's first metrics, for a run that has only a baseline."""
    frame = pd.DataFrame(
        {
            "Target": series.target,
            "Workload": series.workload,
            "Condition": run.label(effect.condition),
            "Metric": series.title,
            "number": effect.value,
            **unit_columns(series.metric),
            "n": len(effect.points),
            "margin": effect.margin,
        }
        for group in all_series(run).values()
        for series in group[:max_metrics]
        for effect in effects_of(series).values()
    )
    names = ("Target", "Workload", "Condition")
    alike = [name for name in names if frame[name].nunique() == 1]
    formats: dict[str, Format | None] = {name: None for name in names if name not in alike}
    formats |= {"Metric": None, "Value": in_unit("number", "margin")}
    if frame["n"].nunique() > 1:
        formats["Trials"] = cell("n", str)
    rest = sum(len(group) - len(group[:max_metrics]) for group in all_series(run).values())
    caption = f"The page has {rest:,} more." if rest else ""
    return Table("values", title, frame.drop(columns=alike), caption, formats=formats)


def rankings(run: Run) -> list[Table]:
    """Ranks the targets for each workload, worst first, each by its own worst condition."""
    tables = []
    for workload in run.workloads:
        groups = [all_series(run).get((target, workload), []) for target in run.targets]
        lead = leading(series for group in groups for series in group)
        if lead is None:
            continue
        name = lead.metric.name
        own = [series for group in groups for series in group if series.metric.name == name]
        frame = _ranking(run, own, 1 if lead.metric.better == "lower" else -1)
        title = f"Targets by {lead.label} of {workload}, worst first"
        tables.append(Table(f"ranking-{workload}", title, frame, formats=_ranking_formats(run)))
    return tables


def _ranking(run: Run, own: list[Series], sign: int) -> pd.DataFrame:
    def badness(effect: Effect) -> float:
        return sign * effect.value

    known = (
        [e for e in effects_of(series).values() if e.points and not run.is_sham(e.condition)]
        for series in own
    )
    worst = sorted((max(some, key=badness) for some in known if some), key=badness, reverse=True)
    rows = [
        {"Target": effect.series.target, "place": place} | effect_row(effect)
        for place, effect in enumerate(worst, 1)
    ]
    ranked = {row["Target"] for row in rows}
    blank = effect_row(Effect(own[0], "", ())) | {"place": None}
    rows += [{"Target": name} | blank for name in run.targets if name not in ranked]
    return pd.DataFrame(rows).astype({"place": "Int64"})


def _ranking_formats(run: Run) -> dict[str, Format | None]:
    headings = ("Condition", "Value", "Change") if len(run.conditions) > 1 else ("Value",)
    return {
        "Rank": cell("place", str, ""),
        "Target": None,
        **{heading: _FORMATS[heading] for heading in headings},
        "SMIs": lambda row: "" if pd.isna(row["place"]) else number(row["smi_count"], 3),
    }


def brief(run: Run) -> list[Table]:
    """Returns the terminal's tables, which fill about a screen unless there are many workloads."""
    if len(run.targets) >= MANY_TARGETS:
        return rankings(run)
    if not all_series(run) or run.manifest.kind == "import":  # Its findings say it better.
        return []
    if run.manifest.kind != "plan" or len(run.conditions) < 2:
        return [value_table(run, listed(run.workloads), _BRIEF_METRICS)]
    shown = headline(run)
    if len(run.targets) > 1:
        return _across_targets(run, [series for series in shown if series.main])
    if len(shown) * (len(run.conditions_without_twins) + 4) > _BRIEF_LINES:
        shown = [series for series in shown if series.main]
    return [
        Table(
            "effects",
            heading(one),
            pd.DataFrame(row for _, row in effect_rows(one)),
            formats=effect_formats(run),
        )
        for one in shown
    ]


def _across_targets(run: Run, shown: list[Series]) -> list[Table]:
    """Returns a table for each metric, with a column for each target."""
    groups = defaultdict(list)
    for series in shown:
        groups[heading(series)].append(series)
    tables = []
    for title, group in groups.items():
        conditions = run.conditions_of(group[0].workload)
        frame = pd.DataFrame(
            {"Condition": map(run.label, conditions), **unit_columns(group[0].metric)}
        )
        formats: dict[str, Format | None] = {"Condition": None}
        for series in group:
            column = f"{series.target} number"
            own = [effects_of(series).get(c) or Effect(series, c, ()) for c in conditions]
            frame[column] = [effect.value for effect in own]
            frame[f"{series.target} margin"] = [effect.margin for effect in own]
            formats[series.target] = in_unit(column, f"{series.target} margin")
        tables.append(Table("targets", title, frame, formats=formats))
    return tables

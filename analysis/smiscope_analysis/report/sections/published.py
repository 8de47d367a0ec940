# SPDX-License-Identifier: MIT
"""Reports our figures beside the published ones, where a run repeats a published experiment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.tables import published, published_names
from smiscope_analysis.report import effect_tables, style
from smiscope_analysis.report.elements import Chart, Format, Section, Table, formatted
from smiscope_analysis.report.formats import cell, with_interval
from smiscope_analysis.stats.effects import Effect, effects_of
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.series import all_series
from smiscope_analysis.stats.speed import is_speed, speed
from smiscope_core.model import MS

_LIKE_LENGTH = 0.1
"""An SMI's length may differ by this share from the published one."""
_ROWS_PER_CHART = 14
_SHOWN: dict[str, Format | None] = {
    **{name.capitalize(): cell(name, str) for name in ("workload", "condition")},
    "Figure": lambda row: str(row["figure"]).removesuffix(" (%)"),
    "Ours (95% interval)": with_interval("ours", "ours_low", "ours_high", "{:.1f}%".format),
    "Published": cell("published", "{:.1f}%".format),
    "Published in": cell("source", str),
}


@dataclass(frozen=True)
class _Match:
    effect: Effect
    figure: str
    ours: Interval
    theirs: float
    """Both figures are in percent."""
    source: str

    @property
    def subject(self) -> str:
        series = self.effect.series
        return series.run.subject(series.target, series.workload)


def section(run: Run) -> Section | None:
    if len(run.targets) >= effect_tables.MANY_TARGETS:
        return None
    tables = [table for table in map(published, published_names()) if "metric" in table]
    rows = [row for table in tables for row in table.dropna(subset="metric").to_dict("records")]
    matches = list(_matches(run, rows))
    if not matches:
        return None
    caption = (
        "Published figures for the nearest load. They come from other machines, kernels and "
        "programs, so only the size of the effect can be compared."
    )
    charts = [
        Chart(
            "published",
            f"{figure}, ours and published",
            f"Ours with the 95% interval. {caption}",
            f"published; {run.source()}",
            partial(_draw, alike[start : start + _ROWS_PER_CHART]),
        )
        for figure in dict.fromkeys(match.figure for match in matches)
        for alike in [[match for match in matches if match.figure == figure]]
        for start in range(0, len(alike), _ROWS_PER_CHART)
    ]
    frame = pd.DataFrame(map(_row, matches))
    table = Table("published", "Ours and published", frame, caption, view=formatted(frame, _SHOWN))
    return Section("Beside the published figures", charts=tuple(charts), tables=(table,))


def _matches(run: Run, rows: list[dict[Any, Any]]) -> Iterator[_Match]:
    for (_, workload), group in all_series(run).items():
        for condition in run.conditions:
            for row in (row for row in rows if _same_experiment(run, workload, condition, row)):
                relative = row["metric"] in ("speed", "time")
                own = (
                    s
                    for s in group
                    if (is_speed(s) if relative else s.metric.name == row["metric"])
                )
                effect = effects_of(series).get(condition) if (series := next(own, None)) else None
                if effect and not math.isnan(effect.change.value):
                    yield _match(effect, row)


def _match(effect: Effect, row: dict[Any, Any]) -> _Match:
    if row["metric"] not in ("speed", "time"):
        ours = effect.change.mapped(1, effect.baseline)
        return _Match(effect, row["measure"], ours, row["value"], row["source"])
    ratio = row["value"] / row["baseline"]
    theirs = 100 * (ratio if row["metric"] == "speed" else 1 / ratio)
    return _Match(
        effect, "Speed against baseline", speed(effect).mapped(100), theirs, row["source"]
    )


def _same_experiment(run: Run, workload: str, condition: str, row: dict[Any, Any]) -> bool:
    table, ours = run.workload_table(workload), run.condition(condition)
    if table.get("name") != row["workload"] or ours is None or ours.load.pause_ns is None:
        return False
    keys = table | ours.table()
    key, _, wanted = str(row["keys"]).partition("=")
    nodes = 1 + len(run.manifest.peers)
    return (
        (not wanted or str(keys.get(key)) == wanted)
        and ours.on == row["on"]
        and (row["on"] != "all" or nodes == row["nodes"])
        and math.isclose(ours.load.pause_ns / MS, row["smi_ms"], rel_tol=_LIKE_LENGTH)
        and math.isclose(ours.load.rate_hz, row["smis_per_s"], rel_tol=0.01)
    )


def _row(match: _Match) -> dict[str, object]:
    return {
        "workload": match.subject,
        "condition": match.effect.series.run.label(match.effect.condition),
        "figure": f"{match.figure} (%)",
        "ours": match.ours.value,
        "ours_low": match.ours.low,
        "ours_high": match.ours.high,
        "published": match.theirs,
        "source": match.source,
    }


def _draw(matches: list[_Match], ax: Axes) -> None:
    places, ours = range(len(matches)), [match.ours for match in matches]
    ax.plot([one.value for one in ours], places, "o", color=style.BLUE, label="ours")
    ax.plot([match.theirs for match in matches], places, "x", color=style.BLACK, label="published")
    left, right = ax.get_xlim()
    ax.hlines(places, [one.low for one in ours], [one.high for one in ours], color=style.BLUE)
    labels = (f"{m.subject}, {m.effect.series.run.label(m.effect.condition)}" for m in matches)
    ax.set_yticks(places, [style.plain(label, 40) for label in labels], fontsize=8)
    ax.set(xlabel=f"{matches[0].figure} (%)", xlim=(left - 3, right + 3))
    ax.set_ylim(len(matches) - 0.5, -0.5)
    style.legend_below(ax)

# SPDX-License-Identifier: MIT
"""This section shows the deadline misses under each load, and what a run without any proves."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Format, Row, Section, Table, formatted
from smiscope_analysis.report.formats import cell, count
from smiscope_analysis.report.limit_wording import misses_in_words, model_span
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.deadlines import Misses, all_misses
from smiscope_analysis.text import listed, percent, quantity, span
from smiscope_core.model import BASELINE

_CAPTION = (
    "All trials together. Without a miss, the share is a 95% upper bound, which takes a run of "
    "misses as one event."
)
_OF_WORST_PHASE = (
    " The worst phase is a model: the baseline's 99th percentile, with a pause that begins at the "
    "release."
)
_TITLES = {
    "Workload": "Workload and deadline",
    "Share": "Share missed",
    "In a row": "Most in a row",
    "Worst phase": "Latency at the worst phase",
}
_MAX_FINDINGS = 4


def section(run: Run) -> Section | None:
    groups = grouped(all_misses(run), lambda m: run.subject(m.series.target, m.series.workload))
    if not groups:
        return None
    rows = [_row(run, subject, misses) for subject, some in groups.items() for misses in some]
    formats: dict[str, Format | None] = {
        "Workload": None,
        "Condition": None,
        "Cycles": count("cycles"),
        "Misses": count("misses"),
        "Share": _share,
        "In a row": cell("longest_run", "{:,.0f}".format),
        "Worst phase": cell("worst_phase_us", model_span, ""),
    }
    frame = pd.DataFrame(rows)
    view = formatted(frame, formats).rename(columns=_TITLES)
    if not frame["misses"].any():
        view = view.drop(columns=_TITLES["In a row"])
    caption = _CAPTION + _OF_WORST_PHASE if frame["worst_phase_us"].notna().any() else _CAPTION
    table = Table("deadlines", "Deadline misses", frame, caption, formats=formats, view=view)
    named = list(groups.items())[:_MAX_FINDINGS]
    findings = tuple(f"{subject}: {' '.join(_sentences(some))}" for subject, some in named)
    return Section("Deadlines", findings, tables=(table,), opens=not run.limits)


def _row(run: Run, subject: str, misses: Misses) -> dict[str, Any]:
    return {
        "Workload": f"{subject}, {span(misses.deadline_us)}",
        "Condition": run.label(misses.condition),
        "deadline_us": misses.deadline_us,
        "cycles": misses.cycles,
        "misses": misses.count,
        "miss_share_at_most": misses.share_at_most,
        "longest_run": misses.longest_run,
        "worst_phase_us": misses.worst_us,
    }


def _share(row: Row) -> str:
    if row["misses"]:
        return quantity(100 * row["misses"] / row["cycles"], "%", 2)
    return f"under {percent(row['miss_share_at_most'])}"


def _sentences(some: Sequence[Misses]) -> Iterator[str]:
    clean = [misses for misses in some if not misses.count]
    if len(clean) < len(some):
        worst = max(some, key=lambda misses: misses.count / misses.cycles)
        in_a_row = f", up to {worst.longest_run:,} in a row" if (worst.longest_run or 0) > 1 else ""
        yield f"{_in_words(worst)} under {_names([worst])}{in_a_row}."
    lucky = [m for m in clean if m.worst_us and m.worst_us > m.deadline_us]
    if safe := [misses for misses in clean if misses not in lucky]:
        fewest = _in_words(min(safe, key=lambda misses: misses.cycles))
        each = "each of " if len(safe) > 1 else ""
        under = "Under" if len(clean) < len(some) else "under"
        yield f"{under} {each}{_names(safe)}, {fewest[0].lower()}{fewest[1:]}."
    if lucky:
        yield f"None missed under {_names(lucky)}, but one would at the worst phase (model)."


def _in_words(misses: Misses) -> str:
    return misses_in_words(misses.count, misses.cycles, misses.deadline_us)


def _names(some: Sequence[Misses]) -> str:
    return listed(["the baseline" if m.condition == BASELINE else f'"{m.condition}"' for m in some])

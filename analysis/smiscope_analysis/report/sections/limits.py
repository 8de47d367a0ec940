# SPDX-License-Identifier: MIT
"""This section sets the loads against the plan's limits."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from smiscope_analysis.names import capitalised, in_words
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Chart, Section, Table
from smiscope_analysis.report.first_screen import OUTCOME_WORDS
from smiscope_analysis.report.limit_chart import MAX_BARS, Bar, draw_bars, height_for, worth_drawing
from smiscope_analysis.report.limit_wording import (
    check_in_words,
    limit_in_words,
    remedy,
    value_in_words,
    worst_checks,
)
from smiscope_analysis.report.sections.smis import misses_by_cause
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.limits import LimitResult, checks
from smiscope_analysis.text import counted, listed
from smiscope_core.model import BASELINE, Notice, severity, worst_outcome
from smiscope_core.model.sampling import SMIS_PROBE

_MARKS = {"pass": "", "unsure": " (unsure)", "fail": " (FAIL)"}
_OF_COUNTS = "A count is the mean of a trial."
_OF_UNSURE = "Unsure: the evidence is not enough to show that the limit holds."


def section(run: Run) -> Section | None:
    by_workload = grouped(checks(run), lambda check: check.workload)
    if not by_workload:
        return None
    tables = tuple(_table(run, name, some) for name, some in by_workload.items())
    if run.kind == "budget":  # Its own findings say what these would.
        return Section("Steps", tables=tables)
    findings = tuple(_finding(run, name, some) for name, some in by_workload.items())
    notices = tuple(_unsure_notices(run))
    return Section("Limits", findings, tuple(_chart(run)), tables, notices, opens=True)


def _chart(run: Run) -> Iterator[Chart]:
    """Yields the worst limit's figure under each load, if there are several to compare."""
    worst = worst_checks(run)[0]
    own = [
        check
        for check in checks(run)
        if (check.workload, check.metric, check.side) == (worst.workload, worst.metric, worst.side)
        and not math.isnan(check.value)
    ]
    if len(own) > MAX_BARS:
        own.sort(key=lambda check: (-severity(check.verdict), -check.value))
    bars = [
        Bar(_bar_name(run, check), check.value, value_in_words(check), check.verdict)
        for check in own
    ]
    if worth_drawing(bars):
        what = capitalised(in_words(worst.metric))
        caption = f"It must be {limit_in_words(worst)}."
        caption += f" {_OF_COUNTS}" if worst.unit == "count" else ""
        caption += f" These are {MAX_BARS} of {len(bars):,}, the worst." if bars[MAX_BARS:] else ""
        draw = partial(draw_bars, bars, what, worst.unit or "", worst.limit)
        yield Chart(
            "limits", f"{what} of {worst.workload}", caption, run.source(), draw, height_for(bars)
        )


def _bar_name(run: Run, check: LimitResult) -> str:
    if len(run.conditions) == 1:
        return check.target
    return run.subject(check.target, run.label(check.condition))


def _cells(some: Sequence[LimitResult]) -> dict[tuple[str, str], list[LimitResult]]:
    return grouped(some, lambda check: (check.target, check.condition))


def _table(run: Run, workload: str, some: Sequence[LimitResult]) -> Table:
    """Makes a table with a row for each load, and a column for each limit."""
    cells = _cells(some)
    order = sorted(cells, key=lambda cell: _size(run, cell[1])) if run.kind == "budget" else cells
    frame = pd.DataFrame(
        {
            **({"Target": target} if len(run.targets) > 1 else {}),
            "Condition": run.label(condition),
            **({"Trials": own[0].n} if run.kind == "budget" else {}),
            **{f"{c.metric} {limit_in_words(c)}": _cell(c) for c in own},
            "Verdict": worst_outcome(check.verdict for check in own),
        }
        for target, condition in order
        for own in [cells[target, condition]]
    )
    frame = frame[[*frame.columns.drop("Verdict"), "Verdict"]].fillna("")
    notes = [_OF_COUNTS] if any(check.unit == "count" for check in some) else []
    notes += [_OF_UNSURE] if any(check.verdict == "unsure" for check in some) else []
    title = f"{workload}: loads against limits"
    titles = {
        f"{c.metric} {limit_in_words(c)}": f"{capitalised(in_words(c.metric))}, {limit_in_words(c)}"
        for c in some
    }
    view = frame.assign(Verdict=frame["Verdict"].map(OUTCOME_WORDS)).rename(columns=titles)
    if run.conditions == [BASELINE]:
        title, view = f"{workload} against its limits", view.drop(columns="Condition")
    return Table(f"limits-{workload}", title, frame, " ".join(notes), view=view)


def _cell(check: LimitResult) -> str:
    figure = "no figure" if check.doubt == "no figure" else value_in_words(check)
    return figure + _MARKS[check.verdict]


def _size(run: Run, condition: str) -> tuple[int, int]:
    load = run.load(condition)
    return (load.period_ns or 0, load.longest_ns) if load else (0, 0)


def _place(run: Run, check: LimitResult) -> str:
    condition = "the baseline" if check.condition == BASELINE else f'"{check.condition}"'
    return run.subject(check.target, condition)


def _finding(run: Run, workload: str, some: Sequence[LimitResult]) -> str:
    places = defaultdict(list)
    for own in _cells(some).values():
        places[worst_outcome(check.verdict for check in own)].append(_place(run, own[0]))
    if list(places) == ["pass"]:
        return f"{workload} keeps its limits under {listed(places['pass'])}."
    parts = []
    if failed := [check for check in some if check.verdict == "fail"]:
        first = _first(failed)
        under = f"under {_place(run, first)}, " if len(places["fail"]) > 1 else ""
        parts.append(
            f"It breaks a limit under {listed(places['fail'])}: {under}{check_in_words(first)}."
        )
        parts += causes(run, failed)
    if places["unsure"]:
        parts.append(f"It is not shown to keep its limits under {listed(places['unsure'])}.")
    if places["pass"]:
        parts.append(f"It keeps them under {listed(places['pass'])}.")
    return workload + " ".join(parts).removeprefix("It")


def _first(failed: Sequence[LimitResult]) -> LimitResult:
    return next((check for check in failed if check.condition == BASELINE), failed[0])


def causes(run: Run, failed: Sequence[LimitResult]) -> Iterator[str]:
    """Says what part the machine's own SMIs may have had in a failure."""
    count = sum(max(check.own_smis for check in own) for own in _cells(failed).values())
    past = {one.trial.index: one for check in failed for one in check.past}
    if by_cause := misses_by_cause(run, list(past.values())):
        yield by_cause
    elif count and SMIS_PROBE in run.probes:
        yield f"{counted(count, 'SMI')} of the machine's own fell in the trials that broke it."
    elif count:
        yield (
            f"{counted(count, 'SMI')} of the machine's own, of unknown length, fell in the trials "
            "that broke it, and may be the cause; `smiscope detect` times them."
        )
    if _first(failed).condition == BASELINE and len(run.conditions) > 1:
        yield "The injected pauses are not the cause of that."


def _unsure_notices(run: Run) -> Iterator[Notice]:
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for check in checks(run):
        if check.doubt:
            key = check.workload, check_in_words(check), remedy(check)
            alike[key].append(_place(run, check))
    for (workload, reason, fix), places in alike.items():
        yield Notice("limit-unsure", f"{workload} is unsure under {listed(places)}: {reason}.", fix)

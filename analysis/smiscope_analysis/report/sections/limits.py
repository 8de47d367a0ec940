# SPDX-License-Identifier: MIT
"""This section sets the loads against the plan's limits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Section, Table
from smiscope_analysis.report.limit_wording import (
    check_in_words,
    limit_in_words,
    remedy,
    value_in_words,
)
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.limits import LimitResult, checks
from smiscope_analysis.text import counted, listed
from smiscope_core.model import BASELINE, Notice, worst_outcome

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
    return Section(
        "Limits", findings, tables=tables, notices=tuple(_unsure_notices(run)), opens=True
    )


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
            **{limit_in_words(c): _cell(c) for c in own},
            "Verdict": worst_outcome(check.verdict for check in own),
        }
        for target, condition in order
        for own in [cells[target, condition]]
    )
    frame = frame[[*frame.columns.drop("Verdict"), "Verdict"]].fillna("")
    notes = [_OF_COUNTS] if any(check.unit == "count" for check in some) else []
    notes += [_OF_UNSURE] if any(check.verdict == "unsure" for check in some) else []
    title = f"{workload}: loads against limits"
    return Table(f"limits-{workload}", title, frame, " ".join(notes))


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
        first = next((check for check in failed if check.condition == BASELINE), failed[0])
        under = f"under {_place(run, first)}, " if len(places["fail"]) > 1 else ""
        parts.append(
            f"It breaks a limit under {listed(places['fail'])}: {under}{check_in_words(first)}."
        )
        parts += _own_smis(run, failed, first)
    if places["unsure"]:
        parts.append(f"It is not shown to keep its limits under {listed(places['unsure'])}.")
    if places["pass"]:
        parts.append(f"It keeps them under {listed(places['pass'])}.")
    return workload + " ".join(parts).removeprefix("It")


def _own_smis(run: Run, failed: Sequence[LimitResult], first: LimitResult) -> Iterator[str]:
    """Says what part the machine's own SMIs may have had in a failure."""
    count = sum(max(check.own_smis for check in own) for own in _cells(failed).values())
    if count:
        yield (
            f"{counted(count, 'SMI')} of the machine's own, of unknown length, fell in the trials "
            "that broke it, and may be the cause; `smiscope detect` times them."
        )
    if first.condition == BASELINE and len(run.conditions) > 1:
        yield "The injected pauses are not the cause of that."


def _unsure_notices(run: Run) -> Iterator[Notice]:
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for check in checks(run):
        if check.doubt:
            key = check.workload, check_in_words(check), remedy(check)
            alike[key].append(_place(run, check))
    for (workload, reason, fix), places in alike.items():
        yield Notice("limit-unsure", f"{workload} is unsure under {listed(places)}: {reason}.", fix)

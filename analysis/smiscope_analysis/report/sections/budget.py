# SPDX-License-Identifier: MIT
"""This section shows the longest pause that keeps the limits, against the rate of pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Format, Headline, KeyFigure, Section, Table
from smiscope_analysis.report.formats import cell
from smiscope_analysis.report.limit_wording import check_in_words, misses_in_words, remedy
from smiscope_analysis.report.run_facts import trials_error
from smiscope_analysis.stats.budget import Budget, Step, budgets
from smiscope_analysis.stats.deadlines import all_misses
from smiscope_analysis.text import UNKNOWN, counted, listed, percent, span
from smiscope_core.model import BITS_LIMIT_NS, SECOND, US, Notice, Verdict, judge, worst_verdict

_UNFINISHED = Notice("search-unfinished", "The search is unfinished.", "Go on with --resume.")
_RESULTS = {
    "found": "found",
    "baseline": "not kept without pauses",
    "none": "no pause is short enough",
    "capped": "kept up to the cap",
    "blocked": "no result",
    "unfinished": "unfinished",
}
_FORMATS: dict[str, Format | None] = {
    "Workload": lambda row: str(row["workload"]),
    "Period": cell("period_us", span),
    "Longest kept": cell("longest_ok_us", span, ""),
    "Shortest not kept": cell("shortest_failing_us", lambda us: span(us) if us else "", ""),
    "Share of time": cell("share", percent, ""),
    "Result": lambda row: _RESULTS[row["outcome"]],
}


def budget_row(budget: Budget) -> dict[str, Any]:
    """Returns a budget's fields for JSON and CSV. None stands for unknown."""
    period_us, longest_us = budget.period_ns / US, budget.longest_ok_us
    ended = budget.failing if budget.shortest_failing_us is not None else None
    return {
        "workload": budget.workload,
        "period_us": period_us,
        "longest_ok_us": longest_us,
        "shortest_failing_us": budget.shortest_failing_us,
        "share": longest_us and longest_us / period_us,
        "outcome": budget.outcome,
        "limited_by": ended.obstacle.metric if ended and ended.obstacle else None,
        "steps": sum(step.pause_ns > 0 for step in budget.steps),
    }


def budget_verdict(budget: Budget) -> Verdict:
    """A search passes if it has shown that some pause keeps the limits."""
    if budget.longest_ok_us:
        return judge(proof=f"{budget.workload} bears {span(budget.longest_ok_us)}.")
    step = _last_step(budget)
    if not (step and step.obstacle):
        return judge(blockers=[_UNFINISHED])
    if step.obstacle.verdict == "fail":
        return judge(breach=f"{budget.workload} has no budget: {_why(step)}.")
    text = f"No verdict on {budget.workload}: {_why(step)}."
    return judge(blockers=[Notice("limit-unsure", text, remedy(step.obstacle))])


def section(run: Run) -> Section | None:
    every = budgets(run)
    what = "stall, which is not an SMI," if _stalls(run) else "SMI"
    caption = (
        f"The length that each {what} was asked to last. Both ends were confirmed by repeated "
        "trials. The machine's own SMIs came on top."
    )
    frame = pd.DataFrame(map(budget_row, every))
    title = "The longest pause that keeps the limits"
    table = Table("budget", title, frame, caption, False, _FORMATS)
    drawn = [budget for budget in every if budget.longest_ok_us or budget.shortest_failing_us]
    chart = Chart(
        "budget",
        title,
        "Pauses at or below a mark kept that workload's limits, and those at a cross did not. "
        "Only the marked rates were measured. BITS fails firmware whose SMIs pass 150 us.",
        run.source(),
        partial(_draw, drawn, _stalls(run)),
    )
    findings = tuple(dict.fromkeys(_finding(run, budget) for budget in every))
    notices = tuple(notice for budget in every for notice in _notices(budget))
    charts, headline = (chart,) if drawn else (), _headline(run, every)
    return Section("Budget", findings, charts, (table,), notices, opens=True, headline=headline)


def _headline(run: Run, every: Sequence[Budget]) -> Headline:
    verdict, pause = worst_verdict(map(budget_verdict, every)), "stall" if _stalls(run) else "SMI"
    if verdict.outcome == "pass":
        least = min(every, key=lambda budget: budget.longest_ok_us or 0)
        rate = "at every rate tried" if every[1:] else f"every {span(least.period_ns / US)}"
        who = "Every workload" if run.workloads[1:] else least.workload
        reason = f"{who} keeps its limits with {pause}s of {span(least.longest_ok_us or 0)} {rate}."
        verdict = replace(verdict, reason=reason)
    else:
        worst = (_finding(run, budget) for budget in every if budget_verdict(budget) == verdict)
        verdict = replace(verdict, reason=next(worst, verdict.reason))
    load = f"{listed(run.workloads)}, under injected {pause}s of varying length"
    steps = sum(step.pause_ns > 0 for budget in every for step in budget.steps)
    figures = [_key_figure(run, budget) for budget in every[:4]]
    if len(figures) < 4:
        figures.append(
            KeyFigure("Lengths tried", f"{steps:,}", counted(len(run.finished), "trial"))
        )
    if len(figures) < 4 and not _stalls(run):
        figures.append(
            KeyFigure("Usual firmware limit", span(BITS_LIMIT_NS / US), "BITS, published")
        )
    return Headline(
        f"How long {'a' if _stalls(run) else 'an'} {pause} can {listed(run.workloads, 3)} bear?",
        verdict,
        tuple(figures),
        facts={"Load": load} if steps else {},
        error=trials_error(run),
    )


def _key_figure(run: Run, budget: Budget) -> KeyFigure:
    who = f"{budget.workload}," if run.workloads[1:] else "Budget"
    label = f"{who} every {span(budget.period_ns / US)}"
    if not budget.longest_ok_us:
        value = "none" if budget_verdict(budget).outcome == "fail" else UNKNOWN
        return KeyFigure(label, value, _RESULTS[budget.outcome])
    failing_us = budget.shortest_failing_us
    note = f"{span(failing_us)} is too long" if failing_us else "longer ones were not tried"
    return KeyFigure(label, span(budget.longest_ok_us), note)


def _stalls(run: Run) -> bool:
    return run.manifest.search is not None and run.manifest.search.generator == "stall"


def _last_step(budget: Budget) -> Step | None:
    """Returns the step that ended the search, if one did."""
    return budget.blocked or (budget.failing if budget.outcome != "unfinished" else None)


def _why(step: Step | None) -> str:
    return check_in_words(step.obstacle) if step and step.obstacle else ""


def _finding(run: Run, budget: Budget) -> str:
    name, every = budget.workload, f"every {span(budget.period_ns / US)}"
    kept, failing = span(budget.longest_ok_us or 0), span(budget.shortest_failing_us or 0)
    keeps = f"{name} keeps its limits with a pause of {kept} {every}"
    match budget.outcome:
        case "found":
            why = f"{keeps}, but not of {failing}, where {_why(budget.failing)}."
            return f"{why} {_proof(run, budget)} {_against_bits(budget)}".replace("  ", " ").strip()
        case "capped":
            return f"{keeps}, the longest that was allowed. Its real budget may be longer."
        case "none":
            return f"{name} bears not even {failing} {every}: {_why(budget.failing)}."
        case "baseline":
            return f"{name} has no budget: even in the baseline, {_why(budget.failing)}."
        case "blocked":
            return f"The search for {name} stopped without a result: {_why(budget.blocked)}."
        case "unfinished":
            return f"The search for {name} with a pause {every} is unfinished."


def _proof(run: Run, budget: Budget) -> str:
    kept = budget.kept.condition if budget.kept else None
    for misses in all_misses(run):
        if (misses.series.workload, misses.condition) == (budget.workload, kept):
            text = misses_in_words(misses.count, misses.cycles, misses.deadline_us)
            return f"At {span(budget.longest_ok_us or 0)}, {text[0].lower()}{text[1:]}."
    return ""


def _against_bits(budget: Budget) -> str:
    strict = budget.failing is not None and budget.failing.pause_ns <= BITS_LIMIT_NS
    return "Firmware that only meets BITS' 150 us is not good enough." if strict else ""


def _notices(budget: Budget) -> Iterator[Notice]:
    end = _last_step(budget)
    check = end.obstacle if end else None
    if budget.outcome == "unfinished":
        advice = "Repeat its `smiscope budget` command with `--out RUN --resume`."
        yield replace(_UNFINISHED, remedy=advice)
    elif budget.outcome == "capped":
        advice = "Raise `--longest`; past the driver's caps that needs `--allow-heavy`."
        yield Notice(
            "search-at-maximum", "A search reached the longest pause that it was allowed.", advice
        )
    elif check and check.doubt and budget.outcome in ("blocked", "baseline"):
        yield Notice(
            "search-blocked", f"{budget.workload}: {check_in_words(check)}.", remedy(check)
        )
    elif check and budget.outcome in ("found", "none") and _may_be_noise(budget):
        yield Notice(
            "single-breach",
            f'{budget.workload} was past its limit in only 1 of {check.n} trials under "'
            f'{check.condition}". If the pause did not cause that, the budget is longer.',
            "Keep other work off the machine, and search again.",
        )


def _may_be_noise(budget: Budget) -> bool:
    """Tells whether a single trial failed, and not even the worst phase would explain it."""
    failing = budget.failing
    check = failing.obstacle if failing else None
    return bool(check and check.trials_past == 1 and not check.explained)


def _draw(some: Sequence[Budget], stalls: bool, ax: Axes) -> None:
    for number, name in enumerate(dict.fromkeys(budget.workload for budget in some)):
        own = sorted((b for b in some if b.workload == name), key=lambda b: -b.period_ns)
        color = style.color(number)
        kept = [(SECOND / b.period_ns, b.longest_ok_us) for b in own if b.longest_ok_us]
        failing = [
            (SECOND / b.period_ns, b.shortest_failing_us) for b in own if b.shortest_failing_us
        ]
        if kept:
            label = f"{style.plain(name)}: longest kept"
            ax.plot(*zip(*kept, strict=True), marker=style.marker(number), color=color, label=label)
        if failing:
            ax.plot(*zip(*failing, strict=True), "x", color=color, markersize=8, label="not kept")
        for budget in (budget for budget in own if budget.longest_ok_us):
            at = SECOND / budget.period_ns, budget.longest_ok_us or 0
            text = f"at least {span(at[1])}" if budget.outcome == "capped" else span(at[1])
            ax.annotate(text, at, (0, -14), textcoords="offset points", ha="center", color=color)
    bits = "BITS' limit, 150 us (published)"
    ax.axhline(BITS_LIMIT_NS / US, color=style.GREY, linestyle="--", label=bits)
    rates = [SECOND / budget.period_ns for budget in some]
    ends = [BITS_LIMIT_NS / US, *(b.longest_ok_us or b.shortest_failing_us or 1 for b in some)]
    ax.set(xscale="log", xlim=(min(rates) / 3, max(rates) * 3))
    ax.set(yscale="log", ylim=(min(ends) / 3, max(ends) * 3))
    ax.set(xlabel=f"{'Stalls' if stalls else 'SMIs'} (per second)", ylabel="Length of each (us)")
    style.legend_below(ax)

# SPDX-License-Identifier: MIT
"""This module makes the first screen of a plan's run: its limits, or else what the SMIs cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from smiscope_analysis.names import capitalised, in_words
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import limits_of
from smiscope_analysis.report import wording
from smiscope_analysis.report.elements import Headline, KeyFigure
from smiscope_analysis.report.limit_wording import (
    is_mean_count,
    limit_in_words,
    limits_verdict,
    value_in_words,
    worst_checks,
)
from smiscope_analysis.report.run_facts import machine_in_words, trials_error
from smiscope_analysis.report.sections import limits as report_limits
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.effects import Effect, effects_of, loaded_effects
from smiscope_analysis.stats.idle import main_state
from smiscope_analysis.stats.limits import checks
from smiscope_analysis.stats.power import subjects
from smiscope_analysis.stats.series import Series, all_series, leading
from smiscope_analysis.stats.speed import is_speed
from smiscope_analysis.stats.trials import measured
from smiscope_analysis.text import UNKNOWN, duration, listed, percent, quantity, supported
from smiscope_core.model import BASELINE, worst_outcome

_NOT_OF_SPEED = frozenset(
    {
        "catch-ups-unknown",
        "closed-loop",
        "phase-locked",
        "probe-hits-skipped",
        "tick-trace-cut-short",
    }
)


def headline(run: Run) -> Headline:
    if limits_of(run):
        found = _of_limits(run)
    elif effects := _lead_effects(run):
        found = _of_effects(run, effects)
    else:
        found = _of_values(run)
    return replace(found, error=trials_error(run))


def _subject(workloads: Sequence[str]) -> str:
    return listed(workloads) if len(workloads) <= 2 else f"these {len(workloads)} workloads"


def _pauses(run: Run) -> str:
    stalls = [run.stalls(name) for name in run.conditions if run.is_loaded(name)]
    return "SMIs" if not any(stalls) else "stalls" if all(stalls) else "SMIs and stalls"


def _of_limits(run: Run) -> Headline:
    names = list(dict.fromkeys(str(limit.workload) for limit in limits_of(run)))
    verb, their = ("Do", "their") if len(names) > 1 else ("Does", "its")
    where = f"under injected {_pauses(run)}"
    if not any(map(run.is_loaded, run.conditions)):
        where = f"on {machine_in_words(run)}"
    figures = [
        KeyFigure(
            capitalised(in_words(check.metric)) + (f" of {check.workload}" if names[1:] else ""),
            UNKNOWN if math.isnan(check.value) else value_in_words(check),
            f"{'a trial; ' if is_mean_count(check) else ''}limit: {limit_in_words(check)}",
        )
        for check in worst_checks(run)[:2]
    ]
    cases = grouped(checks(run), lambda check: (check.target, check.condition))
    if len(cases) > 1:
        outcomes = [worst_outcome(check.verdict for check in own) for own in cases.values()]
        kind = (
            "Machines" if len(run.conditions) == 1 else "Cases" if run.targets[1:] else "Conditions"
        )
        rest = f"{outcomes.count('fail'):,} failed, {outcomes.count('unsure'):,} without a verdict"
        passed = f"{outcomes.count('pass'):,} of {len(cases):,}"
        figures.append(KeyFigure(f"{kind} that passed", passed, rest))
    question = f"{verb} {_subject(names)} keep {their} limits {where}?"
    failed = [check for check in checks(run) if check.verdict == "fail"]
    section = report_limits.section(run) if len(names) == 1 else None
    return Headline(
        question,
        limits_verdict(run),
        (*figures, *_totals(run))[:4],
        " ".join(report_limits.causes(run, failed)) if failed else "",
        replaces=section.findings if section else (),
    )


def _totals(run: Run) -> Iterator[KeyFigure]:
    """Yields the SMIs in all timed windows together, and how long those were."""
    doses = [one.dose for one in measured(run) if one.readings]
    if not doses:
        return
    if any(dose.smi_count is None for dose in doses):
        yield KeyFigure("SMIs", UNKNOWN, "not every trial had a count")
    else:
        total, own = sum(d.smi_count or 0 for d in doses), [dose.own_smis for dose in doses]
        whose = "" if None in own or not total else f"{sum(filter(None, own)):,} not injected"
        yield KeyFigure("SMIs", f"{total:,}", whose)
    if seconds := sum(dose.elapsed_s or 0 for dose in doses):
        trials = f"in {len(doses):,} trials" if doses[1:] else ""
        yield KeyFigure("Measured for", duration(seconds), trials)


def _leads(run: Run) -> list[Series]:
    leads = (leading(group) for group in all_series(run).values())
    return [series for series in leads if series and not series.sleeps]


def _lead_effects(run: Run) -> list[Effect]:
    """Returns the effects on speed or, if none was measured, on the other leading metrics."""
    leads = _leads(run) or filter(None, map(main_state, subjects(run)))
    effects = [e for series in leads for e in loaded_effects(series) if not e.is_masked]
    return [effect for effect in effects if is_speed(effect.series)] or effects


def _harm(effect: Effect) -> tuple[bool, float]:
    """Orders effects by whether they are clearly for the worse, and then by their size."""
    series, change = effect.series, effect.change
    sign, neutral = 1 if series.metric.better == "lower" else -1, float(series.scale == "ratio")
    size = math.log(change.value) if neutral else change.value / (abs(effect.baseline) or 1e-9)
    return sign * size > 0 and not change.low <= neutral <= change.high, sign * size


def _of_effects(run: Run, effects: Sequence[Effect]) -> Headline:
    worst = max(effects, key=_harm)
    series, unit = worst.series, worst.series.metric.shown_unit
    before, after = (
        quantity(supported(v, worst.margin), unit) for v in (worst.baseline, worst.value)
    )
    change, ends = wording.change(worst.change, series.scale, unit)
    label = capitalised(series.label)
    what = f"the {series.label} of {run.subject(series.target, series.workload)}"
    load = run.describe(worst.condition)
    if _harm(worst)[0]:
        verb = "rose" if worst.value > worst.baseline else "fell"
        size = f"to {after}" if change.startswith("x") else f"by {change.lstrip('+-')}"
        answer = f"{capitalised(what)} {verb} {size} under {load}."
        detail = "Of the main figures, that is the largest clear change." if effects[1:] else ""
    else:
        answer = "No load clearly made a main figure worse."
        detail = f"The nearest was {what} under {load}."
    if not worst.change.known:
        detail += " It rests on one block of trials, so it may be chance."
    state = "Time stalled" if run.stalls(worst.condition) else "Time in SMM"
    figures = (
        KeyFigure(label, before, "with the sham" if worst.is_net else "without injected pauses"),
        KeyFigure(label, after, f'under "{worst.condition}"'),
        KeyFigure("Change", change, f"95% interval {ends}" if ends else "no interval"),
        KeyFigure(state, percent(worst.paused_share), f'under "{worst.condition}"'),
    )
    workloads = [w for w in run.workloads if run.workload_table(w).get("name") != "idle"]
    subject = _subject(workloads) if workloads else "an idle machine"
    return Headline(
        f"What do {_pauses(run)} cost {subject}?",
        answer,
        figures,
        detail.strip(),
        beside_the_point=_NOT_OF_SPEED if is_speed(series) else frozenset(),
    )


def _of_values(run: Run) -> Headline:
    question = f"How {'do' if run.workloads[1:] else 'does'} {_subject(run.workloads)} run on "
    question += f"{machine_in_words(run)}?"
    every = [*_leads(run), *(series for group in all_series(run).values() for series in group)]
    known = [
        (series, quantity(supported(effect.value, effect.margin), series.metric.shown_unit))
        for series in dict.fromkeys(every)
        if (effect := effects_of(series).get(BASELINE)) and effect.points
    ]
    if not known:
        return Headline(question, "There is no result to show.")
    figures = (
        KeyFigure(capitalised(series.label), text, run.subject(series.target, series.workload))
        for series, text in known[:2]
    )
    first, text = known[0]
    answer = f"The {first.label} of {run.subject(first.target, first.workload)} was {text}."
    detail = "The plan has no limit, so nothing was judged."
    return Headline(question, answer, (*figures, *_totals(run)), detail)

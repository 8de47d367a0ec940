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
from smiscope_analysis.report.run_facts import machine_in_words, trials_error, unfinished
from smiscope_analysis.report.sections import limits as report_limits
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.effects import Effect, effects_of, loaded_effects
from smiscope_analysis.stats.idle import main_state
from smiscope_analysis.stats.limits import LimitResult, checks
from smiscope_analysis.stats.power import subjects
from smiscope_analysis.stats.series import Series, all_series, leading
from smiscope_analysis.stats.speed import is_speed
from smiscope_analysis.stats.trials import measured
from smiscope_analysis.text import UNKNOWN, counted, duration, listed, percent, quantity, supported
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
    errors = [trials_error(run)]
    if left := unfinished(run):
        errors.append(f"{left:,} of {counted(len(run.outcomes), 'trial')} did not finish.")
    return replace(found, error=" ".join(filter(None, errors)) or None)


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
    figures = [_limit_figure(run, check, len(names) > 1) for check in worst_checks(run)[:2]]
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


def _limit_figure(run: Run, check: LimitResult, names_workload: bool) -> KeyFigure:
    label = capitalised(in_words(check.metric))
    where = ["a trial"] if is_mean_count(check) else []
    where += [f'under "{check.condition}"'] if run.conditions[1:] else []
    where += [f"on {check.target}"] if run.targets[1:] else []
    return KeyFigure(
        f"{label} of {check.workload}" if names_workload else label,
        UNKNOWN if math.isnan(check.value) else value_in_words(check),
        "; ".join(filter(None, (" ".join(where), f"limit: {limit_in_words(check)}"))),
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
        whose = "" if None in own or not total else f"{sum(filter(None, own)):,} were not injected"
        yield KeyFigure("SMIs", f"{total:,}", whose)
    if seconds := sum(dose.elapsed_s or 0 for dose in doses):
        trials = f"in {len(doses):,} trials" if doses[1:] else ""
        yield KeyFigure("Measured for", duration(seconds), trials)


def _leads(run: Run) -> list[Series]:
    leads = (leading(group) for group in all_series(run).values())
    return [series for series in leads if series and not series.sleeps]


def _lead_effects(run: Run) -> list[Effect]:
    """Returns the effects on each workload's leading metric, or on an idle machine's sleep."""
    leads = _leads(run) or filter(None, map(main_state, subjects(run)))
    return [e for series in leads for e in loaded_effects(series) if not e.is_masked]


def _harm(effect: Effect) -> tuple[bool, bool, float]:
    """Orders effects by whether they are clearly for the worse, are on speed, and are large."""
    series, change = effect.series, effect.change
    sign, neutral = 1 if series.metric.better == "lower" else -1, float(series.scale == "ratio")
    size = math.log(change.value) if neutral else change.value / (abs(effect.baseline) or 1e-9)
    is_clear = sign * size > 0 and not change.low <= neutral <= change.high
    return is_clear, is_speed(series), sign * size


def _is_idle(run: Run, workload: str) -> bool:
    return run.workload_table(workload).get("name") == "idle"


def _in_words(series: Series) -> str:
    run = series.run
    if not _is_idle(run, series.workload):
        return f"the {series.label} of {run.subject(series.target, series.workload)}"
    return f"the {series.label} on {series.target}" if run.targets[1:] else f"the {series.label}"


def _of_effects(run: Run, effects: Sequence[Effect]) -> Headline:
    worst = max(effects, key=_harm)
    series, unit, load = worst.series, worst.series.metric.shown_unit, run.describe(worst.condition)
    before, after = (
        quantity(supported(value, worst.margin), unit) for value in (worst.baseline, worst.value)
    )
    change, ends = wording.change(worst.change, series.scale, unit)
    details = ["That is the worst load for it."] if len(loaded_effects(series)) > 1 else []
    answer = f"No load clearly worsened {_in_words(series)}."
    if _harm(worst)[0]:
        verb = "rose" if worst.value > worst.baseline else "fell"
        size = f"to {after}" if change.startswith("x") else f"by {change.lstrip('+-')}"
        answer = f"{capitalised(_in_words(series))} {verb} {size} under {load}."
    else:
        details = [f"It was worst under {load}."]
    if not ends:
        details.append("The change rests on one block of trials, so it may be chance.")
    if worst.includes_generator:
        details.append(wording.describe_generator_share(worst))
    details.append("The plan has no limit, so nothing was judged.")
    label, under = capitalised(series.label), f'under "{worst.condition}"'
    paused = "Time stalled" if run.stalls(worst.condition) else "Time in SMM"
    figures = (
        KeyFigure(label, before, "with the sham" if worst.is_net else "without injected pauses"),
        KeyFigure(label, after, under),
        KeyFigure("Change", change, f"95% interval {ends}" if ends else "no interval"),
        KeyFigure(paused, percent(worst.paused_share), under),
    )
    busy = [workload for workload in run.workloads if not _is_idle(run, workload)]
    return Headline(
        f"What do {_pauses(run)} cost {_subject(busy) if busy else 'an idle machine'}?",
        answer,
        figures,
        " ".join(details),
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
    answer = f"{capitalised(_in_words(first))} was {text}."
    detail = "The plan has no limit, so nothing was judged."
    return Headline(question, answer, (*figures, *_totals(run)), detail)

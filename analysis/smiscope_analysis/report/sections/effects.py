# SPDX-License-Identifier: MIT
"""Reports what each load did to each workload, and the heaviest load that it tolerates."""

import math
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import effect_tables, wording
from smiscope_analysis.report.elements import Section, Table
from smiscope_analysis.stats.effects import Effect, loaded_effects
from smiscope_analysis.stats.series import Series, all_series, headline, leading
from smiscope_analysis.stats.tolerance import (
    effects_on_all_metrics,
    heaviest_within,
    is_noisy,
    is_past,
    is_phase_locked,
    limiting_effect,
    loss,
    on_modelled_link,
    sham_is_past,
)
from smiscope_analysis.text import listed, percent
from smiscope_core.model import Notice
from smiscope_workloads.deadlines import MISSES

_CAPTION = (
    "Each condition against the baseline of the same blocks. SMIs is the mean count in a trial's "
    "timed window, and Time in SMM the share of that window which the injected pauses took."
)
_SHAM_CAPTION = (
    " Generator is the change under the condition's sham, which runs the generator without its "
    "pauses. The net change is the one from that sham or, without one, from the baseline."
)
_MODELLED = "The modelled link sets the speed, so it cannot show which load is tolerable."


def section(run: Run) -> Section | None:
    if not all_series(run):
        return None
    if len(run.conditions) < 2:
        return Section("Results", tables=(effect_tables.value_table(run, "Values"),))
    leads = [leading(group) for group in all_series(run).values()]
    reported = [
        series for series in leads if series and loaded_effects(series) and not series.sleeps
    ]
    groups = ([series for series in reported if series.workload == name] for name in run.workloads)
    findings = (
        _finding(group[0]) if len(group) == 1 else _joint_finding(group)
        for group in groups
        if group and len(run.targets) < effect_tables.MANY_TARGETS
    )
    every = headline(run)
    main = [series for series in every if series.main or series in leads]
    others = [series for series in every if series not in main]
    formats = {
        "Workload": None,
        "Metric": None,
        **effect_tables.effect_formats(run),
        "Trials": None,
    }
    caption = _CAPTION + _SHAM_CAPTION if run.twins else _CAPTION
    # With several targets, their own section has the table to read first.
    tables = (
        Table(
            "summary", "Main metrics", _summary(run, main), caption, len(run.targets) > 1, formats
        ),
        Table(
            "other-metrics",
            "Other metrics",
            _summary(run, others),
            "",
            True,
            formats,
        ),
    )
    filled = tuple(table for table in tables if len(table.frame))
    notices = (*_noise_notices(run, reported), *_closed_loop_notices(run))
    return Section("Effects", tuple(findings), tables=filled, notices=notices)


def _noise_notices(run: Run, reported: list[Series]) -> tuple[Notice, ...]:
    names = [run.subject(s.target, s.workload) for s in reported if is_noisy(s)]
    text = f"The trials of {listed(names)} vary so much that only very large effects show."
    remedy = "Keep other work off the machine, and run more blocks or longer trials."
    return (Notice("noisy-trials", text, remedy),) if names else ()


def _summary(run: Run, shown: list[Series]) -> pd.DataFrame:
    rows = [
        {
            "Workload": run.subject(series.target, series.workload),
            "Metric": series.title,
            **row,
            "Trials": len(effect.points),
        }
        for series in shown
        for effect, row in effect_tables.effect_rows(series)
    ]
    return pd.DataFrame(rows)


def _named(effect: Effect) -> str:
    run = effect.series.run
    state = "stalled" if run.stalls(effect.condition) else "in SMM"
    share = effect.paused_share
    dose = "" if math.isnan(share) else f"; {percent(share)} of the time {state}"
    return f'"{effect.condition}" ({run.describe(effect.condition)}{dose})'


def _worst(effects: list[Effect]) -> Effect:
    sign = 1 if effects[0].series.metric.better == "lower" else -1
    return max(effects, key=lambda effect: sign * effect.change.value)


def _joint_finding(group: list[Series]) -> str:
    """Describes one workload on several targets. The table has the intervals."""
    first = group[0]
    worst = _worst([effect for series in group for effect in loaded_effects(series)])
    changes = [
        f"{wording.change(effect.change, series.scale, series.metric.shown_unit)[0]} "
        f"on {series.target}"
        for series in group
        for effect in loaded_effects(series)
        if effect.condition == worst.condition
    ]
    tolerated: dict[str, list[str]] = defaultdict(list)
    for series in group:
        best = heaviest_within(loaded_effects(series), first.run.tolerance)
        load = best and f'"{best.condition}" ({first.run.describe(best.condition)})'
        tolerated[load or "none"].append(series.target)
    loads = [
        f"{load} on {'every target' if len(tolerated) == 1 else listed(targets)}"
        for load, targets in tolerated.items()
    ]
    within = f"every metric within {_bound(first)} of the baseline"
    verdict = f"The heaviest tested load that keeps {within} is {'; '.join(loads)}."
    if all(map(on_modelled_link, group)):
        verdict = _MODELLED
    elif list(tolerated) == ["none"]:
        verdict = f"No tested load clearly keeps {within} on any target."
    net = ", net of the sham" if worst.is_net else ""
    caveat = wording.describe_generator_share(worst) if worst.includes_generator else ""
    change = (
        f"{first.workload}: under the worst load, {_named(worst)}, {first.label} changed by "
        f"{listed(changes)}{net}."
    )
    return " ".join(filter(None, (change, caveat, verdict)))


def _bound(series: Series) -> str:
    bound = percent(series.run.tolerance)
    return bound.replace("%", " points") if series.metric.unit == "%" else bound


def _finding(series: Series) -> str:
    loaded = loaded_effects(series)
    worst = _worst(loaded)
    subject = series.run.subject(series.target, series.workload)
    change = (
        f"{subject}: {series.label} {wording.effect_in_words(worst)} under "
        f"{'the worst load, ' if len(loaded) > 1 else ''}{_named(worst)}."
    )
    tolerated = _tolerance_finding(series, loaded)
    if series.metric.name == MISSES and len(loaded) > 1 and tolerated:
        return f"{subject}: {tolerated}"  # The section on deadlines gives the misses themselves.
    sentences = change, wording.describe_generator_share(worst), tolerated
    return " ".join(filter(None, sentences))


def _tolerance_finding(series: Series, loaded: list[Effect]) -> str:
    tolerance, bound = series.run.tolerance, _bound(series)
    dosed = sorted((e for e in loaded if e.paused_share > 0), key=lambda e: e.paused_share)
    if not dosed:
        return ""
    if on_modelled_link(series):
        return _MODELLED
    best = heaviest_within(dosed, tolerance)
    obstacles = {effect.condition: limiting_effect(effect, tolerance) for effect in dosed}
    lucky = [f'"{e.condition}"' for e in dosed if is_phase_locked(e) and not obstacles[e.condition]]
    locked = ""
    if lucky:
        locked = (
            f" {listed(lucky)} may have passed only by locking in phase with the workload, and "
            "cannot be relied on."
        )
    if best is None:
        return locked.strip() or _none_within(series, list(filter(None, obstacles.values())))
    if len(dosed) == 1:
        return f"That is within the tolerance of {bound}, as is every other metric."
    text = f"The heaviest tested load that keeps every metric within {bound} is {_named(best)}."
    lighter = [
        f'"{effect.condition}"'
        for effect in dosed[: dosed.index(best)]
        if any(loss(other).value > tolerance for other in effects_on_all_metrics(effect))
    ]
    if lighter:
        text += f" Lighter loads can still do worse: {listed(lighter)} did."
    return text + locked


def _none_within(series: Series, obstacles: list[Effect]) -> str:
    """`obstacles` has one for each load, the lightest first."""
    tolerance, bound = series.run.tolerance, _bound(series)
    if unclear := [effect for effect in obstacles if not is_past(effect, tolerance)]:
        masked = [effect for effect in unclear if sham_is_past(effect, tolerance)]
        names = listed(list(dict.fromkeys(e.series.label for e in masked or unclear)), 3)
        if masked:
            return (
                f"The generator alone worsens {names} by over {bound}, which may hide what its "
                f"pauses do, so no load is shown to stay within {bound}."
            )
        return f"The trials vary too much in {names} to show that any load stays within {bound}."
    first = obstacles[0]
    other = f"{first.series.label} {wording.effect_in_words(first)}"
    if len(obstacles) == 1:
        if first.series is series:
            return f"That is past the tolerance of {bound}."
        return f"The load is past the tolerance of {bound}: {other}."
    text = f"No tested load keeps every metric within {bound} of the baseline"
    return text + ("." if first.series is series else f': under "{first.condition}", {other}.')


def _closed_loop_notices(run: Run) -> Iterator[Notice]:
    hidden = [s.workload for g in all_series(run).values() for s in g if s.metric.closed_loop]
    if hidden:
        yield Notice(
            "closed-loop",
            f"The latencies of {listed(list(dict.fromkeys(hidden)))} are closed loop: nothing is "
            "asked during a pause, so each pause delays only what was in flight. Nothing here "
            "says how late work that arrives at a steady rate would be.",
            "For that, use `http` with `rate`, `control`, or your own program's `samples`.",
        )

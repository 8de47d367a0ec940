# SPDX-License-Identifier: MIT
"""This module words limits, deadline misses, and the reasons why a limit has no verdict."""

import math

from smiscope_analysis.names import in_words
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.effects import margin_of
from smiscope_analysis.stats.intervals import share_at_most
from smiscope_analysis.stats.limits import Doubt, LimitResult, checks
from smiscope_analysis.stats.turns import TURNS_REMEDY
from smiscope_analysis.text import counted, percent, quantity, span, supported
from smiscope_core.model import BASELINE, Notice, Verdict, judge, severity

_REMEDIES: dict[Doubt, str] = {
    "no figure": "See why its trials gave none.",
    "no pause": "Let the workload run for several periods, or shorten the period.",
    "closed loop": "Limit its maximum, or use a workload that works at a fixed rate.",
    "only a bound": "See the trials' own warnings.",
    "unsure events": "See the trials' own warnings, or run longer trials.",
    "wide interval": "Run longer trials.",
    "one trial": "Run three blocks or more.",
    "worst phase": "Count it as broken: the trials did not meet that phase, but your machine will.",
    "part of a trace": "Run more blocks or longer trials, or set `offset` before those pauses.",
    "trials missing": "Finish or repeat the run.",
    "few samples": "Run more blocks or longer trials.",
    "trials vary": "Run more blocks or longer trials.",
    "cpus take turns": TURNS_REMEDY,
}


def limits_verdict(run: Run) -> Verdict:
    """Returns one verdict on all of a run's limits, which names the first that does not hold."""

    def describe(some: list[LimitResult], opening: str) -> str:
        first = some[0]
        where = run.subject(first.target, first.workload)
        if run.conditions != [BASELINE]:
            where += f' under "{first.condition}"'
        more = f" That is the first of {len(some):,}." if len(some) > 1 else ""
        return f"{opening} {where}: {check_in_words(first)}.{more}"

    broken, unsure = (
        [c for c in checks(run) if c.verdict == outcome] for outcome in ("fail", "unsure")
    )
    return judge(
        breach=describe(broken, "Limit broken by") if broken else None,
        blockers=[
            Notice("limit-unsure", describe(unsure, "No verdict on"), remedy(c)) for c in unsure[:1]
        ],
        proof="Every limit was shown to hold." if checks(run) else None,
    )


def worst_checks(run: Run) -> list[LimitResult]:
    """Returns each limit's worst result, with the broken limits first."""

    def badness(check: LimitResult) -> tuple[int, float]:
        value = check.value if check.side == "max" else -check.value
        return severity(check.verdict), -math.inf if math.isnan(value) else value

    by_limit = grouped(checks(run), lambda check: (check.workload, check.metric, check.side))
    worst = (max(own, key=badness) for own in by_limit.values())
    return sorted(worst, key=lambda check: -severity(check.verdict))


def remedy(check: LimitResult) -> str:
    """Says what would settle an unsure check."""
    if check.doubt == "data missing" and check.shortfall:
        return check.shortfall.remedy or "Measure again."
    return _REMEDIES[check.doubt] if check.doubt else ""


def limit_in_words(check: LimitResult) -> str:
    """Returns a text like `at most 5 ms`."""
    side = "at most" if check.side == "max" else "at least"
    return f"{side} {quantity(check.limit, check.unit or '', 6)}"


def value_in_words(check: LimitResult) -> str:
    """Formats the value with the digits that the trials support, or that tell it from the limit."""
    unit, limit = check.unit or "", quantity(check.limit, check.unit or "", 6)
    points = check.series.points.get(check.condition, {}) if check.series else {}
    rounded = supported(check.value, margin_of(points.values()))
    if check.is_past(rounded) != check.is_past(check.value) or rounded == check.limit:
        rounded = check.value
    text = quantity(rounded, unit)
    return quantity(check.value, unit, 8) if text == limit else text


def is_mean_count(check: LimitResult) -> bool:
    is_mean = check.series is not None and check.series.metric.statistic == "mean"
    return check.unit == "count" and check.n > 1 and is_mean


def check_in_words(check: LimitResult) -> str:
    """Says why a limit did not pass, as in `the mean latency was 20 ms, against at most 5 ms`."""
    name, value = f"the {in_words(check.metric)}", value_in_words(check)
    against = limit_in_words(check)
    each = " a trial" if is_mean_count(check) else ""
    if check.doubt is None and not check.is_past(check.value):
        worst = quantity(check.worst_trial, check.unit or "", 6)
        some = f"{check.trials_past} of {check.n} trials"
        return f"{name} was past its limit in {some}, at worst {worst}, against {against}"
    if check.doubt is None:
        return f"{name} was {value}{each}, against {against}"
    lacking = check.shortfall.text.removesuffix(".") if check.shortfall else ""
    reasons: dict[Doubt, str] = {
        "no figure": f"no trial gave {name}",
        "no pause": "no pause fell inside a trial",
        "closed loop": f"{name} is closed loop, and so hides most of each pause",
        "only a bound": f"{name} is known only as a bound",
        "unsure events": f"{name} was {value}{each}, but the misses of unknown cause could take it "
        f"past its limit of {against}",
        "wide interval": f"{name} was about {value}, and is not known well enough to show it "
        f"{against}",
        "data missing": lacking[:1].lower() + lacking[1:],
        "one trial": f"{name} was {value}, but one trial cannot show how much it varies",
        "worst phase": f"at the worst phase a latency would be {model_span(check.worst_phase_us)}"
        f" (model), and {name} past its limit",
        "part of a trace": "no trial met the trace's longest pause",
        "trials missing": f"some trials did not give {name}",
        "few samples": f"there are too few samples to show {name} {against}",
        "trials vary": f"{name} was {value}, but the trials vary too much to show it {against}",
        "cpus take turns": f"{name} was {value}, against {against}, but the emulated CPUs take "
        "turns, which may account for the excess",
    }
    return reasons[check.doubt]


def model_span(time_us: float) -> str:
    return quantity(time_us, "us", 3) if time_us != math.inf else "without end"


def misses_in_words(count: int, among: int, deadline_us: float, noun: str = "cycle") -> str:
    """Words a count of misses. A count of zero comes with the bound that it proves."""
    text = f"of {counted(among, noun)} missed the deadline of {span(deadline_us)}"
    if count:
        return f"{count:,} {text} ({quantity(100 * count / among, '%', 2)})"
    bound = percent(share_at_most(0, among))
    shown = f"under {bound} begin a run of misses (95% confidence)"
    return f"None {text}, which shows only that {shown}"

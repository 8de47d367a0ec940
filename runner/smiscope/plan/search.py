# SPDX-License-Identifier: MIT
"""Adapts a plan for `budget`, and defines the pauses that the search may try."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import ValidationError

from smiscope.plan.schema import Plan, with_implied_limits
from smiscope_core.model import (
    SECOND,
    US,
    Condition,
    Facts,
    Periodic,
    Search,
    SmiscopeError,
    format_time,
)
from smiscope_core.model.load import MAX_PAUSE_NS, MAX_SHARE_PERCENT
from smiscope_core.model.records import SearchGenerator
from smiscope_core.model.times import time_in_words
from smiscope_workloads.base import Site

MAX_PERIODS = 12
_DEFAULT_CAPS = 2 * SECOND, 90
"""These are the driver's caps on a pause and on the share in percent, without --allow-heavy."""


def plan_for_search(plan: Plan) -> Plan:
    """Keeps only the workloads that have a limit or a deadline."""
    limits = with_implied_limits(plan).limits
    if not limits:
        raise SmiscopeError(
            f"{plan.name} has no limit to keep. Give a workload a deadline, or add a table such "
            'as [[limits]] with metric = "latency_p99" and max = "5ms".'
        )
    limited = {limit.workload for limit in limits}
    workloads = tuple(workload for workload in plan.workloads if workload.title in limited)
    return replace(plan, workloads=workloads, conditions=(), limits=limits)


def new_search(
    generator: SearchGenerator,
    periods_ns: Sequence[int],
    longest_ns: int | None,
    heavy: bool,
) -> Search:
    if len(set(periods_ns)) > MAX_PERIODS:
        raise SmiscopeError(f"A search takes up to {MAX_PERIODS} periods; give fewer.")
    cap_ns, percent = (MAX_PAUSE_NS, MAX_SHARE_PERCENT) if heavy else _DEFAULT_CAPS
    if longest_ns is not None and not US <= longest_ns <= cap_ns:
        more = "" if heavy else ", or add --allow-heavy"
        raise SmiscopeError(f"Set --longest between 1us and {format_time(cap_ns)}{more}.")
    caps = {ns: min(longest_ns or cap_ns, ns * percent // 100) for ns in periods_ns}
    search = Search(generator=generator, longest_ns=caps)
    for period_ns in caps:
        try:
            step(search, period_ns, US)
        except ValidationError:
            raise SmiscopeError(
                f"--period {format_time(period_ns)} is out of range; set it to 100us or more."
            ) from None
    return search


def step(search: Search, period_ns: int, pause_ns: int) -> Condition:
    load = Periodic.model_validate(
        {
            "generator": search.generator,
            "period": format_time(period_ns),
            "duration": format_time(pause_ns),
        }
    )
    return Condition(f"{time_in_words(pause_ns)} every {time_in_words(period_ns)}", load)


def heaviest_conditions(search: Search) -> tuple[Condition, ...]:
    """Returns the longest pause of each period, which is what the user must authorise."""
    steps = (step(search, *ends) for ends in search.longest_ns.items())
    return tuple(replace(one, name=f"up to {one.name}") for one in steps)


def require_a_pause_in_each_trial(plan: Plan, search: Search, facts: Facts) -> None:
    period_ns = max(search.longest_ns)
    for workload in plan.workloads:
        expected_s = workload.job(Site(facts)).expected_s
        if expected_s and expected_s * SECOND < period_ns:
            raise SmiscopeError(
                f"A trial of {workload.title} lasts {expected_s:g} s, so a pause every "
                f"{time_in_words(period_ns)} may miss it. Lengthen the trial or shorten --period."
            )

# SPDX-License-Identifier: MIT
"""This module words a simulation's inputs and outputs."""

import math
from collections.abc import Callable
from typing import Any

from smiscope_analysis.models.rimm.scenario import Scenario
from smiscope_analysis.stats.intervals import Interval
from smiscope_analysis.stats.rimm import Estimate
from smiscope_analysis.text import counted, number, quantity, span, supported

OUTPUTS = {
    "checks_arrived": ("Checks that arrived", "count"),
    "checks_done": ("Checks done", "count"),
    "tasks_done": ("Tasks done", "count"),
    "bins_done": ("Bins sent", "count"),
    "tasks_per_bin": ("Tasks per Bin", "count"),
    "work_per_bin_us": ("Work per Bin", "us"),
    "least_work_us": ("Least work in a Bin", "us"),
    "most_work_us": ("Most work in a Bin", "us"),
    "filled_percent": ("Share of a Bin filled", "%"),
    "check_time_s": ("Time to finish a Check", "s"),
    "mean_wait_s": ("Mean wait of a finished Task", "s"),
    "longest_wait_s": ("Longest wait of a finished Task", "s"),
    "waiting_tasks": ("Tasks left waiting", "count"),
    "oldest_age_s": ("Age of the oldest", "s"),
    "cumulative_age_s": ("Sum of their ages", "s"),
}
"""These are the outputs' titles and units."""
MAIN = ("tasks_per_bin", "work_per_bin_us", "waiting_tasks", "oldest_age_s", "cumulative_age_s")
"""These are the outputs that the dissertation compares."""

INPUTS = {
    "policy": "Policy",
    "backfill": "Backfilling",
    "aging": "Aging",
    "bin_us": "Bin size (us)",
    "max_tasks": "Most Tasks in a Bin",
    "bins_per_second": "Bins a second",
    "checks_per_second": "Checks a second",
    "checks": "Named Checks",
    "tasks_per_check": "Tasks in a Check",
    "sizes": "Task sizes",
    "task_size_us": "Largest Task (us)",
    "priority": "Priority",
    "max_priority": "Highest random priority",
    "lowest_priority": "New Tasks at the lowest priority",
    "duration_s": "Duration (s)",
    "cpu_frequency_hz": "CPU frequency (Hz)",
}


def input_in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else "" if value is None else f"{value:,.10g}"


def policy_in_words(scenario: Scenario) -> str:
    policy = scenario.scheduling
    switches = {"backfilling": policy.backfill, "aging": policy.aging}
    extras = " and ".join(name for name, is_on in switches.items() if is_on)
    if not policy.by_priority:
        return "first come, first served"
    return f"priority with {extras}" if extras else "priority"


def _formatter(found: Interval, unit: str) -> Callable[[float], str]:
    return lambda value: quantity(supported(value, found.margin), unit)


def mean_in_words(found: Interval, unit: str) -> str:
    return "none" if math.isnan(found.value) else _formatter(found, unit)(found.value)


def interval_in_words(found: Interval, unit: str) -> str:
    ends = map(_formatter(found, unit), (found.low, found.high))
    return " to ".join(ends) if found.known and found.margin else ""


def growth_in_words(estimate: Estimate) -> str:
    needs = (
        f"these Checks need {number(estimate.bins_needed_per_second, 3)} Bins a second, and get "
        f"{input_in_words(float(estimate.scenario.bins_per_second))}"
    )
    if estimate.queue == "grows":
        return (
            f"Model: the queue grows without end: {needs}. Its length and ages therefore depend "
            "on the duration, and the waits leave out the Tasks that were never reached."
        )
    if estimate.queue == "steady":
        return f"Model: the queue keeps up: {needs}."
    return f"Model: the queue is at its limit, and may grow without end: {needs}."


def bins_in_words(estimate: Estimate) -> str:
    texts = {name: mean_in_words(estimate.outputs[name], u) for name, (_, u) in OUTPUTS.items()}
    return (
        f"Model, {policy_in_words(estimate.scenario)}: a Bin of "
        f"{span(estimate.scenario.bin_ns / 1000)} holds {texts['tasks_per_bin']} Tasks and is "
        f"{texts['filled_percent']} full."
    )


def seeds_in_words(estimate: Estimate) -> str:
    duration = quantity(estimate.scenario.duration_ns / 1e9, "s")
    if len(estimate.seeds) == 1:
        return f"One run of {duration}, which gives no interval."
    return f"Means of {counted(len(estimate.seeds), 'run')} of {duration}, with 95% intervals."

# SPDX-License-Identifier: MIT
"""This is one run of the Backend Manager's queue. Sending a Bin takes no time."""

import math
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.models.rimm.scenario import Scenario, arrivals
from smiscope_core.model import SECOND, US
from smiscope_core.rimm.queue import Packed, Queue

_SATURATING_TASKS = 20_000
_BACKLOG_TASKS = 500
_SATURATING_TASKS_PER_CHECK = 20


@dataclass(frozen=True)
class Outputs:
    """These are the outputs of the dissertation's table 9.2. A figure without samples is NaN."""

    checks_arrived: int
    checks_done: int
    tasks_done: int
    bins_done: int
    tasks_per_bin: float
    work_per_bin_us: float
    least_work_us: float
    most_work_us: float
    filled_percent: float
    check_time_s: float
    """This is the mean time from a finished Check's arrival to its last Task."""
    mean_wait_s: float
    longest_wait_s: float
    """Both waits are of the Tasks that were done."""
    waiting_tasks: int
    oldest_age_s: float
    cumulative_age_s: float
    """These three describe the Tasks that are left at the end."""


def simulate(
    scenario: Scenario, seed: int, on_bin: Callable[[float, list[Packed]], None] | None = None
) -> Outputs:
    """Runs the scenario, and calls `on_bin` with each Bin's time in seconds and its Tasks."""
    left, done_check, done_s, work_ns = array("q"), array("q"), array("d"), array("q")
    for time_s, packed in _bins(scenario, seed, left):
        done_check.extend([one.arrival for one in packed])
        done_s.extend([time_s] * len(packed))
        work_ns.append(sum(one.task.cost_ns for one in packed))
        if on_bin:
            on_bin(time_s, packed)

    checks, times_s, work_us = np.array(done_check), np.array(done_s), np.array(work_ns) / US
    arrived_s = np.arange(len(left)) / float(scenario.checks_per_second)
    waiting = np.array(left) - np.bincount(checks, minlength=len(left))
    waits_s, ages_s = times_s - arrived_s[checks], scenario.duration_ns / SECOND - arrived_s
    longest_s = np.zeros(len(left))
    np.maximum.at(longest_s, checks, waits_s)
    return Outputs(
        checks_arrived=len(left),
        checks_done=int((waiting == 0).sum()),
        tasks_done=len(checks),
        bins_done=len(work_us),
        tasks_per_bin=len(checks) / len(work_us) if len(work_us) else math.nan,
        work_per_bin_us=_or_nan(np.mean, work_us),
        least_work_us=_or_nan(np.min, work_us),
        most_work_us=_or_nan(np.max, work_us),
        filled_percent=100 * _or_nan(np.mean, work_us) * US / scenario.bin_ns,
        check_time_s=_or_nan(np.mean, longest_s[waiting == 0]),
        mean_wait_s=_or_nan(np.mean, waits_s),
        longest_wait_s=_or_nan(np.max, waits_s),
        waiting_tasks=int(waiting.sum()),
        oldest_age_s=float(ages_s[waiting > 0].max(initial=0)),
        cumulative_age_s=float((ages_s * waiting).sum()),
    )


def _or_nan(
    figure: Callable[[NDArray[np.float64]], np.floating], values: NDArray[np.float64]
) -> float:
    return float(figure(values)) if len(values) else math.nan


def _bins(
    scenario: Scenario, seed: int, task_counts: "array[int]"
) -> Iterator[tuple[float, list[Packed]]]:
    """Yields the Bins, and adds each Check's size to `task_counts`. At a tie the Check is first."""
    rng = np.random.default_rng(seed)
    coming = arrivals(scenario, rng.random(scenario.arrivals), rng)
    queue, bins_per_s = Queue(scenario.scheduling), float(scenario.bins_per_second)
    checks, bins = (scenario.checks_per_second / scenario.bins_per_second).as_integer_ratio()
    for number in range(1, scenario.bins + 1):
        for tasks, priority in islice(coming, number * checks // bins + 1 - len(task_counts)):
            queue.add(tasks, priority)
            task_counts.append(len(tasks))
        if packed := queue.take_bin():
            yield number / bins_per_s, packed
    task_counts.extend(len(tasks) for tasks, _ in coming)


def bins_needed_per_second(scenario: Scenario) -> float:
    """With fewer Bins than this the queue grows without end, however long it is simulated.

    It is the rate at which they keep up when Checks arrive just fast enough to hold a backlog.
    Working off one long queue would need fewer: backfilling then never runs out of small Tasks.
    """
    one = Fraction(1)
    timeless = replace(scenario, bins_per_second=one, checks_per_second=one, duration_ns=SECOND)
    return _bins_per_check(timeless) * float(scenario.checks_per_second)


@lru_cache(256)
def _bins_per_check(scenario: Scenario) -> float:
    # Beyond a few Tasks in a Check, the Bins grow in step with their number.
    tasks = scenario.tasks_per_check
    few = tasks if scenario.checks or scenario.sizes == "fixed" else _SATURATING_TASKS_PER_CHECK
    short = replace(scenario, tasks_per_check=min(tasks, few))
    count = -(-_SATURATING_TASKS // sum(short.task_counts)) * len(short.task_counts)
    rng, queue, bins = np.random.default_rng(0), Queue(short.scheduling), 0.0
    coming = arrivals(short, rng.permutation(np.arange(count) + 0.5) / count, rng)
    backlog_ns = 0
    while True:
        while (len(queue) < _BACKLOG_TASKS or backlog_ns < 2 * short.bin_ns) and (
            arrival := next(coming, None)
        ):
            queue.add(*arrival)
            backlog_ns += sum(task.cost_ns for task in arrival[0])
        if not (packed := queue.take_bin()):
            return bins / count * tasks / short.tasks_per_check
        work_ns = sum(one.task.cost_ns for one in packed)
        backlog_ns -= work_ns
        full = max(work_ns / short.bin_ns, len(packed) / (short.max_tasks or math.inf))
        bins += 1 if queue else full

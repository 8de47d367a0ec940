# SPDX-License-Identifier: MIT
"""This module has the inputs of one simulation, and the Checks that arrive in it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import cycle
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from smiscope_core.model import SECOND, US
from smiscope_core.rimm.queue import Policy
from smiscope_core.rimm.tasks import Task, cut_by_time

Arrival = tuple[tuple[Task, ...], int]
"""An arrival is a Check's Tasks and its priority."""


@dataclass(frozen=True)
class NamedCheck:
    name: str
    cost_ns: int
    priority: int | None = None


@dataclass(frozen=True)
class Scenario:
    """The defaults are those of the dissertation's tables 9.3 and 9.6."""

    policy: Literal["fcfs", "priority"] = "fcfs"
    backfill: bool = False
    aging: bool = False
    bin_ns: int = 100 * US
    max_tasks: int | None = None
    bins_per_second: Fraction = Fraction(12)
    checks_per_second: Fraction = Fraction(10)
    tasks_per_check: int = 5
    sizes: Literal["uniform", "normal", "fixed"] = "uniform"
    task_size_ns: int | None = None
    """This is the cost of the largest Task. By default it is the Bin's size."""
    checks: tuple[NamedCheck, ...] = ()
    """If there are any Checks here, they arrive in turn, in place of random ones."""
    priority: int | None = None
    """By default, each Check draws its priority at random."""
    max_priority: int = 10
    lowest_priority: bool = False
    duration_ns: int = 60 * SECOND
    cpu_frequency_hz: float = 3e9

    @property
    def scheduling(self) -> Policy:
        by_priority = self.policy == "priority"
        return Policy(
            self.bin_ns,
            self.max_tasks,
            by_priority,
            self.backfill and by_priority,
            self.aging and by_priority,
        )

    @property
    def largest_task_ns(self) -> int:
        return self.task_size_ns or self.bin_ns

    @property
    def arrivals(self) -> int:
        """Returns the number of Checks that arrive. The first comes at time 0."""
        return math.ceil(self.checks_per_second * self.duration_ns / SECOND)

    @property
    def bins(self) -> int:
        """Returns the number of Bins. The first is sent after one period."""
        return math.floor(self.bins_per_second * self.duration_ns / SECOND)

    @property
    def task_counts(self) -> list[int]:
        """Returns the number of Tasks in each kind of Check."""
        named = [-(-check.cost_ns // self.largest_task_ns) for check in self.checks]
        return named or [self.tasks_per_check]

    @property
    def tasks(self) -> int:
        """Returns how many Tasks arrive, counted in whole rounds of the named Checks."""
        counts = self.task_counts
        return -(-self.arrivals // len(counts)) * sum(counts)


def arrivals(
    scenario: Scenario, size_ranks: NDArray[np.float64], rng: np.random.Generator
) -> Iterator[Arrival]:
    """Returns a Check for each rank, which is its size's place in the distribution, from 0 to 1."""
    drawn = rng.integers(1, scenario.max_priority + 1, len(size_ranks)).tolist()

    def priority(own: int | None, random: int) -> int:
        return 1 if scenario.lowest_priority else own or scenario.priority or random

    if scenario.checks:
        largest_ns = scenario.largest_task_ns
        kinds = [(cut_by_time(c.name, c.cost_ns, largest_ns), c.priority) for c in scenario.checks]
        turns = zip(cycle(kinds), drawn, strict=False)
        return ((tasks, priority(own, random)) for (tasks, own), random in turns)

    @cache
    def tasks_of(cost_ns: int) -> tuple[Task, ...]:
        return (Task("check", 0, 0, cost_ns),) * scenario.tasks_per_check

    pairs = zip(_costs_ns(scenario, size_ranks).tolist(), drawn, strict=True)
    return ((tasks_of(cost_ns), priority(None, random)) for cost_ns, random in pairs)


def _costs_ns(scenario: Scenario, ranks: NDArray[np.float64]) -> NDArray[np.int64]:
    """Returns costs that are whole microseconds, from 1 to the largest."""
    if scenario.sizes == "fixed":
        return np.full(len(ranks), scenario.largest_task_ns)
    largest = scenario.largest_task_ns // US
    sizes = 1 + ranks * largest
    if scenario.sizes == "normal":
        # With the uniform distribution's mean and deviation, and cut off at its ends.
        mean, deviation = largest / 2, largest / math.sqrt(12)
        low, high = ndtr((np.array([1, largest + 1]) - mean) / deviation)
        sizes = mean + deviation * ndtri(low + ranks * (high - low))
    return np.clip(sizes, 1, largest).astype(np.int64) * US

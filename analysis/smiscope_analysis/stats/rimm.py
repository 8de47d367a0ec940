# SPDX-License-Identifier: MIT
"""This module runs EPA-RIMM's queue model over several seeds, and gives its models' rows."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from smiscope_analysis.models.rimm.coverage import CoverageModel
from smiscope_analysis.models.rimm.scenario import Scenario
from smiscope_analysis.models.rimm.simulation import bins_needed_per_second, simulate
from smiscope_analysis.stats.intervals import Interval, mean_interval
from smiscope_core.model import SECOND, US, SmiscopeError, format_time
from smiscope_core.model.times import time_in_words
from smiscope_core.rimm.tasks import HASH_BLOCK_BYTES, CostModel

MAX_TASKS = 10_000_000
MAX_BINS = 2_000_000
"""Both limits apply to one run."""
MAX_STEPS = 100_000_000
"""This limits the Tasks and Bins together, over all scenarios and seeds."""

_DEFAULT_STEPS = 500_000
_MIN_SEEDS, _MAX_SEEDS = 3, 100
_NEAR_CAPACITY = 0.03
_IN_CYCLES = ("check_time", "mean_wait", "longest_wait", "oldest_age", "cumulative_age")

Growth = Literal["steady", "near its limit", "grows"]


@dataclass(frozen=True)
class Estimate:
    scenario: Scenario
    seeds: range
    outputs: dict[str, Interval]
    """These are the means by name, over the seeds that have the figure."""

    @property
    def bins_needed_per_second(self) -> float:
        return bins_needed_per_second(self.scenario)

    @property
    def queue(self) -> Growth:
        load = self.bins_needed_per_second / self.scenario.bins_per_second
        if abs(load - 1) <= _NEAR_CAPACITY:
            return "near its limit"
        return "grows" if load > 1 else "steady"


def estimate(scenario: Scenario, seeds: range) -> Estimate:
    runs = [asdict(simulate(scenario, seed)) for seed in seeds]
    outputs = {name: _over_seeds([run[name] for run in runs]) for name in runs[0]}
    for name in _IN_CYCLES:
        outputs[f"{name}_cycles"] = outputs[f"{name}_s"].mapped(scenario.cpu_frequency_hz)
    return Estimate(scenario, seeds, outputs)


def _over_seeds(values: Sequence[float]) -> Interval:
    if not (known := [value for value in values if not math.isnan(value)]):
        return Interval(math.nan)
    found = mean_interval(known)
    return Interval(found.value, max(found.low, 0), found.high) if found.known else found


def steps(scenarios: Sequence[Scenario]) -> int:
    return sum(scenario.tasks + scenario.bins for scenario in scenarios)


def default_seeds(scenarios: Sequence[Scenario]) -> int:
    """Returns as many seeds as take a second or two."""
    return min(max(_DEFAULT_STEPS // steps(scenarios), _MIN_SEEDS), _MAX_SEEDS)


def require_feasible(scenarios: Sequence[Scenario], seeds: int) -> None:
    for scenario in scenarios:
        _require_fit(scenario)
        if scenario.tasks > MAX_TASKS:
            size = "raise --task-size" if scenario.checks else "lower --tasks-per-check"
            raise SmiscopeError(
                f"A run would have {scenario.tasks:,} Tasks, and the limit is {MAX_TASKS:,}. "
                f"Lower --duration or --checks-per-second, or {size}."
            )
        if scenario.bins > MAX_BINS:
            raise SmiscopeError(
                f"A run would have {scenario.bins:,} Bins, and the limit is {MAX_BINS:,}. Lower "
                "--duration or --bins-per-second."
            )
        if not scenario.bins:
            raise SmiscopeError(
                "The run would end before its first Bin. Raise --duration or --bins-per-second."
            )
    if (total := seeds * steps(scenarios)) > MAX_STEPS:
        raise SmiscopeError(
            f"All runs together would have {total:,} Tasks and Bins, and the limit is "
            f"{MAX_STEPS:,}. Lower --seeds or --duration, or list fewer values."
        )


def _require_fit(scenario: Scenario) -> None:
    task_ns = scenario.largest_task_ns
    if scenario.checks:
        task_ns = min(task_ns, max(check.cost_ns for check in scenario.checks))
    if task_ns > scenario.bin_ns:
        raise SmiscopeError(
            f"No Bin of {time_in_words(scenario.bin_ns)} can hold a Task of "
            f"{time_in_words(task_ns)}. Lower --task-size or raise --bin."
        )
    if scenario.largest_task_ns < US:
        raise SmiscopeError("Tasks take 1 us or more. Raise --bin or --task-size.")


def input_row(scenario: Scenario) -> dict[str, Any]:
    """Returns the inputs for JSON and CSV. One that has no bearing on the scenario is None."""
    policy, random = scenario.scheduling, not scenario.checks
    ranked = policy.by_priority and not scenario.lowest_priority
    named = (
        f"{c.name}={format_time(c.cost_ns)}" + (f":{c.priority}" if c.priority else "")
        for c in scenario.checks
    )
    return {
        "policy": scenario.policy,
        "backfill": policy.backfill,
        "aging": policy.aging,
        "bin_us": scenario.bin_ns / US,
        "max_tasks": scenario.max_tasks,
        "bins_per_second": float(scenario.bins_per_second),
        "checks_per_second": float(scenario.checks_per_second),
        "checks": " ".join(named) or None,
        "tasks_per_check": scenario.tasks_per_check if random else None,
        "sizes": scenario.sizes if random else None,
        "task_size_us": scenario.largest_task_ns / US,
        "priority": scenario.priority if ranked else None,
        "max_priority": scenario.max_priority if ranked and not scenario.priority else None,
        "lowest_priority": scenario.lowest_priority,
        "duration_s": scenario.duration_ns / SECOND,
        "cpu_frequency_hz": scenario.cpu_frequency_hz,
    }


def estimate_row(estimate: Estimate) -> dict[str, Any]:
    row = input_row(estimate.scenario) | {"seed": estimate.seeds[0], "seeds": len(estimate.seeds)}
    for name, found in estimate.outputs.items():
        ends = {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
        row |= {key: None if math.isnan(value) else value for key, value in ends.items()}
    return row | {
        "queue": estimate.queue,
        "bins_needed_per_second": estimate.bins_needed_per_second,
        "source": "model",
    }


def watch_row(watch: CoverageModel, lasting_ns: int, changes: int | None = None) -> dict[str, Any]:
    found = {
        "task_bytes": watch.task_bytes,
        "smi_us": watch.smi_ns / US,
        "hashing_share": watch.hashing_share,
        "bins_per_second": watch.bins_per_second,
        "bins_per_pass": watch.task_bytes and watch.bins_per_pass,
        "pass_s": watch.pass_s,
        "detection_mean_s": watch.revisit_s / 2,
        "detection_max_s": watch.revisit_s,
        "chance_seen": watch.chance_seen(lasting_ns / SECOND),
        "queue": "grows" if watch.grows else "steady",
    }
    if changes:
        low, high = watch.share_seen(lasting_ns / SECOND, changes)
        found |= {"chance_seen_low": low, "chance_seen_high": high}
    return {
        "watch_bytes": watch.length_bytes,
        "budget_us": watch.budget_ns / US,
        "share": watch.share,
        "change_s": lasting_ns / SECOND,
        "checks_per_second": watch.passes_per_second,
        "hash_cost_us": watch.costs.per_byte_ns * 1024 / US,
        "overhead_us": (watch.costs.per_bin_ns + watch.costs.per_task_ns) / US,
        **(found if watch.task_bytes else dict.fromkeys(found)),
        "source": "model",
    }


def min_budget_ns(costs: CostModel) -> int:
    """Returns the length of the shortest SMI that can hash anything."""
    return costs.per_bin_ns + costs.task_ns(HASH_BLOCK_BYTES)

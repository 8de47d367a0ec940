# SPDX-License-Identifier: MIT
"""The inputs and results of EPA-RIMM's models as rows, for JSON and CSV. None is unknown."""

import math
from typing import Any

from smiscope_analysis.models.rimm.scenario import Scenario
from smiscope_analysis.models.rimm.watch import CoverageModel
from smiscope_analysis.stats.rimm import Estimate
from smiscope_core.model import SECOND, US, format_time


def input_row(scenario: Scenario) -> dict[str, Any]:
    """An input that has no bearing on the scenario is None."""
    policy, random = scenario.scheduling, not scenario.checks
    ranked = policy.by_priority and not scenario.lowest_priority
    named = (
        f"{check.name}={format_time(check.cost_ns)}" + f":{check.priority}" * bool(check.priority)
        for check in scenario.checks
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

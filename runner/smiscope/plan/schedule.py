# SPDX-License-Identifier: MIT
"""Randomised blocks: each runs every condition and the baseline once, in a seeded order."""

import random
from collections.abc import Sequence

from smiscope.plan.schema import Plan
from smiscope_core.model import BASELINE, Condition, Load, Role, SmiscopeError, Trial
from smiscope_workloads.base import Workload

MOST_TRIALS = 200_000


def make_schedule(plan: Plan, targets: Sequence[str], seed: int) -> list[Trial]:
    under = {
        w.title: [BASELINE, *(c.name for c in plan.conditions if c.applies_to(w.title))]
        for w in plan.workloads
    }
    count = len(targets) * plan.blocks * sum(map(len, under.values()))
    if count > MOST_TRIALS:
        raise SmiscopeError(
            f"That is {count:,} trials, and a run holds {MOST_TRIALS:,}. Use fewer blocks, "
            "conditions or targets."
        )
    chance = random.Random(seed)
    # A workload's trials stay together within a block, so that drift touches them alike.
    order = [
        (target, block, workload, name)
        for target in targets
        for block in range(1, plan.blocks + 1)
        for workload, names in under.items()
        for name in chance.sample(names, len(names))
    ]
    return [
        Trial(index=index, target=target, block=block, workload=workload, condition=name)
        for index, (target, block, workload, name) in enumerate(order, start=1)
    ]


def load_for(
    condition: Condition | None,
    trial: Trial,
    roles: frozenset[Role],
    node: int,
    seed: int,
    *,
    vary_phase: bool = False,
) -> Load | None:
    """What a machine is armed with, if anything. `node` sets its draws apart from the others'."""
    if condition is None or not condition.roles & roles:
        return None
    source = 0 if condition.phases == "in-step" else node
    chance = random.Random(f"{seed} {trial.index} {source}")
    return condition.load.for_trial(chance, draw_phase=vary_phase, shared=bool(condition.phases))


def phase_matters(workload: Workload) -> bool:
    """Whether it has cycles of its own, which every trial's pauses might meet at the same point."""
    return workload.period_ns is not None or "latency_samples" in workload.units()

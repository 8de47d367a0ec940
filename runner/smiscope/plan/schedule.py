# SPDX-License-Identifier: MIT
"""Randomised blocks: each runs every condition and the baseline once, in a seeded order."""

import random
from collections.abc import Sequence

from smiscope.model import BASELINE, Settings, SmiscopeError, Trial
from smiscope.plan.tables import Condition, Plan

MOST_TRIALS = 200_000


def make_schedule(plan: Plan, targets: Sequence[str], seed: int) -> list[Trial]:
    names = [BASELINE, *(condition.name for condition in plan.conditions)]
    count = len(targets) * plan.blocks * len(plan.workloads) * len(names)
    if count > MOST_TRIALS:
        raise SmiscopeError(
            f"That is {count:,} trials, and a run holds {MOST_TRIALS:,}. Use fewer blocks, "
            "conditions or targets."
        )
    chance = random.Random(seed)
    # A workload's trials stay together within a block, so that drift touches them alike.
    order = [
        (target, block, workload.title, name)
        for target in targets
        for block in range(1, plan.blocks + 1)
        for workload in plan.workloads
        for name in chance.sample(names, len(names))
    ]
    return [
        Trial(index=index, target=target, block=block, workload=workload, condition=name)
        for index, (target, block, workload, name) in enumerate(order, start=1)
    ]


def settings_for(
    condition: Condition | None, trial: Trial, node: int, seed: int
) -> Settings | None:
    """What a machine is armed with, if anything. Node 0 is the target, 1 the first peer."""
    if condition is None or not condition.applies_to(peer=node > 0):
        return None
    chosen: dict[str, int] = {}
    if condition.timing == "random" and condition.seed is None:
        chosen["seed"] = random.Random(f"{seed} {trial.index} {node}").getrandbits(32)
    if condition.phases:
        source = node if condition.phases == "independent" else 0
        chosen["phase"] = random.Random(f"{seed} {trial.index} {source}").randrange(
            condition.period
        )
    return condition.model_copy(update=chosen)

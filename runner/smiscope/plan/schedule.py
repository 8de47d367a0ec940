# SPDX-License-Identifier: MIT
"""Schedules randomised blocks, each of which runs every condition and the baseline once."""

import random
from collections.abc import Sequence
from dataclasses import replace

from smiscope.plan.schema import Plan, with_implied_limits
from smiscope_core.model import (
    BASELINE,
    SECOND,
    Condition,
    Load,
    Role,
    SmiscopeError,
    Trial,
)
from smiscope_workloads.base import Workload

MAX_TRIALS = 200_000


def make_schedule(plan: Plan, targets: Sequence[str], seed: int) -> list[Trial]:
    under = {
        w.title: [BASELINE, *(c.name for c in plan.conditions if c.applies_to(w.title))]
        for w in plan.workloads
    }
    count = len(targets) * plan.blocks * sum(map(len, under.values()))
    if count > MAX_TRIALS:
        raise SmiscopeError(
            f"That is {count:,} trials, and a run holds {MAX_TRIALS:,}. Use fewer blocks, "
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


def real_trial(schedule: Sequence[Trial], trial: Trial, condition: Condition | None) -> Trial:
    """Returns the trial whose seed and phase this one takes: for a twin, its real condition's."""
    if condition is None or condition.sham_of is None:
        return trial
    wanted = trial.target, trial.block, trial.workload, condition.sham_of
    return next(t for t in schedule if (t.target, t.block, t.workload, t.condition) == wanted)


def load_for(
    condition: Condition | None,
    trial: Trial,
    roles: frozenset[Role],
    node: int,
    seed: int,
    *,
    vary_phase: bool = False,
) -> Load | None:
    """Returns a machine's load, if any. `node` sets its random draws apart from the others'."""
    if condition is None or not condition.roles & roles:
        return None
    source = 0 if condition.phases == "in-step" else node
    chance = random.Random(f"{seed} {trial.index} {source}")
    return condition.load.for_trial(chance, draw_phase=vary_phase, shared=bool(condition.phases))


def place_longest_pause(
    plan: Plan, condition: Condition, workload: Workload, window_s: float
) -> Condition:
    """Returns the condition for a trial that must meet a trace's longest pause.

    A limit cannot pass without that pause. Where there is no limit, or the trial covers the whole
    trace, its place in the trace is left to chance, which keeps the means unbiased.
    """
    load, window_ns = condition.load, round(window_s * SECOND)
    limited = any(limit.workload == workload.title for limit in with_implied_limits(plan).limits)
    if not limited or condition.phases:
        return condition
    return replace(condition, load=load.centred_on_longest(window_ns))


def phase_matters(workload: Workload) -> bool:
    """Tells whether it has cycles, which every trial's pauses might meet at the same point."""
    return workload.period_ns is not None or "latency_samples" in workload.units()

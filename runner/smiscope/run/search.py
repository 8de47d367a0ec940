# SPDX-License-Identifier: MIT
"""Runs a search: trial after trial on one boot, each chosen from the results so far."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from smiscope.plan import Plan
from smiscope.plan.search import heaviest_conditions, step
from smiscope.run.loop import Observer, ready_for
from smiscope.session import Permits
from smiscope.targets import Machine
from smiscope_core.model import BASELINE, Search, Trial
from smiscope_core.store import Store

Wanted = tuple[str, int, int]
"""This is a workload, and its pauses' period and length in nanoseconds. 0 is the baseline."""


def run_search(
    store: Store,
    plan: Plan,
    search: Search,
    machines: Sequence[Machine],
    permits: Permits,
    observer: Observer,
    choose: Callable[[], Wanted | None],
) -> None:
    """`plan` has the conditions of the steps so far. A trial that was cut is repeated first."""
    target = machines[0].name
    firsts = [Trial(index=1, target=target, workload=w.title) for w in plan.workloads]
    gated = replace(plan, conditions=heaviest_conditions(search))
    with ready_for(store, gated, firsts, machines, permits, observer) as run_one:
        for stored in store.trials():
            if stored.result is None:
                run_one(stored, plan.condition(stored.trial.condition))
        while wanted := choose():
            workload, period_ns, pause_ns = wanted
            condition = step(search, period_ns, pause_ns) if pause_ns else None
            if condition and condition not in plan.conditions:
                plan = replace(plan, conditions=(*plan.conditions, condition))
            name, earlier = condition.name if condition else BASELINE, store.manifest.schedule
            block = 1 + sum((t.workload, t.condition) == (workload, name) for t in earlier)
            n = len(earlier) + 1
            trial = Trial(index=n, target=target, workload=workload, condition=name, block=block)
            store.extend(plan.resolved() | {"seed": store.manifest.seed}, [trial])
            run_one(store.trials()[-1], condition)

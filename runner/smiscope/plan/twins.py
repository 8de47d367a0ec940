# SPDX-License-Identifier: MIT
"""Adds a sham twin to each condition in which the generator's own timer could matter."""

from dataclasses import replace

from smiscope.plan.schema import Plan
from smiscope_core.model import Condition, SmiscopeError


def with_twins(plan: Plan) -> Plan:
    """Returns the plan with each twin after its real condition. Its traces must have been read.

    A plan that was copied from a run's manifest has its twins already, and keeps them.
    """
    own = {condition.name: condition for condition in plan.conditions}
    conditions = []
    for condition in plan.conditions:
        if condition.sham_of is not None:
            real = own.get(condition.sham_of)
            if not real or real.load.is_sham or real.twin().table() != condition.table():
                raise SmiscopeError(
                    f'"{condition.name}" is not the sham twin of "{condition.sham_of}"; remove its '
                    "table, and set sham = true in the real condition"
                )
        conditions.append(condition)
        if not _needs_twin(condition, plan):
            continue
        twin = condition.twin()
        if twin.name not in own:
            conditions.append(twin)
        elif own[twin.name].sham_of is None:
            raise SmiscopeError(
                f'"{twin.name}" is the name of the sham twin that "{condition.name}" gets; rename '
                f'that condition, or set sham = false in "{condition.name}"'
            )
    return replace(plan, conditions=tuple(conditions))


def _needs_twin(condition: Condition, plan: Plan) -> bool:
    return condition.timer_matters(plan.probes) if condition.sham is None else condition.sham

# SPDX-License-Identifier: MIT
"""Checks a limit against the metrics that the plan's workloads and probes will give."""

from collections.abc import Sequence
from dataclasses import replace

from smiscope.plan.schema import Plan
from smiscope.probes import PROBE_UNITS
from smiscope_core.model import Limit, Unit
from smiscope_core.model.errors import suggest_choices
from smiscope_workloads.base import Workload
from smiscope_workloads.deadlines import MISSES, implied_limits


def resolve_limit(
    limit: Limit, workloads: Sequence[Workload], probes: Sequence[str]
) -> list[Limit]:
    """One for each workload that it applies to, spelt as in the results. Raises ValueError."""
    by_title = {workload.title: workload for workload in workloads}
    title = limit.workload and _spelt(limit.workload, list(by_title))
    if limit.workload is not None and title not in by_title:
        raise ValueError(
            f'no workload is labelled "{title}"; {suggest_choices(str(title), by_title)}'
        )
    chosen = [by_title[title]] if title else workloads
    offered = {workload.title: _units(workload, probes) for workload in chosen}
    names = sorted({name for units in offered.values() for name in units})
    metric = _spelt(limit.metric, names)
    if metric not in names:
        who = f"{title} does not have" if title else "no workload has"
        needs = "it comes with a workload's deadline. " if metric == MISSES else ""
        raise ValueError(f'{who} the metric "{metric}"; {needs}{suggest_choices(metric, names)}')
    unit_by_title = {own: units[metric] for own, units in offered.items() if metric in units}
    for unit in unit_by_title.values():
        limit.figures(unit)
    return [limit.model_copy(update={"workload": own, "metric": metric}) for own in unit_by_title]


def with_implied_limits(plan: Plan) -> Plan:
    """Returns the plan with the limits that its deadlines stand for written out."""
    return replace(plan, limits=(*plan.limits, *implied_limits(plan.workloads, plan.limits)))


def _units(workload: Workload, probes: Sequence[str]) -> dict[str, Unit]:
    probed = {name: unit for probe in probes for name, unit in PROBE_UNITS[probe].items()}
    return probed | dict(workload.units())


def _spelt(word: str, known: Sequence[str]) -> str:
    alike = [name for name in known if name.casefold() == word.strip().casefold()]
    return alike[0] if len(alike) == 1 else word

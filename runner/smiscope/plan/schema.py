# SPDX-License-Identifier: MIT
"""Defines a validated plan, and resolves its limits against its workloads' metrics."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from smiscope.probes import PROBE_UNITS, PROBES
from smiscope.targets.names import VmTarget, parse_targets
from smiscope_core.model import Condition, Limit, SmiscopeError, Unit
from smiscope_core.model.errors import suggest_choices
from smiscope_core.model.load import Lower
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_workloads.base import Workload
from smiscope_workloads.deadlines import LATE_UNITS, MISSES, implied_limits


def _check_probe(name: str) -> str:
    if name not in PROBES:
        raise ValueError(f'unknown probe "{name}"; {suggest_choices(name, PROBES)}')
    return name


def _check_target(name: str) -> str:
    """A plan is passed around, and must not choose a real machine for whoever runs it."""
    try:
        emulated = all(isinstance(target, VmTarget) for target in parse_targets([name]))
    except SmiscopeError as error:
        raise ValueError(str(error)) from None
    if not emulated:
        raise ValueError(f'a plan names only emulated machines; give "{name}" as --target')
    return name


class PlanFile(BaseModel):
    """This is the top level of a plan file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    blocks: int = Field(default=3, ge=1, le=1000, strict=True)
    seed: int | None = Field(default=None, ge=0, lt=2**32, strict=True)
    probes: list[Annotated[str, Lower, AfterValidator(_check_probe)]] = []
    targets: list[Annotated[str, AfterValidator(_check_target)]] = Field(default=[], max_length=64)
    workloads: list[dict[str, Any]] = Field(min_length=1, max_length=100)
    conditions: list[dict[str, Any]] = []
    limits: list[dict[str, Any]] = Field(default=[], max_length=1000)

    @field_validator("probes")
    @classmethod
    def _each_probe_once(cls, probes: list[str]) -> list[str]:
        return list(dict.fromkeys(probes))


@dataclass(frozen=True)
class Plan:
    name: str
    blocks: int
    seed: int | None
    probes: tuple[str, ...]
    workloads: tuple[Workload, ...]
    conditions: tuple[Condition, ...]
    """The baseline is not among these."""
    limits: tuple[Limit, ...] = ()
    """Each limit names its workload."""
    targets: tuple[str, ...] = field(default=(), compare=False)
    """It runs on these without --target. A run keeps its targets in its schedule."""
    user_files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    """This maps each workload to an archive of the files that it takes to the target."""

    @property
    def files_sha256(self) -> dict[str, str]:
        return {title: hashlib.sha256(tar).hexdigest() for title, tar in self.user_files.items()}

    def filter_conditions(self, wanted: Callable[[Condition], bool]) -> Self:
        return replace(self, conditions=tuple(filter(wanted, self.conditions)))

    def condition(self, name: str) -> Condition | None:
        """Returns the condition of that name, or None for the baseline."""
        return next((c for c in self.conditions if c.name == name), None)

    def resolved(self) -> dict[str, Any]:
        """Returns the form that a run stores, which is a valid plan again."""
        limits = [limit.model_dump(exclude_none=True) for limit in self.limits]
        return {
            "blocks": self.blocks,
            "seed": self.seed,
            "probes": list(self.probes),
            "workloads": [w.model_dump(mode="json", exclude_none=True) for w in self.workloads],
            "conditions": [c.table() for c in self.conditions],
            **({"limits": limits} if limits else {}),
        }


def resolve_limit(
    limit: Limit, workloads: Sequence[Workload], probes: Sequence[str]
) -> list[Limit]:
    """Returns a limit for each workload that it applies to, or raises ValueError."""
    by_title = {workload.title: workload for workload in workloads}
    title = limit.workload and _match_case(limit.workload, list(by_title))
    if limit.workload is not None and title not in by_title:
        raise ValueError(
            f'no workload is labelled "{title}"; {suggest_choices(str(title), by_title)}'
        )
    chosen = [by_title[title]] if title else workloads
    offered = {workload.title: _units(workload, probes) for workload in chosen}
    names = sorted({name for units in offered.values() for name in units})
    metric = _match_case(limit.metric, names)
    if metric not in names:
        who = f"{title} does not have" if title else "no workload has"
        needs = "it comes with a workload's deadline. " if metric == MISSES else ""
        if metric in LATE_UNITS:
            needs = f'it comes with a workload\'s deadline and probes = ["{SMIS_PROBE}"]. '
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
    if SMIS_PROBE in probes and MISSES in workload.units():
        probed |= LATE_UNITS
    return probed | dict(workload.units())


def _match_case(word: str, known: Sequence[str]) -> str:
    alike = [name for name in known if name.casefold() == word.strip().casefold()]
    return alike[0] if len(alike) == 1 else word

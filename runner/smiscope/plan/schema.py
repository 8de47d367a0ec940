# SPDX-License-Identifier: MIT
"""A checked plan."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from smiscope.probes import PROBES
from smiscope.targets.names import VmTarget, parse_targets
from smiscope_core.model import Condition, Limit, SmiscopeError
from smiscope_core.model.errors import suggest_choices
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Workload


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
    """The top level of a plan file."""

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
    """Without the baseline."""
    limits: tuple[Limit, ...] = ()
    """Each names its workload."""
    targets: tuple[str, ...] = field(default=(), compare=False)
    """Where it runs without --target. A run keeps its targets in its schedule."""
    user_files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)
    """By workload, an archive of what it takes to the target."""

    @property
    def files_sha256(self) -> dict[str, str]:
        return {title: hashlib.sha256(tar).hexdigest() for title, tar in self.user_files.items()}

    def keeping(self, wanted: Callable[[Condition], bool]) -> Self:
        return replace(self, conditions=tuple(filter(wanted, self.conditions)))

    def condition(self, name: str) -> Condition | None:
        """None for the baseline."""
        return next((c for c in self.conditions if c.name == name), None)

    def resolved(self) -> dict[str, Any]:
        """The form that a run keeps, which is a valid plan again."""
        limits = [limit.model_dump(exclude_none=True) for limit in self.limits]
        return {
            "blocks": self.blocks,
            "seed": self.seed,
            "probes": list(self.probes),
            "workloads": [w.model_dump(mode="json", exclude_none=True) for w in self.workloads],
            "conditions": [c.table() for c in self.conditions],
            **({"limits": limits} if limits else {}),
        }

# SPDX-License-Identifier: MIT
"""A condition of a plan: a load, and the machines that take it."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from smiscope_core.model.load import Load, Lower, Periodic, Replay, kind_of
from smiscope_core.model.records import BASELINE

Place = Literal["target", "peer", "all"]
Phases = Literal["in-step", "independent"]
Role = Literal["workload", "injector", "peer"]
"""What a machine does in a trial. A target runs the workload and is its own injector."""


@dataclass(frozen=True)
class Condition:
    name: str
    load: Load
    on: Place = "target"
    phases: Phases | None = None
    workloads: tuple[str, ...] | None = None
    """The labels of those that run under it, if not all do."""

    def applies_to(self, workload: str) -> bool:
        return self.workloads is None or workload in self.workloads

    @property
    def needs_peer(self) -> bool:
        return self.on != "target"

    @property
    def roles(self) -> frozenset[Role]:
        """The machines that raise the load."""
        return _ROLES[self.on]

    def table(self) -> dict[str, Any]:
        """The flat form of plans and manifests, which `table_of` reads."""
        own: dict[str, Any] = {"name": self.name, "on": self.on, "phases": self.phases}
        own |= {"workloads": list(self.workloads)} if self.workloads else {}
        fields = self.load.model_dump(mode="json") | own
        return {key: value for key, value in fields.items() if value is not None}


_ROLES: dict[Place, frozenset[Role]] = {
    "target": frozenset({"injector"}),
    "peer": frozenset({"peer"}),
    "all": frozenset({"injector", "peer"}),
}


class _Table(BaseModel):
    """A `[[conditions]]` table as it is written, with a load's keys beside its own."""

    name: str = Field(min_length=1, max_length=200)
    on: Annotated[Place, Lower] = "target"
    phases: Annotated[Phases, Lower] | None = None
    workloads: tuple[str, ...] | None = Field(default=None, min_length=1)

    def condition(self) -> Condition:
        kind = kind_of(type(self).model_fields)
        load = kind.model_construct(**{key: getattr(self, key) for key in kind.model_fields})
        return Condition(self.name, load, self.on, self.phases, self.workloads)

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name.strip().lower() == BASELINE:
            raise ValueError("the baseline is always there; remove this table or rename it")
        return name

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        load = self.condition().load
        if self.phases and (not load.can_be_phased or load.phase is not None):
            raise ValueError(
                "phases needs fixed timing, no chipset and no phase or offset; remove one"
            )
        return self


class ConditionTable(_Table, Periodic):
    pass


class ReplayTable(_Table, Replay):
    pass


def table_of(keys: Container[str]) -> type[ConditionTable | ReplayTable]:
    """What reads a table with these keys."""
    return ReplayTable if kind_of(keys) is Replay else ConditionTable

# SPDX-License-Identifier: MIT
"""Defines a condition of a plan, which is a load and the machines that take it."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from smiscope_core.model.load import Load, Lower, Periodic, Replay, kind_of
from smiscope_core.model.records import BASELINE

Place = Literal["target", "peer", "all"]
Phases = Literal["in-step", "independent"]
Role = Literal["workload", "injector", "peer"]
"""A role is what a machine does in a trial. A target is both workload and injector."""

_TWIN_SUFFIX = " (sham)"
_MAX_NAME_LENGTH = 200
_SHAM_RATE_HZ = 100
"""From this rate on, the timer's 8 us for each pause come to about 0.1% of the time."""


@dataclass(frozen=True)
class Condition:
    name: str
    load: Load
    on: Place = "target"
    phases: Phases | None = None
    workloads: tuple[str, ...] | None = None
    """These are the labels of the workloads that run under it, if not all do."""
    sham: bool | None = None
    """This is the plan's wish for a sham twin. None leaves the choice to smiscope."""
    sham_of: str | None = None
    """In a sham twin, this is the name of the real condition."""

    def twin(self) -> Self:
        """Returns the sham twin, which does all that this condition does except pause."""
        name, load = self.name + _TWIN_SUFFIX, self.load.as_sham()
        return replace(self, name=name, load=load, sham=None, sham_of=self.name)

    def timer_matters(self, probes: Container[str]) -> bool:
        """Returns whether the generator's own timer could be a notable part of the effect.

        Even a rare timer changes which idle state the kernel chooses.
        """
        return not self.load.is_sham and (
            "turbostat" in probes or self.load.rate_hz >= _SHAM_RATE_HZ
        )

    def applies_to(self, workload: str) -> bool:
        return self.workloads is None or workload in self.workloads

    @property
    def needs_peer(self) -> bool:
        return self.on != "target"

    @property
    def roles(self) -> frozenset[Role]:
        """Returns the roles of the machines that raise the load."""
        return _ROLES[self.on]

    def table(self) -> dict[str, Any]:
        """Returns the flat form that plans and manifests have, and that `table_of` reads."""
        own: dict[str, Any] = {"name": self.name, "on": self.on, "phases": self.phases}
        own |= {"sham": self.sham, "sham_of": self.sham_of}
        own |= {"workloads": list(self.workloads)} if self.workloads else {}
        fields = self.load.model_dump(mode="json") | own
        return {key: value for key, value in fields.items() if value is not None}


_ROLES: dict[Place, frozenset[Role]] = {
    "target": frozenset({"injector"}),
    "peer": frozenset({"peer"}),
    "all": frozenset({"injector", "peer"}),
}


class _Table(BaseModel):
    """This is a `[[conditions]]` table as written, with a load's keys beside its own."""

    name: str = Field(min_length=1)
    on: Annotated[Place, Lower] = "target"
    phases: Annotated[Phases, Lower] | None = None
    workloads: tuple[str, ...] | None = Field(default=None, min_length=1)
    sham: bool | None = Field(default=None, strict=True)
    sham_of: str | None = Field(default=None, repr=False)

    def condition(self) -> Condition:
        kind = kind_of(type(self).model_fields)
        load = kind.model_construct(**{key: getattr(self, key) for key in kind.model_fields})
        return Condition(
            self.name, load, self.on, self.phases, self.workloads, self.sham, self.sham_of
        )

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name.strip().lower() == BASELINE:
            raise ValueError("the baseline is always there; remove this table or rename it")
        if len(name.removesuffix(_TWIN_SUFFIX)) > _MAX_NAME_LENGTH:
            raise ValueError(f"it has over {_MAX_NAME_LENGTH} characters; shorten it")
        return name

    @model_validator(mode="after")
    def _check_sham(self) -> Self:
        if self.sham and self.condition().load.is_sham:
            raise ValueError("a sham needs no sham of its own; remove the key sham")
        return self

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
    """Returns the model that reads a table with these keys."""
    return ReplayTable if kind_of(keys) is Replay else ConditionTable

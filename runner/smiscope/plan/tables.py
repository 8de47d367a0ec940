# SPDX-License-Identifier: MIT
"""A checked plan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from smiscope.model import BASELINE, Settings
from smiscope.model.explain import choices
from smiscope.model.settings import Lower
from smiscope.probes import PROBES
from smiscope_workloads.base import Workload


def _check_probe(name: str) -> str:
    if name not in PROBES:
        raise ValueError(f'unknown probe "{name}"; {choices(name, PROBES)}')
    return name


class Condition(Settings):
    """An SMI load, and which machines take it."""

    name: str = Field(min_length=1, max_length=200)
    on: Annotated[Literal["target", "peer", "all"], Lower] = "target"
    phases: Annotated[Literal["in-step", "independent"], Lower] | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name.strip().lower() == BASELINE:
            raise ValueError("the baseline is always there; remove this table or rename it")
        return name

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if self.phases and (not self.can_be_phased or self.phase is not None):
            raise ValueError("phases needs fixed timing, no chipset and no phase; remove one")
        return self

    @property
    def needs_peer(self) -> bool:
        return self.on != "target"

    def applies_to(self, *, peer: bool) -> bool:
        return self.on in ("all", "peer" if peer else "target")


class Head(BaseModel):
    """The top level of a plan file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    blocks: int = Field(default=3, ge=1, le=1000, strict=True)
    seed: int | None = Field(default=None, ge=0, lt=2**32, strict=True)
    probes: list[Annotated[str, Lower, AfterValidator(_check_probe)]] = []
    workloads: list[dict[str, Any]] = Field(min_length=1, max_length=100)
    conditions: list[dict[str, Any]] = []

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

    def keeping(self, wanted: Callable[[Condition], bool]) -> Self:
        return replace(self, conditions=tuple(filter(wanted, self.conditions)))

    def condition(self, name: str) -> Condition | None:
        """None for the baseline."""
        return next((c for c in self.conditions if c.name == name), None)

    def resolved(self) -> dict[str, Any]:
        """The form that a run keeps, which is a valid plan again."""
        return {
            "blocks": self.blocks,
            "seed": self.seed,
            "probes": list(self.probes),
            "workloads": [w.model_dump(mode="json", exclude_none=True) for w in self.workloads],
            "conditions": [c.model_dump(mode="json", exclude_none=True) for c in self.conditions],
        }

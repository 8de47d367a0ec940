# SPDX-License-Identifier: MIT
"""Defines the built-in Checks and triggers, and reads the user's own from a file."""

import graphlib
import re
import tomllib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ByteSize, ConfigDict, Field, ValidationError, model_validator

from smiscope_core.model import SmiscopeError
from smiscope_core.model.errors import format_validation_errors, suggest_choices
from smiscope_core.model.load import Lower
from smiscope_core.rimm.sealing import MSRS, REGISTERS

MAX_CHECK_BYTES = 1 << 30
_MAX_FILE_BYTES = 1_000_000
_FIRST_LINE = re.compile(r"^\s*(\[\[|\w+\s*=)", re.MULTILINE)
_KVM_GUEST_MSRS = ("star", "lstar", "fmask")
_FRED_UNUSED_MSRS = ("lstar", "cstar", "fmask", "sysenter_cs", "sysenter_eip")
Name = Annotated[str, Lower, Field(pattern=r"^[\w.-]{1,64}$")]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, table: Any) -> Any:
        return {key.lower(): v for key, v in table.items()} if isinstance(table, dict) else table


class CheckSpec(_Table):
    name: Name
    start: str | int | None = None
    """This is a symbol or an address."""
    end: str | int | None = None
    length: ByteSize | None = Field(default=None, gt=0, le=MAX_CHECK_BYTES)
    """Without this or `end`, it reaches to the next symbol."""
    physical: bool = False
    density: int = Field(default=100, ge=1, le=100)
    cpu_register: Annotated[str | None, Lower] = Field(default=None, alias="register")
    mask: int = Field(default=2**64 - 1, ge=1, lt=2**64)
    msr: Annotated[str | None, Lower] = None
    table: Annotated[Literal["idt", "gdt"] | None, Lower] = None
    priority: int = 1

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if sum(k is not None for k in (self.start, self.cpu_register, self.msr, self.table)) != 1:
            raise ValueError("give one of start, register, msr and table")
        for name, known in ((self.cpu_register, REGISTERS), (self.msr, MSRS)):
            if name is not None and name not in known:
                fix = suggest_choices(name, known)
                raise ValueError(f'the Inspector does not read "{name}"; {fix}')
        if self.end is not None and self.length:
            raise ValueError("give end or length, and not both")
        if self.start is None and (self.end is not None or self.physical or self.density < 100):
            raise ValueError("end, physical and density go with start")
        return self

    def unfit_reason(self, features: Collection[str]) -> str | None:
        """Returns why this Check would mislead on a kernel with those features, if it would."""
        uses_idt = self.table == "idt" or self.cpu_register == "idtr"
        if "fred" in features and (uses_idt or self.msr in _FRED_UNUSED_MSRS):
            return (
                "this kernel is entered by FRED (Flexible Return and Event Delivery), which does "
                "not use it. No Check covers FRED's entry point"
            )
        if "kvm_intel" in features and self.msr in _KVM_GUEST_MSRS:
            return (
                "kvm_intel is loaded, and it leaves a guest's value in that MSR until the CPU "
                "next returns to user space, which would look like a change"
            )
        return None


class Trigger(_Table):
    """`check` waits for `after`, and is measured only if that gives the result `when`."""

    after: Name
    when: Annotated[Literal["changed", "unchanged", "always"], Lower]
    check: Name


class _File(_Table):
    checks: list[dict[str, Any]] = Field(default=[], max_length=1000)
    triggers: list[dict[str, Any]] = Field(default=[], max_length=1000)


_CR4_PCE = 1 << 8
"""Linux sets it only while a process that reads performance counters runs."""
BUILT_IN = (
    *(CheckSpec(name=name, register=name, priority=3) for name in ("cr0", "idtr", "gdtr")),
    CheckSpec(name="cr4", register="cr4", mask=2**64 - 1 - _CR4_PCE, priority=3),
    CheckSpec(name="lstar", msr="lstar", priority=3),
    CheckSpec(name="idt", table="idt", priority=2),
    CheckSpec(name="syscalls", start="sys_call_table", priority=2),
    CheckSpec(name="text", start="_stext", end="_etext"),
    CheckSpec(name="rodata", start="__start_rodata", end="__end_rodata"),
)
PUBLISHED_TRIGGERS = (
    Trigger(after="cr0", when="unchanged", check="text"),
    Trigger(after="idtr", when="always", check="idt"),
)
"""These are from Delgado 2020, section 7.4.3."""


@dataclass(frozen=True)
class Choice:
    checks: tuple[CheckSpec, ...]
    triggers: tuple[Trigger, ...]
    optional: frozenset[str]
    """Nobody asked for these by name, so they are left out where they cannot be measured."""

    def without(self, names: Collection[str]) -> Self:
        """Drops those Checks and their triggers, so that nothing waits for them in vain."""
        return replace(
            self,
            checks=tuple(check for check in self.checks if check.name not in names),
            triggers=tuple(t for t in self.triggers if not {t.after, t.check} & set(names)),
        )

    def stages(self) -> list[tuple[str, ...]]:
        """Each Check comes a stage after all that it waits for."""
        waits = {c.name: [t.after for t in self.triggers if t.check == c.name] for c in self.checks}
        order, found = graphlib.TopologicalSorter(waits), []
        try:
            order.prepare()
        except graphlib.CycleError as error:
            circle = ", ".join(error.args[1])
            raise SmiscopeError(f"The triggers go in a circle: {circle}. Remove one.") from None
        while ready := order.get_ready():
            found.append(ready)
            order.done(*ready)
        return found


def choose(path: Path | None, only: Sequence[str], *, published: bool) -> Choice:
    """A Check in the file takes the place of a built-in one of its name."""
    own, triggers = _read(path) if path else ([], [])
    checks = {check.name: check for check in (*BUILT_IN, *own)}
    triggers += PUBLISHED_TRIGGERS if published else ()
    only = [name.lower() for name in only]
    for name in (*only, *(name for t in triggers for name in (t.after, t.check))):
        if name not in checks:
            raise SmiscopeError(f'There is no Check "{name}"; {suggest_choices(name, checks)}')
    chosen = {name: checks[name] for name in only or checks}
    choice = Choice(
        tuple(chosen.values()),
        tuple(t for t in triggers if t.after in chosen and t.check in chosen),
        frozenset(chosen) - {*only, *(check.name for check in own)},
    )
    choice.stages()
    return choice


def _read(path: Path) -> tuple[list[CheckSpec], list[Trigger]]:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise SmiscopeError(f"{path} is over 1 MB, too large for a list of Checks.")
    try:
        # A title or a pasted prompt may stand above the first table.
        text = path.read_text("utf-8-sig")
        first = _FIRST_LINE.search(text)
        above = text[: first.start()] if first else ""
        fields = tomllib.loads("\n" * above.count("\n") + text.removeprefix(above))
    except ValueError as error:
        raise SmiscopeError(f"{path} is not TOML in UTF-8: {error}. See docs/rimm.md.") from None

    def read(kind: Any, table: Any, place: str) -> Any:
        try:
            return kind.model_validate(table)
        except ValidationError as error:
            raise SmiscopeError(
                f"{path}{place}: {'; '.join(format_validation_errors(error, kind))}"
            ) from None

    head = read(_File, fields, "")
    checks = [read(CheckSpec, t, f", [[checks]] {n}") for n, t in enumerate(head.checks, 1)]
    if len({check.name for check in checks}) < len(checks):
        raise SmiscopeError(f"{path} has two Checks of one name. Give each its own.")
    return checks, [read(Trigger, t, f", [[triggers]] {n}") for n, t in enumerate(head.triggers, 1)]

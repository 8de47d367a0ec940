# SPDX-License-Identifier: MIT
"""Reads from a machine all that the checks go by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from smiscope.session.driver import is_installed, read_status
from smiscope.session.needs import gather_facts, missing, module_needs
from smiscope.targets import Machine
from smiscope_core.model import Facts, Need, parse_status
from smiscope_workloads import WORKLOADS

STAP = Need("stap", "systemtap", "systemtap")
TURBOSTAT = Need("turbostat", "linux-cpupower", "kernel-tools")


@dataclass(frozen=True)
class DoctorResult:
    area: str
    name: str
    works: bool | None
    """This is none where only trying can tell."""
    detail: str = ""
    fix: str = ""

    def fails(self, detail: str, fix: str) -> Self:
        return replace(self, works=False, detail=detail, fix=fix)


@dataclass(frozen=True)
class Survey:
    facts: Facts
    found: Mapping[str, str]
    """This is what survey.sh printed, without the empty values."""
    status: Mapping[str, str]
    """This is the driver's status, if it is loaded."""
    installed: bool
    absent: Sequence[Need]
    module_needs: Sequence[Need]


def workload_needs() -> dict[str, tuple[Need, ...]]:
    """Returns what each workload needs with its default keys."""
    needs = {}
    for name, workload in WORKLOADS.items():
        try:
            needs[name] = workload(name=name).needs()
        except ValidationError:  # It has no default: the user's own command.
            needs[name] = ()
    return needs


def survey(machine: Machine) -> Survey:
    shell = machine.shell
    printed = shell.run(Path(__file__).with_name("survey.sh").read_text()).text
    needs = [need for some in workload_needs().values() for need in some]
    facts = gather_facts(shell)
    for_module = module_needs(shell, facts.kernel)
    return Survey(
        facts=facts,
        found={key: value for key, value in parse_status(printed).items() if value},
        status=read_status(shell),
        installed=is_installed(shell),
        absent=missing(shell, [STAP, *for_module, TURBOSTAT, *needs]),
        module_needs=for_module,
    )

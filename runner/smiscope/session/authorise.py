# SPDX-License-Identifier: MIT
"""This is the one safety gate: no command raises a pause on a machine that has not passed it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from smiscope.session.driver import explain_refusal, load_driver, loaded_modules, upload_trace
from smiscope.session.lock import Session
from smiscope_core.model import Facts, Load, SmiscopeError
from smiscope_core.model.records import XEN_DOM0

Confirm = Callable[[str, Facts, str], None]
"""This callback gets a machine's name, its facts and the loads, and raises unless agreed."""


_USE_THE_PORT = ("dcdbas", "dell_smm_hwmon")
_USE_SMI_EN = ("iTCO_wdt",)


@dataclass(frozen=True)
class Permits:
    """This is what the user has allowed."""

    confirm: Confirm
    chipset: bool = False
    codes: tuple[int, ...] = ()
    heavy: bool = False
    may_instrument: Callable[[str, Facts, str], bool] = lambda name, facts, changes: (
        facts.platform == "emulated"
    )
    """Tells whether these changes to a machine's kernel, which raise no pause, are agreed."""
    admit: Callable[[Session], None] = lambda session: None
    """Gets each target of a plan before anything is run on it, and raises to refuse it."""


def authorise(
    session: Session,
    loads: Mapping[str, Load],
    permits: Permits,
    events: int = 0,
    *,
    hosts: bool = False,
    also: str = "",
) -> None:
    """Checks the flags, asks, loads the module and checks its caps, in that order.

    `loads` are by the names that the user knows them by; `events` is as for `load_driver`.
    `hosts` tells that it is another target's injector, and `also` ends the question.
    The emulated machine needs no flag but that for a code.
    """
    machine, emulated = session.machine.name, session.facts.platform == "emulated"
    chipset = [name for name, load in loads.items() if load.generator == "chipset"]
    if chipset and not (permits.chipset or emulated):
        raise SmiscopeError(
            f'"{chipset[0]}" uses the chipset\'s timers, which can hang {machine} until a power '
            "cycle. Read docs/hardware.md, then add --allow-chipset or use another generator."
        )
    for name, load in loads.items():
        if load.risky_code not in (None, *permits.codes):
            code = f"{load.risky_code:#04x}"
            raise SmiscopeError(
                f'"{name}" writes the code {code}, and a code can make firmware erase flash or '
                f"cut the power. If you know it to be safe on {machine}, add --allow-code {code}."
            )
    if loads:
        lines = [f"  {name}: {load.consent_text()}" for name, load in loads.items()]
        if hosts or session.facts.hypervisor == XEN_DOM0:
            lines.append(f"Every guest on {machine} will be paused, not only the one measured.")
        lines += filter(None, (_conflicting_drivers(session, loads), also))
        permits.confirm(machine, session.facts, "\n".join(lines))
    status = load_driver(session, bool(chipset), permits.codes, permits.heavy or emulated, events)
    for name, load in loads.items():
        if why := explain_refusal(status, load):
            raise SmiscopeError(f'{machine} cannot take "{name}" ({load.generator}): {why}')
        upload_trace(session, load)


def _conflicting_drivers(session: Session, loads: Mapping[str, Load]) -> str | None:
    """Names the loaded drivers that use the same unlocked registers as the loads."""
    users = [*_USE_THE_PORT] if any(load.is_smi for load in loads.values()) else []
    if any(load.generator == "chipset" for load in loads.values()):
        users += _USE_SMI_EN
    if not users or session.facts.platform == "emulated":
        return None
    if not (found := [name for name in loaded_modules(session.shell) if name in users]):
        return None
    return (
        "These drivers use the same chipset registers, which have no lock. Unload them first: "
        f"rmmod {' '.join(found)}"
    )

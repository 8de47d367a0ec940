# SPDX-License-Identifier: MIT
"""The one safety gate: no command raises a pause on a machine that has not passed it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from smiscope.session.driver import load_driver, refusal
from smiscope.session.lock import Session
from smiscope.session.replay import hand_over
from smiscope_core.model import Facts, Load, SmiscopeError
from smiscope_core.model.records import XEN_DOM0

Confirm = Callable[[str, Facts, str], None]
"""Given a machine's name, its facts and the loads in words, raises unless they are agreed."""


@dataclass(frozen=True)
class Permits:
    """What the user has allowed."""

    confirm: Confirm
    chipset: bool = False
    codes: tuple[int, ...] = ()
    heavy: bool = False


def authorise(
    session: Session,
    loads: Mapping[str, Load],
    permits: Permits,
    events: int = 0,
    *,
    hosts: bool = False,
) -> None:
    """Checks the flags, loads the module, checks its caps and asks, in that order.

    `loads` are by the names that the user knows them by; `events` is as for `load_driver`.
    `hosts` tells that it is another target's injector.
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
    status = load_driver(session, bool(chipset), permits.codes, permits.heavy or emulated, events)
    for name, load in loads.items():
        if why := refusal(status, load):
            raise SmiscopeError(f'{machine} cannot take "{name}" ({load.generator}): {why}')
        hand_over(session, load)
    if loads:
        words = "\n".join(f"  {name}: {load.statement()}" for name, load in loads.items())
        if hosts or session.facts.hypervisor == XEN_DOM0:
            words += f"\nEvery guest on {machine} will be paused, not only the one measured."
        permits.confirm(machine, session.facts, words)

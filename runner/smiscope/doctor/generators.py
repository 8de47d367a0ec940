# SPDX-License-Identifier: MIT
"""Tells whether the module would load, and which of its generators would work."""

import re

from smiscope.doctor.survey import DoctorResult, Survey
from smiscope.session.driver import SIGNING_FIX, locked_down
from smiscope.session.needs import install_advice
from smiscope_core.assets import asset
from smiscope_core.model.records import XEN_DOM0

_USE_STALL = "Use generator=stall, which pauses every CPU without an SMI."
_FIRST_TABLE_BYTES = 72
_WITHOUT_TIMERS = ("atom", "apollo_lake")


def module_check(machine: Survey) -> DoctorResult:
    works, detail, fix = True, "can be built", ""
    if machine.status:
        detail = "loaded"
    elif machine.found.get("modules_disabled") == "1":
        works, detail = False, "module loading is disabled"
        fix = "Reboot without kernel.modules_disabled=1."
    elif machine.installed:
        detail = "installed"
    elif locked_down(machine.facts) or machine.found.get("sig_enforce") == "Y":
        works, detail, fix = False, "must be signed", SIGNING_FIX
    elif absent := [need for need in machine.module_needs if need in machine.absent]:
        works, detail, fix = False, "cannot be built", f"It {install_advice(absent)}"
    return DoctorResult("driver", "smidriver", works, detail, fix)


def generator_checks(machine: Survey) -> list[DoctorResult]:
    names: tuple[str, ...] = ("delay", "blackbox", "chipset", "stall")
    inspector = ("integrity",) if "inspector" in machine.found else ()
    if machine.status:
        names += inspector
        answers = {
            name: machine.status.get(f"can_{name}", "no: not in this module") for name in names
        }
        return [
            DoctorResult("generator", name, answer == "yes", "", answer.partition(": ")[2])
            for name, answer in answers.items()
        ]
    if not module_check(machine).works:
        return [DoctorResult("generator", name, False, "needs smidriver") for name in names]
    stall = DoctorResult("generator", "stall", True, "not an SMI")
    if obstacle := _port_obstacle(machine):
        return [*(DoctorResult("generator", name, *obstacle) for name in names[:3]), stall]
    port = f"port {int(machine.found['smi_port']):#x}"
    blackbox = DoctorResult("generator", "blackbox", True, port)
    if "handler" not in machine.found and machine.facts.platform != "hardware":
        # QEMU names the port whether or not it emulates SMM; the module can tell.
        blackbox = DoctorResult("generator", "blackbox", None, f"{port}, but a VM may lack SMM")
    rimm = (DoctorResult("generator", n, True, "the firmware has the Inspector") for n in inspector)
    return [_delay_check(machine), blackbox, _chipset_check(machine), stall, *rimm]


def _delay_check(machine: Survey) -> DoctorResult:
    if "handler" not in machine.found:
        fix = f"Add it as docs/firmware.md shows. {_USE_STALL}"
        return DoctorResult("generator", "delay", False, "the firmware lacks the handler", fix)
    # The layouts only grow, so the module serves every version from the first on.
    size, version, *_ = (*map(int, machine.found["handler"].split()), 0)
    if size < _FIRST_TABLE_BYTES or version < 1:
        detail = f"the handler's table is unusable: {size} bytes, version {version}"
        fix = f"Build the handler again as docs/firmware.md shows. {_USE_STALL}"
        return DoctorResult("generator", "delay", False, detail, fix)
    return DoctorResult("generator", "delay", True, "the firmware has the handler")


def _port_obstacle(machine: Survey) -> tuple[bool | None, str, str] | None:
    if locked_down(machine.facts):
        return False, "lockdown forbids port I/O", f"Turn Secure Boot off. {_USE_STALL}"
    if "smi_port" not in machine.found:
        return None, "only root can read the ACPI tables", "Run this as root."
    if machine.found["smi_port"] == "0":
        return False, "the firmware names no SMI port", _USE_STALL
    return None


def chipset_name(bridge: str) -> str | None:
    """Returns the module's name for `VENDOR DEVICE`, if it can drive that chipset's timers."""
    vendor, _, device = bridge.partition(" ")
    table = asset("smi-driver/chipset_ids.c").read_text()
    for first, last, name, layout in re.findall(r'{ (0x\w+), (0x\w+), "(.+?)", &(\w+)', table):
        listed = vendor == "0x8086" and int(first, 16) <= int(device, 16) <= int(last, 16)
        if listed and layout not in _WITHOUT_TIMERS:
            return str(name)
    return None


def _chipset_check(machine: Survey) -> DoctorResult:
    bridge = machine.found.get("bridge", "")
    name, instead = chipset_name(bridge), "Use generator=blackbox."
    check = DoctorResult("generator", "chipset", "handler" in machine.found or None, name or "")
    if name is None:
        return check.fails(f"no known timers at PCI 00:1f.0 ({bridge or 'no device'})", instead)
    if machine.facts.hypervisor == XEN_DOM0:
        return check.fails("they need the SMI counter, which Xen keeps from dom0", instead)
    if machine.facts.platform != "emulated":
        detail = f"{name}; some firmware hangs on them"
        fix = "Read docs/hardware.md, then add --allow-chipset."
        return DoctorResult("generator", "chipset", None, detail, fix)
    if machine.facts.cpus != 1:
        return check.fails("they hang a VM of several CPUs", "Use cpus=1.")
    return check

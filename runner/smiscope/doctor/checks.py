# SPDX-License-Identifier: MIT
"""Makes the list that `smiscope doctor` shows."""

import re
from collections.abc import Iterable

from smiscope.doctor.generators import generator_checks, module_check
from smiscope.doctor.survey import STAP, TURBOSTAT, DoctorResult, Survey, workload_needs
from smiscope.session.driver import locked_down
from smiscope.session.needs import install_advice
from smiscope_core.model import Need
from smiscope_core.model.records import XEN_DOM0

_FIRST_ZEN_FAMILY = 0x17


def run_checks(machine: Survey) -> list[DoctorResult]:
    return [
        _root(machine),
        *_hypervisor(machine),
        module_check(machine),
        *generator_checks(machine),
        _counter(machine),
        _systemtap(machine),
        _ftrace(machine),
        _turbostat(machine),
        _cpuidle(machine),
        *(_programs(machine, "workload", name, needs) for name, needs in workload_needs().items()),
    ]


def _programs(machine: Survey, area: str, name: str, needs: Iterable[Need]) -> DoctorResult:
    if absent := [need for need in needs if need in machine.absent]:
        return DoctorResult(area, name, False, "not installed", f"It {install_advice(absent)}")
    return DoctorResult(area, name, True)


def _root(machine: Survey) -> DoctorResult:
    if machine.found.get("user") == "0":
        return DoctorResult("access", "root", True)
    if "sudo" in machine.found:
        return DoctorResult("access", "root", True, "by sudo")
    fix = "Over ssh, log in as root or allow sudo without a password. Locally, sudo may ask."
    return DoctorResult("access", "root", None, "not without a password", fix)


def _hypervisor(machine: Survey) -> list[DoctorResult]:
    facts = machine.facts
    if facts.hypervisor == XEN_DOM0:
        detail = "Xen (dom0): it can be its guests' --injector"
        return [DoctorResult("machine", "hypervisor", True, detail)]
    if not facts.in_guest:
        return []
    detail = f"a guest of {facts.hypervisor or 'an unknown hypervisor'}"
    fix = "Its generators raise no SMI on the host. Give `run` or `detect` that host as --injector."
    return [DoctorResult("machine", "hypervisor", None, detail, fix)]


def _counter(machine: Survey) -> DoctorResult:
    facts, found = machine.facts, machine.found
    works: bool | None
    if facts.hypervisor == XEN_DOM0:
        works, detail = False, "Xen keeps the counter from dom0, so counts are unknown"
    elif facts.in_guest:
        works, detail = False, "a guest's counter is not its host's, whose SMIs it cannot count"
    elif machine.status.get("smi_count", "").isdecimal():
        works, detail = True, machine.status["counter"]
    elif found.get("msr_count", "0") != "0" or "perf_event" in found:
        works, detail = True, "MSR_SMI_COUNT"
    elif facts.is_intel:
        detail = "MSR_SMI_COUNT, if it moves; this kernel's perf does not know this processor"
        fix = "Without smidriver, counting needs root and `modprobe msr`, or Linux 7.1 or later."
        return DoctorResult("counter", "SMI count", None, detail, fix)
    elif facts.cpu_vendor == "AuthenticAMD" and int(found.get("family", 0)) >= _FIRST_ZEN_FAMILY:
        works, detail = None, "AMD's PMU event, from Zen 2"
    else:
        works, detail = False, "this processor has none, so counts are unknown"
    return DoctorResult("counter", "SMI count", works, detail)


def _release(text: str | None) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text or "")[:2]]


def _systemtap(machine: Survey) -> DoctorResult:
    instead = "The probe `ticks` uses ftrace instead."
    check = _programs(machine, "tracer", "systemtap", [STAP, *machine.module_needs])
    tested = machine.found.get("stap")
    if locked_down(machine.facts):
        return check.fails("lockdown refuses its modules", instead)
    if "kprobes" not in machine.found:
        return check.fails("the kernel lacks CONFIG_KPROBES", instead)
    if check.works and tested and _release(tested) < _release(machine.facts.kernel):
        detail = f"its makers tested it up to Linux {tested}"
        return DoctorResult("tracer", "systemtap", None, detail, f"If it fails: {instead}")
    return check


def _ftrace(machine: Survey) -> DoctorResult:
    check = DoctorResult("tracer", "ftrace", True)
    if machine.facts.lockdown == "confidentiality":
        return check.fails("locked down", "Boot with lockdown=integrity.")
    if "tracefs" not in machine.found:
        return check.fails("no tracefs", "Use a kernel with CONFIG_FTRACE.")
    return check


def _turbostat(machine: Survey) -> DoctorResult:
    check = _programs(machine, "C-states", "turbostat", [TURBOSTAT])
    if check.works and "aperfmperf" not in machine.found:
        return check.fails("no residency counters", "Use hardware.")
    return check


def _cpuidle(machine: Survey) -> DoctorResult:
    check = DoctorResult("C-states", "cpuidle", True, machine.facts.cpuidle or "none")
    if check.detail != "none":
        return check
    fix = "Enable C-states in the firmware, and boot without idle=poll or cpuidle.off=1."
    return check.fails(
        "no driver", fix if machine.facts.platform == "hardware" else "Use hardware."
    )

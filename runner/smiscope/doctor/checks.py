# SPDX-License-Identifier: MIT
"""Tells what works on a surveyed machine: the module, its generators and the other tools."""

import re
from collections.abc import Iterable

from smiscope.doctor.survey import STAP, TURBOSTAT, DoctorResult, Survey, workload_needs
from smiscope.session.driver import SIGNING_FIX, locked_down
from smiscope.session.needs import install_advice
from smiscope_core.assets import asset
from smiscope_core.model import Need
from smiscope_core.model.container import (
    counter_obstacle,
    cpus_out_of_reach,
    cpuset_obstacle,
    has_capability,
    kernel_obstacle,
    quota_obstacle,
)
from smiscope_core.model.cpus import format_cpus
from smiscope_core.model.records import XEN_DOM0

_FIRST_ZEN_FAMILY = 0x17
_USE_STALL = "Use generator=stall, which pauses every CPU without an SMI."
_CONTAINED = "not from this container"
_FIRST_TABLE_BYTES = 72
_WITHOUT_TIMERS = ("atom", "apollo_lake")


def run_checks(machine: Survey) -> list[DoctorResult]:
    return [
        _root(machine),
        *_hypervisor(machine),
        *_confinement(machine),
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
    fix = "Reach it as root, or allow sudo without a password. Locally, sudo may ask."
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


def _confinement(machine: Survey) -> list[DoctorResult]:
    """Lists what a container, or a Slurm job's cgroup, keeps from smiscope."""
    facts, checks = machine.facts, []
    area = "container" if facts.container else "job"
    if facts.allowed_cpus:
        cpus, quota = DoctorResult(area, "every CPU", True), DoctorResult(area, "CPU time", True)
        if notice := cpuset_obstacle(facts):
            cpus = cpus.fails(f"not CPU {format_cpus(cpus_out_of_reach(facts))}", notice.message)
        if notice := quota_obstacle(facts):
            quota = quota.fails(f"a quota of {facts.cpu_quota:g} CPUs", notice.message)
        checks += [cpus, quota]
    if not facts.container:
        return checks
    host = DoctorResult(area, "host's tasks and lock", True)
    if notice := kernel_obstacle(facts):
        host = host.fails("hidden", notice.message)
    priority = DoctorResult(area, "real-time priority", True)
    if absent := [name for name in ("SYS_NICE", "IPC_LOCK") if not has_capability(facts, name)]:
        fix = f"For `qualify`, add the capability {' and '.join(absent)}."
        priority = priority.fails(f"lacks {' and '.join(absent)}", fix)
    clock = DoctorResult(area, "/proc/timer_list", True)
    if "timer_list" not in machine.found:
        fix = "For `run` and `qualify`, run it as root, and privileged or with that file unmasked."
        clock = clock.fails("hidden", fix)
    return [*checks, host, priority, clock]


def _counter(machine: Survey) -> DoctorResult:
    facts, found = machine.facts, machine.found
    works: bool | None
    if facts.hypervisor == XEN_DOM0:
        works, detail = False, "Xen keeps the counter from dom0, so counts are unknown"
    elif facts.in_guest:
        works, detail = False, "a guest's counter is not its host's, whose SMIs it cannot count"
    elif obstacle := counter_obstacle(facts):
        return DoctorResult("counter", "SMI count", False, "not granted", obstacle.message)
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
    if obstacle := kernel_obstacle(machine.facts):
        return check.fails(_CONTAINED, obstacle.message)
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
    if obstacle := kernel_obstacle(machine.facts):
        return check.fails(_CONTAINED, obstacle.message)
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


def module_check(machine: Survey) -> DoctorResult:
    works, detail, fix = True, "can be built", ""
    if obstacle := kernel_obstacle(machine.facts):
        works, detail, fix = False, _CONTAINED, obstacle.message
    elif machine.status:
        detail = "loaded"
    elif machine.facts.container and not has_capability(machine.facts, "SYS_MODULE"):
        works, detail, fix = False, _CONTAINED, "Add the capabilities SYS_MODULE and SYS_RAWIO."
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
    if machine.status and not kernel_obstacle(machine.facts):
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

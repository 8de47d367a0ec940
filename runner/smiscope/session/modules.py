# SPDX-License-Identifier: MIT
"""Loads and unloads kernel modules without waiting for a CPU that a real-time task holds."""

from smiscope.session.lock import LEFT_BEHIND, Session
from smiscope_core.model import SmiscopeError
from smiscope_core.model.container import kernel_obstacle
from smiscope_core.model.cpus import TAKEN_CPUS, parse_cpus

_MSR_DEVICE, _PERF_EVENT = "/sys/class/msr", "/sys/bus/event_source/devices/msr/events/smi"


def taken_cpus(session: Session) -> set[int]:
    """Returns the CPUs on which a real-time task is polling now."""
    found = session.shell.run(f"{TAKEN_CPUS}taken_cpus").text.strip()
    return parse_cpus(found) if found else set()


def require_kernel(session: Session, what: str) -> None:
    """Raises in a container where `taken_cpus` is blind, or whose lock is not the host's."""
    if obstacle := kernel_obstacle(session.facts):
        raise SmiscopeError(f"{session.machine.name} cannot take {what}. {obstacle.message}")


def unload_script(module: str) -> str:
    """Returns an undo step that unloads a module, unless that could hang.

    Unloading waits for RCU, which may in turn wait for a thread on such a CPU. The task may have
    begun long after the module was loaded, so the step itself looks.
    """
    return f"""{TAKEN_CPUS}[ -e /sys/module/{module} ] || exit 0
cpus=$(taken_cpus)
[ -n "$cpus" ] || exec rmmod {module}
echo "{module} will stay loaded, idle: a real-time task never leaves CPU $cpus, and unloading \
could wait for it. Once that task has stopped, run \\`rmmod {module}\\`" >> {LEFT_BEHIND}"""


def needs_msr_module(session: Session) -> bool:
    """Returns whether only the module msr would give an SMI count that can be trusted.

    Before Linux 7.1, perf has the counter only for the processors on a list. Where it has, its 0
    is a count on hardware alone, while the register shows whether it has ever moved.
    """
    if not (session.machine.as_root and session.facts.is_intel):
        return False
    enough = (_MSR_DEVICE, _PERF_EVENT) if session.facts.platform == "hardware" else (_MSR_DEVICE,)
    has_one = " || ".join(f"[ -e {path} ]" for path in enough)
    return bool(session.shell.run(has_one, check=False).status)


def load_msr_module(session: Session, taken: set[int]) -> str | None:
    """Loads msr until the session ends, if it is absent. Returns why not, if that is not safe."""
    if obstacle := kernel_obstacle(session.facts):
        return obstacle.message
    # Loading waits for a kernel thread on each CPU.
    if taken:
        return (
            "The module msr was not loaded, as that can hang while a real-time task holds a CPU. "
            "Load it at boot, before such tasks."
        )
    undo = session.undo_later(unload_script("msr"))
    session.shell.run(f"[ ! -e {_MSR_DEVICE} ] && {undo} && modprobe msr", check=False)
    return None

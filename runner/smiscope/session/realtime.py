# SPDX-License-Identifier: MIT
"""Keeps smiscope from waiting for a CPU that a real-time task never lets go of."""

from smiscope.session.lock import LEFT_BEHIND, Session
from smiscope_core.model.cpus import TAKEN_CPUS, parse_cpus


def taken_cpus(session: Session) -> set[int]:
    """Returns the CPUs on which a real-time task is polling now."""
    found = session.shell.run(f"{TAKEN_CPUS}taken_cpus").text.strip()
    return parse_cpus(found) if found else set()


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

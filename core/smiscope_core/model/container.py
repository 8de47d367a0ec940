# SPDX-License-Identifier: MIT
"""Says what a container, or a Slurm job's cgroup, keeps out of reach, and what grants it."""

from collections.abc import Iterator
from contextlib import suppress

from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_core.model.metrics import Notice
from smiscope_core.model.records import Facts

_CAPABILITY_BITS = {
    "IPC_LOCK": 14,
    "SYS_MODULE": 16,
    "SYS_RAWIO": 17,
    "SYS_ADMIN": 21,
    "SYS_NICE": 23,
    "PERFMON": 38,
}
_HOST_PIDS = "the host's PID namespace (`--pid=host`, or `hostPID: true`)"


def has_capability(facts: Facts, name: str) -> bool:
    """Tells whether a container's scripts have a capability over the host, such as SYS_RAWIO."""
    return bool(int(facts.capabilities or "0", 16) >> _CAPABILITY_BITS[name] & 1)


def cpus_out_of_reach(facts: Facts) -> set[int]:
    with suppress(ValueError):
        if facts.allowed_cpus and facts.online_cpus:
            return parse_cpus(facts.online_cpus) - parse_cpus(facts.allowed_cpus)
    return set()


def kernel_obstacle(facts: Facts) -> Notice | None:
    """Returns why no module may be loaded and no probe set from this container, if so."""
    so = "so smiscope loads no module and sets no probe from there."
    if facts.host_pids is False:
        return Notice(
            "container-hides-tasks",
            "The container hides the host's real-time tasks and the lock of any other smiscope, "
            f"{so}",
            f"Give it {_HOST_PIDS}, and make it privileged.",
        )
    if facts.host_lock is False:
        return Notice(
            "container-hides-lock",
            f"The container cannot take the host's lock in /proc/1/root/run, {so}",
            "Make it privileged, and run it as root. Then use an image with util-linux, or end "
            "the command with `nsenter -t 1 -m`.",
        )
    return None


def counter_obstacle(facts: Facts) -> Notice | None:
    """Returns why this container may read the SMI counter neither by perf nor as a register."""
    by_perf = has_capability(facts, "PERFMON") or has_capability(facts, "SYS_ADMIN")
    by_device = facts.msr_device and has_capability(facts, "SYS_RAWIO")
    if not facts.container or by_perf or (by_device and facts.is_intel):
        return None
    seccomp = ", and its seccomp filter may forbid perf_event_open" if facts.seccomp else ""
    remedy = "Add the capability PERFMON (SYS_ADMIN before Linux 5.8)"
    remedy += ", with a seccomp profile that allows that call." if facts.seccomp else "."
    if facts.is_intel:
        remedy += " Or pass in /dev/cpu/*/msr, after `modprobe msr` on the host, with SYS_RAWIO."
    return Notice(
        "container-hides-counter",
        "The container is not granted the host's SMI counter: it lacks the capability "
        f"PERFMON{seccomp}.",
        f"{remedy} A privileged container has all of that.",
    )


def cpuset_obstacle(facts: Facts) -> Notice | None:
    if not (absent := cpus_out_of_reach(facts)):
        return None
    return Notice(
        "cpuset-hides-cpus",
        f"The host's CPU {format_cpus(absent)} is out of reach, as the cpuset has only CPU "
        f"{facts.allowed_cpus}. An SMI that stops every CPU is still seen.",
        "Widen `--cpuset-cpus`; under Kubernetes' static CPU manager, request whole CPUs."
        if facts.container
        else "Allocate whole nodes, with `salloc --exclusive`.",
    )


def quota_obstacle(facts: Facts) -> Notice | None:
    if facts.cpu_quota is None:
        return None
    return Notice(
        "cpu-quota",
        f"A quota limits the CPU time to that of {facts.cpu_quota:g} CPUs. Once it is spent, "
        "the spinner and any load are held still, and that time goes unwatched.",
        "Leave out the CPU limit (`--cpus`, or `resources.limits.cpu`).",
    )


def container_notices(facts: Facts) -> Iterator[Notice]:
    for obstacle in (counter_obstacle, cpuset_obstacle, quota_obstacle, kernel_obstacle):
        if notice := obstacle(facts):
            yield notice

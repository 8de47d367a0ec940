# SPDX-License-Identifier: MIT
"""Adds up the agent's readings of the SMI counter, and says why a machine has none."""

import errno
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from smiscope_core.model import SECOND, Facts

COUNTERS: Mapping[str, str] = {
    "msr": "the msr device",
    "perf": "perf's SMI event",
    "perf-own": "perf's SMI event, only while the spinner ran",
}
"""The keys are the agent's names for the counters."""
_WRAP = 1 << 32
_MAX_SMIS_PER_S = 1_000_000


@dataclass(frozen=True)
class CounterReading:
    """This is one line of the agent's command `count`."""

    cpu: int
    counter: str
    trusted: bool
    value: int
    time_ns: int
    perf_errno: int
    epoch: str
    """Values can be subtracted only within one epoch."""

    @classmethod
    def parse(cls, line: str, boot_id: str = "", login: int = 0) -> Self:
        """The register keeps counting between logins, but perf's event begins anew."""
        cpu, counter, trusted, value, time_ns, perf_errno = line.split()
        epoch = f"{boot_id} {cpu} {counter} {0 if counter == 'msr' else login}"
        return cls(
            int(cpu), counter, trusted == "1", int(value), int(time_ns), int(perf_errno), epoch
        )

    def smis_since(self, earlier: Self) -> int | None:
        """Returns None if the counter was lost or reset meanwhile, as it is by a suspend."""
        rise = (self.value - earlier.value) % _WRAP
        plausible = min(_WRAP // 2, _MAX_SMIS_PER_S * (self.time_ns - earlier.time_ns) / SECOND)
        is_one_counter = self.epoch == earlier.epoch and self.counter in COUNTERS
        return rise if is_one_counter and rise <= plausible else None


def explain_no_count(counter: str, perf_errno: int, facts: Facts, *, as_root: bool) -> str:
    """Returns why the agent's counter of that kind is not trusted, and the fix."""
    if counter in COUNTERS:
        return f"{COUNTERS[counter]} only ever read 0, as an unimplemented counter does."
    if perf_errno in (errno.EACCES, errno.EPERM, errno.ENOSYS) and facts.container:
        return (
            "this container may read no counter. It needs the capability PERFMON, and a seccomp "
            "profile that allows perf_event_open."
        )
    if perf_errno in (errno.EACCES, errno.EPERM) and not as_root:
        return "this user may read no counter. Use root, or `sysctl kernel.perf_event_paranoid=0`."
    if perf_errno == errno.EOPNOTSUPP and not facts.is_intel:
        return (
            "perf refuses AMD's SMI event, as it does while a KVM guest has a mediated PMU. Stop "
            "that guest, or load kvm_amd without enable_mediated_pmu."
        )
    if not perf_errno:
        return "the counter has stopped: its CPU went offline, or the machine was suspended."
    if perf_errno != errno.ENODEV:
        return f"perf refuses its SMI event ({os.strerror(perf_errno)})."
    if facts.is_intel and facts.container:
        return (
            "this kernel's perf has no SMI event for this processor, and this container cannot "
            "read /dev/cpu/*/msr. Run `modprobe msr` on the host, and then start the container "
            "with those devices and the capability SYS_RAWIO."
        )
    if facts.is_intel:
        fix = "`modprobe msr`" if as_root else "root with `modprobe msr`"
        service = "" if as_root else " For a service, see `smiscope monitor --example systemd-msr`."
        return (
            "this kernel's perf has no SMI event for this processor, and the msr device cannot be "
            f"read. Use {fix}, or Linux 7.1 or later. Intel has the counter from Nehalem on."
            f"{service}"
        )
    return "this processor has no SMI counter. Intel has one from Nehalem on, and AMD from Zen 2."

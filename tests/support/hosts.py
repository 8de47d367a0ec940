# SPDX-License-Identifier: MIT
"""A made-up host and its guest, whose clocks' true offsets are known."""

import random

from smiscope_core.model import MS, SECOND, US, Facts
from smiscope_core.raw_files import CLOCKS, CLOCKS_HEADER, EVENTS_FILE, WINDOW_BEGIN, WINDOW_END

GUEST = Facts(platform="virtual", hypervisor="KVM", hz=250, cpus=1)
AHEAD_NS = 86_400 * SECOND + 123_456_789
"""The host's raw clock against the guest's, on which all times here are given."""
SLEW = 1.0002
"""The guest's monotonic clock against its raw one."""


def monotonic(raw_ns):
    return round(raw_ns * SLEW) + 7 * SECOND


def clocks(first_ns, last_ns, seed=1, hops_ns=(200 * US, 3 * MS)):
    """Two meetings. The way to the host is quick, and the way back slow."""
    rng, lines = random.Random(seed), [CLOCKS_HEADER]
    for meeting, begun_ns in ((1, first_ns), (2, last_ns)):
        now_ns = begun_ns
        for turn in range(17):
            now_ns += round(hops_ns[1 - turn % 2] * (1 + rng.expovariate(1)))
            if turn % 2:
                raw_ns = now_ns + AHEAD_NS
                lines.append(f"{meeting} host {3 * raw_ns} {raw_ns + 5} {raw_ns} 0 90")
            else:
                lines.append(f"{meeting} guest {3 * now_ns} {monotonic(now_ns)} {now_ns} 0 90")
    return "\n".join(lines) + "\n"


def host_files(pauses_ns, begin_ns, end_ns, *, own_smis=0, counted=True, seed=1):
    """The host's part of a trial. Its window is from `begin_ns` to `end_ns`."""

    def status(now_ns, fired, smm_ns, smis):
        state = "running" if pauses_ns else "stopped"
        count = 1000 + smis if counted else "unknown"
        return (
            f"state: {state}\ngenerator: delay\nfired: {fired}\ndropped: 0\nsmm_ns: {smm_ns}\n"
            f"smi_count: {count}\nnow_ns: {now_ns + AHEAD_NS}\n"
        )

    delta = 1 if counted else "unknown"
    events = "".join(
        f"{seq} {start + AHEAD_NS} {length} {delta} {3 * (start + AHEAD_NS)}\n"
        for seq, (start, length) in enumerate(pauses_ns, 1)
    )
    fired, smm_ns = len(pauses_ns), sum(length for _, length in pauses_ns)
    files = {
        WINDOW_BEGIN: status(begin_ns, 0, 0, 0),
        WINDOW_END: status(end_ns, fired, smm_ns, fired + own_smis),
        EVENTS_FILE: f"seq start_ns length_ns count_delta start_tsc\n{events}",
        CLOCKS: clocks(begin_ns - 200 * MS, end_ns, seed),
    }
    return {f"injector/{name}": text for name, text in files.items()}


def guest_window(begin_ns, end_ns):
    """As a machine without the module leaves it."""
    ends = ((WINDOW_BEGIN, begin_ns), (WINDOW_END, end_ns))
    return {name: f"state: stopped\nnow_ns: {monotonic(raw_ns)}\n" for name, raw_ns in ends}

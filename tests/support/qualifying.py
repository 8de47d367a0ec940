# SPDX-License-Identifier: MIT
"""Makes up runs of `qualify`, and the files of the probe `smis`, from pauses that are known."""

from collections import Counter

import numpy as np

from smiscope_core.model import MS, SECOND, US, Facts
from smiscope_core.model.sampling import SMIS, SMIS_HEADER
from smiscope_core.raw_files import STDOUT, WINDOW_BEGIN, WINDOW_END
from support import sampler_output, spiking

SECONDS, LIMIT_US, INTERVAL_NS = 8, 50, 311 * US
ASKED = ("--duration", f"{SECONDS}s", "--limit", f"{LIMIT_US}us")
START_NS = sampler_output.STARTED_NS
NO_PAUSES = np.zeros((2, 0), np.int64)
SMIS_64MS = spiking.every(64 * MS + 137 * US, 200 * US, SECONDS)
SERVER = Facts(
    platform="hardware",
    product="Example Server 1U",
    bios="Example 2.4.1 01/15/2026",
    kernel="6.12.0-rt",
    cpus=4,
    online_cpus="0-3",
    isolated_cpus="2-3",
)


def stalls(length_us, per_second=3):
    return spiking.scattered(np.random.default_rng(5), per_second, length_us * US, SECONDS)


def probe_files(smis=NO_PAUSES, *, counted=True, recorded_s=SECONDS):
    """Returns the timed window, and the output of a sampler with a period of 1 ms."""
    windows = []
    for start, length in zip(*(column.tolist() for column in smis), strict=True):
        opens = start // MS * MS
        late = max(start + length - opens - MS, 0)
        if counted and start + length + MS < recorded_s * SECOND:
            windows.append((START_NS + opens, START_NS + opens + MS + late, 1, late, late))
    smm_ns = sum(-(-window[3] // MS) * MS for window in windows)
    totals = {"period_ns": MS, "samples": 1000 * recorded_s, "smm_ns": smm_ns, "hidden_ns": 0}
    totals["smi_count"] = len(windows) if counted else "unknown"
    totals["smi_max_ns"] = max((window[4] for window in windows), default=0)
    lines = [" ".join(map(str, window)) for window in windows]
    ends = {WINDOW_BEGIN: START_NS, WINDOW_END: START_NS + SECONDS * SECOND}
    return {
        SMIS: "\n".join([SMIS_HEADER, *lines, sampler_output.totals(recorded_s, **totals), ""]),
        **{name: f"state: stopped\nnow_ns: {now_ns}\n" for name, now_ns in ends.items()},
    }


def cyclictest_files(pauses, cpus=(2, 3), seconds=SECONDS, max_listed=None):
    """Returns the agent's record of a cyclictest, which skips the wake-ups that it is late for."""
    due = np.arange(INTERVAL_NS, seconds * SECOND, INTERVAL_NS)
    totals, worst = [], []
    for cpu in cpus:
        work = 3 * US + np.random.default_rng(cpu).gamma(2, 1500, len(due)).astype(np.int64)
        ends = spiking.finished(due, work, pauses) if len(pauses[0]) else due + work
        taken = due > np.append(0, np.maximum.accumulate(ends)[:-1])
        times, latencies = due[taken], (ends - due)[taken] // US
        late = int((latencies > LIMIT_US).sum())
        order = np.argsort(-latencies, kind="stable")
        listed = max_listed or late + 100
        worst += [f"{cpu} {times[n]} {latencies[n]}\n" for n in order[:listed]]
        counts = " ".join(f"{us}:{n}" for us, n in sorted(Counter(latencies.tolist()).items()))
        totals.append(
            f"cpu={cpu} start_ns={START_NS} measured_ns={seconds * SECOND} "
            f"timed_ns={seconds * SECOND} wakeups={len(times)} total_us={latencies.sum()} "
            f"max_us={latencies.max()} late={late} lost=0 "
            f"unlisted_max_us={latencies[order[listed]]} {counts}\n"
        )
    return {STDOUT: "", "wakeups.txt": "".join(totals), "wakeups-worst.txt": "".join(worst)}


def load_files(busy_percent=99):
    ticks = {"begin": (0, 0), "end": (busy_percent, 100 - busy_percent)}
    return {"stress-ng.txt": "stress-ng: info:  [7] skipped: 0\n"} | {
        f"cpu-times-{edge}.txt": "".join(
            f"cpu{name} {busy} 0 0 {idle} 0 0 0 0 0 0\n" for name in (" ", 0, 1, 2, 3)
        )
        for edge, (busy, idle) in ticks.items()
    }


def host(smis=NO_PAUSES, stalls=NO_PAUSES, *, counted=True, **cyclictest):
    """Returns the raw files of one machine."""
    pauses = spiking.merged(smis, stalls)
    files = probe_files(smis, counted=counted) | load_files()
    return files | cyclictest_files(pauses, **cyclictest)

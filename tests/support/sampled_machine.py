# SPDX-License-Identifier: MIT
"""A model of a machine whose SMIs are known, sampled by the agent's own arithmetic."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from smiscope import agent
from smiscope_core.model import MS, SECOND, US
from smiscope_core.model.sampling import PERIOD_SHARES, SMIS_HEADER

NONE = np.zeros((2, 0), np.int64)


@cache
def _harness():
    folder = tempfile.TemporaryDirectory()
    sources = [Path(__file__).with_name("lateness_harness.c"), agent.FOLDER / "lateness.c"]
    options = ["-O2", "-fsanitize=undefined", "-fno-sanitize-recover", "-I", agent.FOLDER]
    subprocess.run(["gcc", *options, "-o", Path(folder.name, "harness"), *sources], check=True)
    return folder


def periodic(period_us, length_us, seconds=30, phase_us=500):
    """Returns two rows: the pauses' starts and their lengths."""
    starts_ns = np.arange(phase_us * US, (seconds - 0.2) * SECOND, period_us * US)
    return np.array([starts_ns, np.broadcast_to(length_us, len(starts_ns)) * US], np.int64)


def at_random(count, length_us, seed, seconds=30):
    starts_ns = np.sort(np.random.default_rng(seed).uniform(MS, (seconds - 0.2) * SECOND, count))
    return np.array([starts_ns, np.broadcast_to(length_us, count) * US], np.int64)


def together(*trains):
    """A pause that falls due during another waits for it."""
    starts_ns, lengths_ns = (both := np.hstack(trains))[:, both[0].argsort()]
    before_ns = lengths_ns.cumsum() - lengths_ns
    return np.array([np.maximum.accumulate(starts_ns - before_ns) + before_ns, lengths_ns])


def _after(times_ns, pauses):
    """Moves each time that lies in a pause to that pause's end."""
    ends_ns = np.r_[0, pauses.sum(axis=0)]
    return np.maximum(times_ns, ends_ns[pauses[0].searchsorted(times_ns, "right")])


def sample(smis, seed, stalls=NONE, wake_us=(2, 3), period_us=1000, seconds=30, read_us=0):
    """Returns the sampler's output. A sleeping CPU takes a time within `wake_us` to wake, and each
    sample reads the counter `read_us` after the time."""
    random, period_ns, now_ns, text = np.random.default_rng(seed), period_us * US, 0, []

    def settled(times_ns):
        for _ in range(3):
            times_ns = _after(_after(times_ns, stalls), smis)
        return times_ns

    while now_ns < seconds * SECOND:
        step_ns = int(random.uniform(*PERIOD_SHARES) * period_ns)
        length_ns = int(random.uniform(7 / 8, 1) * min(350 * period_ns, SECOND))
        end_ns = int(settled(np.array([min(now_ns + length_ns, seconds * SECOND)]))[0])
        due_ns = np.arange(now_ns + step_ns, end_ns, step_ns)
        wake_ns = (random.uniform(*wake_us, len(due_ns)) * US).astype(np.int64)
        is_awake = settled(due_ns) > due_ns
        times_ns = settled(settled(due_ns) + np.where(is_awake, min(wake_us[0], 2) * US, wake_ns))
        # The due times that pass while a sample is late give no sample.
        kept = (due_ns > np.r_[0, np.maximum.accumulate(times_ns)[:-1]]) & (times_ns < end_ns)
        late_ns = np.r_[-1, (times_ns - due_ns)[kept], -1]
        times_ns = np.r_[now_ns, times_ns[kept], end_ns]
        counts = smis[0].searchsorted(times_ns + np.where(late_ns < 0, 0, read_us * US))
        rows = zip(times_ns, late_ns, counts, strict=True)
        text += [f"{step_ns} {len(times_ns)}", *(f"{a} {b} {c}" for a, b, c in rows)]
        now_ns = end_ns
    harness = Path(_harness().name, "harness")
    output = subprocess.check_output([harness], input="\n".join(text), text=True)
    return (
        f"{SMIS_HEADER}\n{output} state=stopped cpus=0 counter=msr perf_errno=0 timer=perf "
        f"period_ns={period_ns} started_ns=0 elapsed_ns={now_ns} unix_offset_ns={1.8e18:.0f}\n"
    )

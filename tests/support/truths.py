# SPDX-License-Identifier: MIT
"""Machines and programs whose truth is known, and what the instruments would record of them."""

from collections import Counter

import numpy as np

from smiscope_core.model import SECOND
from smiscope_core.model.detection import GAPS, METHOD
from support.detections import gap, stream
from support.runs import window


def timer(rng, period_us, length_us, seconds=10):
    """Returns the starts and lengths of a firmware timer's SMIs, with a little jitter."""
    starts = np.arange(rng.uniform(1000, period_us), seconds * 1e6 - 1000, period_us)
    lengths = length_us * rng.lognormal(0, 0.02, len(starts))
    return list(zip(starts + rng.normal(0, 2, len(starts)), lengths, strict=True))


def watched(rng, smis, seconds=10, *, spinner=False, hidden=(), merges=False, **totals):
    """Returns the raw files of a detector that other tasks displace for 0.3% of the time.

    The SMIs in `hidden` come on top, and each begins an unwatched time of its own. With
    `merges`, the firmware serves a timer that falls due during an SMI within that same SMI.
    """
    slices = rng.uniform(100, 3000, 2 * seconds)
    away = [
        [start, us]
        for start, us in zip(rng.uniform(0, seconds * 1e6, len(slices)), slices, strict=True)
    ]
    away += [[start - 1, rng.uniform(20, 500)] for start, _ in hidden]
    away.sort()
    pending = False
    begins, held, gaps, busy_until = [start for start, _ in away], Counter(), [], 0
    for due, length_us in sorted([*smis, *hidden]):
        # Of the SMIs that fall due during another, the processor keeps one pending.
        if due < busy_until and (pending or merges):
            continue
        start, pending = max(due, busy_until), due < busy_until
        busy_until = start + length_us
        place = np.searchsorted(begins, start) - 1
        if place >= 0 and start < sum(away[place]):
            held[place] += 1
            away[place][1] = max(away[place][1], busy_until - away[place][0] + 1)
        else:
            gaps.append(gap(start, length_us))
    gaps += [gap(*away[place], "unseen", smis=count) for place, count in held.items()]
    totals |= {"counter": "msr"} if spinner else {}
    return {
        GAPS: stream(sorted(gaps, key=lambda g: g[1]), seconds, **totals),
        METHOD: "counter: msr\n",
    }


def injection(fired, missed=0, seconds=10, generator="delay"):
    """Returns the driver's status at the end of a `detect` run with a load."""
    text = f"generator: {generator}\nfired: {fired}\nmissed: {missed}\n"
    return {"injection.txt": f"{text}elapsed_ns: {round(seconds * 1.01 * SECOND)}\n"}


def delivered(load, seconds=2, share=1.0, **keys):
    """Returns the window of a trial in which that share of a load's pauses came."""
    due = round(seconds * load.rate_hz) if load else 0
    fired = max(round(due * share), 1) if due else 0
    files = window(round(seconds * SECOND), fired, fired * (load.pause_ns if load else 0), **keys)
    files["window-end.txt"] += f"missed: {due - fired}\n"
    return files


def wakeups(load, seconds=2, interval_us=311, phase_us=1000):
    """Steps through cyclictest's loop. Returns what it records, and every wake-up that was due."""
    period_us, pause_us = (load.period_ns / 1000, load.pause_ns / 1000) if load else (1, 0)
    due = np.arange(interval_us, seconds * 1e6, interval_us)
    into = (due - phase_us) % period_us
    latencies = (10 + np.where(into < pause_us, pause_us - into, 0)).astype(int)
    recorded, woke = [], 0
    for due_us, latency_us in zip(due.tolist(), latencies.tolist(), strict=True):
        if due_us >= woke:
            recorded.append(latency_us)
            woke = due_us + latency_us
    return recorded, latencies


def cyclictest_output(*threads):
    """Returns what the workload's own command prints for each thread's samples."""
    rows = [
        f"T: {n} Spike: {us}: TS: 1" for n, own in enumerate(threads) for us in own if us >= 2000
    ]
    counts = [Counter(us for us in own if us < 2000) for own in threads]
    rows.append("# Histogram")
    for us in sorted(set().union(*counts)):
        rows.append(f"{us:06d} " + "\t".join(f"{own[us]:06d}" for own in counts))
    footer = {
        "Total": [f"{own.total():09d}" for own in counts],
        "Min Latencies": [f"{min(own, default=1000000):05d}" for own in threads],
        "Avg Latencies": [f"{sum(own) // max(len(own), 1):05d}" for own in threads],
        "Max Latencies": [f"{max(own, default=0):05d}" for own in threads],
        "Histogram Overflows": [f"{sum(us >= 2000 for us in own):05d}" for own in threads],
    }
    return "\n".join([*rows, *(f"# {key}: {' '.join(cells)}" for key, cells in footer.items()), ""])


def plan(workload, *limits, load='period = "100ms"\nduration = "100us"', blocks=3):
    """Returns a plan's text. Each limit is a metric and its maximum."""
    text = f"blocks = {blocks}\nseed = 1\n[[workloads]]\n{workload}\n"
    text += "".join(f'[[limits]]\nmetric = "{name}"\nmax = "{most}"\n' for name, most in limits)
    condition = f'[[conditions]]\nname = "it"\ngenerator = "delay"\nsham = false\n{load}\n'
    return text + (condition if load else "")


LOOP = 'name = "command"\nrun = "loop"\nsamples = "lat"\nsamples_unit = "us"\n'
JOB = 'name = "command"\nrun = "job"\n'
CYCLICTEST = 'name = "cyclictest"\nseconds = 2\n'


def column(latencies):
    return {"lat": "\n".join(map(str, np.round(latencies, 1).tolist()))}

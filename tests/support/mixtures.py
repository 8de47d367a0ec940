# SPDX-License-Identifier: MIT
"""Seeded mixtures of periodic and random pauses, with the truth about each."""

import numpy as np

from smiscope_analysis.stats.sources import split, split_hwlat
from smiscope_workloads.parsers import hwlat

WINDOW_S = 1.008
KINDS = ("plain", "jitter", "drift", "missed", "bursts", "harmonics", "same length", "all at once")
RANDOM_KINDS = ("poisson", "uniform", "dead time", "crowds", "regular bursts")


def periodic(rng, seconds, period, length, *, jitter=0.0, drift=0.0, missed=0.0, burst=1):
    count = int(seconds / period)
    steps = 1 + rng.normal(0, drift, count)
    firsts = (rng.random() - 1 + steps.cumsum() + rng.normal(0, jitter, count)) * period
    firsts = firsts[rng.random(count) >= missed]
    times = (firsts[:, None] + np.arange(burst) * (1.1 * length + 50e-6)).ravel()
    return times, length * rng.normal(1, rng.uniform(0.002, 0.03), len(times))


def mixture(kind, seed):
    """Times and lengths in seconds, and each periodic source's period and count."""
    rng, every = np.random.default_rng([KINDS.index(kind), seed]), kind == "all at once"
    count = rng.integers(2, 4) if kind in ("harmonics", "same length") else rng.integers(1, 4)
    ratios = rng.choice([2, 3, 4], count) if kind == "harmonics" else rng.uniform(1.3, 3.7, count)
    periods = 10 ** rng.uniform(-2.3, 0.3) * ratios.cumprod()
    seconds = periods[-1] * rng.uniform(40, 80)
    lengths = 20e-6 * rng.uniform(1.1, 3, count).cumprod()[rng.permutation(count)]
    lengths = lengths[[0] * count] if kind == "same length" else lengths
    parts = [
        periodic(
            rng,
            seconds,
            period,
            length,
            jitter=rng.uniform(0, 0.02) if kind == "jitter" or every else 1e-4,
            drift=rng.uniform(0, 0.02) * (kind == "drift"),
            missed=rng.uniform(0, 0.3) * (kind == "missed" or every),
            burst=rng.choice([1, 2, 3, 8]) if kind == "bursts" or every else 1,
        )
        for period, length in zip(periods, lengths, strict=True)
    ]
    truth = [(period, len(times)) for period, (times, _) in zip(periods, parts, strict=True)]
    strays = int(rng.uniform(0, 0.5) * seconds / periods[0])
    parts.append((rng.uniform(0, seconds, strays), 20e-6 * 150 ** rng.random(strays)))
    return *map(np.concatenate, zip(*parts, strict=True)), truth


def random_stream(kind, seed):
    rng = np.random.default_rng([RANDOM_KINDS.index(kind), seed, 1])
    count = int(10 ** rng.uniform(0.8, 3.3))
    waits = {
        "poisson": rng.exponential(1, count),
        "uniform": rng.uniform(0, 2, count),
        "dead time": 0.3 + rng.exponential(0.7, count),
        "crowds": rng.exponential(np.where(rng.random(count) < 0.1, 10, 0.1)),
        "regular bursts": np.where(np.arange(count) % 5, 0.01, rng.exponential(5, count)),
    }[kind]
    alike = rng.random() < 0.5
    lengths = 100e-6 * (rng.normal(1, 0.01, count) if alike else 10 ** rng.uniform(-1, 1, count))
    return waits.cumsum(), lengths


def sources_of(times, lengths):
    order = times.argsort()
    return split(*((values[order] * 1e9).astype(np.int64) for values in (times, lengths)))


def is_right(kind, seed):
    """Every source with its period within 1% and its count within 10%, and none besides."""
    times, lengths, truth = mixture(kind, seed)
    found = sources_of(times, lengths).periodic
    return len(found) == len(truth) and all(
        abs(source.period_us / 1e6 / period - 1) < 0.01 and abs(source.count / count - 1) < 0.1
        for source, (period, count) in zip(found, truth, strict=True)
    )


def is_given_a_period(kind, seed):
    return bool(sources_of(*random_stream(kind, seed)).periodic)


def joined(*parts):
    return map(np.concatenate, zip(*parts, strict=True))


def latency_log_of(times, lengths, stamped_at_end=False, cpus=1):
    """Each window's longest gap, if it falls in the half that is watched."""
    windows = {}
    for length, time in sorted(zip(lengths, times, strict=True)):
        number, phase = divmod(time, WINDOW_S)
        if phase < 0.5:
            windows[int(number)] = number * WINDOW_S if stamped_at_end else time, length
    return f"# tracer: hwlat\n# #P:{cpus}\n" + "".join(
        f"<...>-9 [{number % cpus:03d}] d.... 5.000000: #1 inner/outer(us): {length * 1e6:.0f}/9 "
        f"ts:{1.7e9 + time:.9f}\n"
        for number, (time, length) in sorted(windows.items())
    )


def hwlat_mixture(seed):
    rng = np.random.default_rng(seed)
    periods = rng.uniform(4, 15), rng.uniform(20, 64)
    strays = rng.uniform(0, 7200, 100), 20e-6 * 150 ** rng.random(100)
    parts = (periodic(rng, 7200, *each) for each in zip(periods, (180e-6, 900e-6), strict=True))
    return periods, *joined(strays, *parts)


def is_right_in_hwlat(seed, stamped_at_end):
    periods, times, lengths = hwlat_mixture(seed)
    found = split_hwlat(hwlat.read(latency_log_of(times, lengths, stamped_at_end)).runs[0]).periodic
    return len(found) == 2 and np.allclose([s.period_us / 1e6 for s in found], periods, rtol=0.01)

# SPDX-License-Identifier: MIT
"""Measures how often each kind of 95% interval holds the truth, in seeded simulations.

Exits with 1 if a figure with three blocks or more is outside 93 to 97%. The quantile under few
pauses is only shown: no interval can allow for pauses that none of a few trials met.
"""

import sys
from collections.abc import Callable, Iterable

import numpy as np

from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.intervals import (
    Floats,
    Interval,
    Sample,
    independent,
    paired,
    slope_by_block,
)

EXPERIMENTS = 4_000
BLOCKS = (2, 3, 5, 10)

random = np.random.default_rng(0)


def ratio(blocks: int) -> Interval:
    """Simulates 2% noise in each trial, and 20% drift between blocks."""
    drift = random.lognormal(0, 0.2, blocks)
    before, after = (drift * level * random.lognormal(0, 0.02, blocks) for level in (1, 0.9))
    return paired(Sample(before), Sample(after), "ratio")


def difference(blocks: int) -> Interval:
    """Simulates Poisson counts."""
    before, after = (random.poisson(mean, blocks).astype(float) for mean in (5, 50))
    return paired(Sample(before), Sample(after), "difference")


def p99(trials: Iterable[Floats]) -> Sample:
    parts = [Distribution.from_samples(samples) for samples in trials]
    return Sample(np.array([part.quantile(0.99) for part in parts]), 0.99, parts)


def quantile(blocks: int) -> Interval:
    """Tests the 99th percentile of 1,000 exponential latencies, whose level varies by 5%."""

    def side(level: float) -> Sample:
        draws = random.exponential(level * random.lognormal(0, 0.05, (blocks, 1)), (blocks, 1_000))
        return p99(draws)

    return paired(side(1), side(2), "ratio")


def paused_latencies(requests: int) -> Floats:
    """Simulates a request each millisecond, and a pause of 10 ms at 1.5 random times a second."""
    latencies_ms = random.exponential(0.05, requests)
    for start in random.integers(-9, requests, random.poisson(0.0015 * (requests + 9))):
        delayed = np.arange(max(start, 0), min(start + 10, requests))
        latencies_ms[delayed] += start + 10 - delayed - random.random()
    return latencies_ms


def quantile_under_pauses(blocks: int) -> Interval:
    """Tests the 99th percentile where pauses delay 1.5% of 1,000 requests, and often none."""
    quiet = random.exponential(0.05, (blocks, 1_000))
    return paired(p99(quiet), p99(paused_latencies(1_000) for _ in range(blocks)), "ratio")


def cost(blocks: int) -> Interval:
    """Simulates 1 ms SMIs at three rates, with 1% noise in each trial."""
    steps = []
    for block in range(blocks):
        baseline = random.lognormal(0, 0.01)
        for rate_hz in (10, 50, 100):
            speed = (1 - rate_hz / 1000) * random.lognormal(0, 0.01) / baseline
            steps.append((block, rate_hz, 1 - speed))
    return slope_by_block(steps)


def two_runs(blocks: int) -> Interval:
    """Simulates one run that is twice as noisy as the other."""
    a, b = random.lognormal(0, 0.02, blocks), 0.9 * random.lognormal(0, 0.04, blocks)
    return independent(Sample(a), Sample(b), "ratio")


CASES: dict[str, tuple[Callable[[int], Interval], float]] = {
    "Ratio": (ratio, 0.9),
    "Difference": (difference, 45),
    "Pooled quantile": (quantile, 2),
    # A wait is over x ms with a chance of 1 - exp(-0.0015 * (10 - x)), which is 1% at 3.3 ms.
    "Quantile, few pauses": (quantile_under_pauses, (3.3 + 0.05) / (0.05 * np.log(100))),
    "Cost of one SMI": (cost, 1e-3),
    "Between two runs": (two_runs, 0.9),
}


def main() -> int:
    print(f"{'Blocks':<20}", *(f"{blocks:>6}" for blocks in BLOCKS))
    missed = False
    for name, (simulate, truth) in CASES.items():
        shares = {}
        for blocks in BLOCKS:
            intervals = (simulate(blocks) for _ in range(EXPERIMENTS))
            shares[blocks] = sum(one.low <= truth <= one.high for one in intervals) / EXPERIMENTS
        print(f"{name:<20}", *(f"{share:>6.1%}" for share in shares.values()))
        if simulate is quantile_under_pauses:
            continue
        missed |= any(not 0.93 <= share <= 0.97 for blocks, share in shares.items() if blocks > 2)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

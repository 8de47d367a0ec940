# SPDX-License-Identifier: MIT
"""Times the heaviest published case of RIMM-SIM, and one ten times as long."""

import sys
import time
from fractions import Fraction

from smiscope_analysis.models.rimm.scenario import Scenario
from smiscope_analysis.models.rimm.simulation import simulate
from smiscope_core.model import SECOND

LIMIT_S = 3
LIMIT_FACTOR = 15


def run_s(duration_s: int) -> float:
    """Returns the shortest time of three runs."""
    scenario = Scenario(
        "priority",
        backfill=True,
        aging=True,
        bins_per_second=Fraction(96),
        checks_per_second=Fraction(800),
        duration_ns=duration_s * SECOND,
    )
    times_s = []
    for seed in range(3):
        began = time.perf_counter()
        simulate(scenario, seed)
        times_s.append(time.perf_counter() - began)
    return min(times_s)


if __name__ == "__main__":
    short_s, long_s = run_s(60), run_s(600)
    print(f"60 s: {short_s:.2f} s (limit {LIMIT_S} s)")
    print(f"600 s: {long_s:.2f} s, {long_s / short_s:.1f} times as long (limit {LIMIT_FACTOR})")
    sys.exit(short_s >= LIMIT_S or long_s >= LIMIT_FACTOR * short_s)

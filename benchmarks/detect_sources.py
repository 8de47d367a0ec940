# SPDX-License-Identifier: MIT
"""Splits the tests' kinds of mixture and random stream, with other seeds and more of them.

Exits with 1 if under 95% of any kind of mixture is right, or 1% of the streams get a period.
"""

import runpy
import sys
from pathlib import Path

SEEDS = range(1000, 1250)

if __name__ == "__main__":
    cases = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/mixtures.py"))
    right = {kind: sum(cases["is_right"](kind, n) for n in SEEDS) for kind in cases["KINDS"]}
    right |= {
        f"hwlat, rounded {rounded}": sum(cases["is_right_in_hwlat"](n, rounded) for n in SEEDS)
        for rounded in (False, True)
    }
    fooled = {
        k: sum(cases["is_given_a_period"](k, n) for n in SEEDS) for k in cases["RANDOM_KINDS"]
    }
    print(f"Of {len(SEEDS)} each, right: {right}\nGiven a period: {fooled}")
    sys.exit(min(right.values()) < 0.95 * len(SEEDS) or max(fooled.values()) >= 0.01 * len(SEEDS))

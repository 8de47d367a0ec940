# SPDX-License-Identifier: MIT
"""When a difference fails a limit. Noise must not fail it, and a real regression must."""

import math
from typing import Literal

from smiscope_analysis.comparison.difference import Difference

Verdict = Literal["pass", "unsure", "fail"]
"""`unsure`: past the limit, but chance can explain it."""

_FROM_SMI_COUNT = ("smi_rate", "smi_time_lost")
_ROUNDING = 1e-9
_NORMAL_95 = 1.96


def judge(row: Difference, limit: float, named: bool = False) -> Verdict | None:
    """None for a metric that is not judged. `named`: whether the user asked for this one."""
    main = named or row.b.series.main
    # Side counts, such as late ticks or retransmissions, swing by multiples between like runs.
    if row.metric.better is None or (row.metric.unit == "count" and not main):
        return None
    worse = row.worsening
    if worse.value <= limit + _ROUNDING:
        return "pass"
    if not worse.known:
        return "unsure" if _within_counting_noise(row) else "fail"
    # Among dozens of side metrics one would often differ by chance, so they need more.
    return "fail" if worse.low > (0 if main else limit) else "unsure"


def _within_counting_noise(row: Difference) -> bool:
    """With single trials, whether few enough SMIs lie behind a rate for Poisson noise to do it."""
    counts = [sum(p.measured.dose.smi_count or 0 for p in side.points) for side in (row.a, row.b)]
    if row.metric.name not in _FROM_SMI_COUNT or min(*counts, row.a.value, row.b.value) <= 0:
        return False
    noise = _NORMAL_95 * math.sqrt(1 / counts[0] + 1 / counts[1])
    return abs(math.log(row.b.value / row.a.value)) <= noise

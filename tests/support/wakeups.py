# SPDX-License-Identifier: MIT
"""Makes up the agent's record of a cyclictest."""

from collections import Counter

from smiscope_workloads.parsers.cyclictest_record import TOTALS, WORST
from support.runs import START_NS


def record_files(seconds, late=(), deadline_us=100, interval_us=311, usual_us=5):
    """One CPU's record. `late` has each late wake-up's second and its latency in us."""
    skipped = sum((us - 1) // interval_us for _, us in late)
    histogram = Counter(us for _, us in late)
    histogram[usual_us] += round(seconds * 1e6 / interval_us) - len(late) - skipped
    end_ns = round(seconds * 1e9)
    totals = {"cpu": 0, "start_ns": START_NS, "measured_ns": end_ns, "timed_ns": end_ns}
    totals |= {"wakeups": histogram.total(), "total_us": sum(u * n for u, n in histogram.items())}
    totals |= {"max_us": max(histogram), "late": sum(us > deadline_us for _, us in late)}
    totals |= {"lost": 0, "unlisted_max_us": usual_us}
    words = [f"{key}={value}" for key, value in totals.items()]
    words += [f"{us}:{count}" for us, count in sorted(histogram.items())]
    worst = "".join(f"0 {round(at_s * 1e9)} {us}\n" for at_s, us in late)
    return {TOTALS: " ".join(words) + "\n", WORST: worst}

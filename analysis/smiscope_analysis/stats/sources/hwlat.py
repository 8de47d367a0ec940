# SPDX-License-Identifier: MIT
"""The sources of the gaps in a hwlat log."""

import numpy as np

from smiscope_analysis.stats.sources.split import Split, split
from smiscope_analysis.stats.sources.tracking import Places
from smiscope_core.model import SECOND, US
from smiscope_workloads.parsers.latency import Test


def split_of(test: Test) -> Split | None:
    """Its labels are for the events in order of time. None for another tool's log."""
    if not (tracer := test.tracer):
        return None
    times_s, lengths_us = np.array(sorted(test.events)).reshape(-1, 2).T
    period_s = next((metric.value for metric in test.extras if metric.name == "gap_period"), None)

    def is_own(places: Places, seconds: float) -> bool:
        return tracer.is_own_beat(set(times_s[places].tolist()), seconds)

    return split(
        ((times_s - times_s[:1].sum()) * SECOND).astype(np.int64),
        (lengths_us * US).astype(np.int64),
        window_s=tracer.window_s,
        veto=is_own,
        known=lambda: (period_s, 1) if period_s else None,
    )

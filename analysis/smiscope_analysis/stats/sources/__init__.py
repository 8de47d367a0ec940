# SPDX-License-Identifier: MIT
"""This package splits pauses into periodic sources and an irregular remainder."""

import numpy as np

from smiscope_analysis.stats.sources.split import Source, Split, split
from smiscope_analysis.stats.sources.tracking import Floats, Indices
from smiscope_core.model import SECOND, US
from smiscope_workloads.parsers.latency import ToolRun

__all__ = ["Source", "Split", "split", "split_hwlat"]


def split_hwlat(test: ToolRun) -> Split | None:
    """Splits a hwlat log's gaps, labelled in order of time. Returns None for another tool's log."""
    if not (tracer := test.tracer):
        return None
    times_s, lengths_us = np.array(sorted(test.events)).reshape(-1, 2).T
    period_s = next((metric.value for metric in test.extras if metric.name == "gap_period"), None)

    def is_own(indices: Indices, seconds: float) -> bool:
        return tracer.is_own_beat(set(times_s[indices].tolist()), seconds)

    return split(
        ((times_s - times_s[:1].sum()) * SECOND).astype(np.int64),
        (lengths_us * US).astype(np.int64),
        window_s=tracer.window_s,
        rounded=_on_a_lattice(times_s, tracer.window_s),
        veto=is_own,
        known=lambda: (period_s, 1) if period_s else None,
    )


def _on_a_lattice(times_s: Floats, window_s: float) -> bool:
    """Tells whether samples have their windows' times, as on older kernels.

    Windows last a little longer than they should.
    """
    spacings_s = np.diff(times_s)[:2000]
    spacings_s = spacings_s[spacings_s < 100 * window_s]
    turns = spacings_s / (window_s * np.arange(0.99, 1.05, 0.0005))[:, None]
    return bool(abs(np.exp(2j * np.pi * turns).sum(axis=1)).max() >= 0.8 * len(spacings_s))

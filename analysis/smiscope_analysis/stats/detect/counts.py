# SPDX-License-Identifier: MIT
"""A machine's SMI count, with how far chance would move it in another measurement."""

import numpy as np

from smiscope_analysis.readers.detect import read_counts
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.detect.summary import summarise
from smiscope_core.model import Events
from smiscope_core.store import StoredTrial

_MIN_READINGS = 10
"""With fewer readings of the counter, their spread says too little."""


def smi_events(run: Run, stored: StoredTrial) -> Events | None:
    """Returns None if the count is unknown.

    A timer's count is off by at most one burst, and the SMIs that a `--during` command asks for
    come again when it does. Only the rest are taken to come at random.
    """
    summary = summarise(run, stored)
    count, seconds = summary.smi_count, summary.elapsed_s
    if count is None or not seconds:
        return None
    if summary.partial_count:
        seconds *= summary.coverage or 1
    if summary.method == "count":
        readings = read_counts(stored.raw)
        steps = np.diff(readings["smi_count"]) if readings is not None else ()
        if len(steps) < _MIN_READINGS or not count:
            return Events.singles(count, seconds)
        return Events(count, seconds, max(len(steps) * float(np.var(steps, ddof=1)), 0.25))
    timers = [source for source in summary.sources or () if source.period_us]
    asked = summary.causes if run.manifest.plan.get("during") else None
    steady = sum(source.count for source in timers) + sum(cause.count for cause in asked or ())
    bursts = [source.burst or 1 for source in timers]
    variance = max(count - steady, 0) + sum(burst**2 for burst in bursts) / 4
    return Events(count, seconds, variance, max(bursts, default=1))

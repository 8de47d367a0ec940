# SPDX-License-Identifier: MIT
"""These are the metrics of the probe `drift`."""

from smiscope_analysis.readers.drift import DRIFT_FILE, read_drift
from smiscope_analysis.readers.run import Run
from smiscope_core.model import US, Metric, Notice, Reading
from smiscope_core.store import StoredTrial

_STEPPED = Notice(
    "clock-stepped",
    "The wall clock was set during a trial. The step is left out of the drift, but whatever made "
    "it may have set the RTC too.",
    "Stop NTP while measuring drift.",
)


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    if not stored.raw.has(DRIFT_FILE):
        return None
    drift = read_drift(stored.raw)
    metrics = (
        Metric("clock_error", drift.error_ns / US, "us", "lower"),
        Metric("clock_drift", drift.gained_ns / US, "us"),
        Metric("clock_drift_uncertainty", drift.uncertainty_ns / US, "us"),
    )
    return Reading(metrics, (_STEPPED,) if drift.stepped else ())

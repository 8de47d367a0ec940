# SPDX-License-Identifier: MIT
"""Works out the metrics of the probe `turbostat`, and of imported turbostat logs."""

from dataclasses import replace

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.turbostat import intervals_of
from smiscope_analysis.stats.residency import WITHOUT_SMM, cpuidle_metrics
from smiscope_core.model import Reading
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers.turbostat import intervals as turbostat


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    log = intervals_of(run, stored)
    if log is None:
        return None
    reading = turbostat.summarise(log)
    if run.manifest.kind != "plan":
        return reading
    # Trials differ in how many intervals they hold, so counts become rates.
    seconds = float(log.seconds.sum())
    metrics = [
        replace(
            m,
            value=m.value and m.value / seconds,
            unit="op/s",
            better=None,
            is_event_rate=True,
            events=None,
        )
        if m.unit == "count" and m.name != "intervals"
        else m
        for m in reading.metrics
    ]
    metrics += cpuidle_metrics(run, stored)
    # The first is the probe's main metric: the power, else the deepest sleep, else the SMI rate.
    deepest = [m.name for m in metrics if m.name.endswith(WITHOUT_SMM)][-1:]
    metrics.sort(
        key=lambda m: (
            m.name != "pkg_power",
            m.name not in deepest,
            m.unit not in ("W", "%"),
            m.name != "smis",
        )
    )
    return replace(reading, metrics=tuple(metrics))

# SPDX-License-Identifier: MIT
"""Works out the metrics of the probe `turbostat`, and of imported turbostat logs."""

from dataclasses import replace

from smiscope_analysis.readers import cpuidle
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.turbostat import BEGIN, END, intervals_of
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
    metrics += cpuidle.metrics(stored.raw.text(BEGIN), stored.raw.text(END))
    # The first is the probe's main metric, which on a machine without meters is the SMI rate.
    metrics.sort(key=lambda m: (m.name != "pkg_power", m.unit not in ("W", "%"), m.name != "smis"))
    return replace(reading, metrics=tuple(metrics))

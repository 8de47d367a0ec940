# SPDX-License-Identifier: MIT
"""The Inspector's cost model, by which `compare` can judge two builds of the firmware."""

from smiscope_analysis.readers.inspection import costs_of
from smiscope_analysis.readers.run import Run
from smiscope_core.model import US, Metric, Reading
from smiscope_core.store import StoredTrial


def measure(run: Run, stored: StoredTrial) -> Reading:
    costs = costs_of(run)
    times_ns = {
        "hash_cost": 1024 * costs.per_byte_ns,
        "per_task": costs.per_task_ns,
        "per_bin": costs.per_bin_ns,
    }
    return Reading(
        tuple(Metric(name, ns / US, "us", "lower", latency=True) for name, ns in times_ns.items())
    )

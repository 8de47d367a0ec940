# SPDX-License-Identifier: MIT
"""These are the Inspector's costs, by which `compare` can judge two builds of the firmware."""

import math

import pandas as pd

from smiscope_analysis.readers.rimm import costs_of, read_bins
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
    errors_us = _errors_us(read_bins(stored.raw))
    return Reading(
        tuple(
            Metric(name, ns / US, "us", "lower", latency=True, standard_error=errors_us.get(name))
            for name, ns in times_ns.items()
        )
    )


def _errors_us(bins: pd.DataFrame) -> dict[str, float]:
    """Returns the costs' standard errors, as if each came from the two noisiest sizes of Bin."""
    noisiest_ns = bins.groupby(["tasks", "bytes"])["length_ns"].sem().max()
    if pd.isna(noisiest_ns):
        return {}
    error_us = math.sqrt(2) * noisiest_ns / US
    per_kib = 1024 / max(bins["bytes"].max(), 1)
    return {"hash_cost": error_us * per_kib, "per_task": error_us, "per_bin": error_us}

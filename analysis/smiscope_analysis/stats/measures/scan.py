# SPDX-License-Identifier: MIT
"""These are the lengths of the SMIs that one code of a scan gave."""

import math
from dataclasses import replace

import pandas as pd

from smiscope_analysis.readers.injected import read_events
from smiscope_analysis.readers.run import Run
from smiscope_core.model import US, Metric, Reading, SmiscopeError
from smiscope_core.raw_files import EVENTS_FILE
from smiscope_core.store import StoredTrial


def measure(run: Run, stored: StoredTrial) -> Reading:
    pauses = read_events(stored.raw)
    if pauses.empty:
        raise SmiscopeError(f"{EVENTS_FILE} lists no SMI of {stored.trial.condition}; scan again.")
    lengths_us = pauses["length_ns"].astype(float) / US
    counted = pauses["smis"].sum(skipna=False)
    median = Metric("length_median", lengths_us.median(), "us", "lower", latency=True)
    # For normal samples, a median's standard error is the root of pi / 2 times a mean's.
    error_us = lengths_us.std() * math.sqrt(math.pi / 2 / len(lengths_us))
    return Reading(
        (
            replace(median, standard_error=None if pd.isna(error_us) else error_us),
            Metric("length_min", lengths_us.min(), "us", statistic="min", latency=True),
            Metric("length_max", lengths_us.max(), "us", statistic="max", latency=True),
        ),
        smi_count=None if pd.isna(counted) else int(counted),
    )

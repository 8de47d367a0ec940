# SPDX-License-Identifier: MIT
"""Every latency of a run, read again from the raw files, since a run keeps only their counts."""

import numpy as np
import pandas as pd

from smiscope_analysis.readers.latency import tests_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import own_reading
from smiscope_analysis.stats.intervals import Floats
from smiscope_analysis.stats.samples import distribution_of
from smiscope_analysis.stats.trials import Measured, measured


def sample_table(run: Run) -> pd.DataFrame:
    """In the order in which they were due; those of a histogram in rising order."""
    trials = [one for one in measured(run) if one.status == "ok"]
    parts = [_latencies_us(run, one) for one in trials]
    names = pd.DataFrame(
        [one.trial.model_dump() for one in trials],
        columns=["index", "target", "workload", "condition", "block"],
    ).rename(columns={"index": "trial"})
    names = names.astype(dict.fromkeys(("target", "workload", "condition"), "category"))
    rows = names.loc[names.index.repeat([len(part) for part in parts])].reset_index(drop=True)
    return rows.assign(latency_us=np.concatenate([np.empty(0), *parts]))


def _latencies_us(run: Run, one: Measured) -> Floats:
    if one.latencies and (reading := own_reading(run, one.stored)) and reading.samples:
        return np.asarray(reading.samples.values_us, dtype=np.float64)
    counted = distribution_of([s for test in tests_of(run, one.stored) for s in test.series])
    return counted.values_us.repeat(counted.counts) if counted else np.empty(0)

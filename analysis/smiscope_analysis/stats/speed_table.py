# SPDX-License-Identifier: MIT
"""The trials behind the fits of speed against dose, as one table."""

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.speed import fits, speed_series

_COLUMNS = ["target", "workload", "pauses", "condition", "block", "per_s", "share", "speed"]


def speed_table(run: Run) -> pd.DataFrame:
    rows = [
        (
            series.target,
            series.workload,
            fit.kind,
            step.condition,
            step.block,
            step.rate_hz,
            step.paused_share,
            step.speed,
        )
        for series in speed_series(run)
        for fit in fits(series)
        for step in fit.steps
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)

# SPDX-License-Identifier: MIT
"""The tick intervals that the report plots, as one table."""

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.ticks.gaps import GapCause
from smiscope_analysis.stats.ticks.totals import summaries_of

_COLUMNS = ["trial", "target", "workload", "condition", "block", "time_s", "interval_us", "verdict"]
_WORDS = {verdict.value: verdict.name.lower() for verdict in GapCause}


def interval_table(run: Run) -> pd.DataFrame:
    parts = [
        summary.points.assign(
            interval_us=summary.points["gap_us"],
            verdict=summary.points["verdict"].map(_WORDS),
            trial=stored.trial.index,
            **stored.trial.model_dump(),
        )[_COLUMNS]
        for stored in run.finished
        for summary in summaries_of(run, stored)[:1]
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_COLUMNS)

# SPDX-License-Identifier: MIT
"""A `detect` run's pauses.csv, which is a trace again."""

import pandas as pd

from smiscope_analysis.readers.detect import watch_of
from smiscope_analysis.readers.detected_pauses import detected_pauses, takes_every_gap
from smiscope_analysis.readers.run import Run
from smiscope_core.model import US

COLUMNS = ["start_us", "length_us", "label", "cpu", "target", "recorded_us"]


def pause_table(run: Run) -> pd.DataFrame:
    parts = []
    for stored, _ in run.outcomes:
        if watch := watch_of(run, stored):
            pauses = detected_pauses(watch, takes_every_gap(run, stored.trial.target, watch))
            times = {f"{key}_us": pauses[f"{key}_ns"] / US for key in ("start", "length")}
            whole = pauses.assign(target=stored.trial.target, recorded_us=watch.elapsed_ns / US)
            parts.append(whole.assign(**times)[COLUMNS])
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)

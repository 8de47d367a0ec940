# SPDX-License-Identifier: MIT
"""A `detect` run's pauses.csv, which is a trace again."""

from collections.abc import Iterator

import pandas as pd

from smiscope_analysis.readers.detect import watch_of
from smiscope_analysis.readers.detected_pauses import detected_pauses, takes_every_gap
from smiscope_analysis.readers.run import Run
from smiscope_core.model import US

COLUMNS = ["start_us", "length_us", "label", "cpu", "target", "recorded_us"]


def pause_table(run: Run) -> Iterator[pd.DataFrame]:
    """Piece by piece."""
    yield pd.DataFrame(columns=COLUMNS)
    for stored, _ in run.outcomes:
        if not (watch := watch_of(run, stored)):
            continue
        target = stored.trial.target
        for pauses in detected_pauses(watch, takes_every_gap(run, target, watch)):
            times = {f"{key}_us": pauses[f"{key}_ns"] / US for key in ("start", "length")}
            whose = pd.Series(target, index=pauses.index, dtype="category")
            yield pauses.assign(**times, target=whose, recorded_us=watch.elapsed_ns / US)[COLUMNS]

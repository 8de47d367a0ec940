# SPDX-License-Identifier: MIT
"""Lists the pauses of a `detect` run, for its pauses.csv and for a replay."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from smiscope_analysis.readers.detect.gap_log import UNSEEN, GapLog
from smiscope_analysis.readers.run import Run
from smiscope_core.model import SECOND


def takes_every_gap(run: Run, target: str, gap_log: GapLog) -> bool:
    """Returns whether any gap may be an SMI that was not counted, or is an injected stall."""
    if gap_log.spinner_counter:
        return False  # Most of its gaps are interrupts.
    blind = run.facts(target).in_guest and target not in run.manifest.injectors
    return gap_log.smi_count is None or blind or run.detect_options.injects_stalls


def detected_pauses(gap_log: GapLog, every_gap: bool) -> Iterator[pd.DataFrame]:
    """Yields chunks with `start_ns` from the measurement's start, `length_ns`, `label` and `cpu`.

    Unseen SMIs are spread evenly over the time in which they fell, at the median of the timed
    ones, so that the list has the machine's whole dose. With none timed, they are left out.
    `start_error_ns` says how far the start of one may be off. `start_unix_s` is the time of day,
    or NaN if the detector recorded none or the clock was stepped about then.
    """
    lengths_ns = gap_log.column("length_ns")[gap_log.is_smi & (gap_log.column("smis") == 1)]
    usual_ns = len(lengths_ns) and np.quantile(
        lengths_ns, 0.5, method="lower", overwrite_input=True
    )
    del lengths_ns
    for gaps in gap_log.chunks():
        pauses = _pauses(gaps, every_gap, int(usual_ns))
        starts_ns, unix_s = pauses["start_ns"], np.full(len(pauses), np.nan)
        if clock := gap_log.clock:
            unix_s = np.where(
                clock.is_certain(starts_ns), clock.unix_ns(starts_ns) / SECOND, unix_s
            )
        yield pauses.assign(
            start_ns=(starts_ns - gap_log.started_ns).clip(lower=0), start_unix_s=unix_s
        )


def _pauses(gaps: pd.DataFrame, every_gap: bool, usual_ns: int) -> pd.DataFrame:
    columns = ["start_ns", "length_ns", "label", "cpu"]
    unseen = gaps["label"] == UNSEEN
    pauses = gaps.loc[~unseen & ((gaps["smis"] > 0) | every_gap), columns].assign(start_error_ns=0)
    if unseen.any() and usual_ns:
        spans = gaps[unseen]
        each = spans.loc[spans.index.repeat(spans["smis"])]
        room_ns = each["length_ns"] // each["smis"]
        length_ns = np.minimum(room_ns, usual_ns)
        place = each.groupby(level=0).cumcount()
        start_ns = each["start_ns"] + place * room_ns + (room_ns - length_ns) // 2
        before_ns = start_ns - each["start_ns"]
        error_ns = np.maximum(before_ns, each["length_ns"] - before_ns)
        guessed = each[columns].assign(
            start_ns=start_ns, length_ns=length_ns, start_error_ns=error_ns
        )
        pauses = pd.concat([pauses, guessed]).sort_values("start_ns", kind="stable")
    return pauses[pauses["length_ns"] > 0]

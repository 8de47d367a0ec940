# SPDX-License-Identifier: MIT
"""The pauses that a `detect` run stands for: its pauses.csv, and what a replay of it plays."""

import re

import numpy as np
import pandas as pd

from smiscope_analysis.readers.detect import UNSEEN, Watch
from smiscope_analysis.readers.run import Run


def takes_every_gap(run: Run, target: str, watch: Watch) -> bool:
    """Whether any gap may be an SMI that was not counted, or is an injected stall."""
    stalls = re.match("generator=stall", run.manifest.plan.get("inject") or "")
    return watch.smi_count is None or run.facts(target).platform == "virtual" or bool(stalls)


def detected_pauses(watch: Watch, every_gap: bool) -> pd.DataFrame:
    """`start_ns` from the measurement's start, `length_ns`, `label` and `cpu`, in order of time.

    Unseen SMIs are spread evenly over the time in which they fell, at the median of the timed
    ones, so that the list has the machine's whole dose. With none timed, they are left out.
    """
    columns = ["start_ns", "length_ns", "label", "cpu"]
    gaps = watch.gaps
    unseen = gaps["label"] == UNSEEN
    pauses = gaps.loc[~unseen & ((gaps["smis"] > 0) | every_gap), columns]
    lengths_ns = gaps["length_ns"][~unseen & (gaps["smis"] == 1)]
    if unseen.any() and len(lengths_ns):
        spans = gaps[unseen]
        each = spans.loc[spans.index.repeat(spans["smis"])]
        room_ns = each["length_ns"] // each["smis"]
        length_ns = np.minimum(room_ns, int(lengths_ns.quantile(0.5, "lower")))
        place = each.groupby(level=0).cumcount()
        start_ns = each["start_ns"] + place * room_ns + (room_ns - length_ns) // 2
        guessed = each[columns].assign(start_ns=start_ns, length_ns=length_ns)
        pauses = pd.concat([pauses, guessed]).sort_values("start_ns", kind="stable")
    pauses = pauses[pauses["length_ns"] > 0]
    since_ns = (pauses["start_ns"] - watch.started_ns).clip(lower=0)
    return pauses.assign(start_ns=since_ns).reset_index(drop=True)

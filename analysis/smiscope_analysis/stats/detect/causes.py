# SPDX-License-Identifier: MIT
"""Puts SMIs down to the kernel's calls in which they fell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

from smiscope_analysis.readers.gaps import UNSEEN
from smiscope_analysis.readers.watch import Watch
from smiscope_core.model import US

_BY_CHANCE, _BY_CHANCE_IF_ALWAYS = 0.001, 0.05
"""The most that other SMIs may be likely to fall in as many calls; and if every call held one."""


@dataclass(frozen=True)
class Cause:
    """These are also its keys in JSON."""

    kind: str
    what: str
    process: str | None
    count: int
    """Of SMIs."""
    max_us: float
    """As the detector timed them, or else the whole call."""
    calls: int


def causes_of(watch: Watch, calls: pd.DataFrame, totals: pd.DataFrame) -> tuple[Cause, ...]:
    """The most SMIs first. A call that a timer's SMI only happened to fall in is no cause."""
    calls = calls[(calls["start_ns"] - watch.started_ns).between(0, watch.elapsed_ns)]
    others = max((watch.smi_count or 0) - int(calls["smis"].sum()), 0)
    rate = others / max(watch.elapsed_ns - int(totals["time_ns"].sum()), watch.elapsed_ns / 10, 1)
    held = calls.groupby(["kind", "what"], as_index=False).size().merge(totals)
    chance = gammainc(
        held["size"].to_numpy(np.float64), rate * held["time_ns"].to_numpy(np.float64)
    )
    bar = np.where(held["size"] == held["calls"], _BY_CHANCE_IF_ALWAYS, _BY_CHANCE)
    calls = calls.merge(held.loc[chance <= bar, ["kind", "what"]])
    groups = calls.assign(longest_ns=_longest_ns(watch, calls)).groupby(["kind", "what", "process"])
    found = (
        Cause(
            str(kind),
            str(what),
            str(process) or None,
            int(own["smis"].sum()),
            int(own["longest_ns"].max()) / US,
            len(own),
        )
        for (kind, what, process), own in groups
    )
    return tuple(sorted(found, key=lambda cause: -cause.count))


def bounded_by_calls(watch: Watch, calls: pd.DataFrame, limit_ns: float) -> int:
    """SMIs in unwatched times longer than the limit, which fell in calls that were shorter."""
    short = calls[calls["length_ns"] <= limit_ns]
    places = np.flatnonzero(watch.labelled(UNSEEN) & (watch.column("length_ns") > limit_ns))
    starts_ns, lengths_ns, smis = (
        watch.column(n)[places] for n in ("start_ns", "length_ns", "smis")
    )
    order = short["start_ns"].to_numpy().argsort()
    so_far = np.r_[0, short["smis"].to_numpy()[order].cumsum()]
    firsts, ends = (
        short["start_ns"].to_numpy()[order].searchsorted([starts_ns, starts_ns + lengths_ns])
    )
    return int(np.minimum(so_far[ends] - so_far[firsts], smis).sum())


def _longest_ns(watch: Watch, calls: pd.DataFrame) -> NDArray[np.int64]:
    """The longest SMI of each call, if the detector timed all of them, and else its length."""
    starts_ns, lengths_ns = calls["start_ns"].to_numpy(), calls["length_ns"].to_numpy()
    firsts, ends = watch.column("start_ns").searchsorted([starts_ns, starts_ns + lengths_ns])
    is_smi, smis, gap_lengths_ns = watch.is_smi, watch.column("smis"), watch.column("length_ns")
    longest_ns: NDArray[np.int64] = lengths_ns.copy()
    for place in np.flatnonzero(ends > firsts).tolist():
        inside = slice(firsts[place], ends[place])
        if smis[inside][is_smi[inside]].sum() >= calls["smis"].iat[place]:
            longest_ns[place] = min(gap_lengths_ns[inside][is_smi[inside]].max(), lengths_ns[place])
    return longest_ns

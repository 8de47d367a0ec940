# SPDX-License-Identifier: MIT
"""Puts SMIs down to the kernel's calls in which they fell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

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
    possibly_by_chance: bool = False
    """Whether a timer's SMIs may only have happened to fall in these long calls."""


def causes_of(
    watch: Watch, calls: pd.DataFrame, totals: pd.DataFrame, limit_ns: float
) -> tuple[Cause, ...]:
    """Returns the causes among the `call_lengths`, those with the most SMIs first.

    A call that a timer's SMI only happened to fall in is no cause. But the longer a call, the
    likelier that is, so one whose SMI may be over the limit is listed all the same.
    """
    others = max((watch.smi_count or 0) - int(calls["smis"].sum()), 0)
    rate = others / max(watch.elapsed_ns - int(totals["time_ns"].sum()), watch.elapsed_ns / 10, 1)
    held = calls.groupby(["kind", "what"], as_index=False).size().merge(totals)
    chance = gammainc(
        held["size"].to_numpy(np.float64), rate * held["time_ns"].to_numpy(np.float64)
    )
    bar = np.where(held["size"] == held["calls"], _BY_CHANCE_IF_ALWAYS, _BY_CHANCE)
    calls = calls.merge(held[["kind", "what"]].assign(by_chance=chance > bar))
    calls = calls[~calls["by_chance"] | (calls["longest_ns"] > limit_ns)]
    groups = calls.groupby(["kind", "what", "process"])
    found = (
        Cause(
            str(kind),
            str(what),
            str(process) or None,
            int(own["smis"].sum()),
            int(own["longest_ns"].max()) / US,
            len(own),
            bool(own["by_chance"].any()),
        )
        for (kind, what, process), own in groups
    )
    return tuple(sorted(found, key=lambda cause: -cause.count))


def call_lengths(watch: Watch, calls: pd.DataFrame) -> pd.DataFrame:
    """Returns the calls within the measurement, with the longest SMI of each as `longest_ns`."""
    calls = calls[(calls["start_ns"] - watch.started_ns).between(0, watch.elapsed_ns)]
    return calls.assign(longest_ns=_longest_ns(watch, calls))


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

# SPDX-License-Identifier: MIT
"""This module attributes SMIs to the kernel's calls in which they fell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

from smiscope_analysis.readers.detect.gap_log import GapLog
from smiscope_analysis.stats.detect.call_matching import match_calls
from smiscope_core.model import US

_BY_CHANCE, _BY_CHANCE_IF_ALWAYS = 0.001, 0.05
"""These are the significance levels for a cause, in general and if every call held an SMI."""


@dataclass(frozen=True)
class Cause:
    """A cause is one kind of call, by one process, that held SMIs. The fields are JSON keys."""

    kind: str
    what: str
    process: str | None
    count: int
    """This counts SMIs, and not calls."""
    max_us: float
    """This is the longest SMI as the detector timed it, or else the whole call."""
    calls: int
    possibly_by_chance: bool = False
    """This is set if a timer's SMIs may only have happened to fall in these long calls."""
    matched_by_time: int = 0
    """This many of the SMIs were matched by their times, and not counted inside a call."""


def causes_of(
    watch: GapLog, calls: pd.DataFrame, totals: pd.DataFrame, limit_ns: float
) -> tuple[Cause, ...]:
    """Returns the causes among the `call_lengths`, those with the most SMIs first.

    A call that a timer's SMI only happened to fall in is no cause. But the longer a call, the
    likelier that is, so one whose SMI may be over the limit is listed all the same.
    """
    # Calls that were matched by time had more time in which to meet an SMI, and are tested apart.
    keys = ["kind", "what", "by_time"]
    with_smis = calls.groupby(keys, as_index=False).agg(
        size=("smis", "size"), margin_ns=("margin_ns", "mean")
    )
    with_smis = with_smis.merge(totals)
    margins_ns = (with_smis["calls"] * with_smis["margin_ns"]).to_numpy(np.float64)
    others = max((watch.smi_count or 0) - int(calls["smis"].sum()), 0)
    outside_ns = watch.elapsed_ns - int(totals["time_ns"].sum()) - margins_ns.sum()
    rate = others / max(outside_ns, watch.elapsed_ns / 10, 1)
    exposed_ns = with_smis["time_ns"].to_numpy(np.float64) + margins_ns
    chance = gammainc(with_smis["size"].to_numpy(np.float64), rate * exposed_ns)
    alpha = np.where(with_smis["size"] == with_smis["calls"], _BY_CHANCE_IF_ALWAYS, _BY_CHANCE)
    calls = calls.merge(with_smis[keys].assign(by_chance=chance > alpha))
    is_long = calls[["longest_ns", "length_ns"]].min(axis="columns") > limit_ns
    calls = calls[~calls["by_chance"] | is_long]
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
            int(own["smis"][own["by_time"]].sum()),
        )
        for (kind, what, process), own in groups
    )
    return tuple(sorted(found, key=lambda cause: -cause.count))


def call_lengths(watch: GapLog, calls: pd.DataFrame) -> pd.DataFrame:
    """Returns the measurement's calls that held SMIs, with the longest of each as `longest_ns`.

    Where `by_time` is set, the counter did not show that, so the call is no bound for a verdict.
    """
    calls = calls[(calls["start_ns"] - watch.started_ns).between(0, watch.elapsed_ns)]
    counted = calls[calls["smis"] > 0]
    counted = counted.assign(longest_ns=_longest_ns(watch, counted), margin_ns=0, by_time=False)
    if len(counted) == len(calls):
        return counted
    return pd.concat([counted, match_calls(watch, calls).assign(by_time=True)], ignore_index=True)


def _longest_ns(watch: GapLog, calls: pd.DataFrame) -> NDArray[np.int64]:
    """Returns each call's longest SMI if the detector timed all of them, or else its length."""
    starts_ns, lengths_ns = calls["start_ns"].to_numpy(), calls["length_ns"].to_numpy()
    firsts, ends = watch.column("start_ns").searchsorted([starts_ns, starts_ns + lengths_ns])
    is_smi, smis, gap_lengths_ns = watch.is_smi, watch.column("smis"), watch.column("length_ns")
    longest_ns: NDArray[np.int64] = lengths_ns.copy()
    for place in np.flatnonzero(ends > firsts).tolist():
        inside = slice(firsts[place], ends[place])
        if smis[inside][is_smi[inside]].sum() >= calls["smis"].iat[place]:
            longest_ns[place] = min(gap_lengths_ns[inside][is_smi[inside]].max(), lengths_ns[place])
    return longest_ns

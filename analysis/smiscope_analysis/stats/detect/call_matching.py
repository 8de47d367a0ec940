# SPDX-License-Identifier: MIT
"""This module matches the detector's SMIs with calls for which the counter did not show one.

That is every call where perf has no SMI counter. Elsewhere it is the writes to a port, whose SMI
may arrive just after the probe has read the counter.
"""

import numpy as np
import pandas as pd

from smiscope_analysis.readers.detect.gap_log import UNSEEN, GapLog
from smiscope_analysis.readers.detect.trial import UNCOUNTED
from smiscope_core.model import US

MAX_DELAY_NS = 100 * US
"""An SMI may follow its write to a port by this long, which is also how long the module waits."""


def match_calls(watch: GapLog, calls: pd.DataFrame) -> pd.DataFrame:
    """Returns those of the calls that get SMIs by their times.

    They gain `longest_ns`, for their longest SMI, and `margin_ns`, the time besides their own in
    which any SMI would have been put down to them.
    """
    calls = calls.sort_values("start_ns", ignore_index=True)
    gaps = watch.gaps[["start_ns", "length_ns", "smis"]]
    # Several SMIs in a gap that also holds a call's start were not timed one by one.
    begins_ns = watch.column("start_ns")
    edges_ns = [begins_ns, begins_ns + watch.column("length_ns")]
    firsts, ends = calls["start_ns"].to_numpy().searchsorted(edges_ns)
    untimed = watch.labelled(UNSEEN) | ((ends > firsts) & (watch.column("smis") > 1))
    timed = _in_timed_gaps(gaps.loc[watch.is_smi & ~untimed], calls)
    # A gap may also be longer than its SMI, so that the call lies at one end of it.
    untimed |= watch.is_smi & ~gaps.index.isin(timed.index)
    found = pd.concat([timed, _in_unwatched_time(gaps.loc[untimed], calls)])
    per_call = found.groupby("call").agg({"smis": "sum", "longest_ns": "max", "margin_ns": "max"})
    return calls.drop(columns="smis").join(per_call, how="inner")


def _in_timed_gaps(gaps: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Matches each gap with the call at or before its middle, as no call begins in an SMI."""
    starts_ns, smis = calls["start_ns"].to_numpy(), calls["smis"].to_numpy()
    ends_ns = starts_ns + calls["length_ns"].to_numpy()
    margins_ns = np.where(calls["kind"] == "acpi", MAX_DELAY_NS, 0)
    gaps = gaps[gaps["start_ns"] + gaps["length_ns"] // 2 >= starts_ns[0]]
    begins_ns, lengths_ns = gaps["start_ns"].to_numpy(), gaps["length_ns"].to_numpy()
    middles_ns = begins_ns + lengths_ns // 2

    newest = starts_ns.searchsorted(middles_ns, "right") - 1
    # Another thread's call may have begun earlier and still be under way.
    ends_last = np.where(ends_ns == np.maximum.accumulate(ends_ns), np.arange(len(calls)), 0)
    longest = np.maximum.accumulate(ends_last)[newest]
    call = np.where((middles_ns > ends_ns[newest]) & (smis[longest] != 0), longest, newest)
    call = np.where(middles_ns <= ends_ns[call], call, newest)
    is_near = (margins_ns[call] > 0) & (begins_ns <= ends_ns[call] + margins_ns[call])
    matched = (smis[call] <= 0) & ((middles_ns <= ends_ns[call]) | is_near)
    columns = {"call": call, "smis": gaps["smis"].to_numpy(np.int64), "longest_ns": lengths_ns}
    found = pd.DataFrame({**columns, "margin_ns": margins_ns[call]}, gaps.index)
    return found.iloc[np.flatnonzero(matched)]


def _in_unwatched_time(windows: pd.DataFrame, calls: pd.DataFrame) -> pd.DataFrame:
    """Gives the SMIs that a caller on the watched CPU left untimed to its longest calls."""
    windows = windows.astype("int64").add_prefix("window_").reset_index(drop=True)
    windows["window_end_ns"] = windows["window_start_ns"] + windows["window_length_ns"]
    # Each call is paired with every window that it overlaps.
    firsts = windows["window_end_ns"].cummax().searchsorted(calls["start_ns"], "right")
    ends = windows["window_start_ns"].searchsorted(calls["start_ns"] + calls["length_ns"])
    inside = calls.assign(call=calls.index, window=firsts)
    inside = inside.loc[inside.index.repeat(np.maximum(ends - firsts, 0))]
    inside["window"] += inside.groupby("call").cumcount()
    inside = inside.join(windows, on="window").reset_index(drop=True)
    inside["left_ns"] = inside["window_end_ns"] - inside["start_ns"]
    counted = inside["smis"].clip(lower=0).groupby(inside["window"]).transform("sum")
    inside = inside.assign(spare=inside["window_smis"] - counted)[inside["smis"] == UNCOUNTED]
    lengths_ns = inside["length_ns"].groupby(inside["window"])
    own_ns = inside["length_ns"].where(inside["kind"] != "acpi", inside["left_ns"])
    found = inside[["call"]].assign(
        smis=1,
        longest_ns=own_ns,
        margin_ns=inside["window_length_ns"] / lengths_ns.transform("size"),
    )
    gets_smi = lengths_ns.rank(method="first", ascending=False) <= inside["spare"]
    return found[gets_smi].astype("int64")

# SPDX-License-Identifier: MIT
"""Sorts the gaps that `detect` saw in a guest into its host's SMIs and the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from smiscope_analysis.readers.detect.gap_log import UNSEEN, GapLog, Matching, read_gap_log
from smiscope_analysis.readers.host import Host, read_host
from smiscope_analysis.readers.pause_alignment import align_pauses
from smiscope_core.model import MS, US
from smiscope_core.raw_files import RawFiles

LONG_NS = 1 * MS
"""A guest seldom has a gap this long, by chance, just where its host paused."""
_SLACK_NS = 50 * US
"""The host's two clocks may differ by this much."""
_COLUMNS = ["start_ns", "length_ns", "label", "smis", "timed_by"]


def with_host_smis(guest: GapLog, raw: RawFiles) -> GapLog:
    """Replaces the gaps that hold the host's SMIs by those SMIs, as the host timed them."""
    host, own = read_host(raw), read_gap_log(raw)
    own = own if own and own.smi_count is not None else None
    smis, scale = _smis(host, own), host.clocks.guest
    starts_ns = scale.convert(guest.column("start_ns"), "monotonic_ns")
    gaps_ns = starts_ns, np.maximum.accumulate(starts_ns + guest.column("length_ns"))
    timed = smis["label"] != UNSEEN
    host_ns, lengths_ns = smis.loc[timed, ["start_ns", "length_ns"]].to_numpy(float).T
    aligned = align_pauses(host.clocks, host_ns, lengths_ns, gaps_ns)

    smis["start_ns"] = host.clocks.on_guest(smis["start_ns"])
    smis.loc[timed, "start_ns"] = aligned.start_ns
    smis["start_ns"] = scale.convert(smis["start_ns"], "raw_ns", "monotonic_ns")
    inside = smis["start_ns"].between(guest.started_ns, guest.started_ns + guest.elapsed_ns)

    pause, gap = aligned.within(*gaps_ns)
    alone = np.bincount(pause)[pause] == 1
    met = np.isin(np.arange(len(aligned.start_ns)), pause)[inside[timed]]
    long = aligned.length_ns[inside[timed]] >= LONG_NS
    counted, listed = (own.smi_count if own else host.window.smi_count), smis["smis"].sum()
    unlisted = None if counted is None else max(counted - listed, 0)
    # Any gap may hold an SMI of which the host knows no time.
    rest = guest.gaps.assign(smis=0)
    rest.loc[:, "label"] = "other" if unlisted == 0 and timed.all() else "unknown"
    rest.loc[rest.index[gap[~alone]], "label"] = "unknown"
    rest = rest[(guest.gaps["label"] != UNSEEN) & ~np.isin(np.arange(len(rest)), gap[alone])]

    smis = smis[inside]
    whole = pd.concat([rest, smis.assign(cpu=0, nmis=0).astype(rest.dtypes)])
    share = min(guest.elapsed_ns / (own.elapsed_ns if own else host.window.elapsed_ns), 1)
    count = int(smis["smis"].sum() + round((unlisted or 0) * share))
    return replace(
        guest,
        gaps=whole.sort_values("start_ns", kind="stable", ignore_index=True),
        smi_count=count if count or counted is not None else None,
        smi_max_ns=int(smis.loc[smis["label"] != UNSEEN, "length_ns"].to_numpy().max(initial=0)),
        other_max_ns=int(rest["length_ns"].to_numpy().max(initial=0)),
        matching=Matching(
            counted=counted is not None,
            timed=len(met),
            met=int(met.sum()),
            long=int(long.sum()),
            long_met=int((met & long).sum()),
            gap_max_ns=int(guest.column("length_ns")[gap[alone]].max(initial=0)),
            error_ns=float(aligned.error_ns.max(initial=0)) or host.clocks.error_ns,
        ),
    )


def _smis(host: Host, own: GapLog | None) -> pd.DataFrame:
    """Returns the SMIs in order on the host's raw clock, preferring the generator's records."""
    raised = host.events[host.events["label"] == "smi"].assign(timed_by="generator")
    smis = raised.fillna({"smis": 1})[_COLUMNS].astype(
        {"start_ns": float, "length_ns": float, "smis": int}
    )
    if own is None:
        return smis.reset_index(drop=True)
    seen = own.gaps.loc[~own.is_other, _COLUMNS].astype({"label": str, "timed_by": str})
    seen["start_ns"] = host.clocks.host.convert(seen["start_ns"], "monotonic_ns")
    middles_ns = (smis["start_ns"] + smis["length_ns"] / 2).to_numpy()
    first, after = (
        np.searchsorted(middles_ns, edges_ns)
        for edges_ns in (
            seen["start_ns"] - _SLACK_NS,
            seen["start_ns"] + seen["length_ns"] + _SLACK_NS,
        )
    )
    seen["smis"] -= after - first
    # What is left of a gap that also held a raised SMI has no length of its own.
    seen["label"] = seen["label"].where(after == first, UNSEEN)
    return pd.concat([smis, seen[seen["smis"] > 0]]).sort_values("start_ns", ignore_index=True)

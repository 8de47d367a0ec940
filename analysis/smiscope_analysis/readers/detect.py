# SPDX-License-Identifier: MIT
"""Reads the raw files of a `detect` trial."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from smiscope_analysis.readers.pauses import Pauses, read_gaps
from smiscope_analysis.readers.run import Run
from smiscope_core.model import SECOND, SmiscopeError
from smiscope_core.model.detection import COUNTS, GAPS, UNKNOWN, parse_totals
from smiscope_core.store import RawFiles, StoredTrial

SMI_LABELS = ("smi", "smi+nmi")
UNSEEN = "unseen"


@dataclass(frozen=True, eq=False)
class Watch:
    """What the gap detector reported. Its totals include gaps whose records were dropped."""

    pauses: Pauses
    """A row per pause of the machine, in order of time; see `merge_cpus`."""
    cpus: str
    started_ns: int
    elapsed_ns: int
    watched_ns: int
    threshold_ns: int
    smi_count: int | None
    dropped: int
    smi_max_ns: int
    other_max_ns: int

    @property
    def gaps(self) -> pd.DataFrame:
        return self.pauses.frame

    @property
    def smis(self) -> pd.DataFrame:
        """The gaps that held an SMI."""
        return self.gaps[self.gaps["label"].isin(SMI_LABELS)]

    @property
    def unseen(self) -> pd.DataFrame:
        """The pauses between windows in which the counter moved."""
        return self.gaps[self.gaps["label"] == UNSEEN]

    @property
    def others(self) -> pd.DataFrame:
        """The gaps in which no SMI was counted."""
        return self.gaps[self.gaps["smis"] == 0]


def watch_of(run: Run, stored: StoredTrial) -> Watch | None:
    if stored.trial.index in run.damaged:
        return None
    return run.cached(("detect-watch", stored.trial.index), lambda: read_watch(stored.raw))


def read_watch(raw: RawFiles) -> Watch | None:
    """None if the detector did not run. A stream that broke off counts up to its last totals."""
    if not raw.has(GAPS):
        return None
    stream = raw.path(GAPS).read_bytes()
    try:
        end = stream.rindex(b"\n")
        last = stream.rindex(b"\n#", 0, end) + 1
        totals = parse_totals(stream[last : stream.index(b"\n", last)].decode())
        pauses = read_gaps(stream[:last], int(totals["dropped"]))
        return Watch(
            pauses=replace(pauses, frame=merge_cpus(pauses.frame)),
            cpus=totals["cpus"],
            started_ns=int(totals["started_ns"]),
            elapsed_ns=int(totals["elapsed_ns"]),
            watched_ns=int(totals["watched_ns"]),
            threshold_ns=int(totals["threshold_ns"]),
            smi_count=None if totals["smi_count"] == UNKNOWN else int(totals["smi_count"]),
            dropped=int(totals["dropped"]),
            smi_max_ns=int(totals["smi_max_ns"]),
            other_max_ns=int(totals["other_max_ns"]),
        )
    except (ValueError, KeyError) as error:
        raise _damaged(raw, GAPS, error) from error


def read_counts(raw: RawFiles) -> pd.DataFrame | None:
    """The columns `elapsed_ns` and `smi_count`; None if nothing was counted this way."""
    if not raw.has(COUNTS):
        return None
    try:
        samples = pd.read_csv(raw.path(COUNTS), sep=" ")
        elapsed_ns = (samples["elapsed_s"].astype("float64") * SECOND).round().astype("int64")
        counts = samples["smi_count"].astype("int64")
    except (ValueError, KeyError) as error:
        raise _damaged(raw, COUNTS, error) from error
    return pd.DataFrame({"elapsed_ns": elapsed_ns, "smi_count": counts}) if len(counts) else None


def merge_cpus(records: pd.DataFrame) -> pd.DataFrame:
    """Keeps one CPU's account of each pause that several CPUs saw at the same time."""
    if records["cpu"].nunique() > 1:
        counted = records["smis"] > 0
        records = pd.concat([_best_accounts(records[counted]), _best_accounts(records[~counted])])
    return records.sort_values("start_ns", kind="stable", ignore_index=True)


def _best_accounts(records: pd.DataFrame) -> pd.DataFrame:
    """Of records that overlap, those of the CPU that timed the most.

    The CPU with the largest total says how many SMIs each pause held. Another may take a broadcast
    SMI late, as a virtual CPU does, and its record must not become a second SMI.
    """
    records = records.sort_values("start_ns", kind="stable")
    starts = records["start_ns"].to_numpy()
    reach = np.maximum.accumulate(starts + records["length_ns"].to_numpy())
    apart = np.ones(len(starts), dtype=bool)
    apart[1:] = starts[1:] >= reach[:-1]
    timed = records["label"] != UNSEEN
    accounts = pd.DataFrame(
        {
            "pause": np.cumsum(apart),
            "cpu": records["cpu"],
            "smis": records["smis"],
            "timed": records["smis"] * timed,
            "separate": timed,
            # The longest measurement is the cautious one, and the shortest bound the tightest.
            "length_ns": records["length_ns"].where(timed, -records["length_ns"]),
        }
    )
    sums = accounts.groupby(["pause", "cpu"], as_index=False).sum()
    leaders = sums.groupby("cpu")[["smis", "timed"]].sum().nlargest(1, ["smis", "timed"]).index
    held = sums["smis"].where(sums["cpu"].isin(leaders), 0).groupby(sums["pause"]).transform("sum")
    best = sums[sums["smis"] == held].sort_values(["pause", "timed", "separate", "length_ns"])
    winners = best.drop_duplicates("pause", keep="last").set_index("pause")["cpu"]
    kept: pd.DataFrame = records[records["cpu"] == accounts["pause"].map(winners)]
    return kept


def _damaged(raw: RawFiles, name: str, error: Exception) -> SmiscopeError:
    return SmiscopeError(
        f"{raw.path(name)} is damaged ({error}). Restore it from a copy, or measure again."
    )

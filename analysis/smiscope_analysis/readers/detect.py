# SPDX-License-Identifier: MIT
"""Reads the raw files of a `detect` trial."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.gaps import ROWS_AT_ONCE, read_gaps
from smiscope_analysis.readers.run import Run
from smiscope_core.model import SECOND, SmiscopeError
from smiscope_core.model.detection import CALL_TOTALS, CALLS, COUNTS, GAPS, UNKNOWN
from smiscope_core.store import RawFiles, StoredTrial


@dataclass(frozen=True, eq=False)
class Watch:
    """What the gap detector reported. Its totals include gaps whose records were dropped."""

    gaps: pd.DataFrame
    """A row per pause of the machine, in order of time. It may be large: see `pieces`."""
    spinner_counter: str | None
    """None if the module watched."""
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
    def is_smi(self) -> NDArray[np.bool_]:
        """Which gaps held an SMI, and were timed."""
        return self.labelled("smi") | self.labelled("smi+nmi")

    @property
    def is_other(self) -> NDArray[np.bool_]:
        """Those in which no SMI was counted."""
        return np.asarray(self.column("smis") == 0)

    def labelled(self, label: str) -> NDArray[np.bool_]:
        return (self.gaps["label"] == label).to_numpy(np.bool_)

    def column(self, name: str) -> NDArray[np.int64]:
        return self.gaps[name].to_numpy()

    def pieces(self) -> Iterator[pd.DataFrame]:
        """For work that would copy the whole of `gaps`. There is at least one."""
        for first in range(0, max(len(self.gaps), 1), ROWS_AT_ONCE):
            yield self.gaps.iloc[first : first + ROWS_AT_ONCE]


def watch_of(run: Run, stored: StoredTrial) -> Watch | None:
    if stored.trial.index in run.damaged:
        return None
    return run.cached(("detect-watch", stored.trial.index), lambda: read_watch(stored.raw))


def read_watch(raw: RawFiles) -> Watch | None:
    """None if the detector did not run."""
    if not raw.has(GAPS):
        return None
    try:
        gaps, totals = read_gaps(raw.path(GAPS))
        return Watch(
            gaps=gaps,
            spinner_counter=totals.get("counter"),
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


def read_calls(raw: RawFiles) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The calls that held SMIs, and the totals of all; None unless they were traced to the end."""
    if not (raw.has(CALLS) and raw.has(CALL_TOTALS)):
        return None

    def read(name: str, words: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
        kinds: dict[Hashable, str] = {
            **dict.fromkeys(words, "str"),
            **dict.fromkeys(numbers, "int64"),
        }
        try:
            return pd.read_csv(
                raw.path(name), usecols=[*words, *numbers], dtype=kinds, na_filter=False
            )
        except ValueError as error:
            raise _damaged(raw, name, error) from error

    calls = read(CALLS, ("kind", "what", "process"), ("start_ns", "length_ns", "smis"))
    return calls, read(CALL_TOTALS, ("kind", "what"), ("calls", "time_ns"))


def _damaged(raw: RawFiles, name: str, error: Exception) -> SmiscopeError:
    return SmiscopeError(
        f"{raw.path(name)} is damaged ({error}). Restore it from a copy, or measure again."
    )

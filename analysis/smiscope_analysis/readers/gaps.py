# SPDX-License-Identifier: MIT
"""Reads a detector's stream of gaps piece by piece, into less memory than the file takes."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_core.model.detection import parse_totals

UNSEEN = "unseen"
ROWS_AT_ONCE = 50_000
_BYTES_AT_ONCE = 2 << 20
_NUMBERS = {"cpu": "i2", "start_ns": "i8", "length_ns": "i8", "smis": "i4", "nmis": "i4"}
_WORDS = {
    "label": ["smi", "smi+nmi", "nmi", "other", "unknown", UNSEEN],
    "timed_by": ["watcher", "generator", "spinner"],
}

_Columns = dict[str, NDArray[Any]]


def read_gaps(path: Path) -> tuple[pd.DataFrame, dict[str, str]]:
    """A row for each pause in order of time, and the last totals. Raises ValueError or KeyError.

    A stream that broke off counts up to its last totals.
    """
    columns, totals = _records(path)
    if (columns["start_ns"][1:] < columns["start_ns"][:-1]).any():
        _keep(columns, columns["start_ns"].argsort(kind="stable"))
    if len(columns["cpu"]) and np.ptp(columns["cpu"]):
        _keep(columns, _one_account_each(_frame(columns)))
    return _frame(columns), totals


def _records(path: Path) -> tuple[_Columns, dict[str, str]]:
    room = sum(piece.count(b"\n") for piece in _pieces(path))
    kinds = _NUMBERS | dict.fromkeys(_WORDS, "i1")
    columns = {name: np.empty(room, kind) for name, kind in kinds.items()}
    header, totals, filled, whole = b"", b"", 0, 0
    for piece in _pieces(path):
        text, header = header + piece, header or piece[: piece.find(b"\n") + 1]
        rows = pd.read_csv(
            io.BytesIO(text),
            sep=" ",
            comment="#",
            usecols=list(kinds),
            dtype={name: "category" if name in _WORDS else "int64" for name in kinds},
        )
        for name, words in _WORDS.items():
            rows[name] = rows[name].cat.set_categories(words).cat.codes
        for name, column in columns.items():
            column[filled : filled + len(rows)] = rows[name]
        filled += len(rows)
        if last := text.rfind(b"\n#") + 1:
            totals, _, after = text[last:].partition(b"\n")
            whole = filled - after.count(b"\n")
    if not totals:
        raise ValueError("it has no line of totals")
    return {name: column[:whole] for name, column in columns.items()}, parse_totals(totals.decode())


def _pieces(path: Path) -> Iterator[bytes]:
    """Of whole lines."""
    with path.open("rb") as file:
        while piece := file.read(_BYTES_AT_ONCE) + file.readline():
            yield piece[: piece.rfind(b"\n") + 1]


def _keep(columns: _Columns, rows: NDArray[Any]) -> None:
    for name in columns:
        columns[name] = columns[name][rows]


def _frame(columns: Mapping[str, NDArray[Any]]) -> pd.DataFrame:
    words = {
        name: pd.Categorical.from_codes(columns[name], pd.Index(kinds))
        for name, kinds in _WORDS.items()
    }
    return pd.DataFrame({**columns, **words}, copy=False)


def merge_cpus(records: pd.DataFrame) -> pd.DataFrame:
    """Keeps one CPU's account of each pause that several CPUs saw at the same time."""
    records = records.sort_values("start_ns", kind="stable", ignore_index=True)
    return records[_one_account_each(records)].reset_index(drop=True)


def _one_account_each(records: pd.DataFrame) -> NDArray[np.bool_]:
    """Which of the records, in order of time, to keep."""
    totals = pd.concat(
        _accounts(some).groupby("cpu")[["smis", "timed"]].sum() for some in _stretches(records)
    )
    leader = totals.groupby("cpu").sum().nlargest(1, ["smis", "timed"]).index[0]
    kept = np.zeros(len(records), dtype=bool)
    for some in _stretches(records):
        for part in (some[some["smis"] > 0], some[some["smis"] == 0]):
            kept[_best_accounts(part, leader)] = True
    return kept


def _stretches(records: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Cut between pauses."""
    first = 0
    while first < len(records):
        some = records.iloc[first : first + ROWS_AT_ONCE]
        if first + len(some) < len(records):
            some = some.iloc[: int(np.flatnonzero(_begins_pause(some))[-1]) or len(some)]
        yield some
        first += len(some)


def _begins_pause(records: pd.DataFrame) -> NDArray[np.bool_]:
    starts = records["start_ns"].to_numpy()
    reach = np.maximum.accumulate(starts + records["length_ns"].to_numpy())
    apart = np.ones(len(starts), dtype=bool)
    apart[1:] = starts[1:] >= reach[:-1]
    return apart


def _accounts(records: pd.DataFrame) -> pd.DataFrame:
    timed, smis = records["label"] != UNSEEN, records["smis"].astype("int64")
    return pd.DataFrame(
        {
            "pause": np.cumsum(_begins_pause(records)),
            "cpu": records["cpu"],
            "smis": smis,
            "timed": smis * timed,
            "separate": timed,
            # The longest measurement is the cautious one, and the shortest bound the tightest.
            "length_ns": records["length_ns"].where(timed, -records["length_ns"]),
        }
    )


def _best_accounts(records: pd.DataFrame, leader: int) -> NDArray[np.intp]:
    """Of records that overlap, the places of those of the CPU that timed the most.

    `leader`, the CPU with the largest total, says how many SMIs each pause held. Another may take
    a broadcast SMI late, as a virtual CPU does, and its record must not become a second SMI.
    """
    accounts = _accounts(records)
    sums = accounts.groupby(["pause", "cpu"], as_index=False).sum()
    held = sums["smis"].where(sums["cpu"] == leader, 0).groupby(sums["pause"]).transform("sum")
    best = sums[sums["smis"] == held].sort_values(["pause", "timed", "separate", "length_ns"])
    winners = best.drop_duplicates("pause", keep="last").set_index("pause")["cpu"]
    return np.asarray(records.index[records["cpu"] == accounts["pause"].map(winners)], np.intp)

# SPDX-License-Identifier: MIT
"""Reads the CPU time of a trial's threads, as the probe `accounting` recorded it."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.host import Host, host_of
from smiscope_analysis.readers.injected import Injected, read_injected
from smiscope_analysis.readers.run import Run
from smiscope_core.model import MS, SmiscopeError, Window
from smiscope_core.raw_files import RawFiles
from smiscope_core.store import StoredTrial

_FILE = "accounting.txt"
_FIELDS = ["born", "ended", "utime", "stime", "runtime", "cycles"]
_THREAD = re.compile(r"^thread \d+ \d+" + r" (\d+)" * len(_FIELDS) + " ", re.MULTILINE)
_CLOCK = re.compile(r"^clock (\d+) (\d+)\s*$", re.MULTILINE)
_RECORDS_LOST = re.compile(r"ERROR|transport failures|skipped probes: [1-9]")
_ACCOUNTS = ("utime_ms", "total_ms", "runtime_ms", "billed_user_ms", "tsc_ms", "ran_ms")


def accounts_of(run: Run, stored: StoredTrial) -> dict[str, float] | None:
    if not stored.raw.has(_FILE):
        return None
    return run.cached(
        ("accounting", stored.trial.index), lambda: read_accounts(stored.raw, host_of(stored))
    )


def lost_records(raw: RawFiles) -> bool:
    return bool(_RECORDS_LOST.search(raw.text("accounting.log")))


def read_accounts(raw: RawFiles, host: Host | None = None) -> dict[str, float]:
    """Returns the keys of _ACCOUNTS, summed over the threads that lived in the timed window."""
    text, window = raw.text(_FILE), raw.window()
    clocks = [(int(tsc), int(ns)) for tsc, ns in _CLOCK.findall(text)]
    if window is None or len(clocks) != 2 or clocks[0][1] >= clocks[1][1]:
        raise SmiscopeError(f"{_FILE} is cut short. See the trial's accounting.log, and repeat it.")
    (first_tsc, first_ns), (last_tsc, last_ns) = clocks
    cycles_per_ns = (last_tsc - first_tsc) / (last_ns - first_ns)

    threads = pd.DataFrame(_THREAD.findall(text), columns=_FIELDS).astype(float)
    # The driver's now_ns is on another clock than the threads' times, but its TSC is not.
    begin_ns, end_ns = (
        first_ns + (int(edge["tsc"]) - first_tsc) / cycles_per_ns
        if "tsc" in edge
        else int(edge["now_ns"])
        for edge in (window.begin, window.end)
    )
    threads = threads[(threads["ended"] > begin_ns) & (threads["born"] < end_ns)]
    if threads.empty:
        raise SmiscopeError(
            "The probe accounting saw no thread of the workload. It follows those that start and "
            "end within the trial."
        )
    total = threads["utime"] + threads["stime"]
    # As the kernel's cputime_adjust() does; a thread that no tick hit counts as all user time.
    billed_user = threads["runtime"] * (threads["utime"] / total).fillna(1)
    # The driver's rate, if there is one: a clock that counts ticks runs slow under SMIs.
    tsc_ghz = int(window.end.get("tsc_khz", 0)) / 1e6 or cycles_per_ns
    on_cpu = threads["cycles"] / tsc_ghz
    lives = first_tsc + (threads[["born", "ended"]].to_numpy() - first_ns) * cycles_per_ns
    pauses = host.injected() if host else read_injected(raw, window, tsc_ghz * 1000)
    ran = on_cpu * (1 - _paused_shares(pauses, host.over(window) if host else window, lives))
    accounts = (threads["utime"], total, threads["runtime"], billed_user, on_cpu, ran)
    sums_ms = (float(account.sum(skipna=False)) / MS for account in accounts)
    return dict(zip(_ACCOUNTS, sums_ms, strict=True))


def _paused_shares(
    pauses: Injected, window: Window, lives: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Returns the share of each lifetime, a start and an end on the TSC, that pauses took."""
    spans = pauses.stalls if len(pauses.stalls.start_tsc) else pauses.smis
    if window.fired is None or len(spans.start_tsc) < window.fired or len(pauses.unlisted.end_tsc):
        return np.full(len(lives), np.nan if window.smm_fraction is None else window.smm_fraction)
    if not len(spans.start_tsc):
        return np.zeros(len(lives))
    after = np.cumsum(spans.end_tsc - spans.start_tsc)
    corners = np.column_stack([spans.start_tsc, spans.end_tsc]).ravel()
    so_far = np.interp(lives, corners, np.column_stack([np.append(0, after[:-1]), after]).ravel())
    return np.asarray(np.diff(so_far)[:, 0] / np.maximum(np.diff(lives)[:, 0], 1))

# SPDX-License-Identifier: MIT
"""Reads the files that the probe `smis` leaves beside the sampler's own output."""

from collections.abc import Collection

import numpy as np

from smiscope_analysis.readers.tables import read_table
from smiscope_core.model import Window
from smiscope_core.model.sampling import CPU_TIMES, SMIS_CLOCKS
from smiscope_core.raw_files import RawFiles

_STATES = ["user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"]


def monotonic_window(raw: RawFiles, window: Window) -> tuple[int, int]:
    """Returns the window's ends on CLOCK_MONOTONIC. The driver's status is on the raw clock."""
    first_ns = int(window.begin["now_ns"])
    ends_ns = np.array([first_ns, first_ns + window.elapsed_ns])
    if "tsc" in window.begin:
        names = ["tsc", "monotonic_ns", "raw_ns"]
        clocks = read_table(
            raw, SMIS_CLOCKS, sep=" ", names=names, usecols=range(3), dtype="uint64"
        )
        monotonic_ns, raw_ns = (clocks[name].to_numpy(np.int64) for name in names[1:])
        ends_ns += np.interp(ends_ns, raw_ns, monotonic_ns - raw_ns).astype(np.int64)
    return int(ends_ns[0]), int(ends_ns[1])


def busy_share(raw: RawFiles, cpus: Collection[int]) -> float | None:
    """Returns the share of the trial for which those CPUs were not idle, if it is known."""
    names = [CPU_TIMES.format(edge=edge) for edge in ("begin", "end")]
    if not all(map(raw.text, names)):
        return None
    options = {"sep": r"\s+", "names": ["cpu", *_STATES], "usecols": range(9), "index_col": 0}
    begin, end = (read_table(raw, name, **options) for name in names)
    ticks = (end - begin).reindex([f"cpu{cpu}" for cpu in cpus]).sum(skipna=False)
    total = ticks.sum(skipna=False)
    return float(1 - ticks["idle"] / total) if total > 0 else None

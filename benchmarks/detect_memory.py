# SPDX-License-Identifier: MIT
"""Measures the memory that `detect`'s summary and report take for the largest file of gaps.

Exits with 1 if that is twice the file's size or more, beyond what a run of 1,000 gaps takes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from smiscope.detect import Request, create_run
from smiscope_core.model import Facts, Result
from smiscope_core.model.detection import GAPS

ROWS, PIECE = 5_000_000, 1000
CONCLUDE = """import pathlib, sys
from smiscope.cli.detect_summary import conclude
conclude(pathlib.Path(sys.argv[1]), True)"""


def write_run(folder: Path, rows: int, cpus: int) -> int:
    """Writes an SMI every 1.5 ms, and one in ten at random. Returns the file's size."""
    store, chance = create_run(folder, Request(), ["local"]), np.random.default_rng(1)
    store.record_facts("local", Facts(platform="hardware"))
    (stored,) = store.trials()
    stored.start()
    span_ns, at_ns = 900 * 1_500_000, 10**13
    with stored.raw.path(GAPS).open("w") as file:
        file.write("cpu start_ns length_ns label smis nmis timed_by\n")
        for _ in range(max(rows // cpus // PIECE, 1)):
            beats = np.arange(0, span_ns, 1_500_000)
            strays = chance.choice(beats, 100, replace=False) + chance.integers(
                200_000, 900_000, 100
            )
            lengths = np.r_[chance.normal(1e5, 2e3, 900), chance.uniform(2e5, 5e5, 100)].astype(int)
            pauses = sorted(
                zip((at_ns + np.r_[beats, strays]).tolist(), lengths.tolist(), strict=True)
            )
            file.writelines(
                f"{cpu} {at + cpu} {ns} smi 1 0 watcher\n"
                for cpu in range(cpus)
                for at, ns in pauses
            )
            at_ns += span_ns
        elapsed_ns = at_ns - 10**13
        file.write(
            f"# cpus=0 threshold_ns=10000 started_ns={10**13} elapsed_ns={elapsed_ns} dropped=0 "
            f"watched_ns={elapsed_ns} smi_max_ns=500000 other_max_ns=0 smi_count={rows // cpus}\n"
        )
    stored.finish(Result())
    return stored.raw.path(GAPS).stat().st_size


def size_and_peak(rows: int, cpus: int) -> tuple[int, int]:
    with tempfile.TemporaryDirectory() as folder:
        size = write_run(Path(folder, "run"), rows, cpus)
        began, argv = time.monotonic(), [sys.executable, "-c", CONCLUDE, f"{folder}/run"]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The summary failed.")
    print(f"{rows:,} gaps of {cpus} CPUs, {size / 1e6:.0f} MB: {time.monotonic() - began:.0f} s")
    return size, usage.ru_maxrss * 1024


if __name__ == "__main__":
    _, base = size_and_peak(PIECE, 1)
    factors = [(peak - base) / size for size, peak in (size_and_peak(ROWS, n) for n in (1, 4))]
    print(f"{base / 1e6:.0f} MB, and", " and ".join(f"{f:.2f}" for f in factors), "times the file")
    sys.exit(max(factors) >= 2)

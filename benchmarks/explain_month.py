# SPDX-License-Identifier: MIT
"""Explains ten million events with a month's journal of 16 SMIs a second, and writes the report.

One event in a hundred is a spike, and half of those are SMIs. Exits with 1 if the command takes
30 s or 1 GB, or if under 99% of the spikes get the right label.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from journal_month import DAYS, LENGTH_NS, PERIOD_NS, STARTED_UNIX_NS, write_month
from smiscope_core.model import SECOND, US

EVENTS, _AT_ONCE = 10_000_000, 500_000
_USUAL_NS = 50 * US


def write_inputs(folder: Path) -> None:
    write_month(folder / "journal")
    rng, span_ns = np.random.default_rng(0), DAYS * 86_400 * SECOND * _AT_ONCE // EVENTS
    with (folder / "events.csv").open("w") as file:
        file.write("start,status,latency_us\n")
        for part in range(EVENTS // _AT_ONCE):
            start_ns = np.sort(rng.integers(part * span_ns, (part + 1) * span_ns, _AT_ONCE))
            kind = rng.integers(0, 200, _AT_ONCE)
            at_smi_ns = start_ns // PERIOD_NS * PERIOD_NS + PERIOD_NS // 2 - _USUAL_NS // 2
            start_ns = np.where(kind == 0, at_smi_ns, start_ns)
            latency_us = (rng.normal(_USUAL_NS, 5 * US, _AT_ONCE) + (kind < 2) * LENGTH_NS) / US
            times = np.datetime_as_string((STARTED_UNIX_NS + start_ns).astype("M8[ns]"), "us")
            rows = zip(times.tolist(), latency_us.tolist(), strict=True)
            file.writelines(f"{text}Z,200,{us:.1f}\n" for text, us in rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory begins at its parent's, so the parent has to stay small.
        (writer := multiprocessing.Process(target=write_inputs, args=(Path(name),))).start()
        writer.join()
        arguments = ["explain", "events.csv", "--smis=journal", "--over=150us", "--out=run"]
        began_s = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "smiscope", *arguments], cwd=name)
        _, status, usage = os.wait4(process.pid, 0)
        took_s = time.perf_counter() - began_s
        spikes = pd.read_csv(Path(name, "run/trials/0001/raw/spikes.csv"))
        labels = pd.read_csv(Path(name, "run/report/spikes.csv"))["label"]
    # Whether it was put there or fell there, a spike that holds an SMI is the SMI's.
    ahead_ns = (PERIOD_NS // 2 - (spikes["start_ns"] - STARTED_UNIX_NS)) % PERIOD_NS
    truth = np.where(ahead_ns + LENGTH_NS <= spikes["latency_ns"], "smi", "not_smi")
    right, unsure = float(np.mean(labels == truth)), np.mean(labels == "unsure")
    peak_mb, cpu_s = usage.ru_maxrss / 1000, usage.ru_utime + usage.ru_stime
    print(
        f"{took_s:.1f} s ({cpu_s:.1f} s of CPU time) and {peak_mb:.0f} MB; of {len(labels):,} "
        f"spikes, {right:.2%} got the right label and {unsure:.2%} were unsure"
    )
    sys.exit(bool(status) or took_s >= 30 or peak_mb >= 1000 or right < 0.99)

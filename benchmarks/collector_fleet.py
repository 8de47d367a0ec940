# SPDX-License-Identifier: MIT
"""Imports 1,000 made-up recordings of 60 s as one run with its report, and then 10,000.

Each machine has 20 to 500 gaps a second that are not SMIs. A quarter take no SMI, a quarter have
one timer, a quarter two, and a quarter a timer and SMIs at random. Exits with 1 if the first import
takes 60 s, if the second takes 15 times as long, or if any count or longest SMI is wrong.

Usage: collector_fleet.py [MACHINES]...
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from collector_stand_in import Gaps, encoded, header, periodic, spun
from smiscope_core.model import SECOND, US

SECONDS = 60
_PERIODS_MS = (16, 64, 250, 1000, 8000)


def write_recording(folder: Path, number: int) -> tuple[str, int, float]:
    """Returns the machine's name, its SMI count and its longest SMI in microseconds."""
    rng, name = np.random.default_rng(number), f"node{number:05d}"

    def at_random(per_s: float, usual_us: float) -> Gaps:
        starts_ns = rng.integers(0, SECONDS * SECOND, rng.poisson(per_s * SECONDS))
        lengths_ns = (usual_us * US * rng.lognormal(0, 0.3, len(starts_ns))).astype(int)
        return list(zip(starts_ns.tolist(), lengths_ns.tolist(), strict=True))

    def timer(period_ms: float) -> Gaps:
        gaps, phase_ns = periodic(SECONDS, period_ms, rng.uniform(30, 300)), rng.integers(5_000_000)
        noise = rng.normal(0, US, (len(gaps), 2)) - np.array([phase_ns, 0])
        return [(start, length) for start, length in (gaps + noise).astype(int).tolist()]

    kind, periods_ms = number % 4, rng.choice(_PERIODS_MS, 2, replace=False)
    smis = [*(timer(periods_ms[0]) if kind else ())]
    smis += timer(periods_ms[1] * 1.013) if kind == 2 else at_random(2, 80) if kind == 3 else ()
    others = at_random(20 * 25 ** rng.random(), 20)
    text = encoded(header(name, SECONDS), spun(SECONDS, smis, others))
    (folder / f"{name}.txt").write_text(text)
    return name, len(smis), max((length_ns for _, length_ns in smis), default=0) / US


def measure(machines: int) -> tuple[float, bool]:
    """Returns the time of the import, and whether its table is right."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor() as pool:
            truths = list(pool.map(write_recording, repeat(folder), range(machines), chunksize=20))
        files = [f"{name}.txt" for name, _, _ in truths]
        size_mb = sum((folder / name).stat().st_size for name in files) / 1e6
        command = [sys.executable, "-m", "smiscope", "import", *files, "--out=run"]
        began_s = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        usage = os.wait4(process.pid, 0)[2]
        took_s = time.perf_counter() - began_s
        table = pd.read_csv(folder / "run/report/detect.csv").sort_values("target").fillna(0)
    found = table[["target", "smi_count", "max_us"]].itertuples(index=False, name=None)
    is_right = list(found) == truths
    print(
        f"{machines:,} recordings, {size_mb:,.0f} MB: {took_s:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU time) and {usage.ru_maxrss / 1000:.0f} "
        f"MB; the table is {'right' if is_right else 'WRONG'}."
    )
    return took_s, is_right


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[1:]] or [1000, 10_000]
    times_s, are_right = zip(*map(measure, sizes), strict=True)
    allowed_s = [0.06 * sizes[0], *(1.5 * times_s[0] * size / sizes[0] for size in sizes[1:])]
    in_time = all(took < allowed for took, allowed in zip(times_s, allowed_s, strict=True))
    sys.exit(0 if in_time and all(are_right) else 1)

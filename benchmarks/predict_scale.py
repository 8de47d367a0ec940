# SPDX-License-Identifier: MIT
"""Times `predict` on SimGrid's largest job, for each test, and takes its peak memory."""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import get_args

from smiscope_core.model.cluster_job import Test

NODES, LIMIT_S, LIMIT_MB = 4096, 120, 2000


def resident_mb(pid: int) -> float:
    """Sums the peaks of a process and its descendants, which a sandbox hides from `getrusage`."""
    with suppress(OSError, IndexError):
        own_kb = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(own_kb) / 1000 + sum(resident_mb(int(child)) for child in children)
    return 0


def within_limits(trace: Path, test: str) -> bool:
    args = ["predict", str(trace), "--nodes", str(NODES), "--test", test, "--json"]
    began, peak_mb = time.monotonic(), 0.0
    with subprocess.Popen(
        [sys.executable, "-m", "smiscope", *args], stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            peak_mb = max(peak_mb, resident_mb(process.pid))
            time.sleep(0.1)
        (row,) = json.loads(process.communicate()[0])["predictions"]
    taken_s = time.monotonic() - began
    print(f"{test}: {taken_s:.0f} s, {peak_mb:.0f} MB, speed {row['speed']:.3f} by {row['model']}")
    return taken_s < LIMIT_S and peak_mb < LIMIT_MB


if __name__ == "__main__":
    chance = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.csv")
        rows = (f"{n * 64_000},{30 * 100 ** chance.random():.0f}\n" for n in range(1000))
        path.write_text("start_us,length_us\n" + "".join(rows))
        sys.exit([within_limits(path, test) for test in get_args(Test)].count(False))

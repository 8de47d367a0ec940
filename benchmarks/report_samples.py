# SPDX-License-Identifier: MIT
"""Times `import --as latency --out` on ten million samples, nearly all different.

Usage: python benchmarks/report_samples.py. Exits with 1 past 20 s or 1 GB.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SAMPLES = 10_000_000
PIECES = 100
LIMIT_S, LIMIT_MB = 20, 1000


def main() -> int:
    chance = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "latencies.txt")
        with path.open("w") as file:
            for _ in range(PIECES):
                values = chance.lognormal(8, 1, SAMPLES // PIECES)
                file.write("".join(map("{:.4f}\n".format, values.tolist())))
        options = ["--as", "latency", "--unit", "us", "--deadline", "50ms"]
        command = [sys.executable, "-m", "smiscope", "import", str(path), *options]
        start = time.perf_counter()
        subprocess.run([*command, "--out", f"{folder}/run"], check=True, capture_output=True)
        elapsed_s = time.perf_counter() - start
    most_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    print(f"{SAMPLES:,} samples read and reported in {elapsed_s:.1f} s and {most_mb:.0f} MB")
    return int(elapsed_s > LIMIT_S or most_mb > LIMIT_MB)


if __name__ == "__main__":
    sys.exit(main())

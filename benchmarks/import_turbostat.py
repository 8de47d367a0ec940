# SPDX-License-Identifier: MIT
"""Times `smiscope import` on large turbostat logs. Fails past 15 s or 1.5 GB for 100 MB.

Usage: python benchmarks/import_turbostat.py [MEGABYTES...]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MAX_SECONDS, MAX_BYTES, FOR_MEGABYTES = 15, 1.5e9, 100
STATES = ("POLL", "C1", "C1E", "C3", "C6", "C7s", "C8", "C9", "C10")
THREAD = ("Busy%", *(f"{state}%" for state in STATES), "CPU%c1")
PACKAGE = ("CPU%c3", "CPU%c6", "CPU%c7", "Pkg%pc2", "Pkg%pc6", "PkgWatt", "CorWatt", "RAMWatt")
HEADER = ("Bzy_MHz", "IRQ", "SMI", *STATES, *THREAD, *PACKAGE)


def _row(generator: random.Random, smis: int, cpus: int, whole: bool) -> str:
    counts = [cpus * 500] * len(STATES)
    shares = [f"{generator.uniform(0, 60):.2f}" for _ in (THREAD + PACKAGE if whole else THREAD)]
    cells = [generator.randint(800, 4000), cpus * 900, cpus * smis, *counts, *shares]
    return "\t".join(map(str, cells)) + "\n"


def _interval(generator: random.Random, smis: int, cpus: int) -> str:
    """Returns one interval's rows. With no CPUs, they are as `--Summary` prints them."""
    if not cpus:
        return _row(generator, smis, 8, whole=True)
    rows = (f"{n // 2}\t{n}\t{_row(generator, smis, 1, n == 0)}" for n in range(cpus))
    summary = _row(generator, smis, cpus, whole=True)
    return "\t".join(("Core", "CPU", *HEADER)) + f"\n-\t-\t{summary}" + "".join(rows)


def write_log(path: Path, megabytes: int, cpus: int) -> int | None:
    """Returns the SMI count that an import should find."""
    generator = random.Random(1)
    pool = [(smis, _interval(generator, smis, cpus)) for smis in (0, 0, 0, 0, 1, 6) * 50]
    total = size = 0
    with path.open("w") as log:
        size += log.write("" if cpus else "\t".join(HEADER) + "\n")
        while size < megabytes * 1e6:
            smis, text = generator.choice(pool)
            total, size = total + smis, size + log.write(text)
    return total if cpus else None


def timed_import(*arguments: str | Path) -> tuple[int | None, float, float, float]:
    """Returns the SMI count, wall and CPU seconds, and peak bytes."""
    started = time.monotonic()
    command = [sys.executable, "-m", "smiscope", "import", "--json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        printed = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    count = json.loads(printed)[0]["smi_count"]
    return (
        count,
        time.monotonic() - started,
        usage.ru_utime + usage.ru_stime,
        usage.ru_maxrss * 1024,
    )


def main() -> int:
    passed = True
    print("   MB  CPUs  report  wall s   CPU s  peak MB")
    for megabytes in map(int, sys.argv[1:] or ("10", "100")):
        for cpus in (64, 8, 0):
            with tempfile.TemporaryDirectory() as folder:
                log = Path(folder, "turbostat.log")
                expected = write_log(log, megabytes, cpus)
                for out in ((), ("--out", f"{folder}/run")):
                    count, wall_s, cpu_s, peak = timed_import(log, *out)
                    scale = max(megabytes / FOR_MEGABYTES, 1)
                    good = wall_s <= MAX_SECONDS * scale and peak <= MAX_BYTES * scale
                    verdict = "WRONG COUNT" if count != expected else "" if good else "OVER"
                    passed = passed and not verdict
                    print(
                        f"{megabytes:5} {cpus or '-S':>5} {'yes' if out else 'no':>7} "
                        f"{wall_s:7.1f} {cpu_s:7.1f} {peak / 1e6:8.0f}  {verdict}",
                        flush=True,
                    )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

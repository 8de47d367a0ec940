# SPDX-License-Identifier: MIT
"""Measures the CPU time and memory of `monitor` on this machine, where it only reads.

It is scraped every 15 s for two minutes, and then 5,000 times while it reads ten times a second.
Exits with 1 at 0.1% of a CPU, or if memory grows by 1 MB.
"""

import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

SECONDS = 120


def cpu_s(pid: int) -> float:
    """Returns the CPU time of a process, with its threads and children."""
    total = 0.0
    for task in Path(f"/proc/{pid}/task").iterdir():
        total += sum(cpu_s(int(child)) for child in (task / "children").read_text().split())
    # This is the CPU clock of a whole process, which counts its ended threads too.
    return total + time.clock_gettime(~pid << 3 | 2)


def resident_kb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])


@contextmanager
def monitor(*options: str) -> Iterator[tuple[int, Callable[[], None]]]:
    argv = [sys.executable, "-m", "smiscope", "monitor", "--listen", "127.0.0.1:0", *options]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        (url,) = re.findall(r"http://\S+", process.stderr.readline())
        process.stderr.readline()
        try:
            yield process.pid, lambda: build_opener(ProxyHandler({})).open(url).close()
        finally:
            process.terminate()


if __name__ == "__main__":
    with monitor() as (pid, scrape):
        scrape()
        before_s = cpu_s(pid)
        for _ in range(SECONDS // 15):
            time.sleep(15)
            scrape()
        share = (cpu_s(pid) - before_s) / SECONDS
    with monitor("--interval", "100ms") as (pid, scrape):
        sizes_kb = []
        for number in range(5001):
            scrape()
            sizes_kb += [resident_kb(pid)] if number in (500, 5000) else []
    print(f"{share:.3%} of a CPU; {sizes_kb[0]} kB, then {sizes_kb[1]} kB")
    sys.exit(share >= 0.001 or sizes_kb[1] - sizes_kb[0] >= 1000)

# SPDX-License-Identifier: MIT
"""Measures the CPU time and memory of `monitor` on this machine, where it only reads.

A file that counts 16 SMIs a second stands in for the msr device, so the sampler is a thread. One
monitor only counts, and one samples and keeps a journal. Each is scraped every 15 s for two
minutes. Then the second is scraped 5,000 times while it reads ten times a second. Exits with 1 if
the monitor takes 0.1% of a CPU without its sampler, or if memory grows by 1 MB.
"""

import itertools
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

SECONDS = 120
WITH_FILE = """import functools, sys
from smiscope.cli import main, monitor
monitor.Monitor = functools.partial(monitor.Monitor, agent_options=(sys.argv.pop(1),))
main()"""


def cpu_ns(pid: int) -> Counter[bool]:
    """Returns the CPU time of a process and its children, by whether they are the sampler."""
    is_sampler = b"sample" in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    # This is the CPU clock of a whole process, which counts its ended threads too.
    total = Counter({is_sampler: time.clock_gettime_ns(~pid << 3 | 2)})
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in (task / "children").read_text().split():
            total += cpu_ns(int(child))
    return total


def count_smis(path: Path) -> None:
    path.parent.mkdir()
    with path.open("wb") as device:
        for count in itertools.count(1):
            os.pwrite(device.fileno(), count.to_bytes(8, "little"), 0x34)
            time.sleep(1 / 16)


def resident_kb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])


@contextmanager
def monitor(folder: str, *options: str) -> Iterator[tuple[int, Callable[[], None]]]:
    argv = [sys.executable, "-c", WITH_FILE, f"--msr-folder={folder}", "monitor", "--listen=0"]
    argv += options
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        (url,) = re.findall(r"http://\S+", process.stderr.readline())
        process.stderr.readline()
        try:
            yield process.pid, lambda: build_opener(ProxyHandler({})).open(url).close()
        finally:
            process.terminate()


def shares(folder: str, *options: str) -> tuple[float, float]:
    """Returns the shares of a CPU that the monitor and its sampler take."""
    with monitor(folder, *options) as (pid, scrape):
        time.sleep(2)
        scrape()
        before = cpu_ns(pid)
        for _ in range(SECONDS // 15):
            time.sleep(15)
            scrape()
        spent = cpu_ns(pid) - before
    return spent[False] / 1e9 / SECONDS, spent[True] / 1e9 / SECONDS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=count_smis, args=[Path(folder, "0/msr")], daemon=True).start()
        journal = f"--journal={folder}/journal"
        (counting, _), (own, sampler) = shares(folder, "--sample=off"), shares(folder, journal)
        with monitor(folder, journal, "--interval=100ms") as (pid, scrape):
            time.sleep(2)
            sizes_kb = []
            for number in range(5001):
                scrape()
                sizes_kb += [resident_kb(pid)] if number in (500, 5000) else []
    print(
        f"{counting:.3%} of a CPU to count; {own:.3%} with a journal, and {sampler:.3%} for the "
        f"sampler; {sizes_kb[0]} kB, then {sizes_kb[1]} kB"
    )
    sys.exit(max(counting, own) >= 0.001 or sizes_kb[1] - sizes_kb[0] >= 1000)

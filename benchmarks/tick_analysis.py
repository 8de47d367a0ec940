# SPDX-License-Identifier: MIT
"""Times `smiscope report` on a modelled trace of 64 CPUs: python benchmarks/tick_analysis.py

Fails if 10 million ticks take over 15 s or 2 GB, grow faster than linearly from one million,
or lose the one long gap in the figure's data.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis import load
from smiscope_analysis.readers.ticks.systemtap import HEAD, MAGIC
from smiscope_analysis.readers.ticks.trace import Kind
from smiscope_analysis.stats.ticks.totals import cases_of
from smiscope_core.model import MS, SECOND, Facts, Result, Trial
from smiscope_core.raw_files import WINDOW_BEGIN, WINDOW_END
from smiscope_core.store import Store

CPUS, SPIKE_MS = 64, 104
MAX_SECONDS, MAX_BYTES = 15, 2e9
Column = NDArray[np.int64]


def modelled_events(cpu: int, ticks: int) -> tuple[Column, Column, Column]:
    """Models HZ=1000 with jitter, one tick in 100 late, and one long SMI on the last CPU."""
    draw = np.random.default_rng(cpu)
    jiffies = np.arange(1, ticks + 1)
    jiffies[ticks // 2 :] += (SPIKE_MS - 1) * (cpu == CPUS - 1)
    delayed = draw.random(ticks) < 0.01
    tsc = jiffies * MS + draw.integers(0, 20_000, ticks) + delayed * 110_000
    tick = tsc, np.full(ticks, Kind.TICK), np.cumsum(delayed) + 1
    if cpu:
        return tick
    advance = tsc - 500, np.full(ticks, Kind.JIFFIES), jiffies
    tsc, kind, value = (np.column_stack(pair).ravel() for pair in zip(advance, tick, strict=True))
    return tsc, kind, value


def write_systemtap(folder: Path, ticks: int) -> None:
    with (folder / "ticks.bin").open("wb") as file:
        for cpu in range(CPUS):
            tsc, kind, value = modelled_events(cpu, ticks)
            records = np.vstack([np.column_stack([tsc, value << 8 | kind]), [tsc[-1], Kind.END]])
            for first in range(0, len(records), 126):
                block = records[first : first + 126]
                head = HEAD.pack(MAGIC, cpu, len(block), first)
                file.write(head + block.tobytes() + head)


def write_ftrace(folder: Path, ticks: int) -> None:
    (folder / "ticks-ftrace.txt").write_text("id_tick: 1\nid_jiffies: 2\nvalue_offset: 16\nread: 0")
    for cpu in range(CPUS):
        tsc, kind, value = modelled_events(cpu, ticks)
        records = np.zeros((len(tsc), 7), dtype="<u4")
        records[:, 0] = 6 | np.diff(tsc, prepend=0) << 5
        records[:, 1], records[:, 5] = kind, value
        with (folder / f"ticks-cpu{cpu}.ftrace").open("wb") as file:
            for first in range(0, len(tsc), 145):
                body = records[first : first + 145].tobytes()
                head = np.array([tsc[first - 1] if first else 0, len(body)], dtype="<u8")
                file.write((head.tobytes() + body).ljust(4096, b"\0"))


def write_run(folder: Path, tracer: str, total: int) -> None:
    plan = {"blocks": 1, "probes": ["ticks"], "workloads": [{"name": "idle"}], "conditions": []}
    store = Store.create(
        folder, "plan", "ticks", plan, [Trial(index=1, target="m", workload="idle")]
    )
    store.record_facts("m", Facts(hz=1000, cpus=CPUS))
    stored = store.trials()[0]
    stored.start()
    for name, now_ns in (WINDOW_BEGIN, 1), (WINDOW_END, total // CPUS * MS + SECOND):
        status = f"state: stopped\nnow_ns: {now_ns}\ntsc: {now_ns}\ntsc_khz: 1000000\n"
        stored.raw.path(name).write_text(f"{status}smi_count: {now_ns // SECOND * 10}\n")
    stored.raw.path(f"ticks-{tracer}.txt").write_text("stopped:\n")
    (write_systemtap if tracer == "systemtap" else write_ftrace)(stored.raw.folder, total // CPUS)
    stored.finish(Result())


def time_report(folder: Path) -> tuple[float, float, int]:
    """Returns the elapsed seconds, CPU seconds and peak bytes of a fresh process."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "smiscope", "report", str(folder)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status or not any(folder.glob("report/figures/tick-gaps-*.png")):
        sys.exit("The report failed.")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> int:
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        for tracer in "systemtap", "ftrace":
            costs = []
            for total in 1_000_000, 10_000_000:
                folder = Path(scratch, f"{tracer}-{total}")
                write_run(folder, tracer, total)
                elapsed_s, cpu_s, peak = time_report(folder)
                costs.append(cpu_s)
                print(f"{tracer:9} {total:10,} ticks {elapsed_s:5.1f} s", end=" ")
                print(f"({cpu_s:.1f} s of CPU) {peak / 1e6:5.0f} MB")
                failed |= elapsed_s > MAX_SECONDS or peak > MAX_BYTES
            failed |= costs[1] > 10 * costs[0]
        # Last, as a child's peak memory starts from its parent's.
        for folder in Path(scratch).glob("*-10000000"):
            (repeats,) = cases_of(load(folder)).values()
            points = repeats.worst.points
            print(f"{folder.name}: {len(points):,} points, up to {points['gap_us'].max():,.0f} us")
            failed |= abs(points["gap_us"].max() / 1000 - SPIKE_MS) > 0.2
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

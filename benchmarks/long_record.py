# SPDX-License-Identifier: MIT
"""Records 72 hours of a bad machine in minutes: python benchmarks/long_record.py [HOURS]

The real agent reads a stand-in for cyclictest, on a clock that the stand-in sets. Every third
wake-up is late, which is over 1,000 a second. Fails if memory or the files are past their bounds.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from cyclictest_stand_in import build_stand_in, record
from smiscope_core.raw_files import RawFiles
from smiscope_workloads.base import Output
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.parsers.cyclictest_record import TOTALS, WORST, read_totals

MAX_AGENT_MB, MAX_FILES_MB, MAX_READER_MB = 16, 64, 400


def main() -> int:
    seconds = round(float(sys.argv[1] if sys.argv[1:] else 72) * 3600)
    with tempfile.TemporaryDirectory() as scratch:
        raw = RawFiles(Path(scratch))
        programs = build_stand_in(raw.folder)
        process = record(programs, raw.folder, f"{seconds}s", 3, 250_000, 0, cycle="311us")
        sizes_kb = []
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            time.sleep(0.5)
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            sizes_kb += [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
        process.returncode = ended[1]
        (totals,) = read_totals(raw.text(TOTALS))
        files_mb = sum(raw.path(name).stat().st_size for name in (TOTALS, WORST)) / 1e6
        started = time.monotonic()
        workload = Cyclictest(name="cyclictest", seconds=seconds, deadline="50us")
        reading = workload.parse(Output("", "", seconds, raw.text))
        read_s = time.monotonic() - started
    reader_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    busy_s = ended[2].ru_utime + ended[2].ru_stime
    print(
        f"{totals.wakeups:,} wake-ups in {totals.measured_ns / 3.6e12:.2f} h, {totals.late:,} late"
    )
    half_mb, agent_mb = sizes_kb[len(sizes_kb) // 2] / 1e3, sizes_kb[-1] / 1e3
    print(f"agent   {half_mb:.1f} MB halfway and {agent_mb:.1f} MB at the end, ", end="")
    print(f"{busy_s / seconds:.3%} of a CPU for each one measured")
    print(f"files   {files_mb:.1f} MB")
    assert reading.late_events
    print(f"reader  {read_s:.1f} s, {reader_mb:.0f} MB, {len(reading.late_events.due_ns):,} listed")
    is_bounded = agent_mb < MAX_AGENT_MB and files_mb < MAX_FILES_MB and reader_mb < MAX_READER_MB
    return int(bool(process.returncode or reading.notices or not is_bounded))


if __name__ == "__main__":
    sys.exit(main())

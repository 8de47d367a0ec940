# SPDX-License-Identifier: MIT
"""Times `import` on a million rows of each format that lists its events one by one."""

import os
import sys
import tempfile
from pathlib import Path

ROWS = 1_000_000
TOTALS = (
    "# state=stopped cpus=1 threshold_ns=10000 started_ns=0 elapsed_ns=1000000000000 "
    "watched_ns=999000000000 dropped=0 smi_max_ns=1096000 other_max_ns=0 smi_count=1000000\n"
)
FORMATS = {
    "dmesg": ("", "[{n}.000100] dell_smm_hwmon: smm(0x10a3 0x0000) = 0x0031  (took {v} usecs)", ""),
    "rdmsr": ("", "# rdmsr 0x34\n{n:x}", ""),
    "rtai": (
        "",
        "RTD|        100|        100|       2000|     {v:4}00|     900000|          0",
        "",
    ),
    "sysjitter": (f"# threshold: 9ns\n# n_interruptions: {ROWS}\n", "{n}000000 9 {v} {v}", ""),
    "netgauge": ("# Time [ns]\tselfish duration [ns]\n", "{n}000000.00\t{v}.00", ""),
    "gaps": (
        "cpu start_ns length_ns label smis nmis timed_by\n",
        "1 {n}000000 {v}000 smi 1 0 watcher",
        TOTALS,
    ),
    "pauses": ("start_us,length_us,label\n", "{n}000,{v}.5,smi", ""),
    "latency": ("cycle,latency_us\n", "{n},{v}.5", ""),
}


def main() -> None:
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    with tempfile.TemporaryDirectory() as folder:
        for tool, (head, row, tail) in FORMATS.items():
            path = Path(folder) / tool
            with path.open("w") as file:
                file.write(head)
                file.writelines(row.format(n=n, v=100 + n % 997) + "\n" for n in range(ROWS))
                file.write(tail)
            args = ["smiscope", "import", str(path), "--json"]
            args += ["--as", tool] if tool == "latency" else []
            _, status, used = os.wait4(
                os.posix_spawnp(args[0], args, os.environ, file_actions=quiet), 0
            )
            if status:
                sys.exit(f"The import of {tool} failed.")
            seconds, size_mb = used.ru_utime + used.ru_stime, path.stat().st_size / 1e6
            print(
                f"{tool}: {size_mb:.0f} MB, {seconds:.1f} s of CPU, {used.ru_maxrss / 1e3:.0f} MB"
            )


if __name__ == "__main__":
    main()

# SPDX-License-Identifier: MIT
"""Runs hwlat, rtla hwnoise, cyclictest and our detector on the same known SMIs, in one boot.

Usage: python benchmarks/detect_tools.py. Prints the table of docs/detect.md, and exits with 1
if ours, with either window, records under 99% of the SMIs with the right length.
"""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

from smiscope.targets import Shell, connect, parse_targets
from smiscope_core.model import US

TARGET = "vm:kernel=rt"
"""Debian builds the hwlat and osnoise tracers into this kernel alone."""
LOAD = "generator=chipset period=16ms duration=100us timeout=5s"
TRUE_US = 103.8
"""This includes the emulated entry to SMM and the exit; driver_accuracy.py measures it."""
WITHIN_US = 5
AT_WORK = "^(hwlatd|osnoise/|cyclictest|smidetect/)"
"""This finds the tools' measuring threads. rtla takes seconds to start its own."""
SECONDS = 8
"""Each tool is running before the SMIs start, and still running when they have ended."""


@dataclass(frozen=True)
class Found:
    counted: int
    lengths_us: list[float]
    """Of the pauses that it lists one by one."""
    longest_us: float
    labelled: int = 0
    """Listed pauses that it calls SMIs."""

    @property
    def right(self) -> int:
        return sum(abs(length_us - TRUE_US) <= WITHIN_US for length_us in self.lengths_us)


def numbers(pattern: str, text: str) -> list[int]:
    return [int(number) for number in re.findall(pattern, text, re.MULTILINE)]


def hwlat(width_us: int, window_us: int, seconds: int = SECONDS) -> str:
    return f"""echo 1 > hwlat_detector/width; echo {window_us} > hwlat_detector/window
    echo {width_us} > hwlat_detector/width; echo hwlat > current_tracer
    sleep {seconds}; cat trace; echo nop > current_tracer"""


def read_hwlat(text: str) -> Found:
    pairs = re.findall(r"inner/outer\(us\):\s*(\d+)/(\d+)", text)
    lengths_us = [float(max(map(int, pair))) for pair in pairs]
    return Found(sum(numbers(r" count:(\d+)", text)), lengths_us, max(lengths_us, default=0))


def hwnoise(options: str, listing: bool, seconds: int = SECONDS) -> str:
    event = "events/osnoise/sample_threshold/enable"
    return f"""echo {int(listing)} > {event}; rtla hwnoise -q -d {seconds}s {options}
    echo 0 > {event}; cat trace"""


def read_hwnoise(text: str) -> Found:
    (row,) = re.findall(r"^\s*0 #\d+.*", text, re.MULTILINE)
    *_, longest_us, hardware, _nmis = row.split()
    lengths_us = [ns / US for ns in numbers(r"sample_threshold:.* duration (\d+) ns", text)]
    return Found(int(hardware), lengths_us, float(longest_us))


def cyclictest(options: str) -> str:
    return f"cyclictest --smi -q -a 0 -t 1 -D {SECONDS} {options}"


def read_cyclictest(text: str) -> Found:
    (counted,), (longest_us,) = numbers(r"SMI:\s*(\d+)", text), numbers(r"Max:\s*(\d+)", text)
    return Found(counted, [*map(float, numbers(r"Spike:\s*(\d+)", text))], longest_us)


def ours(window: str) -> str:
    """Returns the command that runs our detector, as `smiscope detect` does with one CPU."""
    args = f"timeout={SECONDS}s window={window} interval=3s"
    return f"echo start {args} > /proc/smidriver/detector; cat /proc/smidriver/gaps"


def read_ours(text: str) -> Found:
    lengths_us = [ns / US for ns in numbers(r"^\d+ \d+ (\d+) smi ", text)]
    counted = numbers(r"smi_count=(\d+)", text)[-1]
    return Found(counted, lengths_us, max(lengths_us, default=0), len(lengths_us))


TOOLS: list[tuple[str, str, str, Callable[[str], Found]]] = [
    ("hwlat", "default", hwlat(500_000, 1_000_000), read_hwlat),
    ("hwlat", "width 990 ms in 1 s", hwlat(990_000, 1_000_000), read_hwlat),
    ("hwlat", "width 15 ms in 16 ms", hwlat(15_000, 16_000), read_hwlat),
    ("rtla hwnoise", "default", hwnoise("", listing=False), read_hwnoise),
    (
        "rtla hwnoise",
        "`-p 100000 -r 100000 -T 10`, event `sample_threshold`",
        hwnoise("-p 100000 -r 100000 -T 10", listing=True),
        read_hwnoise,
    ),
    ("cyclictest --smi", "default", cyclictest(""), read_cyclictest),
    (
        "cyclictest --smi",
        "`-m -p 95 -i 53 --spike 60`",
        cyclictest("-m -p 95 -i 53 --spike 60"),
        read_cyclictest,
    ),
    ("smiscope", "`--window 10ms`, the default on hardware", ours("10ms"), read_ours),
    ("smiscope", "`--window 100ms`, the default here", ours("100ms"), read_ours),
]


def run_tool(shell: Shell, command: str) -> tuple[int, str]:
    """Returns the SMIs that the machine took, and what the tool printed."""
    script = f"""set -e; cd /sys/kernel/tracing; echo > trace; echo 1 > tracing_on
    before=$(rdmsr -u 0x34)
    (until pgrep '{AT_WORK}' > /dev/null; do sleep 0.5; done
    sleep 1; echo start {LOAD} > /proc/smidriver/control) &
    {command}
    wait $!; echo; echo $(($(rdmsr -u 0x34) - before))"""
    text, _, taken = shell.run(script, quiet_s=600).text.rstrip().rpartition("\n")
    return int(taken), text


def main() -> int:
    good = True
    with connect(parse_targets([TARGET])[0], print) as machine:
        machine.shell.run("modprobe smidriver allow_chipset=1")
        print(
            "| Tool | Settings | SMIs | Counted | Listed, right length | Labelled SMI | Longest |"
        )
        print("|---" * 7 + "|")
        for name, settings, command, read in TOOLS:
            taken, text = run_tool(machine.shell, command)
            found = read(text)
            print(
                f"| {name} | {settings} | {taken} | {found.counted:,} | {found.right} "
                f"| {found.labelled} | {found.longest_us:,.0f} us |"
            )
            good &= read is not read_ours or found.right >= 0.99 * taken
    return int(not good)


if __name__ == "__main__":
    sys.exit(main())

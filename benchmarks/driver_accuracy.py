# SPDX-License-Identifier: MIT
"""Measures the driver in the exact-clock VM: lengths, rates, and its own cost for each pause.

Usage: python benchmarks/driver_accuracy.py. Exits with 1 if a length or a rate is out of bounds.
"""

import sys

from smiscope.targets import Shell, connect, parse_targets
from smiscope_core.model import SECOND, US, format_time, parse_status, parse_time

CONTROL, STATUS = "/proc/smidriver/control", "/proc/smidriver/status"
LENGTHS = ("1us", "100us", "1.43ms", "5ms", "100ms", "1s")
RATES = (1, 10, 500, 5000)
TIMERS = ("1.5ms", "16ms", "32ms", "64ms", "8s")
COSTED = (
    "generator=delay period=500us duration=100us",
    "generator=blackbox period=500us",
    "generator=stall period=500us duration=100us",
    "generator=chipset period=1.5ms duration=100us",
)


def statuses(shell: Shell, script: str) -> list[dict[str, int]]:
    """Returns the numbers of each `status` that the script prints, and MSR 0x34 as `msr`."""
    status = f"status() {{ echo msr: $(rdmsr -u 0x34); cat {STATUS}; echo ==; }}"
    parts = shell.run(f"set -e; {status}\n{script}").text.split("==\n")[:-1]
    return [{k: int(v) for k, v in parse_status(part).items() if v.isdecimal()} for part in parts]


def check_lengths(shell: Shell) -> bool:
    print("| Requested | Measured (us) | Excess (us) |\n|---|---|---|")
    good = True
    for length in LENGTHS:
        (end,) = statuses(shell, f"echo once generator=delay duration={length} >{CONTROL}; status")
        excess_ns = end["smm_ns"] - parse_time(length)
        print(f"| {length} | {end['smm_ns'] / US:,.1f} | {excess_ns / US:.1f} |")
        good &= abs(excess_ns) <= max(10 * US, parse_time(length) / 100)
    return good


def check_rate(shell: Shell, load: str, period: str, seconds: int, share: float) -> bool:
    start = f"echo start {load} period={period} timeout={seconds}s >{CONTROL}"
    begin, end = statuses(shell, f"status; {start}; sleep {seconds}.1; status")
    due, counted = seconds * SECOND / parse_time(period), end["msr"] - begin["msr"]
    if "chipset" in load:
        counted -= 1  # The SMI that clears the command port.
    print(f"| {load} | {period} | {seconds} s | {due:,.1f} | {end['fired']:,} | {counted:,} |")
    return end["fired"] == counted and abs(counted - due) <= max(1, share * due)


def show_cost(shell: Shell, load: str) -> None:
    """Prints the time that fixed work loses beyond smm_ns. Noise only adds, so it takes the min."""
    work = "status; dd if=/dev/zero of=/dev/null count=200k status=none; status"
    loaded = f"echo start {load} >{CONTROL}; {work}; echo stop >{CONTROL}"
    marks = statuses(shell, f"for _ in 1 2 3; do {work}; {loaded}; done")
    spans = list(zip(marks[::2], marks[1::2], strict=True))
    quiet_ns = min(end["now_ns"] - begin["now_ns"] for begin, end in spans[::2])
    loaded_ns, smm_ns, fired = min(
        [end[key] - begin[key] for key in ("now_ns", "smm_ns", "fired")]
        for begin, end in spans[1::2]
    )
    cost_ns = (loaded_ns - quiet_ns - smm_ns) / fired
    print(f"| {load} | {smm_ns / fired / US:.1f} | {cost_ns / US:.1f} |")


def main() -> int:
    with connect(parse_targets(["vm"])[0], print) as machine:
        shell = machine.shell
        shell.run("modprobe smidriver allow_chipset=1")
        checks = [check_lengths(shell)]
        print("\n| Load | Period | For | Due | fired | MSR 0x34 |\n|---|---|---|---|---|---|")
        for load in ("generator=delay duration=20us", "generator=blackbox"):
            checks += [check_rate(shell, load, format_time(SECOND // n), 4, 0.001) for n in RATES]
        for period in TIMERS:
            seconds = 33 if period == "8s" else 4
            checks.append(check_rate(shell, "generator=chipset", period, seconds, 0.03))
        print("\n| Load | In smm_ns (us) | Beyond it (us) |\n|---|---|---|")
        for load in COSTED:
            show_cost(shell, load)
    return int(not all(checks))


if __name__ == "__main__":
    sys.exit(main())

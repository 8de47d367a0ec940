# SPDX-License-Identifier: MIT
"""Measures what the sampler, hwlat and rtla hwnoise take of a CPU, and what they find.

Usage: python benchmarks/passive_cost.py. Prints the table of docs/passive.md. It exits with 1 if
the sampler takes over 1% of a busy CPU at 1 ms or 0.15% at 10 ms, or if another tool that counts
as many SMIs takes under fifty times its time.
"""

import sys
from collections.abc import Callable

from detect_tools import TARGET, Found, hwlat, hwnoise, read_hwlat, read_hwnoise
from smiscope import agent
from smiscope.targets import Shell, connect, parse_targets
from smiscope_analysis.readers.sample_log import parse_sample_log
from smiscope_core.model import US

LOAD = "generator=chipset period=64ms duration=200us"
SECONDS = 20
AT_WORK = "^(hwlatd|osnoise/|smiscope-agent)"
MAX_COSTS = {"1ms": 0.01, "10ms": 0.0015}
MIN_FACTOR = 50
WORK = {
    "idle": f"read -r _ a < /proc/uptime; sleep {SECONDS}; read -r _ b < /proc/uptime\n"
    'awk "BEGIN { print $b - $a }"',
    "busy": f"openssl speed -mr -elapsed -seconds {SECONDS} -bytes 1024 sha256 2> /dev/null |\n"
    "sed -n 's/^+F.*://p'",
}
"""Each prints what the tool has left of the CPU: the idle time, or OpenSSL's speed."""


def read_sampler(text: str) -> Found:
    log = parse_sample_log(f"{text}\n".encode())
    return Found(log.smi_count or 0, [], (log.smi_max_ns or 0) / US)


_LONGER = SECONDS + 8
Tools = dict[str, tuple[str, Callable[[str], Found]]]
OURS: Tools = {
    period: (f"$agent sample --period {period} --interval 3s --duration {_LONGER}s", read_sampler)
    for period in MAX_COSTS
}
THEIRS: Tools = {
    "hwlat": (hwlat(500_000, 1_000_000, _LONGER), read_hwlat),
    "hwlat, width 990 ms in 1 s": (hwlat(990_000, 1_000_000, _LONGER), read_hwlat),
    "rtla hwnoise": (hwnoise("", False, _LONGER), read_hwnoise),
    "rtla hwnoise `-p 100000 -r 100000`": (
        hwnoise("-p 100000 -r 100000", False, _LONGER),
        read_hwnoise,
    ),
}


def run_beside(shell: Shell, work: str, command: str) -> tuple[float, int, str]:
    """Returns the work's figure, the SMIs that the machine took, and what the tool printed.

    The tool runs for all the time that the work and the SMIs do.
    """
    wait = f"until pgrep '{AT_WORK}' > /dev/null; do sleep 0.5; done" if command else ":"
    script = f"""{agent.prelude()}
    unpack_agent; cd /sys/kernel/tracing; echo > trace; echo 1 > tracing_on
    before=$(rdmsr -u 0x34)
    ({wait}; sleep 1; echo start {LOAD} > /proc/smidriver/control
    {{ {work}; }} > /tmp/figure
    echo stop > /proc/smidriver/control) &
    {command}
    wait $!; echo; echo $(($(rdmsr -u 0x34) - before)) $(cat /tmp/figure)"""
    text, _, last = shell.run(script, quiet_s=900, private=True).text.rstrip().rpartition("\n")
    taken, figure = last.split()
    return float(figure), int(taken), text


def measure(target: str, tools: Tools) -> bool:
    """Prints a row for each tool, and returns whether the sampler kept to its targets."""
    good, as_good = True, []
    with connect(parse_targets([target])[0], lambda _: None) as machine:
        shell, costs = machine.shell, {}
        shell.run("modprobe smidriver allow_chipset=1")
        kernel = "6.12-rt" if target == TARGET else "6.12"
        alone = {kind: run_beside(shell, work, "")[0] for kind, work in WORK.items()}
        for name, (command, read) in tools.items():
            cells = [f"smiscope, `--sample {name}`" if name in OURS else name, kernel]
            for kind, work in WORK.items():
                left, taken, text = run_beside(shell, work, command)
                costs[name, kind], found = 1 - left / alone[kind], read(text)
                cells += [f"{costs[name, kind]:.3%}", f"{found.counted} of {taken}"]
                if name in THEIRS and found.counted >= 0.95 * taken:
                    as_good.append(costs[name, kind] / costs["1ms", kind])
            print(f"| {' | '.join(cells)} | {found.longest_us:.0f} us |", flush=True)
            good &= costs[name, "busy"] <= MAX_COSTS.get(name, 1)
    return good and all(factor >= MIN_FACTOR for factor in as_good)


def main() -> int:
    print("| Tool | Linux | Of an idle CPU | Counted | Of a busy CPU | Counted | Longest |")
    print("|---" * 7 + "|")
    return int(not all([measure("vm", OURS), measure(TARGET, OURS | THEIRS)]))


if __name__ == "__main__":
    sys.exit(main())

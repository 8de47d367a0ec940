# SPDX-License-Identifier: MIT
"""Leaves `detect` running in the VM: a minute without SMIs, then ten minutes with them.

Usage: python benchmarks/detect_soak.py [vm:OPTIONS [DURATION [CPUS]]]. Exits with 1 if an SMI
is invented, the kernel complains, or memory grows by over 2 MB in the guest or here.
"""

import resource
import sys
import tempfile
from pathlib import Path

from smiscope.detect import Progress, Request, Supervisor, create_run, measure
from smiscope.session import Permits
from smiscope.targets import Machine, connect, parse_targets
from smiscope_analysis import load
from smiscope_analysis.report.sections.detect import answers
from smiscope_analysis.stats.detect.summary import Summary
from smiscope_core.model import SECOND, Periodic, parse_time

MAX_GROWTH_KB = 2048
MEMORY_LOG = "/tmp/soak-memory"
# Everything that is neither free nor the cache of a file, while the detector runs.
SAMPLE_MEMORY = r"""while sleep {step_s}; do
    grep -q '^state: running' /proc/smidriver/detector || continue
    awk '/^MemTotal/ {{ n += $2 }} /^(MemFree|Buffers|Cached|SReclaimable):/ {{ n -= $2 }}
        /^Shmem:/ {{ n += $2 }} END {{ print n }}' /proc/meminfo
done > {log} 2> /dev/null < /dev/null &"""


def soak(machine: Machine, request: Request) -> tuple[Summary, list[int]]:
    """Returns the result, and this process's peak memory in kB at each report of progress."""
    peaks_kb: list[int] = []

    def note(_target: str, _so_far: Progress) -> None:
        peaks_kb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

    with tempfile.TemporaryDirectory() as folder:
        store = create_run(Path(folder, "run"), request, [machine.name])
        supervisor = Supervisor(Permits(lambda *_: None), progress=note)
        measure(machine, store, store.trials()[0], request, supervisor)
        summary = answers(load(store.folder))[0].summary
    print(
        f"{summary.elapsed_s:.0f} s on CPU {summary.cpus}: {summary.smi_count} SMIs counted, "
        f"{summary.smi_gaps} recorded, {summary.unseen} unseen, "
        f"{summary.gaps} gaps in all, {summary.dropped} dropped, "
        f"{summary.coverage:.2%} watched"
    )
    return summary, peaks_kb


def main(target: str = "vm", duration: str = "600s", cpus: str | None = None) -> int:
    if target.partition(":")[0] != "vm":
        sys.exit("This benchmark injects SMIs without asking, so its target must be a vm.")
    duration_ns = parse_time(duration)
    with connect(parse_targets([target])[0], print) as machine:
        shell = machine.shell
        shell.run("dmesg -C")
        quiet, _ = soak(machine, Request(duration_ns=duration_ns // 10, cpus=cpus))
        # QEMU's chipset timers work with one CPU only.
        generator = "chipset" if shell.run("nproc --all").text == "1\n" else "delay"
        inject = Periodic.from_args(f"generator={generator} period=16ms duration=100us")
        shell.run(SAMPLE_MEMORY.format(step_s=duration_ns / SECOND / 10, log=MEMORY_LOG))
        _, host_kb = soak(machine, Request(duration_ns=duration_ns, inject=inject, cpus=cpus))
        guest_kb = [int(line) for line in shell.run(f"cat {MEMORY_LOG}").text.split()]
        warnings = shell.run("dmesg --level=emerg,alert,crit,err,warn | grep -vi taint || :").text
    growth_kb = guest_kb[-1] - guest_kb[0], host_kb[-1] - host_kb[0]
    print(f"Memory in use in the guest (kB): {guest_kb}")
    print("It grew by {} kB there and by {} kB here.".format(*growth_kb))
    print(f"Kernel warnings: {warnings or 'none'}")
    invented = (quiet.smi_count, quiet.smi_gaps) != (0, 0)
    return int(invented or bool(warnings) or max(growth_kb) > MAX_GROWTH_KB)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:4]))

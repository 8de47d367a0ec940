# SPDX-License-Identifier: MIT
"""Measures how following disturbs a trial: python benchmarks/long_disturbance.py [TARGET]

It runs the same measurement plainly, and then recorded by the agent with a checkpoint each second,
which is 20 times as often as in a trial of hours. It also counts the measured CPUs' interrupts
from other CPUs, which show a disturbance where the emulator's turns hide the latencies.
"""

import sys
import tempfile
from pathlib import Path

from smiscope.cli.progress import RunProgress
from smiscope.cli.terminal import say
from smiscope.plan import make_schedule, read_plan
from smiscope.run.loop import Following, run_trials
from smiscope.session import Permits
from smiscope.targets import Machine, connect, parse_targets
from smiscope_analysis import load
from smiscope_analysis.stats.trials import measured
from smiscope_core.store import Store

PLAN = 'blocks = 1\n[[workloads]]\nname = "cyclictest"\nseconds = 20\n'
FIGURES = ("latency_p50", "latency_p99", "latency_p999", "latency_max")
IPIS = "awk '/^ *(RES|CAL|TLB):/ { n += $(cpus + 1) } NR == 1 { cpus = NF } END { print n }' "


def last_cpus_ipis(machine: Machine) -> int:
    return int(machine.shell.run(f"{IPIS} /proc/interrupts").text)


def measure(machine: Machine, is_followed: bool, scratch: Path) -> str:
    path = scratch / f"{'followed' if is_followed else 'plain'}.toml"
    path.write_text(PLAN)
    plan, _ = read_plan(str(path))
    schedule = make_schedule(plan, [machine.name], seed=1)
    store = Store.create(path.with_suffix(""), "plan", plan.name, plan.resolved(), schedule, seed=1)
    progress, permits, before = RunProgress(1, 1), Permits(lambda *_: None), last_cpus_ipis(machine)
    run_trials(store, plan, store.trials(), [machine], permits, progress, Following(is_followed))
    progress.hide()
    ipis = last_cpus_ipis(machine) - before
    (trial,) = measured(load(store.folder))
    if trial.status != "ok":
        sys.exit(trial.error)
    figures = (f"{m.name} {m.value:g}" for _, m in trial.metrics() if m.name in FIGURES)
    return f"{path.stem:9} {', '.join(figures)} us; {ipis} IPIs to the last CPU"


def main() -> None:
    (target,) = parse_targets(sys.argv[1:2] or ["vm:kernel=rt"])
    with tempfile.TemporaryDirectory() as scratch, connect(target, say) as machine:
        for is_followed in False, True:
            print(measure(machine, is_followed, Path(scratch)))


if __name__ == "__main__":
    main()

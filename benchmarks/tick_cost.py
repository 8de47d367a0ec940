# SPDX-License-Identifier: MIT
"""Measures what each tick tracer costs OpenSSL: python benchmarks/tick_cost.py [vm:OPTIONS]

Fails if a tracer costs over 2% of the throughput. The figure includes the tracer's reader.
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

from smiscope.cli.progress import RunProgress
from smiscope.cli.terminal import say
from smiscope.plan import make_schedule, read_plan
from smiscope.run.loop import run_trials
from smiscope.session import Permits
from smiscope.targets import Machine, connect, parse_targets
from smiscope_analysis import load
from smiscope_analysis.stats.trials import measured
from smiscope_core.store import Store

MAX_LOSS = 0.02
# Longer than the 10 s after which ftrace-ticks empties its buffer, so that this is paid for too.
PLAN = 'blocks = 2\nprobes = {}\n[[workloads]]\nname = "openssl"\nseconds = 12\n'


def throughputs(machine: Machine, probes: list[str], scratch: Path) -> tuple[list[float], int]:
    """Returns each trial's throughput, and the kernel's HZ."""
    path = scratch / f"{'-'.join(probes) or 'untraced'}.toml"
    path.write_text(PLAN.format(probes))
    plan, _ = read_plan(str(path))
    schedule = make_schedule(plan, [machine.name], seed=1)
    store = Store.create(path.with_suffix(""), "plan", plan.name, plan.resolved(), schedule, seed=1)
    progress = RunProgress(len(schedule), len(schedule))
    run_trials(store, plan, store.trials(), [machine], Permits(lambda *_: None), progress)
    progress.hide()
    run = load(store.folder)
    for trial in measured(run):
        if trial.error or trial.notices:
            sys.exit(trial.error or trial.notices[0].text)
    found = (m for trial in measured(run) for _, m in trial.metrics() if m.name == "throughput")
    return [metric.value for metric in found if metric.value], run.facts(machine.name).hz or 0


def main() -> int:
    (target,) = parse_targets(sys.argv[1:2] or ["vm"])
    failed = False
    with tempfile.TemporaryDirectory() as scratch, connect(target, say) as machine:
        untraced, hz = throughputs(machine, [], Path(scratch))
        spread = (max(untraced) - min(untraced)) / fmean(untraced)
        print(f"untraced      {fmean(untraced) / 1e6:.3f} MB/s, trials within {spread:.2%}")
        for probe in "ticks", "ticks-ftrace":
            traced, _ = throughputs(machine, [probe], Path(scratch))
            loss = 1 - fmean(traced) / fmean(untraced)
            print(
                f"{probe:13} {fmean(traced) / 1e6:.3f} MB/s, {loss:.2%} lower: "
                f"{loss / hz * 1e6:.1f} us for each tick at HZ={hz}"
            )
            failed |= loss > MAX_LOSS
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

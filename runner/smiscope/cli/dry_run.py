# SPDX-License-Identifier: MIT
"""`smiscope run --dry-run`: the schedule and its expected time, without touching a machine."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from smiscope.cli.terminal import out
from smiscope.plan import Plan
from smiscope.targets import Target
from smiscope.targets.names import presumed_facts
from smiscope_core.model import Trial
from smiscope_workloads.base import Site

_BETWEEN_TRIALS_S = 1.0


def print_schedule(
    plan: Plan, schedule: Sequence[Trial], targets: Sequence[Target], peers: Sequence[Target]
) -> None:
    facts = {target.name: presumed_facts(target) for target in targets}
    addresses = tuple(peer.name for peer in peers)
    expected = {
        (name, workload.title): workload.job(Site(facts[name], peers=addresses)).expected_s
        for name in facts
        for workload in plan.workloads
    }
    loads = {condition.name: condition.load.statement() for condition in plan.conditions}
    totals_s: dict[str, float] = defaultdict(float)
    for trial in schedule:
        seconds = expected[trial.target, trial.workload]
        totals_s[trial.target] += (seconds or 0) + _BETWEEN_TRIALS_S
        out.print(
            f"{trial.index:4}  {trial.target}  block {trial.block}  {trial.workload}  "
            f"{'?' if seconds is None else f'{seconds:g}'} s  {trial.condition}  "
            f"{loads.get(trial.condition, '')}".rstrip(),
            soft_wrap=True,
        )
    longest = timedelta(seconds=round(max(totals_s.values(), default=0)))
    lines = [f"{len(schedule)} trials. Expected time for each target: {longest}."]
    if unknown := sorted({title for (_, title), seconds in expected.items() if seconds is None}):
        lines.append(f"That leaves out {', '.join(unknown)}, whose length is not known.")
    if any(known.clock == "exact" for known in facts.values()):
        lines.append("That is guest time: the exact clock takes one to three times as long.")
    out.print("\n".join(lines), soft_wrap=True)

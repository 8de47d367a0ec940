# SPDX-License-Identifier: MIT
"""`smiscope run --dry-run` prints the schedule and its expected time, and touches no machine."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from smiscope.cli.terminal import out
from smiscope.plan import Plan
from smiscope.run.trial import slowdown_of
from smiscope.targets import Target
from smiscope.targets.names import presumed_facts
from smiscope_analysis.text import counted
from smiscope_core.model import Trial
from smiscope_workloads.base import Site
from smiscope_workloads.sizes import Timed

_BETWEEN_TRIALS_S = 1.0
_NOTABLY_LONGER = 1.02


def print_schedule(
    plan: Plan, schedule: Sequence[Trial], targets: Sequence[Target], peers: Sequence[Target]
) -> None:
    facts = {target.name: presumed_facts(target) for target in targets}
    addresses = tuple(peer.name for peer in peers)
    workloads = {workload.title: workload for workload in plan.workloads}
    jobs = {
        (name, title): workloads[title].job(Site(facts[name], peers=addresses))
        for name, title in dict.fromkeys((trial.target, trial.workload) for trial in schedule)
    }
    loads = {condition.name: condition.load for condition in plan.conditions}
    statements = {name: load.consent_text() for name, load in loads.items()}
    totals_s: dict[str, float] = defaultdict(float)
    paused_s: dict[str, float] = defaultdict(float)
    warmups = {key: job.expected_warmup_s for key, job in jobs.items() if job.warmup != ""}
    for (name, title), seconds in warmups.items():
        totals_s[name] += (seconds or 0) + _BETWEEN_TRIALS_S
        out.print(f"   -  {name}  warm-up  {title}  {_seconds(seconds)}", soft_wrap=True)
    for trial in schedule:
        seconds = jobs[trial.target, trial.workload].expected_s
        totals_s[trial.target] += (seconds or 0) + _BETWEEN_TRIALS_S
        # Pauses lengthen only a trial that ends when its work is done, and not after a set time.
        if trial.condition in loads and not isinstance(workloads[trial.workload], Timed):
            paused_s[trial.target] += (seconds or 0) * (slowdown_of([loads[trial.condition]]) - 1)
        out.print(
            f"{trial.index:4}  {trial.target}  block {trial.block}  {trial.workload}  "
            f"{_seconds(seconds)}  {trial.condition}  "
            f"{statements.get(trial.condition, '')}".rstrip(),
            soft_wrap=True,
        )
    longest_s = max(totals_s.values(), default=0)
    count = counted(len(schedule), "trial")
    count += f" and {counted(len(warmups), 'warm-up')}" if warmups else ""
    lines = [f"{count}. Expected time for each target: {_clock(longest_s)}."]
    slowed_s = max((totals_s[name] + paused_s[name] for name in totals_s), default=0)
    if slowed_s > _NOTABLY_LONGER * longest_s:
        lines.append(f"The pauses lengthen a fixed amount of work, which makes {_clock(slowed_s)}.")
    if unknown := sorted({title for (_, title), job in jobs.items() if job.expected_s is None}):
        lines.append(f"That leaves out {', '.join(unknown)}, whose length is not known.")
    if any(known.clock == "exact" for known in facts.values()):
        lines.append("That is guest time: the exact clock takes one to three times as long.")
    out.print("\n".join(lines), soft_wrap=True)


def _seconds(seconds: float | None) -> str:
    return "? s" if seconds is None else f"{seconds:g} s"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))

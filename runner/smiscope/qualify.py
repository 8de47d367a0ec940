# SPDX-License-Identifier: MIT
"""Makes the plan of `smiscope qualify`, and checks each machine before it is put under load."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ClusterShell.Defaults import DEFAULTS

from smiscope.plan import Plan
from smiscope.run.pending import Pending, new_run
from smiscope.session import Session
from smiscope.session.modules import taken_cpus
from smiscope.targets import Target
from smiscope_core.model import (
    BASELINE,
    SECOND,
    Condition,
    Facts,
    Limit,
    Load,
    SmiscopeError,
    format_time,
)
from smiscope_core.model.container import cpus_out_of_reach
from smiscope_core.model.cpus import format_cpus
from smiscope_core.model.records import QUALIFY
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.layout import layout_of

_INJECTED = "injected"


@dataclass(frozen=True)
class Request:
    duration_ns: int
    limit_ns: int
    cpus: str | None = None
    """This is `all` or a list such as `2,4-7`. None takes the isolated CPUs, or else all."""
    stress: bool | str = True
    inject: Load | None = None

    @property
    def workload(self) -> Cyclictest:
        return Cyclictest.model_validate(
            {
                "name": "cyclictest",
                "seconds": self.duration_ns // SECOND,
                "deadline": format_time(self.limit_ns),
                "cpus": None if self.cpus == "all" else self.cpus,
                "isolate": self.cpus and self.cpus != "all",
                "stress": self.stress,
            }
        )


def pending_run(request: Request, targets: Sequence[Target]) -> Pending:
    """Schedules one trial for each target, and lets all remote ones run at the same time."""
    workload = request.workload
    limit = Limit(workload=workload.title, metric="latency_max", max=format_time(request.limit_ns))
    loads = (Condition(_INJECTED, request.inject, sham=False),) if request.inject else ()
    pending = new_run(
        Plan(QUALIFY, 1, None, (SMIS_PROBE,), (workload,), loads, (limit,)), targets, ()
    )
    wanted = _INJECTED if request.inject else BASELINE
    trials = (trial for trial in pending.schedule if trial.condition == wanted)
    DEFAULTS.fanout = max(DEFAULTS.fanout, len(targets))
    return replace(
        pending, schedule=[t.model_copy(update={"index": n}) for n, t in enumerate(trials, 1)]
    )


def admit(request: Request, confirm: Callable[[Facts, str], None], session: Session) -> None:
    """Raises unless the machine can be measured as asked, and the user agrees to the load."""
    workload, name = request.workload, session.machine.name
    session.require(workload.needs())
    layout, taken = layout_of(workload, session.facts), taken_cpus(session)
    if absent := cpus_out_of_reach(session.facts) & layout.measured:
        raise SmiscopeError(
            f"CPU {format_cpus(absent)} of {name} is outside the cpuset that smiscope was given, "
            f"which has CPU {session.facts.allowed_cpus}. Name only those with --cpus, or widen it."
        )
    if shared := taken & layout.measured:
        raise SmiscopeError(
            f"A real-time task never leaves CPU {format_cpus(shared)} of {name}, so cyclictest "
            "would either interrupt that task or never run. Stop the task, or name other CPUs "
            "with --cpus. `smiscope detect --passive` measures the SMIs without disturbing it."
        )
    duration = format_time(request.duration_ns)
    lines = [
        f"{name} is a real machine. For {duration} it, and any other target of this command, will:",
        f"  run cyclictest at real-time priority {workload.priority}, and keep every CPU out of "
        "deep sleep",
        *(["  be fully loaded by stress-ng"] if request.stress else []),
        f"On {name} that means {layout.describe()}. Whatever else runs there will be slowed down.",
    ]
    if taken:
        lines.append(
            f"A real-time task is at work on CPU {format_cpus(taken)}, and may be slowed too."
        )
    if session.facts.host_pids is False:
        lines.append(
            "Its container hides the host's tasks. A real-time task on those CPUs would be "
            "interrupted, or would keep cyclictest from running."
        )
    confirm(session.facts, "\n".join(lines))
    session.say(f"{name}: {layout.describe()}")

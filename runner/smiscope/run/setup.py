# SPDX-License-Identifier: MIT
"""Checks that locked machines can run a plan, and loads what it needs."""

import re
import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from smiscope.plan import Plan
from smiscope.plan.limits import with_implied_limits
from smiscope.probes import PROBES
from smiscope.run.host_check import check_guest_runs_on_host
from smiscope.run.roles import TrialMachine, host_among, workload_machine
from smiscope.run.script import END_TRIAL
from smiscope.run.trial import UNKNOWN_JOB_S, Testbed, stretch_of
from smiscope.session import Permits, Session, authorise
from smiscope.session.modules import taken_cpus
from smiscope.session.processes import end_processes
from smiscope.targets import Machine
from smiscope_core.model import Load, MachineLost, Notice, SmiscopeError
from smiscope_core.model.cpus import format_cpus
from smiscope_workloads.base import Site

_ROUTE = 'address=$(getent ahostsv4 {peer}) || address={peer}; ip route get "${{address%% *}}"'


def set_up(
    plan: Plan, members: Sequence[TrialMachine], permits: Permits, warn: Callable[[Notice], None]
) -> Testbed:
    target, host = workload_machine(members).session, host_among(members)
    if plan.probes:
        _require_every_cpu(target)
    site = Site(target.facts)
    if peers := [member.session.machine for member in members if "peer" in member.roles]:
        site = Site(target.facts, *_addresses(target.machine, peers))
    for member in members:
        session = member.session
        loads = {c.name: c.load for c in plan.conditions if c.roles & member.roles}
        events = most_pauses(plan, site, loads.values())
        try:
            if member.roles != {"workload"}:  # A guest's module could count nothing.
                authorise(session, loads, permits, events, hosts=member is host)
        except SmiscopeError as error:
            if loads or isinstance(error, MachineLost):
                raise
            warn(
                Notice("no-smi-counter", f"SMIs on {member.name} will not be counted.", str(error))
            )
        steps = (end_processes(session.mark), END_TRIAL)
        session.shell.run(" && ".join(map(session.undo_later, steps)))
    testbed = Testbed(members, site, [PROBES[name](target) for name in _probes_of(plan)])
    if host is None:
        return testbed
    doubts = check_guest_runs_on_host(
        testbed, host, (c.load for c in plan.conditions if "injector" in c.roles)
    )
    for doubt in doubts:
        warn(doubt)
    return replace(testbed, notices=tuple(doubts))


def _probes_of(plan: Plan) -> list[str]:
    """SystemTap's reader holds a busy workload up, which a limit must not be blamed for."""
    if not with_implied_limits(plan).limits:
        return list(plan.probes)
    return list(dict.fromkeys("ticks-ftrace" if name == "ticks" else name for name in plan.probes))


def most_pauses(plan: Plan, site: Site, loads: Collection[Load]) -> int:
    """Twice the pauses that the longest trial is expected to take."""
    longest_s = 0.0
    for workload in plan.workloads:
        with suppress(SmiscopeError):  # Its trials will say why it cannot run.
            longest_s = max(longest_s, workload.job(site).expected_s or UNKNOWN_JOB_S)
    return max((load.max_pauses(longest_s * stretch_of([load])) for load in loads), default=0)


def _require_every_cpu(session: Session) -> None:
    if taken := taken_cpus(session):
        raise SmiscopeError(
            f"A real-time task never leaves CPU {format_cpus(taken)} of {session.machine.name}, "
            "where a probe would wait for it for ever. Stop that task, or take the probes out of "
            "the plan."
        )


def _addresses(target: Machine, peers: Sequence[Machine]) -> tuple[str, tuple[str, ...]]:
    """Returns the target's address for its first peer, and the peers' for the target."""
    routes = []
    for peer in peers:
        answer = target.shell.run(_ROUTE.format(peer=shlex.quote(peer.address)), check=False)
        route = re.match(r"(?:local )?(\S+) .* src (\S+)", answer.text)
        if route is None:
            raise SmiscopeError(
                f"{target.name} has no route to {peer.address}. Name the peer by an address or a "
                "name that the target knows too."
            )
        routes.append(route.groups())
    return routes[0][1], tuple(theirs for theirs, _ in routes)

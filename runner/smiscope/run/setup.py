# SPDX-License-Identifier: MIT
"""Checks that locked machines can run a plan, and loads what it needs."""

import re
import shlex
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

from smiscope.plan import Plan
from smiscope.plan.schema import with_implied_limits
from smiscope.probes import instrument_for
from smiscope.run.clock_sync import clock_sync_script
from smiscope.run.roles import TrialMachine, host_among, workload_machine
from smiscope.run.script import END_TRIAL
from smiscope.run.trial import UNKNOWN_JOB_S, Testbed, slowdown_of
from smiscope.session import Permits, Session, authorise
from smiscope.session.leftovers import remove_probes_script
from smiscope.session.lock import end_processes
from smiscope.session.modules import require_kernel, taken_cpus
from smiscope.targets import Machine
from smiscope.targets.shell import QUIET_S
from smiscope_core.model import MS, SECOND, Load, MachineLost, Notice, SmiscopeError
from smiscope_core.model.container import cpus_out_of_reach
from smiscope_core.model.cpus import format_cpus
from smiscope_core.model.detection import other_host_notice
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_core.raw_files import STDOUT, RawFiles
from smiscope_workloads.base import Job, Site

_ROUTE = 'address=$(getent ahostsv4 {peer}) || address={peer}; ip route get "${{address%% *}}"'
_READS_CLOCK = "grep -q '^now at' /proc/timer_list"
_MIN_PAUSE_NS = 2 * MS
"""This is four of the intervals at which the agent reads the clock."""
_MAX_PAUSE_NS = 100 * MS
_MAX_CHECK_S = 10
_TICK_TRACER = "smiscope_ticks"


def set_up(
    plan: Plan, members: Sequence[TrialMachine], permits: Permits, warn: Callable[[Notice], None]
) -> Testbed:
    target, host = workload_machine(members).session, host_among(members)
    _require_clocks(member.session for member in members)
    permits.admit(target)
    taken = frozenset(taken_cpus(target))
    if taken and set(plan.probes) - {SMIS_PROBE}:
        raise SmiscopeError(
            f"A real-time task never leaves CPU {format_cpus(taken)} of {target.machine.name}, "
            "where a probe would wait for it for ever. Stop that task, or take the probes other "
            f"than {SMIS_PROBE} out of the plan."
        )
    if set(plan.probes) - {SMIS_PROBE}:
        require_kernel(target, f"the probes other than {SMIS_PROBE}")
        target.shell.run(target.undo_later(remove_probes_script(_TICK_TRACER)))
    site = Site(target.facts)
    if peers := [member.session.machine for member in members if "peer" in member.roles]:
        site = Site(target.facts, *_addresses(target.machine, peers))
    is_sampled = SMIS_PROBE in plan.probes
    site = _within_cpuset(plan, replace(site, lists_events=is_sampled, taken=taken))
    for member in members:
        session = member.session
        loads = {c.name: c.load for c in plan.conditions if c.roles & member.roles}
        events = _max_events(plan, site, loads.values())
        try:
            # A guest's module could count nothing, and the sampler counts without one.
            if member.roles != {"workload"} and (loads or not (is_sampled and session is target)):
                authorise(session, loads, permits, events, hosts=member is host)
        except SmiscopeError as error:
            if loads or isinstance(error, MachineLost):
                raise
            text = f"SMIs on {member.name} will not be counted."
            warn(Notice("no-smi-counter", text, str(error)))
        steps = (end_processes(session.mark), END_TRIAL)
        session.shell.run(" && ".join(map(session.undo_later, steps)))
    jobs = list(_jobs(plan, site))
    testbed = Testbed(members, site, [instrument_for(p, target, jobs) for p in _probes_of(plan)])
    if host is None:
        return testbed
    host_loads = (c.load for c in plan.conditions if "injector" in c.roles)
    if notice := _check_guest_runs_on_host(testbed, host, host_loads):
        warn(notice)
        return replace(testbed, notices=(notice,))
    return testbed


def _within_cpuset(plan: Plan, site: Site) -> Site:
    """Returns the site with no work planned outside its cpuset. Raises if a measurement is."""
    absent = cpus_out_of_reach(site.facts)
    if wanted := absent & {cpu for job in _jobs(plan, site) for cpu in job.measured_cpus}:
        raise SmiscopeError(
            f"The plan measures CPU {format_cpus(wanted)}, outside the cpuset that smiscope was "
            f"given. Widen that, or have the workload name CPUs within {site.facts.allowed_cpus}."
        )
    return replace(site, taken=site.taken | absent)


def _require_clocks(sessions: Iterable[Session]) -> None:
    """Without the file that window.sh reads, a trial would be found worthless only at its end."""
    for session in sessions:
        if session.facts.container and session.shell.run(_READS_CLOCK, check=False).status:
            raise SmiscopeError(
                f"The container of {session.machine.name} hides /proc/timer_list, by which trials "
                "are timed. Make it privileged, or unmask that file, as Docker's `--security-opt "
                "systempaths=unconfined` does. `smiscope detect` works without."
            )


def _probes_of(plan: Plan) -> list[str]:
    """SystemTap's reader holds a busy workload up, which a limit must not be blamed for."""
    if not with_implied_limits(plan).limits:
        return list(plan.probes)
    return list(dict.fromkeys("ticks-ftrace" if name == "ticks" else name for name in plan.probes))


def _jobs(plan: Plan, site: Site) -> Iterator[Job]:
    for workload in plan.workloads:
        with suppress(SmiscopeError):  # Its trials will say why it cannot run.
            yield workload.job(site)


def _max_events(plan: Plan, site: Site, loads: Collection[Load]) -> int:
    """Returns twice the pauses that the longest trial is expected to take."""
    longest_s = max((job.expected_s or UNKNOWN_JOB_S for job in _jobs(plan, site)), default=0)
    return max((load.max_pauses(longest_s * slowdown_of([load])) for load in loads), default=0)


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


def _check_guest_runs_on_host(
    testbed: Testbed, host: TrialMachine, loads: Iterable[Load]
) -> Notice | None:
    """Raises the plan's longest pause, or less, twice or so while the guest watches."""
    fit = (
        load
        for load in loads
        if load.longest_ns >= _MIN_PAUSE_NS and load.rate_hz * _MAX_CHECK_S >= 1
    )
    load = max(fit, key=lambda load: load.longest_ns, default=None)
    if load is None:
        return None
    load = load.capped_at(_MAX_PAUSE_NS)
    guest = workload_machine(testbed.members)
    guest.session.say(f"Checking that {guest.name} runs on {host.name}")
    seconds = min(2.2 * (load.period_ns or SECOND / load.rate_hz) / SECOND, _MAX_CHECK_S)
    job = Job(f"{{ sleep {seconds:.3f}; echo '?'; }} | {clock_sync_script()}", seconds)
    pair = replace(testbed, members=[guest, host], instruments=())
    starts = pair.prepare_loads({host: load.for_trial(Random(0))}, 120, seconds)
    with tempfile.TemporaryDirectory() as scratch:
        places = {guest: RawFiles(Path(scratch, "guest")), host: RawFiles(Path(scratch, "host"))}
        pair.run_scripts(job, 120, QUIET_S + 10 * seconds, starts, places)
        window, answer = places[host].window(), places[guest].text(STDOUT).split()
    # The host's window is the wider, so its first or last pause may have missed the guest's.
    if not (window and window.smm_ns and window.fired and window.fired > 1 and len(answer) > 4):
        return None  # If something failed, the trials will say what.
    usual_ns, longest_ns = window.smm_ns // window.fired, int(answer[4])
    if longest_ns >= 0.9 * usual_ns:
        return None
    seen = f"it never stood still for over {longest_ns / MS:.1f} ms"
    return other_host_notice(guest.name, host.name, f"they took {usual_ns / MS:.1f} ms, and {seen}")

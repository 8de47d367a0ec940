# SPDX-License-Identifier: MIT
"""Prepares a target and its peers for a plan, and runs one trial on them."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from smiscope.probes.base import Instrument
from smiscope.run.clock_sync import HostTrial, clock_sync_script, host_trial, running_script
from smiscope.run.follow import Follower
from smiscope.run.outcome import trial_result
from smiscope.run.roles import TrialMachine, host_among, workload_machine
from smiscope.run.script import TRIAL_FOLDER, Steps, setup_script, trial_script
from smiscope.session import Session
from smiscope.session.modules import load_msr_module, taken_cpus
from smiscope.targets.files import fetch, send_archive
from smiscope.targets.shell import QUIET_S
from smiscope_core.model import SECOND, Load, MachineLost, Notice, Result, SmiscopeError
from smiscope_core.raw_files import RawFiles
from smiscope_workloads.base import Job, Site, Workload

UNKNOWN_JOB_S = 900
"""This is assumed for a job of unknown length, and makes its timeout about an hour."""
_EXACT_CLOCK_SLOWDOWN = 10
"""One second of the exact clock may take this many real seconds."""


@dataclass(frozen=True)
class PreparedWorkload:
    """This is a workload that has been set up, and warmed up if it has a warm-up."""

    workload: Workload
    job: Job
    wall_s: float | None
    """This is how long a trial without SMIs should take, in real time, or None if unknown."""
    window_s: float | None
    """This is the same for its timed window, on the machine's clock."""

    def timed(self, wall_s: float, raw: RawFiles) -> Self:
        """Returns it with what a pass without SMIs, which left these files, shows of its length."""
        window = raw.window()
        window_s = max(self.window_s or 0, window.elapsed_ns / SECOND if window else 0)
        return replace(self, wall_s=max(self.wall_s or 0, wall_s), window_s=window_s)


@dataclass(frozen=True)
class Testbed:
    members: Sequence[TrialMachine]
    site: Site
    instruments: Sequence[Instrument]
    notices: tuple[Notice, ...] = ()
    """These apply to every trial."""

    def require_locks(self) -> None:
        """Raises MachineLost if a machine's connection has closed. Sends nothing."""
        for member in self.members:
            member.session.require_lock()

    def check_machines(self) -> None:
        """Raises if a failure may be a machine's and not the workload's."""
        for member in self.members:
            member.session.require_room()

    def prepare(self, workload: Workload, user_files: bytes | None = None) -> PreparedWorkload:
        """Raises SmiscopeError if the workload cannot run here."""
        target = workload_machine(self.members).session
        job = workload.job(self.site)
        peers = [member.session for member in self.members if "peer" in member.roles]
        for session in [target, *peers] if workload.uses_peers else [target]:
            session.require(workload.needs())
            for build in job.builds:
                session.deliver(build)
        if user_files:
            send_archive(target.shell, user_files, f"{target.work}/{workload.user_files_folder}")
        doing = "Setting up" if job.warmup == "" else "Warming up"
        target.say(f"{doing} {workload.title} on {target.machine.name}")
        if job.reads_msr:
            load_msr_module(target, taken_cpus(target))
        if job.setup:
            target.run_keeping_daemons(setup_script(job.setup, target.mark))
        slowdown = _EXACT_CLOCK_SLOWDOWN if target.facts.clock == "exact" else 1
        wall_s = job.expected_s and job.expected_s * slowdown
        prepared = PreparedWorkload(workload, job, wall_s, job.expected_s)
        if job.warmup == "":
            return prepared

        # A first run is some percent slower. If it fails, the trials will say why.
        started = time.monotonic()
        first = PreparedWorkload(workload, replace(job, command=job.warmup or job.command), 0, 0)
        with tempfile.TemporaryDirectory() as scratch:
            places = {m: RawFiles(Path(scratch, str(n))) for n, m in enumerate(self.members)}
            replace(self, instruments=()).run(first, {}, places)
            return prepared.timed(
                time.monotonic() - started, places[workload_machine(self.members)]
            )

    def run(
        self,
        prepared: PreparedWorkload,
        loads: Mapping[TrialMachine, Load],
        places: Mapping[TrialMachine, RawFiles],
        follower: Follower | None = None,
    ) -> Result:
        """Runs one trial, with a place for each machine's raw files."""
        job, target = prepared.job, workload_machine(self.members)
        others = [member for member in self.members if member is not target]
        slowdown = slowdown_of(loads.values())
        timeout_s = float(round(4 * (job.expected_s or UNKNOWN_JOB_S) * slowdown + 120))
        if prepared.workload.timeout:
            timeout_s = prepared.workload.timeout / SECOND
        # Asking whether the machine is alive would disturb a trial, so an unknown one is left long.
        wall_s, window_s = (
            UNKNOWN_JOB_S if seconds is None else seconds
            for seconds in (prepared.wall_s, prepared.window_s)
        )
        try:
            starts = self.prepare_loads(loads, timeout_s, window_s * slowdown)
        except MachineLost:
            raise
        except SmiscopeError as error:
            return Result(status="failed", error=str(error))
        quiet_s = QUIET_S + 2 * wall_s * slowdown
        self.run_scripts(job, timeout_s, quiet_s, starts, places, follower)
        notices = list(self.notices_of(job))
        notices += (n for member in self.members for n in member.injector.collect(places[member]))
        files = {member.name: places[member] for member in (target, *others)}
        return trial_result(prepared.workload, files, timeout_s, notices)

    def notices_of(self, job: Job) -> tuple[Notice, ...]:
        return (*self.notices, *job.notices, *(n for i in self.instruments for n in i.notices))

    def prepare_loads(
        self, loads: Mapping[TrialMachine, Load], timeout_s: float, expected_s: float
    ) -> dict[TrialMachine, str]:
        """Returns the shell that starts each machine's load."""
        return {
            m: m.injector.prepare(loads.get(m), _timeout_of(m, timeout_s), expected_s)
            for m in self.members
        }

    def run_scripts(
        self,
        job: Job,
        timeout_s: float,
        quiet_s: float,
        starts: Mapping[TrialMachine, str],
        places: Mapping[TrialMachine, RawFiles],
        follower: Follower | None = None,
    ) -> None:
        """Runs each machine's script and fetches its files. Only `follower` sends for `quiet_s`."""

        def watch() -> None:
            self.require_locks()
            if follower:
                follower.poll()

        target, host, synced = workload_machine(self.members), host_among(self.members), None
        self.require_locks()
        with ExitStack() as stack:
            if follower:
                stack.enter_context(follower.following())
            for peer in (member for member in self.members if "peer" in member.roles):
                peer_s = _timeout_of(peer, timeout_s)
                steps = Steps(None, peer_s, job.peer_before, job.peer_after, starts[peer])
                stack.enter_context(_peer_trial(peer.session, steps))
            steps = Steps(
                job.command,
                timeout_s,
                job.before,
                job.after,
                starts[target],
                self.instruments,
                job.uses_agent,
            )
            if host:
                host_steps = Steps(None, _timeout_of(host, timeout_s), start_load=starts[host])
                synced = _as_guest(target.session, steps, host.session, host_steps, quiet_s, watch)
            else:
                shell, script = target.session.shell, trial_script(steps, target.session.mark)
                shell.run(script, private=True, quiet_s=quiet_s, watch=watch)

        for member in self.members:
            member.session.require_lock()
            if follower and member is target:
                follower.fetch()
            elif member is not host or synced:
                fetch(member.session.shell, TRIAL_FOLDER, places[member].folder)
        if host and synced:
            synced.save(places[host])


def _as_guest(
    guest: Session,
    steps: Steps,
    host: Session,
    host_steps: Steps,
    quiet_s: float,
    watch: Callable[[], None],
) -> HostTrial | None:
    """Returns None if the guest failed before its host's trial began."""
    text = trial_script(steps, guest.mark, clock_sync_script())
    with running_script(guest.shell, text) as script:
        if not script.read_line(quiet_s, watch):
            return None
        with host_trial(host, host_steps) as synced:
            if synced.begin(script) and script.read_line(quiet_s, watch):
                synced.disarm()
                synced.end(script)
    return synced


def _timeout_of(member: TrialMachine, timeout_s: float) -> float:
    """A host's window encloses the workload's, and a peer's encloses its untimed steps too."""
    if "workload" in member.roles:
        return timeout_s
    return timeout_s + (600 if "peer" in member.roles else 60)


def slowdown_of(loads: Iterable[Load]) -> float:
    """Returns how many times as long fixed work takes, if it waits for every one of these loads."""
    return 1 / (1 - min(sum(load.share for load in loads), 0.99))


@contextmanager
def _peer_trial(peer: Session, steps: Steps) -> Iterator[None]:
    """The block begins once the peer is armed or has failed, and its end ends the peer's trial."""
    with running_script(peer.shell, trial_script(steps, peer.mark)) as script:
        script.read_line()
        yield
        script.resume()

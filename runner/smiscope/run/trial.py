# SPDX-License-Identifier: MIT
"""A target and its peers, made ready for a plan, and one trial on them."""

import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from smiscope.probes.base import Instrument
from smiscope.run.hosting import HostTrial, clock_sync_script, hosting, running_script
from smiscope.run.outcome import trial_result
from smiscope.run.roles import TrialMachine, host_among, workload_machine
from smiscope.run.script import TRIAL_FOLDER, Steps, setup_script, trial_script
from smiscope.session import Session
from smiscope.session.replay import hand_over
from smiscope.targets.files import fetch, send_archive
from smiscope.targets.shell import QUIET_S, by_standard_input, ending
from smiscope_core.model import SECOND, Load, MachineLost, Notice, Result, SmiscopeError
from smiscope_core.raw_files import RawFiles
from smiscope_workloads.base import Job, Site, Workload

UNKNOWN_JOB_S = 900
"""Assumed for a job that cannot tell its length, which makes its timeout about an hour."""
_EXACT_CLOCK_SLOWDOWN = 10
"""Real seconds that one second of the exact clock may take."""


@dataclass(frozen=True)
class PreparedWorkload:
    """A workload that has been set up, and warmed up if it has a warm-up."""

    workload: Workload
    job: Job
    wall_s: float | None
    """How long a trial without SMIs may be expected to take, in real time; None if unknown."""
    window_s: float | None
    """The same for its timed window, on the machine's clock."""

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
    """About every trial."""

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
        for session in [target, *peers * workload.uses_peers]:
            session.require(workload.needs())
            for build in job.builds:
                session.deliver(build)
        if user_files:
            send_archive(target.held, user_files, f"{target.work}/{workload.user_files_folder}")
        doing = "Setting up" if job.warmup == "" else "Warming up"
        target.say(f"{doing} {workload.title} on {target.machine.name}")
        if job.setup:
            target.held.run(setup_script(job.setup, target.mark))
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
    ) -> Result:
        """Runs one trial, with a place for each machine's raw files."""
        job, target = prepared.job, workload_machine(self.members)
        others = [member for member in self.members if member is not target]
        stretch = stretch_of(loads.values())
        timeout_s = float(round(4 * (job.expected_s or UNKNOWN_JOB_S) * stretch + 120))
        if prepared.workload.timeout:
            timeout_s = prepared.workload.timeout / SECOND
        # Asking whether the machine is alive would disturb a trial, so an unknown one is left long.
        wall_s, window_s = (
            UNKNOWN_JOB_S if seconds is None else seconds
            for seconds in (prepared.wall_s, prepared.window_s)
        )
        try:
            for member in self.members:
                member.bins.supply(loads.get(member), window_s * stretch)
        except MachineLost:
            raise
        except SmiscopeError as error:
            return Result(status="failed", error=str(error))
        self.carry_out(job, timeout_s, QUIET_S + 2 * wall_s * stretch, loads, places)
        notices = [*self.notices, *job.notices, *(n for i in self.instruments for n in i.notices)]
        notices += (n for member in self.members for n in member.bins.collect(places[member]))
        files = {member.name: places[member] for member in (target, *others)}
        return trial_result(prepared.workload, files, timeout_s, notices)

    def carry_out(
        self,
        job: Job,
        timeout_s: float,
        quiet_s: float,
        loads: Mapping[TrialMachine, Load],
        places: Mapping[TrialMachine, RawFiles],
    ) -> None:
        """Runs each machine's script and fetches its files. Nothing is sent for `quiet_s`."""
        target, host, met = workload_machine(self.members), host_among(self.members), None
        self.require_locks()
        for member, load in loads.items():
            hand_over(member.session, load)

        with ExitStack() as stack:
            for peer in (member for member in self.members if "peer" in member.roles):
                steps = Steps(
                    None, timeout_s + 600, job.peer_before, job.peer_after, loads.get(peer)
                )
                _start_peer(stack, peer.session, steps)
            steps = Steps(
                job.command, timeout_s, job.before, job.after, loads.get(target), self.instruments
            )
            if host:
                host_steps = Steps(None, timeout_s + 60, load=loads.get(host))
                met = self._as_guest(target.session, steps, host.session, host_steps, quiet_s)
            else:
                script, text = by_standard_input(trial_script(steps, target.session.mark))
                target.session.held.run(script, text, quiet_s=quiet_s, watch=self.require_locks)

        for member in self.members:
            member.session.require_lock()
            if member is not host or met:
                fetch(member.session.held, TRIAL_FOLDER, places[member].folder)
        if host and met:
            met.save(places[host])

    def _as_guest(
        self, guest: Session, steps: Steps, host: Session, host_steps: Steps, quiet_s: float
    ) -> HostTrial | None:
        """None if the guest failed before its host was called on."""
        with running_script(
            guest.held, trial_script(steps, guest.mark, clock_sync_script())
        ) as script:
            if not script.read_line(quiet_s, self.require_locks):
                return None
            with hosting(host, host_steps) as met:
                if met.begin(script) and script.read_line(quiet_s, self.require_locks):
                    met.disarm()
                    met.end(script)
        return met


def stretch_of(loads: Iterable[Load]) -> float:
    """How many times as long fixed work takes, if it waits for every one of these loads."""
    return 1 / (1 - min(sum(load.share for load in loads), 0.99))


def _start_peer(stack: ExitStack, peer: Session, steps: Steps) -> None:
    """Returns once the peer is armed, or has failed. Leaving the stack ends its trial."""
    process = peer.held.spawn(trial_script(steps, peer.mark), stderr=subprocess.DEVNULL)
    stack.enter_context(process)
    stack.enter_context(ending(process))
    armed = peer.held.read_line(process)

    def release(error: type[BaseException] | None, *_: object) -> None:
        assert process.stdin
        if error is None:
            with suppress(BrokenPipeError), process.stdin:  # `wait` tells if the peer is lost
                process.stdin.write(b"done\n" if armed else b"")
            peer.held.wait(process)

    stack.push(release)

# SPDX-License-Identifier: MIT
"""Runs the trials that a run still lacks, target by target."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from smiscope.plan import Plan
from smiscope.plan.schedule import load_for, phase_matters, place_longest_pause, real_trial
from smiscope.run.pending import Pending
from smiscope.run.roles import machines_of
from smiscope.run.setup import set_up
from smiscope.run.trial import PreparedWorkload, Testbed
from smiscope.session import Permits, Session, open_session
from smiscope.targets import Machine, Target, connect_group, fan_out
from smiscope.targets.machine import showing_consoles
from smiscope_core.model import Condition, MachineLost, Notice, Result, SmiscopeError, Trial
from smiscope_core.store import Store, StoredTrial
from smiscope_workloads.base import Workload

_MUST_AGREE = ("kernel", "kernel_build", "cmdline", "cpu", "cpus", "bios", "microcode", "clock")
_GUESSED_WINDOW_S = 1


class Observer(Protocol):
    """Receives the run's progress, from several threads."""

    def say(self, text: str) -> None: ...
    def warn(self, notice: Notice) -> None: ...
    def starting(self, trial: Trial) -> None: ...
    def finished(self, trial: Trial, result: Result) -> None: ...


def describe(trial: Trial) -> str:
    return f"trial {trial.index} ({trial.workload}, {trial.condition}, block {trial.block})"


def run_targets(
    store: Store, pending: Pending, permits: Permits, observer: Observer
) -> dict[str, SmiscopeError]:
    """Returns the error of each target that could not be finished."""
    left: dict[str, list[StoredTrial]] = {}
    for stored in store.trials():
        if stored.result is None:
            left.setdefault(stored.trial.target, []).append(stored)

    def work(target: Target) -> None:
        with connect_group(target, pending.peers, observer.say, pending.injector) as machines:
            run_trials(store, pending.plan, left[target.name], machines, permits, observer)

    # Targets that share peers or a host must take turns.
    targets = [target for target in pending.targets if target.name in left]
    results = fan_out(targets, work, together=not (pending.peers or pending.injector))
    return {target.name: result for target, result in results if result is not None}


def run_trials(
    store: Store,
    plan: Plan,
    trials: Sequence[StoredTrial],
    machines: Sequence[Machine],
    permits: Permits,
    observer: Observer,
) -> None:
    """Runs one target's trials. `machines` is that target, then its peers."""
    firsts = {stored.trial.workload: stored.trial for stored in reversed(trials)}
    with ready_for(store, plan, list(firsts.values()), machines, permits, observer) as run_one:
        for stored in trials:
            run_one(stored, plan.condition(stored.trial.condition))


@contextmanager
def ready_for(
    store: Store,
    plan: Plan,
    firsts: Sequence[Trial],
    machines: Sequence[Machine],
    permits: Permits,
    observer: Observer,
) -> Iterator[Callable[[StoredTrial, Condition | None], None]]:
    """Locks the machines and warms up the workloads of `firsts`. Yields what runs a trial.

    The safety gate judges the plan's conditions, so no trial may take a heavier load than those.
    """
    doing = "the set-up"
    try:
        with showing_consoles(*machines), ExitStack() as stack:
            owner = store.manifest.id
            sessions = [stack.enter_context(open_session(m, observer.say, owner)) for m in machines]
            host = None
            if outer := machines[0].host:
                host = stack.enter_context(open_session(outer, observer.say, f"{owner}-host"))
            members = machines_of(sessions[0], sessions[1:], host)
            for member in members:
                _record_facts(store, member.session)
            testbed = set_up(plan, members, permits, observer.warn)

            prepared: dict[str, PreparedWorkload | SmiscopeError] = {}
            for workload in plan.workloads:
                if first := next((t for t in firsts if t.workload == workload.title), None):
                    doing = f"the warm-up for {describe(first)}"
                    prepared[workload.title] = _prepare(testbed, plan, workload)
            errors = [ready for ready in prepared.values() if isinstance(ready, SmiscopeError)]
            if len(errors) == len(prepared):
                raise errors[0]

            runner = _TrialRunner(store, plan, testbed, prepared)

            def run_one(stored: StoredTrial, condition: Condition | None) -> None:
                nonlocal doing
                doing = describe(stored.trial)
                observer.starting(stored.trial)
                observer.finished(stored.trial, runner.run(stored, condition))

            yield run_one
    except MachineLost as error:
        raise MachineLost(f"During {doing}: {error}") from None


def _prepare(testbed: Testbed, plan: Plan, workload: Workload) -> PreparedWorkload | SmiscopeError:
    try:
        return testbed.prepare(workload, plan.user_files.get(workload.title))
    except MachineLost:
        raise
    except SmiscopeError as error:
        testbed.check_machines()
        return error


@dataclass
class _TrialRunner:
    """Runs one target's trials, and learns from the baselines how long each workload takes."""

    store: Store
    plan: Plan
    testbed: Testbed
    prepared: dict[str, PreparedWorkload | SmiscopeError]
    placed_by_guess: set[tuple[str, str]] = field(default_factory=set)
    """The last trial of these workloads and conditions came before its length was known."""
    windows_s: dict[tuple[str, str, int], float | None] = field(default_factory=dict)
    """These are the lengths by which trials were placed, so that a twin is placed alike."""

    def run(self, stored: StoredTrial, condition: Condition | None) -> Result:
        stored.start()
        ready = self.prepared[stored.trial.workload]
        if isinstance(ready, SmiscopeError):
            result = Result(status="failed", error=str(ready))
        else:
            result = self._measure(ready, stored, self._placed(ready, stored.trial, condition))
        stored.finish(result)
        return result

    def _placed(
        self, ready: PreparedWorkload, trial: Trial, condition: Condition | None
    ) -> Condition | None:
        """Aims a trace's longest pause at the first block, and at the next if that took a guess."""
        if condition is None:
            return None
        cell = trial.workload, condition.sham_of or condition.name
        key = *cell, trial.block
        if key not in self.windows_s:
            is_placed = trial.block == 1 or cell in self.placed_by_guess
            self.windows_s[key] = (ready.window_s or _GUESSED_WINDOW_S) if is_placed else None
            self.placed_by_guess.discard(cell)
            if is_placed and ready.window_s is None:
                self.placed_by_guess.add(cell)
        if (window_s := self.windows_s[key]) is None:
            return condition
        return place_longest_pause(self.plan, condition, ready.workload, window_s)

    def _measure(
        self, ready: PreparedWorkload, stored: StoredTrial, condition: Condition | None
    ) -> Result:
        members, started = self.testbed.members, time.monotonic()
        seed, vary = self.store.manifest.seed or 0, phase_matters(ready.workload)
        trial = real_trial(self.store.manifest.schedule, stored.trial, condition)
        drawn = {
            m: load_for(condition, trial, m.roles, m.node, seed, vary_phase=vary) for m in members
        }
        loads = {member: load for member, load in drawn.items() if load}
        result = self.testbed.run(ready, loads, {m: m.raw_in(stored) for m in members})
        if result.status == "failed":
            self.testbed.check_machines()  # which leaves the trial unfinished, for --resume
        elif condition is None:
            timed = ready.timed(time.monotonic() - started, stored.raw)
            self.prepared[stored.trial.workload] = timed
        return result


def _record_facts(store: Store, session: Session) -> None:
    """Trials are pooled, so a machine must still be the one that the earlier ones ran on."""
    name = session.machine.name
    earlier = store.manifest.facts.get(name)
    if earlier is None or not any(stored.result for stored in store.trials()):
        store.record_facts(name, session.facts)
        return
    for key in _MUST_AGREE:
        was, now = getattr(earlier, key), getattr(session.facts, key)
        if was != now:
            raise SmiscopeError(
                f"{name} has changed since this run began: its {key} was {was!r} and is {now!r}. "
                "Restore it, or start a new run and `smiscope compare` the two."
            )

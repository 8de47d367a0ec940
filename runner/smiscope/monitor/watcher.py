# SPDX-License-Identifier: MIT
"""Keeps one machine's account, and logs in again whenever the link is lost."""

import itertools
import os
import select
import shlex
import threading
import time
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from subprocess import Popen
from typing import Self

from smiscope import agent
from smiscope.agent.counter import COUNTERS, CounterReading, explain_no_count
from smiscope.agent.sampler import sample_options
from smiscope.monitor.journal import Journal, JournalWriter
from smiscope.monitor.sampling import ANSWER_WITHIN_S, Sampled, Sampler
from smiscope.run.loads import Injector
from smiscope.session import Permits, authorise, open_session
from smiscope.session.needs import gather_facts
from smiscope.targets import Machine, Target, connect
from smiscope.targets.connection import connect_preferring_root
from smiscope.targets.shell import interrupted, raise_if_interrupted, terminating
from smiscope_core.model import SECOND, Facts, Load, MachineLost, SmiscopeError, last_lines
from smiscope_core.model.cpus import parse_cpus

_RETRY_S = (1, 2, 5, 10, 30)
_DAY_S = 86_400
_LAST_READING_S = 5
_MAX_CPUS_TRIED = 8
_TOTALS_EVERY_S = (1, 5)
"""The sampler reports at the monitor's interval, within these bounds."""
_COUNT = """unpack_agent
cat /proc/sys/kernel/random/boot_id
exec "$agent" count --on-input {options}"""


@dataclass(frozen=True)
class Account:
    """Adds up one machine's readings, across wraps of its counter, broken links and reboots.

    An account is replaced whole, so that a scrape never sees half an update.
    """

    up: bool = False
    smis: int = 0
    counted_s: float = 0
    """This is the time over which `smis` were counted, by the machine's own clock."""
    reboots: int = 0
    platform: str = "unknown"
    boot_id: str | None = None
    last: CounterReading | None = None
    read_at_s: float | None = None
    """This is the time of the last trusted reading, by our wall clock."""

    @property
    def readable(self) -> bool:
        return self.up and self.last is not None and self.last.trusted

    def reached(self, boot_id: str, platform: str) -> Self:
        reboots = self.reboots + (self.boot_id not in (None, boot_id))
        return replace(self, boot_id=boot_id, platform=platform, reboots=reboots)

    def with_reading(self, now: CounterReading) -> Self:
        smis, counted_s = self.smis, self.counted_s
        if self.last and (rise := now.smis_since(self.last)) is not None:
            smis, counted_s = smis + rise, counted_s + (now.time_ns - self.last.time_ns) / SECOND
        read_at_s = time.time() if now.trusted else self.read_at_s
        return replace(self, up=True, smis=smis, counted_s=counted_s, last=now, read_at_s=read_at_s)


@dataclass(frozen=True)
class Monitor:
    accounts: MutableMapping[str, Account]
    """The keys are the targets' names."""
    interval_s: float
    say: Callable[[str, str], None]
    changed: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)
    inject: Load | None = None
    permits: Permits | None = None
    duration_ns: int | None = None
    agent_options: tuple[str, ...] = ()
    sample_ns: int | None = None
    """This is the sampling period, or None to only count."""
    sampled: MutableMapping[str, Sampled] = field(default_factory=dict)
    journal: Journal | None = None

    def run(self, targets: Sequence[Target], save: Callable[[], None]) -> None:
        """Watches every target, and calls `save` after each round of readings.

        The duration counts from the first news of a machine, so that a boot takes none of it.
        """
        give_up = threading.Event()
        pool = ThreadPoolExecutor(len(targets), initializer=interrupted.set, initargs=(give_up,))
        with pool:
            watchers = [pool.submit(self.watch, target) for target in targets]
            for watcher in watchers:
                watcher.add_done_callback(lambda _: self.changed.set())
            try:
                with suppress(KeyboardInterrupt):
                    self.changed.wait()
                    end_s = time.monotonic() + (self.duration_ns or float("inf")) / SECOND
                    while (left_s := end_s - time.monotonic()) > 0:
                        if any(watcher.done() for watcher in watchers):
                            break
                        time.sleep(min(left_s, 0.1))  # for the other machines' readings
                        save()
                        time.sleep(max(min(left_s, self.interval_s) - 0.1, 0))
                self.stop.set()
                done, _ = wait(watchers, _LAST_READING_S, FIRST_EXCEPTION)
                for watcher in done:
                    watcher.result()
            finally:
                self.stop.set()
                give_up.set()

    def watch(self, target: Target) -> None:
        """Runs until `stop`. Raises if a machine is lost under a load, which may be the cause."""
        say, failures, last_message = partial(self.say, target.name), 0, None
        writer = JournalWriter(self.journal, target.name, say) if self.journal else None
        publish = partial(self.sampled.__setitem__, target.name)
        sampler = Sampler(say, publish, writer) if self.sample_ns else None
        for login in itertools.count():
            try:
                with self._reach(target) as machine:
                    for state in self._follow(machine, login, sampler):
                        failures = 0
                        if state != last_message:
                            say(last_message := state)
                return
            except (SmiscopeError, OSError) as error:
                self._set(target.name, replace(self.accounts[target.name], up=False))
                if sampler:
                    sampler.lost()
                if self.inject:
                    raise
                if str(error) != last_message:
                    say(f"{(last_message := str(error))} Trying again until it answers")
            if self.stop.wait(_RETRY_S[min(failures, len(_RETRY_S) - 1)]):
                return
            failures += 1

    def _set(self, name: str, account: Account) -> None:
        self.accounts[name] = account
        self.changed.set()

    @contextmanager
    def _reach(self, target: Target) -> Iterator[Machine]:
        say = partial(self.say, target.name)
        if not (self.inject and self.permits):
            with connect_preferring_root(target, say, may_ask=False) as machine:
                yield machine
            return
        with connect(target, say) as machine, open_session(machine, say) as session:
            authorise(session, {"--inject": self.inject}, self.permits)
            seconds = self.duration_ns / SECOND if self.duration_ns else _DAY_S
            # The exact clock runs far ahead of ours.
            max_s = 300 * _DAY_S if session.facts.clock == "exact" else seconds
            session.shell.run(Injector(session).prepare(self.inject, max_s, seconds))
            yield machine

    def _follow(self, machine: Machine, login: int, sampler: Sampler | None) -> Iterator[str]:
        """Yields, after each reading, how the counter stands."""
        name, facts, as_root = machine.name, gather_facts(machine.shell), machine.as_root
        cpu = _housekeeping_cpus(facts)[0]
        options = (f"--cpus={cpu}", *agent.counter_options(facts), *self.agent_options)
        count = _COUNT.format(options=shlex.join(options))
        with ExitStack() as stack:
            process = stack.enter_context(machine.shell.spawn(f"{agent.prelude()}\n{count}"))
            stack.enter_context(terminating(process))
            boot_id = _request_line(process, name, b"").strip()
            self.accounts[name] = self.accounts[name].reached(boot_id, facts.platform)
            guest = "; a guest cannot count its host's SMIs" if facts.in_guest else ""
            while True:
                stopping = self.stop.is_set()
                now = CounterReading.parse(_request_line(process, name, b"\n"), boot_id, login)
                self._set(name, self.accounts[name].with_reading(now))
                if now.trusted and sampler and not stopping:
                    choices = self._sample_options(facts)
                    running = sampler.running(machine.shell, choices, facts.platform, boot_id)
                    stack.enter_context(running)
                    sampler = None  # It runs until this login ends.
                if now.trusted:
                    yield f"Counting by {COUNTERS[now.counter]}{guest}"
                else:
                    why = explain_no_count(now.counter, now.perf_errno, facts, as_root=as_root)
                    yield f"No count: {why}"
                if stopping:
                    return
                self.stop.wait(self.interval_s)

    def _sample_options(self, facts: Facts) -> list[tuple[str, ...]]:
        """Returns options for each of a few CPUs, as a real-time task may hold the first."""
        assert self.sample_ns
        min_s, max_s = _TOTALS_EVERY_S
        interval = f"--interval={round(min(max(self.interval_s, min_s), max_s) * SECOND)}ns"
        cpus = _housekeeping_cpus(facts)[:_MAX_CPUS_TRIED]
        return [
            (*sample_options(facts, self.sample_ns, cpus[:tried]), interval, *self.agent_options)
            for tried in range(len(cpus))
        ]


def _housekeeping_cpus(facts: Facts) -> list[int]:
    online = parse_cpus(facts.online_cpus or "0")
    isolated = parse_cpus(facts.isolated_cpus) if facts.isolated_cpus else set()
    return sorted(online - isolated or online)


def _request_line(process: Popen[bytes], name: str, request: bytes) -> str:
    assert process.stdin and process.stdout and process.stderr  # noqa: PT018
    with suppress(BrokenPipeError):
        os.write(process.stdin.fileno(), request)
    pipe = select.poll()
    pipe.register(process.stdout, select.POLLIN)
    for _ in range(ANSWER_WITHIN_S):
        if pipe.poll(1000):
            if line := process.stdout.readline():
                return line.decode(errors="replace")
            stderr = last_lines(process.stderr.read().decode(errors="replace"), 2)
            raise MachineLost(f"The connection to {name} has ended. {stderr}".strip())
        raise_if_interrupted()
    raise MachineLost(f"{name} has stopped answering.")

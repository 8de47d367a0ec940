# SPDX-License-Identifier: MIT
"""Measures Wake-up latency of a real-time thread on each CPU, at rest or under stress-ng."""

import itertools
import math
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from pydantic import Field, StrictBool, field_validator

from smiscope_core.model import (
    SECOND,
    US,
    Events,
    Need,
    Notice,
    Reading,
    SmiscopeError,
    TimeNs,
    Unit,
)
from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_workloads.base import LONG_TRIAL_S, Job, Live, Output, Site
from smiscope_workloads.deadlines import LATENCY_UNITS, MISS_UNITS, Deadline, miss_metrics
from smiscope_workloads.parsers import cyclictest, cyclictest_record
from smiscope_workloads.parsers.latency import Log, ThreadLatencies, pooled
from smiscope_workloads.parsers.metrics import shorten_list
from smiscope_workloads.parsers.truncation import missing_data
from smiscope_workloads.shell import between_lines
from smiscope_workloads.sizes import Timed

_HISTOGRAM_US = 2_000
_MAX_SPIKES = 500_000
_STRESS = "--cpu 0 --switch 1 --vm 1 --vm-bytes 32M"
_STRESS_LEAD_S = 1
_MIN_COVERED = 0.9
MAX_SECONDS = 30 * 86_400
_RECORD_LEAD_S = 1
"""A recorded measurement waits for the next whole second."""
_LIVE = Live(cyclictest_record.TOTALS, cyclictest_record.worst_us, True, (cyclictest_record.WORST,))
_SHARED_CPU = Notice(
    "recorded-on-measured-cpu",
    "No CPU is spare, so the measured ones also record the trial. On a kernel without PREEMPT_RT, "
    "that can raise the maximum.",
    "Leave one CPU out of `cpus`.",
)


def _listed(cpus: Collection[int]) -> str:
    return ",".join(map(str, sorted(cpus)))


class Cyclictest(Timed):
    default_seconds = (3, 60)

    seconds: int | None = Field(default=None, ge=1, le=MAX_SECONDS, strict=True)
    # A prime: with a round interval, periodic SMIs can fall between two wake-ups every time.
    interval: TimeNs = Field(default=311 * US)
    priority: int = Field(default=95, ge=1, le=99, strict=True)
    cpus: str | None = None
    isolate: StrictBool | None = None
    stress: StrictBool | str = False
    deadline: Deadline | None = None

    @field_validator("interval")
    @classmethod
    def _check_interval(cls, interval_ns: int) -> int:
        if interval_ns % US or not 50 * US <= interval_ns <= SECOND:
            raise ValueError("set it to whole microseconds between 50us and 1s")
        return interval_ns

    @field_validator("cpus", mode="before")
    @classmethod
    def _check_cpus(cls, cpus: object) -> str | None:
        if cpus is None:
            return None
        text = ",".join(map(str, cpus)) if isinstance(cpus, list) else str(cpus)
        parse_cpus(text)
        return text

    @field_validator("stress")
    @classmethod
    def _check_stress(cls, stress: bool | str) -> bool | str:
        if isinstance(stress, str) and not "".join(shlex.split(stress)).startswith("-"):
            raise ValueError('write true, false, or options for stress-ng such as "--cpu 2"')
        return stress

    @property
    def period_ns(self) -> int:
        return self.interval

    @property
    def stress_options(self) -> list[str]:
        return shlex.split(_STRESS if self.stress is True else self.stress or "")

    def units(self) -> Mapping[str, Unit]:
        return LATENCY_UNITS | (MISS_UNITS if self.deadline else {})

    def needs(self) -> tuple[Need, ...]:
        stress = [Need("stress-ng", debian="stress-ng", fedora="stress-ng")] if self.stress else []
        return (Need("cyclictest", debian="rt-tests", fedora="realtime-tests"), *stress)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        measured, others, notices = self.placement(site)
        threads = len(measured) or site.facts.cpus or 1
        place = ["--smp"]
        if measured:
            place = [f"--affinity={_listed(measured)}", f"--threads={threads}"]
        if others:
            place.append(f"--mainaffinity={_listed(others)}")
        command = f"window_begin\n{self._cyclictest(seconds, threads, place)}\nwindow_end"
        cpus = measured or Site(site.facts).spare_cpus(())
        is_recorded = site.lists_events or site.is_followed or seconds > LONG_TRIAL_S
        if is_recorded:
            command = self._recorded(seconds, cpus, site.spare_cpus(cpus))
            if not (site.spare_cpus(cpus) or "PREEMPT_RT" in (site.facts.kernel_build or "")):
                notices.append(_SHARED_CPU)
        lead_s = (_STRESS_LEAD_S if self.stress else 0) + (_RECORD_LEAD_S if is_recorded else 0)
        return Job(
            self._under_stress(command, others) if self.stress else command,
            expected_s=seconds + lead_s,
            warmup=self._cyclictest(1, threads, place),
            notices=tuple(notices),
            measured_cpus=frozenset(cpus),
            live=_LIVE if is_recorded else None,
            uses_agent=is_recorded,
        )

    def placement(self, site: Site) -> tuple[set[int], set[int], list[Notice]]:
        """Returns the CPUs to measure (empty for all), and with `isolate` those for other work."""
        facts = site.facts
        isolated = parse_cpus(facts.isolated_cpus) if facts.isolated_cpus else set()
        present = set(range(facts.cpus or 1)) | isolated
        if facts.online_cpus:  # Turning off SMT or single CPUs leaves holes.
            present = parse_cpus(facts.online_cpus)
            isolated &= present
        measured = parse_cpus(self.cpus) if self.cpus else set()
        if facts.cpus and not measured <= present:
            raise SmiscopeError(
                f"The machine has no CPU {max(measured - present)} online. "
                f"Set cpus within {format_cpus(present)} in the workload {self.title!r}."
            )
        # Whoever booted with isolcpus= wants to know about those CPUs.
        if not (bool(isolated) and not measured if self.isolate is None else self.isolate):
            return measured or (present if isolated else set()), set(), []
        measured = measured or isolated or {max(present)}
        others = present - measured - isolated - site.taken
        notices = []
        if not others:
            text = f"{self.title}: no CPU is left for other work, so nothing is isolated."
            notices.append(Notice("nothing-isolated", text, "Use more CPUs, such as `vm:cpus=2`."))
        elif not measured <= isolated:
            text = "stress-ng keeps off the measured CPUs, but the kernel still uses them."
            remedy = f"Boot with isolcpus={_listed(measured)}."
            notices.append(Notice("cpus-not-isolated", f"{self.title}: {text}", remedy))
        return measured, others, notices

    def _cyclictest(self, seconds: int, threads: int, place: list[str]) -> str:
        # Each latency past the histogram is listed as a spike, so all quantiles are measured.
        spikes = min(threads * (seconds * 1_000_000 // _HISTOGRAM_US + 1), _MAX_SPIKES)
        return (
            f"cyclictest --quiet --mlockall {' '.join(place)} --priority={self.priority} "
            f"--interval={self.interval // US} --distance=0 --duration={seconds} "
            f"--histogram={_HISTOGRAM_US} --spike={_HISTOGRAM_US - 1} --spike-nodes={spikes}"
            " || exit"
        )

    def _recorded(self, seconds: int, cpus: Collection[int], spare: Collection[int]) -> str:
        """cyclictest prints its own figures only as it ends, so the agent reads each wake-up."""
        deadline = f" --deadline {self.deadline}ns" if self.deadline else ""
        record = (
            f'"$agent" wakeups --cpus {_listed(cpus)} --cycle {self.interval}ns '
            f"--duration {seconds}s --interval {min(max(seconds // 20, 1), 10)}s{deadline} "
            f"-- cyclictest --mlockall --priority={self.priority}"
        )
        if spare:
            record = f"taskset -c {_listed(spare)} {record} --mainaffinity={_listed(spare)}"
        return f"{between_lines(record, 'begin', 'end')} || exit"

    def _under_stress(self, command: str, cpus: Collection[int]) -> str:
        options = self.stress_options
        confined = f"taskset -c {_listed(cpus)} " if cpus else ""
        return f"""\
{confined}stress-ng --temp-path "$WORK" --timeout 0 {shlex.join(options)} >stress-ng.txt 2>&1 &
stress=$!
signal_stress() {{
    kill "-$1" "$stress" 2>/dev/null && return
    echo "stress-ng ended before cyclictest did; check the key stress: $(cat stress-ng.txt)" >&2
    exit 1
}}
sleep {_STRESS_LEAD_S}
signal_stress 0
{command}
signal_stress TERM
wait "$stress" || true"""

    def read_log(self, stdout: str, file: Callable[[str], str]) -> Log:
        """Returns the latencies from the agent's record, or else from cyclictest's own output."""
        if totals := cyclictest_record.read_totals(file(cyclictest_record.TOTALS)):
            return cyclictest_record.log_of(totals, self.interval / US)
        return cyclictest.read(stdout, interval_us=self.interval / US)

    def parse(self, output: Output) -> Reading:
        log = self.read_log(output.stdout, output.file)
        threads = [series for run in log.runs for series in run.series]
        reading = log.reading(by_place=False)
        metrics, late_runs = reading.metrics, None
        counted = pooled(threads) is not None
        hidden = any(thread.hides_wakeups for thread in threads)
        if counted and not hidden:
            late_runs = partial(_late_runs, threads)
        if self.deadline:
            late = _late_runs(threads, self.deadline / US) if counted else None
            metrics += tuple(replace(m, closed_loop=counted and hidden) for m in miss_metrics(late))
        notices = reading.notices
        if totals := cyclictest_record.read_totals(output.file(cyclictest_record.TOTALS)):
            worst = output.file(cyclictest_record.WORST)
            events = cyclictest_record.late_events(totals, worst, self.deadline)
            covered_s = min(one.measured_ns for one in totals) / SECOND
            reading = replace(reading, late_events=events, covered_s=covered_s)
        if not output.partial:
            notices += tuple(self._short_threads(threads, output.site))
        return replace(reading, metrics=metrics, notices=notices, late_runs=late_runs)

    def _short_threads(self, threads: Sequence[ThreadLatencies], site: Site) -> Iterator[Notice]:
        """A thread that started late, or was ended early, left its CPU unmeasured meanwhile."""
        due = self.seconds_at(site) * SECOND / self.interval
        short = [
            thread.place
            for thread in threads
            if thread.samples and not thread.hides_wakeups
            if thread.samples + thread.skipped.total() < _MIN_COVERED * due
        ]
        if short:
            yield missing_data(
                f"cyclictest measured under {_MIN_COVERED:.0%} of the trial on "
                f"{shorten_list(short)}.",
                "Raise `seconds`, so that every thread has time to start.",
            )


def _late_runs(threads: Sequence[ThreadLatencies], bound_us: float) -> Events:
    """Counts the wake-ups past a bound. A late one and those that it made late are one run.

    One pause holds up every thread, so the threads' longest runs are one event, and so on down.
    """
    falls: Counter[int] = Counter()  # By rank, how much shorter the next event is.
    for thread in threads:
        samples = Counter(thread.histogram) + Counter({thread.max_us or 0: thread.overflows or 0})
        late = sorted(((us, n) for us, n in samples.items() if us > bound_us), reverse=True)
        step_us, rank = thread.interval_us or math.inf, 0
        for us, count in late:
            run = max(math.ceil((us - bound_us) / step_us), 1)
            falls[rank] -= run
            rank += count
            falls[rank] += run
    size = total = squares = 0
    for rank, after in itertools.pairwise(sorted(falls)):
        size -= falls[rank]
        total += size * (after - rank)
        squares += size**2 * (after - rank)
    due = sum((thread.counts() or Counter()).total() for thread in threads)
    return Events(total, due, squares, max(-falls[0], 1))

# SPDX-License-Identifier: MIT
"""This module adds up the tick summaries over CPUs and blocks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import pandas as pd

from smiscope_analysis.readers.host import host_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.ticks.recording import tracers_of
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.ticks.gaps import GapCause
from smiscope_analysis.stats.ticks.summary import CpuSummary, TickSummary, summarise
from smiscope_core.model import SmiscopeError
from smiscope_core.store import StoredTrial

_COLUMNS = ["trial", "target", "workload", "condition", "block", "time_s", "interval_us", "verdict"]
_WORDS = {verdict.value: verdict.name.lower() for verdict in GapCause}


class Case(NamedTuple):
    """A case is what the blocks of a run repeat."""

    target: str
    workload: str
    condition: str


@dataclass(frozen=True, eq=False)
class TickTotals:
    gaps: Distribution
    ticks: int
    late: int
    late_smi: int
    late_stall: int
    late_other: int
    late_unknown: int
    early: int
    sleeps: int
    missed: int
    catchup_max: int | None
    slept_through: int | None

    @classmethod
    def of(cls, trials: Sequence[Iterable[CpuSummary]]) -> Self:
        """Adds up the chosen CPUs of each trial. An SMI that several slept through counts once."""
        groups = [list(cpus) for cpus in trials]
        cpus = [cpu for group in groups for cpu in group]
        counts = [sum(int(cpu.verdicts[verdict]) for cpu in cpus) for verdict in GapCause]
        slept = sum(max(cpu.slept_through or 0 for cpu in group) for group in groups)
        return cls(
            gaps=Distribution.pooled(cpu.gaps for cpu in cpus),
            ticks=sum(cpu.ticks for cpu in cpus),
            late=sum(counts[GapCause.LATE_SMI :]),
            late_smi=counts[GapCause.LATE_SMI],
            late_stall=counts[GapCause.LATE_STALL],
            late_other=counts[GapCause.LATE_OTHER],
            late_unknown=counts[GapCause.LATE_UNKNOWN],
            early=counts[GapCause.EARLY],
            sleeps=counts[GapCause.SLEEP],
            missed=sum(cpu.missed for cpu in cpus),
            catchup_max=max((cpu.catchup_max or 0 for cpu in cpus), default=0) or None,
            slept_through=None if any(cpu.slept_through is None for cpu in cpus) else slept,
        )


@dataclass(frozen=True, eq=False)
class Repeats:
    """These are the blocks of one case."""

    trials: tuple[TickSummary, ...]
    totals: TickTotals
    by_tracer: dict[str, TickTotals]

    @classmethod
    def of(cls, trials: Sequence[Sequence[TickSummary]]) -> Self:
        by_tracer = defaultdict(list)
        for summary in chain.from_iterable(trials):
            by_tracer[summary.tracer].append(summary.cpus.values())
        firsts = tuple(summaries[0] for summaries in trials)
        totals = TickTotals.of([summary.cpus.values() for summary in firsts])
        return cls(firsts, totals, {name: TickTotals.of(cpus) for name, cpus in by_tracer.items()})

    @property
    def worst(self) -> TickSummary:
        """Returns the trial with the largest gap."""
        return max(self.trials, key=lambda trial: trial.gaps.max_us or 0)


def summaries_of(run: Run, stored: StoredTrial) -> list[TickSummary]:
    """Returns a summary from each tracer that recorded the trial. Figures come from the first."""
    raw, hz = stored.raw, run.facts(stored.trial.target).hz
    return run.cached(
        ("ticks", stored.trial.index),
        lambda: [summarise(raw, t, hz, host_of(stored)) for t in tracers_of(raw)],
    )


def cases_of(run: Run) -> dict[Case, Repeats]:
    """Returns the cases in the plan's order."""
    return run.cached("ticks", lambda: _gather(run))


def _gather(run: Run) -> dict[Case, Repeats]:
    found = defaultdict(list)
    for stored in run.finished:
        with suppress(SmiscopeError):  # The report shows it from `measure`.
            if summaries := summaries_of(run, stored):
                trial = stored.trial
                found[Case(trial.target, trial.workload, trial.condition)].append(summaries)
    order = (Case(t, w, c) for t in run.targets for w in run.workloads for c in run.conditions)
    return {case: Repeats.of(found[case]) for case in order if case in found}


def case_name(run: Run, case: Case) -> str:
    """Names a case without the parts that every case of the run shares."""
    names = (case.target, run.targets), (case.workload, run.workloads)
    parts = [name for name, every in names if len(every) > 1]
    return ", ".join([*parts, run.label(case.condition)])


def interval_table(run: Run) -> pd.DataFrame:
    parts = [
        summary.points.assign(
            interval_us=summary.points["gap_us"],
            verdict=summary.points["verdict"].map(_WORDS),
            trial=stored.trial.index,
            **stored.trial.model_dump(),
        )[_COLUMNS]
        for stored in run.finished
        for summary in summaries_of(run, stored)[:1]
    ]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_COLUMNS)

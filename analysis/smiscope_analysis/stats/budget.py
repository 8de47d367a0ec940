# SPDX-License-Identifier: MIT
"""This module finds a budget search's result so far, and its next step.

Both follow from the stored trials alone, so a search resumes wherever it was cut.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.limits import LimitResult, checks
from smiscope_core.model import BASELINE, US

Outcome = Literal["found", "baseline", "none", "capped", "blocked", "unfinished"]
"""A search ends as `baseline` if the limits do not hold without pauses.

It ends as `none` if they do not hold with the shortest pause, as `capped` if they hold with the
longest allowed, and as `blocked` if a step showed nothing.
"""

_STEPS_PER_DECADE = 32
_MIN_REPEATS = 3
_SETTLED_BY_REPEATS = ("few samples", "one trial", "trials vary")
_SHOWS_NOTHING = (
    "no figure",
    "no pause",
    "data missing",
    "closed loop",
    "trials missing",
    "cpus take turns",
)


@dataclass(frozen=True)
class Step:
    """A step is the trials of one length of pause, which is 0 for the baseline."""

    pause_ns: int
    checks: tuple[LimitResult, ...]
    repeats: int
    """This many trials confirm a step."""

    @property
    def condition(self) -> str:
        return self.checks[0].condition

    @property
    def trials(self) -> int:
        return min(check.n for check in self.checks)

    @property
    def confirmed(self) -> bool:
        return self.trials >= self.repeats

    @property
    def obstacle(self) -> LimitResult | None:
        """Returns a limit that the step does not keep, and prefers one that is broken."""
        excused = () if self.confirmed else _SETTLED_BY_REPEATS
        unkept = [c for c in self.checks if c.verdict != "pass" and c.doubt not in excused]
        return min(unkept, key=lambda check: check.verdict != "fail", default=None)

    @property
    def shows_nothing(self) -> bool:
        return self.obstacle is not None and self.obstacle.doubt in _SHOWS_NOTHING


@dataclass(frozen=True)
class Budget:
    """This is the search for one workload under pauses of one period."""

    workload: str
    period_ns: int
    longest_ns: int
    """This is the longest pause that may be tried."""
    steps: tuple[Step, ...]
    """They are in rising order, from the baseline."""
    cut: bool = False
    """This is set if one of their trials has not ended."""

    @property
    def failing(self) -> Step | None:
        """Returns the shortest pause that does not keep the limits."""
        return next((s for s in self.steps if s.obstacle and not s.shows_nothing), None)

    @property
    def kept(self) -> Step | None:
        """Returns the longest pause below `failing` that keeps the limits."""
        below = self.failing.pause_ns if self.failing else math.inf
        kept = (step for step in self.steps if step.pause_ns < below and not step.obstacle)
        return max(kept, key=lambda step: step.pause_ns, default=None)

    @property
    def blocked(self) -> Step | None:
        return next((step for step in self.steps if step.shows_nothing), None)

    @property
    def next_pause_ns(self) -> int | None:
        """Returns the pause of the next trial, or None when the search has ended."""
        kept, failing = self.kept, self.failing
        if self.blocked:
            return None
        if not self.steps or not self.steps[0].confirmed:
            return 0
        if kept is None:
            return None
        below = failing.pause_ns if failing else math.inf
        if between := [ns for ns in lengths_ns(self.longest_ns) if kept.pause_ns < ns < below]:
            return between[(len(between) - 1) // 2]
        return next((end.pause_ns for end in (kept, failing) if end and not end.confirmed), None)

    @property
    def outcome(self) -> Outcome:
        if self.cut or self.next_pause_ns is not None:
            return "unfinished"
        if self.blocked:
            return "blocked"
        if self.kept is None:
            return "baseline"
        if self.failing is None:
            return "capped"
        return "found" if self.kept.pause_ns else "none"

    @property
    def longest_ok_us(self) -> float | None:
        """Returns None until the pause is confirmed, as `shortest_failing_us` does."""
        ended = self.outcome in ("found", "capped")
        return self.kept.pause_ns / US if ended and self.kept else None

    @property
    def shortest_failing_us(self) -> float | None:
        ended = self.outcome in ("found", "none", "baseline")
        return self.failing.pause_ns / US if ended and self.failing else None


def lengths_ns(longest_ns: int) -> Sequence[int]:
    """Returns the pauses to choose from: from 1 us, each at most 8% longer than the last."""
    count = math.ceil(_STEPS_PER_DECADE * math.log10(longest_ns / US))
    rounded = (float(f"{US * 10 ** (step / _STEPS_PER_DECADE):.3g}") for step in range(count))
    return [*(round(ns) for ns in rounded if ns < longest_ns), longest_ns]


def budgets(run: Run) -> list[Budget]:
    """Returns a budget for each period and each workload that has a limit."""
    search = run.manifest.search
    if search is None:
        return []
    repeats = max(_MIN_REPEATS, run.manifest.plan.get("blocks", 0))
    cells = grouped(checks(run), lambda check: (check.workload, check.condition))
    steps: dict[tuple[str, int | None], list[Step]] = defaultdict(list)
    for (workload, condition), some in cells.items():
        load = None if condition == BASELINE else run.load(condition)
        step = Step((load.pause_ns or 0) if load else 0, tuple(some), repeats)
        steps[workload, load.period_ns if load else None].append(step)
    cut = {(s.trial.workload, s.trial.condition) for s, result in run.outcomes if result is None}
    found = []
    for workload in dict.fromkeys(str(limit.workload) for limit in run.limits):
        for period_ns, longest_ns in search.longest_ns.items():
            own = steps[workload, None] + steps[workload, period_ns]
            own.sort(key=lambda step: step.pause_ns)
            is_cut = any((workload, step.condition) in cut for step in own)
            found.append(Budget(workload, period_ns, longest_ns, tuple(own), is_cut))
    return found

# SPDX-License-Identifier: MIT
"""This is the closed-form model of `cluster`, for nodes that are paused by traces.

Every node does the same step of work and then waits for the slowest. Messages take no time, and a
node that has finished its step holds nobody up by being paused until the next one starts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from smiscope_core.model import SECOND, PauseTrace, SmiscopeError

Floats = NDArray[np.float64]

WARMUP = 1 / 8
"""This is the share of each draw's time in which the job forgets its arbitrary start."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """This is a trace in seconds. No pauses overlap, and the first, which may be empty, is at 0."""

    starts: Floats
    ends: Floats
    worked: Floats
    """This is the time free of pauses before each."""
    loop: float

    @classmethod
    def of(cls, trace: PauseTrace) -> Self:
        starts = np.r_[0, np.asarray(trace.starts_ns)]
        ends = np.maximum.accumulate(starts + np.r_[0, np.asarray(trace.lengths_ns)])
        firsts = np.flatnonzero(np.r_[True, starts[1:] > ends[:-1]])
        starts, ends = starts[firsts], ends[np.r_[firsts[1:] - 1, -1]]
        if (ends - starts).sum() >= trace.loop_ns:
            raise SmiscopeError(f"{trace.name} is paused all the time. Check its units.")
        worked = starts - np.r_[0, np.cumsum(ends - starts)[:-1]]
        return cls(starts / SECOND, ends / SECOND, worked / SECOND, trace.loop_ns / SECOND)

    @property
    def free(self) -> float:
        """Returns the work that one loop has room for."""
        return float(self.worked[-1] + self.loop - self.ends[-1])

    def quiet_for(self, times: Floats) -> Floats:
        """Returns the time until the next pause or the loop's end, which is 0 within a pause."""
        at = times % self.loop
        place = self.starts.searchsorted(at, "right") - 1
        following = self.starts[np.minimum(place + 1, len(self.starts) - 1)]
        following = np.where(following > at, following, self.loop)
        return np.where(at < self.ends[place], 0, following - at)

    def time_for(self, times: Floats, work: float) -> Floats:
        at = times % self.loop
        place = self.starts.searchsorted(at, "right") - 1
        goal = self.worked[place] + np.maximum(at - self.ends[place], 0) + work
        loops, goal = np.divmod(goal, self.free)
        place = np.maximum(self.worked.searchsorted(goal) - 1, 0)
        return np.asarray(loops * self.loop + self.ends[place] + goal - self.worked[place] - at)


def draw_phases(fleet: Sequence[Timeline], nodes: int, draws: int, seed: int) -> Floats:
    """Returns a row for each draw. Nodes take traces in turn, and a node's draws cover its loop."""
    rng = np.random.default_rng([seed, nodes])
    strata = rng.permuted(np.tile(np.arange(draws), (nodes, 1)), axis=1).T
    loops = np.resize([timeline.loop for timeline in fleet], nodes)
    return np.asarray((strata + rng.random((draws, nodes))) / draws * loops)


@dataclass(frozen=True, eq=False)
class JobProgress:
    """This is how a job progressed in each draw of the phases."""

    speeds: Floats
    timed_s: float
    """Each draw's speed is measured over this time."""
    steps_per_s: float
    delayed_per_s: float
    """This is the rate of the steps that a pause may have delayed."""


def simulate_steps(
    fleet: Sequence[Timeline], phases: Floats, step_s: float, turns: int
) -> JobProgress:
    """Runs the job. Each turn skips the steps that meet no pause, and then takes one that may."""
    groups = [(line, phases[:, n :: len(fleet)]) for n, line in enumerate(fleet[: phases.shape[1]])]
    times, steps = np.zeros((2, 2 * turns + 1, len(phases)))
    for turn in range(0, 2 * turns, 2):
        now = times[turn]
        quiet = [line.quiet_for(own + now[:, None]).min(axis=1) for line, own in groups]
        skipped = np.min(quiet, axis=0) // step_s
        now = times[turn + 1] = now + skipped * step_s
        taken = [line.time_for(own + now[:, None], step_s).max(axis=1) for line, own in groups]
        times[turn + 2] = now + np.max(taken, axis=0)
        steps[turn + 1 : turn + 3] = steps[turn] + skipped, steps[turn] + skipped + 1
    end_s = float(times[-1].min())
    timed_s = (1 - WARMUP) * end_s
    edges = [
        np.interp([end_s - timed_s, end_s], *draw) for draw in zip(times.T, steps.T, strict=True)
    ]
    rates = np.diff(edges).ravel() / timed_s
    return JobProgress(
        rates * step_s, timed_s, float(rates.mean()), turns / float(times[-1].mean())
    )

# SPDX-License-Identifier: MIT
"""This module decides how much to simulate, and estimates a job's speed on paused nodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from smiscope_analysis.models.cluster_traces import (
    WARMUP,
    JobProgress,
    Timeline,
    draw_phases,
    simulate_steps,
)
from smiscope_analysis.stats.intervals import Interval, mean_interval
from smiscope_core.model import SECOND
from smiscope_core.model.cluster_job import ClusterJob

Simulate = Callable[[ClusterJob, int, bytes, float, float], tuple[float, list[float]]]
"""This runs SimGrid.

It takes a job, its nodes, the fleet, and the seconds of warm-up and timing, and returns the time of
an unpaused step and each draw's speed.
"""
Why = Literal["asked", "in step", "nodes", "messages", "long trace"]

MAX_SIMULATED_NODES = 4096
_DEFAULT_MESSAGES, _MAX_MESSAGES = 100_000, 2_000_000
_MAX_BUFFERED_BYTES = 160_000_000
_DEFAULT_NODE_TURNS, _MAX_NODE_TURNS = 2_000_000, 40_000_000
_MIN_DRAWS, _MIN_STEPS = 4, 8
_STEPS_A_DELAY = 5
"""SimGrid goes through this many steps around each delayed one, and skips the rest."""
_LOOPS = 10
"""The nodes together must go through a trace this often, so that its rare pauses are met."""


@dataclass(frozen=True)
class Prediction:
    nodes: int
    speed: Interval
    """This is the mean over phases, as a share of the speed without pauses."""
    draws: int
    step_s: float
    """This is a step's time with its messages, and without pauses."""
    closed_form: Why | None = None
    """This says why SimGrid was not used, if so."""
    is_undersampled: bool = False
    """This is set if the traces' rarest pauses may not have been met."""

    def row(self) -> dict[str, Any]:
        low, speed, high = np.clip([self.speed.low, self.speed.value, self.speed.high], 0, 1)
        return {
            "nodes": self.nodes,
            "speed": float(speed),
            "speed_low": float(low),
            "speed_high": float(high),
            "model": "closed-form" if self.closed_form else "simgrid",
            "draws": self.draws,
            "unpaused_step_us": self.step_s * 1e6,
        }


def in_step(
    fleet: Sequence[Timeline], sizes: Sequence[int], job: ClusterJob, seed: int
) -> list[Prediction]:
    """Predicts for nodes that are paused together if they share a trace, and so act as one."""

    @cache
    def of(kinds: int) -> Prediction:
        if kinds > 1:
            return closed_form(fleet, kinds, job, seed, "in step")
        speed = fleet[0].free / fleet[0].loop
        return Prediction(1, Interval(speed, speed, speed), 1, job.step_ns / SECOND, "in step")

    return [replace(of(min(nodes, len(fleet))), nodes=nodes) for nodes in sizes]


def closed_form(
    fleet: Sequence[Timeline], nodes: int, job: ClusterJob, seed: int, why: Why = "asked"
) -> Prediction:
    step_s = job.step_ns / SECOND
    course = _course(fleet, nodes, step_s, seed, _DEFAULT_NODE_TURNS)
    if (loops := _loops(fleet, nodes, len(course.speeds) * course.timed_s)) < _LOOPS:
        effort = min(round(2 * _DEFAULT_NODE_TURNS * _LOOPS / loops), _MAX_NODE_TURNS)
        course = _course(fleet, nodes, step_s, seed, effort)
    draws = len(course.speeds)
    is_undersampled = _loops(fleet, nodes, draws * course.timed_s) < _LOOPS
    return Prediction(nodes, mean_interval(course.speeds), draws, step_s, why, is_undersampled)


def why_not_simgrid(nodes: int, job: ClusterJob) -> Why | None:
    if nodes > MAX_SIMULATED_NODES:
        return "nodes"
    too_many = job.messages(nodes) * _MIN_DRAWS * _MIN_STEPS > _MAX_MESSAGES
    return "messages" if too_many or job.buffer_bytes(nodes) > _MAX_BUFFERED_BYTES else None


def independent(
    fleet: Sequence[Timeline], nodes: int, job: ClusterJob, seed: int, simulate: Simulate
) -> Prediction:
    """Predicts by SimGrid, unless the closed form shows that meeting the pauses costs too much."""
    if why := why_not_simgrid(nodes, job):
        return closed_form(fleet, nodes, job, seed, why)
    step_s, _ = simulate(job, nodes, _pack([], np.empty((0, nodes))), 0, 0)
    pilot = _course(fleet, nodes, step_s, seed + 1, _DEFAULT_NODE_TURNS // 4)
    steps_per_s = min(pilot.steps_per_s, _STEPS_A_DELAY * pilot.delayed_per_s)
    # What a step costs to begin counts for as much as a few messages.
    cost = job.messages(nodes) + 3 * nodes
    needed = _LOOPS / _loops(fleet, nodes, (1 - WARMUP) / steps_per_s)
    if needed * cost > _MAX_MESSAGES:
        return closed_form(fleet, nodes, job, seed, "long trace")
    wanted = max(_DEFAULT_MESSAGES / cost, needed, 40 * _MIN_STEPS)
    steps = max(min(wanted, _MAX_MESSAGES / cost), _MIN_DRAWS * _MIN_STEPS)
    draws = int(np.clip(math.sqrt(steps) * 1.5, _MIN_DRAWS, steps // _MIN_STEPS))
    whole_s = steps / draws / steps_per_s
    packed = _pack(fleet, draw_phases(fleet, nodes, draws, seed))
    _, speeds = simulate(job, nodes, packed, WARMUP * whole_s, (1 - WARMUP) * whole_s)
    return Prediction(nodes, mean_interval(speeds), draws, step_s)


def _course(
    fleet: Sequence[Timeline], nodes: int, step_s: float, seed: int, effort: int
) -> JobProgress:
    """Follows the closed-form model for about `effort` turns of single nodes."""
    draws = int(np.clip(math.sqrt(effort / nodes), _MIN_DRAWS, 4000))
    turns = max(effort // nodes // draws, _MIN_STEPS)
    return simulate_steps(fleet, draw_phases(fleet, nodes, draws, seed), step_s, turns)


def _loops(fleet: Sequence[Timeline], nodes: int, seconds: float) -> float:
    """Returns how often the nodes go through the longest trace in that time."""
    return seconds * max(nodes // len(fleet), 1) / max(line.loop for line in fleet[:nodes])


def _pack(fleet: Sequence[Timeline], phases: np.typing.NDArray[np.float64]) -> bytes:
    """Packs the traces and phases as the simulated job reads them."""
    parts = (np.r_[len(t.starts), t.loop, t.starts, t.ends, t.worked] for t in fleet)
    return np.concatenate([[len(fleet), len(phases)], *parts, phases.ravel()]).tobytes()

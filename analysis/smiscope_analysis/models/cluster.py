# SPDX-License-Identifier: MIT
"""This is a model of how SMIs add up over the nodes of a job that synchronises.

Every node does the same step of work and then waits for the slowest. Every node is paused for
`pause_s` in each `period_s`, at a phase of its own, drawn at random. Messages take no time, and
a node that has finished its step holds nobody up by being paused until the next one starts.
"""

import math

import numpy as np
from numpy.typing import NDArray

from smiscope_core.model import SmiscopeError

MAX_NODES = 1_000_000
_PAUSES_FOLLOWED = 160
_NODES_DRAWN = 2_000
_MIN_CLUSTERS = 4


def cluster_speed(nodes: int, pause_s: float, period_s: float, step_s: float) -> float:
    """Returns the job's speed as a share of that without SMIs. The result is deterministic.

    It is 1 - d on one node, about (1 - d) ** nodes for steps far shorter than a pause, and levels
    off on many nodes, once every step waits out a whole pause.
    """
    if not (1 <= nodes <= MAX_NODES and 0 <= pause_s < period_s and 0 < step_s < math.inf):
        raise SmiscopeError(
            f"The model takes 1 to {MAX_NODES:,} nodes, a pause shorter than its period, and a "
            "step above zero."
        )
    clusters = max(_NODES_DRAWN // nodes, _MIN_CLUSTERS)
    phases = np.sort(np.random.default_rng(nodes).random((clusters, nodes)), axis=1)
    return float(_speeds(phases, pause_s / period_s, step_s / period_s).mean())


def _speeds(phases: NDArray[np.float64], pause: float, step: float) -> NDArray[np.float64]:
    """Follows each cluster, a row of sorted phases, from one delayed step to the next.

    Times are in periods. Only the last pause to begin before a step would end can delay it, so a
    step costs one search, however many nodes there are.
    """
    # Work that fills the room between two pauses takes one whole period, from any start.
    periods = math.ceil(step / (1 - pause)) - 1
    rest = step - periods * (1 - pause)
    offsets = 4.0 * np.arange(len(phases))
    starts = (np.hstack([phases - 1, phases, phases + 1]) + offsets[:, None]).ravel()
    now, done = np.zeros(len(phases)), np.zeros(len(phases))
    began, skipped = now, done
    for turn in range(_PAUSES_FOLLOWED):
        if turn == _PAUSES_FOLLOWED // 8:
            began, skipped = now, done  # By now the arbitrary start has been forgotten.
        here = now % 1 + offsets
        last = np.searchsorted(starts, here + rest) - 1
        delay = np.clip(starts[last] + pause - here, 0, pause)
        following = starts[np.minimum(last + 1, len(starts) - 1)]
        clear = (delay < 1e-9) & (periods == 0)
        steps = np.where(clear, np.maximum((following - here) // rest, 1), 1)
        now, done = now + steps * (periods + rest) + delay, done + steps
    return (done - skipped) * step / (now - began)

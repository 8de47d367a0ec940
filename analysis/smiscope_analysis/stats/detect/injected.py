# SPDX-License-Identifier: MIT
"""What the driver's own load says of the length of a machine's pauses, whatever was measured."""

from contextlib import suppress

import numpy as np

from smiscope_analysis.readers.detect import read_injection
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.traces import kept_trace
from smiscope_analysis.stats.replay import replay_of
from smiscope_core.model import SECOND, US, Periodic, Replay, parse_status
from smiscope_core.model.detection import INJECTION
from smiscope_core.store import StoredTrial


def longest_injected_us(run: Run, stored: StoredTrial, elapsed_s: float, *, stalls: bool) -> float:
    """Returns a length that an injected SMI, or with `stalls` any pause, had at least; or 0."""
    status = read_injection(stored.raw)
    if not status.get("fired") or not (stalls or status["is_smi"]):
        return 0
    if replay := replay_of(run, stored):
        # The driver asks for less than a trace says, by what it takes entry and exit to cost.
        return max(_longest_due_ns(run, replay, elapsed_s) - status.get("overhead_ns", 0), 0) / US
    with suppress(ValueError):
        load = Periodic.from_args(parse_status(stored.raw.text(INJECTION)).get("settings", ""))
        return load.shortest_ns / US
    return 0


def _longest_due_ns(run: Run, replay: Replay, elapsed_s: float) -> int:
    if replay.recorded.loop_ns <= elapsed_s * SECOND:
        return replay.longest_ns
    if replay.phase is not None:
        return 0
    trace = kept_trace(run, replay.recorded)
    due_ns = (np.asarray(trace.starts_ns) - (replay.offset or 0)) % trace.loop_ns
    return int(np.asarray(trace.lengths_ns)[due_ns < elapsed_s * SECOND].max(initial=0))

# SPDX-License-Identifier: MIT
"""This module compares what trials played of a trace with what was recorded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smiscope_analysis.readers.injected import event_table
from smiscope_analysis.readers.run import OF_TRIAL, Run
from smiscope_analysis.readers.traces import stored_trace
from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import SECOND, US, Replay, SmiscopeError, TraceInfo, parse_status
from smiscope_core.model.detection import INJECTION
from smiscope_core.raw_files import RawFiles
from smiscope_core.store import StoredTrial

_AS_LONG, _AS_LONG_US = 0.02, 5
"""A pause this much shorter than another still stands for it."""
_Part = tuple["Stretch", Mapping[str, str]]
"""This is what one machine played in one trial, with the driver's status."""
_LEFT_OUT = ("too_short", "too_close", "missed")


@dataclass(frozen=True, eq=False)
class Stretch:
    """These are the lengths of the pauses in some stretch of time."""

    lengths: Distribution
    seconds: float

    def figures(self) -> dict[str, Any]:
        lengths = self.lengths
        return {
            "pauses": lengths.total,
            "seconds": self.seconds,
            "per_s": lengths.total / self.seconds,
            "p50_us": lengths.quantile(0.5),
            "p99_us": lengths.quantile(0.99),
            "max_us": lengths.max_us,
            "share": (lengths.mean_us or 0) * lengths.total / 1e6 / self.seconds,
        }


@dataclass(frozen=True, eq=False)
class Played:
    load: Replay
    recorded: Stretch
    played: Stretch
    left_out: Mapping[str, int]
    """These are the driver's counts of the pauses that it left out, by cause."""
    overhead_us: float
    """This much was taken off each request."""

    @property
    def longer_than_played(self) -> int:
        """Returns how many of the recorded pauses are longer than any that was played."""
        longest_us, recorded = self.played.lengths.max_us or 0, self.recorded.lengths
        reach_us = longest_us and max(longest_us * (1 + _AS_LONG), longest_us + _AS_LONG_US)
        return int(recorded.counts[recorded.values_us > reach_us].sum())

    def figures(self) -> dict[str, Any]:
        return {
            "recorded": self.recorded.figures(),
            "played": self.played.figures(),
            **self.left_out,
            "overhead_us": self.overhead_us,
        }


def replay_of(run: Run, stored: StoredTrial) -> Replay | None:
    if run.kind != "detect":
        load = run.load(stored.trial.condition)
        return load if isinstance(load, Replay) else None
    replay = run.detect_options.replay
    return None if replay and replay.is_sham else replay


def played_by(run: Run, trials: Sequence[StoredTrial]) -> Played | None:
    """Returns what finished trials under one load played, or None if that is no replay."""
    load = replay_of(run, trials[0]) if trials else None
    parts = [part for stored in trials for part in _parts(run, stored)] if load else []
    if not (load and parts):
        return None
    stretches, statuses = zip(*parts, strict=True)
    lengths = Distribution.pooled(stretch.lengths for stretch in stretches)
    return Played(
        load,
        _recorded(run, load.recorded),
        Stretch(lengths, sum(stretch.seconds for stretch in stretches)),
        {key: sum(int(status[key]) for status in statuses) for key in _LEFT_OUT},
        float(np.median([int(status["overhead_ns"]) for status in statuses])) / US,
    )


def missed_longest(run: Run, trials: Sequence[StoredTrial]) -> bool:
    """Tells whether the longest pauses went unplayed, or the run's trace cannot be read."""
    try:
        played = played_by(run, trials)
    except SmiscopeError:
        return True
    return bool(played and played.longer_than_played)


def _recorded(run: Run, recording: TraceInfo) -> Stretch:
    def read() -> Stretch:
        lengths_us = np.asarray(stored_trace(run, recording).lengths_ns) / US
        return Stretch(Distribution.from_samples(lengths_us), recording.loop_ns / SECOND)

    return run.cached(("recorded", recording.sha256), read)


def _parts(run: Run, stored: StoredTrial) -> list[_Part]:
    places = [stored.raw_of("injector")]
    places += [stored.raw_of("peer", n) for n in range(1, len(run.manifest.peers) + 1)]
    key = (OF_TRIAL, stored.trial.index, "replayed")
    return run.cached(key, lambda: [part for raw in places for part in _part(raw)])


def _part(raw: RawFiles) -> Iterator[_Part]:
    events, window = event_table(raw), raw.window()
    status = window.end if window and window.armed else parse_status(raw.text(INJECTION))
    if "overhead_ns" not in status:
        return
    span_ns = int(status["elapsed_ns"])
    if window:
        begin_ns, end_ns = (int(side["now_ns"]) for side in (window.begin, window.end))
        lost = int(status["dropped"]) > int(window.begin["fired"])
        events, span_ns = events[events["start_ns"].between(begin_ns, end_ns)], window.elapsed_ns
    else:
        lost = int(status["dropped"]) > 0
    if lost and len(events):  # The driver keeps only the newest.
        starts_ns = events["start_ns"]
        span_ns = int(starts_ns.max() - starts_ns.min() + events["length_ns"].iloc[-1])
    lengths = Distribution.from_samples(events["length_ns"].to_numpy(np.float64) / US)
    yield Stretch(lengths, max(span_ns, 1) / SECOND), status

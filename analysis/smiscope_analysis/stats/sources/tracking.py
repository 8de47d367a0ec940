# SPDX-License-Identifier: MIT
"""This module follows a beat through a series of times, despite jitter, drift and missed events."""

import math
from bisect import bisect
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_GAIN = 0.6
"""Each event pulls the beat by this share: 0 would suit a crystal, and 1 a rearmed timer."""
_MAX_FALSE_STARTS = 12


@dataclass(frozen=True)
class Sampling:
    """This describes how the pauses were seen."""

    span_s: float
    """This is the time from the first pause to the last."""
    window_s: float = 0
    """This is for a detector that watches about half of each window, and lists one pause of it."""
    rounded: bool = False
    """This is set if that detector gives the window's time, and not the pause's."""

    @property
    def seen(self) -> float:
        return 0.5 if self.window_s else 1

    @property
    def min_slack(self) -> float:
        return 0.5 * self.window_s * self.rounded

    @property
    def max_misses(self) -> int:
        """Returns the misses allowed in a row. A period near whole windows hides for long."""
        return 80 if self.window_s else 16

    @property
    def miss_cost(self) -> float:
        """Returns what an empty beat counts against a period, where an event counts 1 for it."""
        return 0.02 if self.window_s else 0.75


@dataclass(frozen=True, eq=False)
class Track:
    """A track is the stretches in which events keep a beat."""

    indices: Indices
    beats: int
    """This counts the beats with and without an event."""
    stretches: int
    seconds: float
    chance: float
    """This is the probability that a beat finds an event, if events come at random."""
    surprisal: float
    """This is the negative logarithm of the probability that random events do so well."""

    @property
    def period(self) -> float:
        return self.seconds / (self.beats - self.stretches)

    @property
    def filled(self) -> float:
        return len(self.indices) / self.beats


def follow(times: Floats, period: float, slack: float, sampling: Sampling) -> Track | None:
    """Tracks the events that are within `slack` of the beat. `times` are in order."""
    steps = (-3, -2, -1, 1, 2, 3)
    support = sum(distance(times, times + step * period) <= slack for step in steps)
    listed, taken = times.tolist(), bytearray(len(times))
    tracks, false_starts = [], 0
    best_first = np.argsort(-np.asarray(support), kind="stable")
    for seed in best_first[: np.count_nonzero(support)].tolist():
        if taken[seed]:
            continue
        before, earlier = _walk(listed, taken, seed, -period, slack, sampling)
        after, later = _walk(listed, taken, seed, period, slack, sampling)
        indices = np.array([*before[::-1], seed, *after])
        # Random events crowd into the part that is watched, or onto the windows' times.
        crowded_slack = slack / (1 if sampling.rounded else sampling.seen)
        track = _score_track(times, indices, earlier + later + 1, crowded_slack)
        if track and track.surprisal > 1:
            first, last = track.indices[[0, -1]]
            taken[first : last + 1] = b"\1" * (last + 1 - first)
            tracks.append(track)
            false_starts = 0
        elif (false_starts := false_starts + 1) == _MAX_FALSE_STARTS:
            break
    if not tracks:
        return None
    beats = sum(track.beats for track in tracks)
    return Track(
        np.sort(np.concatenate([track.indices for track in tracks])),
        beats,
        len(tracks),
        sum(track.seconds for track in tracks),
        sum(track.chance * track.beats for track in tracks) / beats,
        sum(track.surprisal for track in tracks),
    )


def empty_beats(times: Floats | NDArray[np.int64], spans: Indices, counts: Indices) -> Floats:
    """Returns when the beats between pauses were due, spread evenly over each spacing.

    The spacing after each pause is `spans` periods long, and `counts` of its beats are wanted.
    """
    before = np.repeat(np.arange(len(counts)), counts)
    nth = np.arange(len(before)) - (counts.cumsum() - counts)[before] + 1
    return np.asarray(times[before] + np.diff(times)[before] * nth / spans[before])


def distance(times: Floats, to: Floats) -> Floats:
    """Returns the distance from each of `to` to the nearest of `times`."""
    after = np.minimum(times.searchsorted(to), len(times) - 1)
    before = np.maximum(after - 1, 0)
    return np.asarray(np.minimum(abs(times[after] - to), abs(times[before] - to)))


def surprisal(hits: float, tries: float, chance: float) -> float:
    """Returns the negative logarithm of Chernoff's bound on so many hits or more."""
    if hits <= chance * tries:
        return 0
    cells = ((hits, chance), (tries - hits, 1 - chance))
    return sum(count * math.log(count / tries / p) for count, p in cells if count > 0)


def _walk(
    times: list[float], taken: bytearray, seed: int, step: float, slack: float, sampling: Sampling
) -> tuple[list[int], int]:
    """Returns the events on the beat in one direction, and the beats up to the last of them."""
    indices: list[int] = []
    at, beats, misses, last = times[seed], 0, 0, len(times) - 1
    max_misses = sampling.max_misses
    while misses <= max_misses:
        at += step
        index = bisect(times, at, 0, last)
        if index and at - times[index - 1] < times[index] - at:
            index -= 1
        if abs(times[index] - at) > slack:
            misses += 1
            continue
        if taken[index] or index == (indices[-1] if indices else seed):
            break
        indices.append(index)
        at, beats, misses = at + _GAIN * (times[index] - at), beats + misses + 1, 0
    return indices, beats


def _score_track(times: Floats, indices: Indices, beats: int, slack: float) -> Track | None:
    if len(indices) < 3:
        return None
    own = times[indices]
    seconds = float(own[-1] - own[0])
    # The rate is taken near the events, as random ones may come in crowds.
    reach = 2.5 * seconds / (beats - 1)
    near = times.searchsorted(own + reach) - times.searchsorted(own - reach)
    rate = max(float(near.mean()) / (2 * reach), (indices[-1] - indices[0]) / seconds)
    chance = min(2 * slack * rate, 1.0)
    # Any two events give a beat, and any event may be its first.
    unexpected = surprisal(len(indices) - 2, beats - 2, chance) - math.log(len(times))
    return Track(indices, beats, 1, seconds, chance, unexpected)

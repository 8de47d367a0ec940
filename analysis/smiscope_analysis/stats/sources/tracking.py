# SPDX-License-Identifier: MIT
"""Follows a beat through a series of times, past jitter, drift and missed events."""

import math
from bisect import bisect
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

_GAIN = 0.6
"""How far each event pulls the beat: 0 would suit a crystal, and 1 a timer that is armed anew."""
_MOST_MISSES = 16
_MOST_FALSE_STARTS = 12


@dataclass(frozen=True, eq=False)
class Track:
    """The stretches in which events keep a beat."""

    places: Places
    beats: int
    """With an event or without."""
    stretches: int
    seconds: float
    chance: float
    """That a beat finds an event, where they come at random."""
    surprise: float
    """The negative logarithm of the chance of doing so well that way."""

    @property
    def period(self) -> float:
        return self.seconds / (self.beats - self.stretches)

    @property
    def filled(self) -> float:
        return len(self.places) / self.beats


def follow(times: Floats, period: float, slack: float) -> Track | None:
    """An event is on the beat if it is within `slack` of it. `times` are in order."""
    steps = (-3, -2, -1, 1, 2, 3)
    support = sum(distance(times, times + step * period) <= slack for step in steps)
    listed, taken = times.tolist(), bytearray(len(times))
    tracks, false_starts = [], 0
    for seed in np.argsort(-np.asarray(support), kind="stable")[
        : np.count_nonzero(support)
    ].tolist():
        if taken[seed]:
            continue
        before, earlier = _walk(listed, taken, seed, -period, slack)
        after, later = _walk(listed, taken, seed, period, slack)
        track = _judged(times, np.array([*before[::-1], seed, *after]), earlier + later + 1, slack)
        if track and track.surprise > 1:
            first, last = track.places[[0, -1]]
            taken[first : last + 1] = b"\1" * (last + 1 - first)
            tracks.append(track)
            false_starts = 0
        elif (false_starts := false_starts + 1) == _MOST_FALSE_STARTS:
            break
    if not tracks:
        return None
    beats = sum(track.beats for track in tracks)
    return Track(
        np.sort(np.concatenate([track.places for track in tracks])),
        beats,
        len(tracks),
        sum(track.seconds for track in tracks),
        sum(track.chance * track.beats for track in tracks) / beats,
        sum(track.surprise for track in tracks),
    )


def distance(times: Floats, to: Floats) -> Floats:
    """From each of `to` to the nearest of `times`."""
    after = np.minimum(times.searchsorted(to), len(times) - 1)
    before = np.maximum(after - 1, 0)
    return np.asarray(np.minimum(abs(times[after] - to), abs(times[before] - to)))


def surprise(hits: float, tries: float, chance: float) -> float:
    """By Chernoff's bound on so many hits or more."""
    if hits <= chance * tries:
        return 0
    cells = ((hits, chance), (tries - hits, 1 - chance))
    return sum(count * math.log(count / tries / p) for count, p in cells if count > 0)


def _walk(
    times: list[float], taken: bytearray, seed: int, step: float, slack: float
) -> tuple[list[int], int]:
    """The events on the beat in one direction, and the beats up to the last of them."""
    places: list[int] = []
    at, beats, misses, last = times[seed], 0, 0, len(times) - 1
    while misses <= _MOST_MISSES:
        at += step
        place = bisect(times, at, 0, last)
        if place and at - times[place - 1] < times[place] - at:
            place -= 1
        if abs(times[place] - at) > slack:
            misses += 1
            continue
        if taken[place] or place == (places[-1] if places else seed):
            break
        places.append(place)
        at, beats, misses = at + _GAIN * (times[place] - at), beats + misses + 1, 0
    return places, beats


def _judged(times: Floats, places: Places, beats: int, slack: float) -> Track | None:
    if len(places) < 3:
        return None
    own = times[places]
    seconds = float(own[-1] - own[0])
    # The rate is taken near the events, as random ones may come in crowds.
    reach = 2.5 * seconds / (beats - 1)
    near = times.searchsorted(own + reach) - times.searchsorted(own - reach)
    rate = max(float(near.mean()) / (2 * reach), (places[-1] - places[0]) / seconds)
    chance = min(2 * slack * rate, 1.0)
    # Any two events give a beat, and any event may be its first.
    unexpected = surprise(len(places) - 2, beats - 2, chance) - math.log(len(times))
    return Track(places, beats, 1, seconds, chance, unexpected)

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
_MAX_FALSE_STARTS = 12


@dataclass(frozen=True)
class Sampling:
    """How the pauses were seen."""

    span_s: float
    """From the first to the last."""
    window_s: float = 0
    """Of a detector that watches about half of each window, and lists one pause of it."""
    rounded: bool = False
    """Whether that gives the window's time, and not the pause's."""

    @property
    def seen(self) -> float:
        return 0.5 if self.window_s else 1

    @property
    def least_slack(self) -> float:
        return 0.5 * self.window_s * self.rounded

    @property
    def most_misses(self) -> int:
        """In a row. A period near whole windows hides in their other halves for long."""
        return 80 if self.window_s else 16

    @property
    def miss_cost(self) -> float:
        """What an empty beat counts against a period, where an event counts 1 for it."""
        return 0.02 if self.window_s else 0.75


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


def follow(times: Floats, period: float, slack: float, sampling: Sampling) -> Track | None:
    """An event is on the beat if it is within `slack` of it. `times` are in order."""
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
        places = np.array([*before[::-1], seed, *after])
        # Random events crowd into the part that is watched, or onto the windows' times.
        crowded_slack = slack / (1 if sampling.rounded else sampling.seen)
        track = _judged(times, places, earlier + later + 1, crowded_slack)
        if track and track.surprise > 1:
            first, last = track.places[[0, -1]]
            taken[first : last + 1] = b"\1" * (last + 1 - first)
            tracks.append(track)
            false_starts = 0
        elif (false_starts := false_starts + 1) == _MAX_FALSE_STARTS:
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


def empty_beats(times: Floats | NDArray[np.int64], spans: Places, counts: Places) -> Floats:
    """Returns when the beats between pauses were due, spread evenly over each spacing.

    The spacing after each pause is `spans` periods long, and `counts` of its beats are wanted.
    """
    before = np.repeat(np.arange(len(counts)), counts)
    nth = np.arange(len(before)) - (counts.cumsum() - counts)[before] + 1
    return np.asarray(times[before] + np.diff(times)[before] * nth / spans[before])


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
    times: list[float], taken: bytearray, seed: int, step: float, slack: float, sampling: Sampling
) -> tuple[list[int], int]:
    """The events on the beat in one direction, and the beats up to the last of them."""
    places: list[int] = []
    at, beats, misses, last = times[seed], 0, 0, len(times) - 1
    most_misses = sampling.most_misses
    while misses <= most_misses:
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

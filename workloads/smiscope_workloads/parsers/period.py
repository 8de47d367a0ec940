# SPDX-License-Identifier: MIT
"""Finds the period of events that a detector sees only in part of a window, and once at most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

_CANDIDATES = 20
_TOLERANCES = (0.01, 0.1)
"""An event may come so far from the beat, as a share of the period."""
_MAX_BEATS = 5
"""One spacing may span so many periods, since events go unseen."""
_SECOND_SLACK_S = 3e-4
_MAX_P_VALUE = 1e-4
"""A candidate is rejected if random events are more likely than this to keep its beat as well."""


@dataclass(frozen=True)
class Period:
    seconds: float
    on_beat: int
    """So many spacings are a whole number of periods."""
    spacings: int


def find_period(times_s: Sequence[float], window_s: float) -> Period | None:
    """Returns None if the events are irregular or too few, or keep only the window's beat."""
    # Closer ones are one event, as several CPUs saw it.
    spacings = sorted(b - a for a, b in pairwise(sorted(times_s)) if b - a > window_s / 4)
    guesses = spacings[:: len(spacings) // _CANDIDATES + 1]
    for tolerance in _TOLERANCES:
        # The longest first, as every period also keeps the beat of its fractions.
        for guess in reversed(guesses):
            if guess > 1.5 * window_s and (
                found := _fit_period(spacings, guess, tolerance, window_s)
            ):
                return _shortest_period(found, spacings, tolerance, window_s)
    return _whole_second(spacings, window_s)


def is_whole_second(period_s: float, window_s: float) -> bool:
    """Tells whether it is a beat of 1 s, which a detector with that window cannot keep itself.

    The detector sleeps between windows, and so each lasts at least a tick of 1 ms too long.
    """
    return window_s == 1 and abs(period_s - 1) <= _SECOND_SLACK_S


def _whole_second(spacings: Sequence[float], window_s: float) -> Period | None:
    hits = [s for s in spacings if is_whole_second(s, window_s)]
    # Very frequent random events put about a tenth of the spacings there, at the most.
    if len(hits) < len(spacings) / 2 or _tail_bound(len(hits), len(spacings), 0.1) > _MAX_P_VALUE:
        return None
    return Period(median(hits), len(hits), len(spacings))


def _shortest_period(
    found: Period, spacings: Sequence[float], share: float, window_s: float
) -> Period:
    """The windows can hide every other event for long; the odd spacings then show the beat."""
    errors = [(s, abs(math.remainder(s, found.seconds))) for s in spacings]
    odd = [s for s, error in errors if error > share * found.seconds]
    scatter = max((error for _, error in errors if error <= share * found.seconds), default=0)
    tolerance = 2 * scatter + found.seconds * 1e-4
    for parts in range(2, _MAX_BEATS + 1):
        seconds = found.seconds / parts
        # One stray event makes two odd spacings.
        chance = min((2 * tolerance + window_s) / seconds, 1) ** math.ceil(len(odd) / 2)
        if chance < 0.02 and all(abs(math.remainder(s, seconds)) <= tolerance for s in odd):
            return Period(seconds, found.on_beat + len(odd), found.spacings)
    return found


def _fit_period(
    spacings: Sequence[float], guess: float, share: float, window_s: float
) -> Period | None:
    tolerance = share * guess
    centre = median(s for s in spacings if abs(s - guess) <= tolerance)
    beats = [(s, min(max(round(s / centre), 1), _MAX_BEATS)) for s in spacings]
    hits = [(s, n) for s, n in beats if abs(s - n * centre) <= tolerance]
    single = sum(n == 1 for _, n in hits)
    # The windows round random spacings to their own multiples, which widens the target by one.
    chance = (2 * tolerance + window_s) / (centre - window_s / 2)
    # At no rate do more than 1/e of those fall on the first beat.
    tests = ((single, 0.5, chance / math.e), (len(hits), 0.75, chance))
    if single < 2 or not any(
        # The spacing that gave the guess always fits, so it is left out.
        count >= needed * len(spacings)
        and _tail_bound(count - 1, len(spacings) - 1, p) <= _MAX_P_VALUE
        for count, needed, p in tests
    ):
        return None
    return Period(sum(s for s, _ in hits) / sum(n for _, n in hits), len(hits), len(spacings))


def _tail_bound(hits: int, tries: int, chance: float) -> float:
    """Returns Chernoff's bound on the chance of so many hits or more."""
    if hits <= chance * tries:
        return 1
    cells = ((hits, chance), (tries - hits, 1 - chance))
    return math.exp(-sum(count * math.log(count / tries / p) for count, p in cells if count))

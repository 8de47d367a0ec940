# SPDX-License-Identifier: MIT
"""This module finds the beat, or steady period, that explains the most of a few thousand pauses."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from smiscope_analysis.stats.sources.tracking import Floats, Indices, Sampling, Track, follow

_LENGTH_SPREADS = (0.02, 0.1, 0.4)
"""Pauses are taken together if their lengths are within so much of a common one."""
_KINDS_OF_LENGTH = 4
_NEIGHBOURS = 24
_TOLERANCES = 2e-4 * 2.5 ** np.arange(8)
_MAX_SLACK = 0.15
_CENTRES = 2000
_MAX_BINS = 50_000
_MIN_PEAK, _MIN_SURPRISAL = 7, 14
_MIN_FILLED, _SOLID = 0.35, 0.7
_LONG_STRETCH = 30
_BURST_DISCOUNT = 0.85
"""This keeps a fast timer with holes in its record from passing for bursts."""


@dataclass(frozen=True)
class Beat:
    period: float
    slack: float
    rest: float
    """Pauses with less than this between them are one burst; 0 for no bursts."""
    burst: int
    shortest: float
    longest: float
    filled: float
    score: float


def best_beat(times: Floats, lengths: Floats, sampling: Sampling) -> Beat | None:
    """Tries pauses of similar length first, so that two sources do not pass for one faster one."""
    found: list[Beat] = []
    tried: set[bytes] = set()
    for spread in (*_LENGTH_SPREADS, math.inf):
        for indices in _of_similar_length(lengths, spread):
            if indices.tobytes() not in tried:
                tried.add(indices.tobytes())
                found += _beats(times[indices], lengths[indices], sampling)
        best = max(found, key=lambda beat: beat.score, default=None)
        if best and best.filled >= _SOLID * sampling.seen:
            break
    return best and _fundamental(best, times, lengths, sampling)


def _fundamental(beat: Beat, times: Floats, lengths: Floats, sampling: Sampling) -> Beat:
    """Tries fractions of the period, since every second or third pause keeps a beat too."""
    like = (lengths >= beat.shortest) & (lengths <= beat.longest)
    guesses = [
        (beat.period / parts, _slack(wider * beat.slack, beat.period / parts, sampling))
        for parts in (1, 2, 3, 5, 7)
        for wider in (1, 3)
        if beat.period / parts > max(1.5 * sampling.window_s, 2 * beat.rest)
    ]
    found = _confirmed_beats(times[like], lengths[like], beat.rest, guesses, sampling)
    best = max(found, key=lambda other: other.score, default=beat)
    return _fundamental(best, times, lengths, sampling) if best.score > 1.02 * beat.score else beat


def _slack(wanted: float, period: float, sampling: Sampling) -> float:
    return max(min(wanted, _MAX_SLACK * period), sampling.min_slack)


def firsts_of_bursts(times: Floats, lengths: Floats, rest: float) -> Indices:
    if not rest:
        return np.arange(len(times))
    return np.flatnonzero(np.r_[True, times[1:] - (times + lengths)[:-1] > rest])


def _of_similar_length(lengths: Floats, spread: float) -> Iterator[Indices]:
    order = lengths.argsort()
    for _ in range(_KINDS_OF_LENGTH):
        if len(order) < 4:
            return
        logs = np.log(lengths[order])
        ends = logs.searchsorted(logs + 2 * spread, "right")
        first = int((ends - np.arange(len(order))).argmax())
        if ends[first] - first >= 4:
            yield np.sort(order[first : ends[first]])
        order = np.r_[order[:first], order[ends[first] :]]


def _beats(times: Floats, lengths: Floats, sampling: Sampling) -> Iterator[Beat]:
    for rest in {0.0, 0.0 if sampling.window_s else _burst_rest(times, lengths)}:
        firsts = firsts_of_bursts(times, lengths, rest)
        yield from _confirmed_beats(
            times, lengths, rest, _periods(times[firsts], sampling), sampling
        )


def _confirmed_beats(
    times: Floats,
    lengths: Floats,
    rest: float,
    guesses: Iterable[tuple[float, float]],
    sampling: Sampling,
) -> Iterator[Beat]:
    """Yields a beat for each guess of a period and a slack that the pauses confirm."""
    firsts = firsts_of_bursts(times, lengths, rest)
    sizes = np.diff(firsts, append=len(times))
    for period, slack in guesses:
        track = follow(times[firsts], period, slack, sampling)
        if not track or not _is_significant(track, sampling):
            continue
        burst = int(np.quantile(sizes[track.indices], 0.5, method="lower"))
        hits, breaks = len(track.indices), track.stretches - 1
        score = burst * (hits - 3 * breaks - sampling.miss_cost * (track.beats - hits))
        if score > 0 and (burst > 1 or not rest):
            low, high = _length_range(lengths[firsts[track.indices]], lengths if rest else None)
            score *= _BURST_DISCOUNT if rest else 1
            yield Beat(track.period, slack, rest, burst, low, high, track.filled, score)


def _is_significant(track: Track, sampling: Sampling) -> bool:
    """Tells whether a track is a timer's. Scattered short stretches are bursts, however regular."""
    has_long_stretches = len(track.indices) >= _LONG_STRETCH * track.stretches
    lasting = has_long_stretches or track.seconds >= sampling.span_s / 3
    filled = track.filled >= max(_MIN_FILLED * sampling.seen**0.5, 1.5 * track.chance)
    return lasting and filled and track.surprisal >= _MIN_SURPRISAL


def _length_range(own: Floats, whole: Floats | None) -> tuple[float, float]:
    """Returns the lengths that a source may have. In a burst they may differ from the first's."""
    logs = np.log(own)
    middle = np.median(logs)
    spread = max(7.5 * np.median(abs(logs - middle)), 0.03)
    low, high = np.exp([middle - spread, middle + spread])
    kept = np.quantile(own if whole is None else whole, [0.1, 0.9])
    return float(min(low, kept[0])), float(max(high, kept[1]))


def _burst_rest(times: Floats, lengths: Floats) -> float:
    """Separates short rests from long ones by Otsu's method. Returns 0 if they are close."""
    logs = np.sort(np.log(np.maximum(times[1:] - (times + lengths)[:-1], 1e-6)))
    below, sums = np.arange(1, len(logs)), logs.cumsum()
    apart = (sums[-1] - sums[:-1]) / below[::-1] - sums[:-1] / below
    cut = int((below * below[::-1] * apart**2).argmax())
    if apart[cut] < math.log(5) or cut + 1 < len(logs) / 3:
        return 0
    return float(np.exp(min((logs[cut] + logs[cut + 1]) / 2, logs[int(0.9 * cut)] + math.log(3))))


def _periods(times: Floats, sampling: Sampling) -> Iterator[tuple[float, float]]:
    """Yields the spacings that are far commoner than those around them, each with its slack."""
    if sampling.rounded:
        yield from _by_spectrum(times, sampling)
    pairs = (times[n:] - times[:-n] for n in range(1, min(_NEIGHBOURS + 1, len(times))))
    spacings = np.sort(np.concatenate([[], *pairs]))
    centres = spacings[spacings > 1.5 * sampling.window_s]
    centres = centres[:: len(centres) // _CENTRES + 1]
    widths = np.maximum(_TOLERANCES[:, None] * centres, sampling.min_slack)
    _, peaks = _peaks(spacings, centres, widths)
    for _ in range(2):
        if not peaks.size or peaks.max() < _MIN_PEAK:
            return
        level, index = np.unravel_index(peaks.argmax(), peaks.shape)
        centre, width = _refine_centre(spacings, centres[index], widths[level, index])
        # Each multiple of a period is as common a spacing as the period is.
        parts = centre / np.arange(1, _NEIGHBOURS + 1)
        parts = parts[parts > max(1.5 * sampling.window_s, 3 * width)]
        counts, heights = _peaks(spacings, parts, np.full(len(parts), width))
        likely = parts[(counts >= 0.25 * counts[:1].sum()) & (heights >= 0.1 * peaks.max())]
        for period in dict.fromkeys([*likely[::-1][:3], centre]):
            yield float(period), _slack(2 * width, period, sampling)
        base = likely[-1] if len(likely) else centre
        peaks[:, abs(centres - np.round(centres / base) * base) <= 2 * width] = 0


def _by_spectrum(times: Floats, sampling: Sampling) -> Iterator[tuple[float, float]]:
    """Finds a short period by its spectral line, since rounding to windows smears its spacings."""
    step = sampling.window_s / 4
    bins = ((times - times[0]) / step).astype(np.intp)
    counts = np.bincount(bins[bins < _MAX_BINS])
    size = 2 ** (4 * len(counts)).bit_length()
    heights, rates = abs(np.fft.rfft(counts - counts.mean(), size)), np.fft.rfftfreq(size, step)
    heights[(rates < 4 / len(counts) / step) | (rates > 0.45 / sampling.window_s)] = 0
    if heights.any():
        period = 1 / float(rates[heights.argmax()])
        yield period, _slack(0.7 * sampling.window_s, period, sampling)


def _peaks(spacings: Floats, centres: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """Counts the spacings within each width of its centre, and how unlikely so many are."""
    below = spacings.searchsorted(centres - widths)
    counts = spacings.searchsorted(centres + widths, "right") - below
    around = spacings.searchsorted(1.5 * centres) - spacings.searchsorted(0.5 * centres)
    expected = np.maximum(around, 1) * 2 * widths / centres
    # The spacing at the centre is always there.
    others = np.maximum(counts - 1, expected)
    return counts.astype(np.float64), others * np.log(others / expected) - (others - expected)


def _refine_centre(spacings: Floats, centre: float, width: float) -> tuple[float, float]:
    for _ in range(3):
        low, high = spacings.searchsorted([centre - 1.5 * width, centre + 1.5 * width])
        centre = float(spacings[low:high].mean())
    return centre, float(width)

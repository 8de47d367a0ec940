# SPDX-License-Identifier: MIT
"""Finds the beat that explains the most of a few thousand pauses."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from smiscope_analysis.stats.sources.tracking import Floats, Places, Sampling, Track, follow

_LENGTH_SPREADS = (0.02, 0.1, 0.4)
"""Pauses are taken together if their lengths are within so much of a common one."""
_KINDS_OF_LENGTH = 4
_NEIGHBOURS = 24
_TOLERANCES = 2e-4 * 2.5 ** np.arange(8)
_MAX_SLACK = 0.15
_CENTRES = 2000
_MAX_BINS = 50_000
_MIN_PEAK, _MIN_SURPRISE = 7, 14
_MIN_FILLED, _SOLID = 0.35, 0.7
_LONG_STRETCH = 30
_BURST_DISCOUNT = 0.85
"""So that a fast timer with holes in its record does not pass for bursts."""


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
    """Pauses of like length come first, lest two sources pass for one at twice the rate."""
    found: list[Beat] = []
    tried: set[bytes] = set()
    for spread in (*_LENGTH_SPREADS, math.inf):
        for places in _of_like_length(lengths, spread):
            if places.tobytes() not in tried:
                tried.add(places.tobytes())
                found += _beats(times[places], lengths[places], sampling)
        best = max(found, key=lambda beat: beat.score, default=None)
        if best and best.filled >= _SOLID * sampling.seen:
            break
    return best and _finest(best, times, lengths, sampling)


def _finest(beat: Beat, times: Floats, lengths: Floats, sampling: Sampling) -> Beat:
    """Every second or third pause of a source keeps a beat too, and may have been found first."""
    like = (lengths >= beat.shortest) & (lengths <= beat.longest)
    guesses = [
        (beat.period / parts, _slack(wider * beat.slack, beat.period / parts, sampling))
        for parts in (1, 2, 3, 5, 7)
        for wider in (1, 3)
        if beat.period / parts > max(1.5 * sampling.window_s, 2 * beat.rest)
    ]
    found = _judged(times[like], lengths[like], beat.rest, guesses, sampling)
    best = max(found, key=lambda other: other.score, default=beat)
    return _finest(best, times, lengths, sampling) if best.score > 1.02 * beat.score else beat


def _slack(wanted: float, period: float, sampling: Sampling) -> float:
    return max(min(wanted, _MAX_SLACK * period), sampling.least_slack)


def firsts_of_bursts(times: Floats, lengths: Floats, rest: float) -> Places:
    if not rest:
        return np.arange(len(times))
    return np.flatnonzero(np.r_[True, times[1:] - (times + lengths)[:-1] > rest])


def _of_like_length(lengths: Floats, spread: float) -> Iterator[Places]:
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
        yield from _judged(times, lengths, rest, _periods(times[firsts], sampling), sampling)


def _judged(
    times: Floats,
    lengths: Floats,
    rest: float,
    guesses: Iterable[tuple[float, float]],
    sampling: Sampling,
) -> Iterator[Beat]:
    """Those of the guesses, each a period and a slack, that the pauses bear out."""
    firsts = firsts_of_bursts(times, lengths, rest)
    sizes = np.diff(firsts, append=len(times))
    for period, slack in guesses:
        track = follow(times[firsts], period, slack, sampling)
        if not track or not _convinces(track, sampling):
            continue
        burst = int(np.quantile(sizes[track.places], 0.5, method="lower"))
        hits, breaks = len(track.places), track.stretches - 1
        score = burst * (hits - 3 * breaks - sampling.miss_cost * (track.beats - hits))
        if score > 0 and (burst > 1 or not rest):
            low, high = _range_of(lengths[firsts[track.places]], lengths if rest else None)
            score *= _BURST_DISCOUNT if rest else 1
            yield Beat(track.period, slack, rest, burst, low, high, track.filled, score)


def _convinces(track: Track, sampling: Sampling) -> bool:
    """Short stretches here and there are bursts, however regular they are inside."""
    has_long_stretches = len(track.places) >= _LONG_STRETCH * track.stretches
    lasting = has_long_stretches or track.seconds >= sampling.span_s / 3
    filled = track.filled >= max(_MIN_FILLED * sampling.seen**0.5, 1.5 * track.chance)
    return lasting and filled and track.surprise >= _MIN_SURPRISE


def _range_of(own: Floats, whole: Floats | None) -> tuple[float, float]:
    """The lengths that a source may have. A burst's are not all like its first's."""
    logs = np.log(own)
    middle = np.median(logs)
    spread = max(7.5 * np.median(abs(logs - middle)), 0.03)
    low, high = np.exp([middle - spread, middle + spread])
    kept = np.quantile(own if whole is None else whole, [0.1, 0.9])
    return float(min(low, kept[0])), float(max(high, kept[1]))


def _burst_rest(times: Floats, lengths: Floats) -> float:
    """Parts short rests from long ones by Otsu's method; 0 if they are not far apart."""
    logs = np.sort(np.log(np.maximum(times[1:] - (times + lengths)[:-1], 1e-6)))
    below, sums = np.arange(1, len(logs)), logs.cumsum()
    apart = (sums[-1] - sums[:-1]) / below[::-1] - sums[:-1] / below
    cut = int((below * below[::-1] * apart**2).argmax())
    if apart[cut] < math.log(5) or cut + 1 < len(logs) / 3:
        return 0
    return float(np.exp(min((logs[cut] + logs[cut + 1]) / 2, logs[int(0.9 * cut)] + math.log(3))))


def _periods(times: Floats, sampling: Sampling) -> Iterator[tuple[float, float]]:
    """Spacings that are far commoner than those around them, each with the slack that it needs."""
    if sampling.rounded:
        yield from _by_spectrum(times, sampling)
    pairs = (times[n:] - times[:-n] for n in range(1, min(_NEIGHBOURS + 1, len(times))))
    spacings = np.sort(np.concatenate([[], *pairs]))
    centres = spacings[spacings > 1.5 * sampling.window_s]
    centres = centres[:: len(centres) // _CENTRES + 1]
    widths = np.maximum(_TOLERANCES[:, None] * centres, sampling.least_slack)
    _, peaks = _peaks(spacings, centres, widths)
    for _ in range(2):
        if not peaks.size or peaks.max() < _MIN_PEAK:
            return
        level, place = np.unravel_index(peaks.argmax(), peaks.shape)
        centre, width = _settled(spacings, centres[place], widths[level, place])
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
    """Rounding smears a short period's spacings over windows, but leaves its spectral line."""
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
    """The spacings within each width of its centre, and how surprising so many are."""
    below = spacings.searchsorted(centres - widths)
    counts = spacings.searchsorted(centres + widths, "right") - below
    around = spacings.searchsorted(1.5 * centres) - spacings.searchsorted(0.5 * centres)
    expected = np.maximum(around, 1) * 2 * widths / centres
    # The spacing at the centre is always there.
    others = np.maximum(counts - 1, expected)
    return counts.astype(np.float64), others * np.log(others / expected) - (others - expected)


def _settled(spacings: Floats, centre: float, width: float) -> tuple[float, float]:
    for _ in range(3):
        low, high = spacings.searchsorted([centre - 1.5 * width, centre + 1.5 * width])
        centre = float(spacings[low:high].mean())
    return centre, float(width)

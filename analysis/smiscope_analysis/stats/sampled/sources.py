# SPDX-License-Identifier: MIT
"""Groups the sampler's windows by source, which gives them lengths and closer times."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.sample_log import SampleLog
from smiscope_analysis.stats.sampled.lengths import (
    Times,
    max_noise_ns,
    min_lengths_ns,
    steady_length_ns,
)
from smiscope_analysis.stats.sources import Source, Split, split
from smiscope_analysis.stats.timeline import NO_SOURCE, SmiTimeline
from smiscope_core.model import US
from smiscope_core.model.sampling import UNTIMED

_MAX_SMIS = 16
"""A window with more SMIs than this says too little of their times to give them a source."""
_MIN_PERIODS = 3
"""A source must be this many sampling periods long, or it may be the sampler's own beat."""
_MIN_ANCHORS = 10
_FIRST_SMIS, _LONG_SMIS = 300, 50_000
_MIN_HITS = 20
"""SMIs without a period may have many causes, so one length for all needs this many hits."""
_ALIKE = 1.1
"""An SMI that is known to be this many times as long as its source's is not of that length."""


@lru_cache(maxsize=1)
def sampled_timeline(log: SampleLog) -> SmiTimeline | None:
    """Returns None if there was no counter to be trusted."""
    if log.smi_count is None:
        return None
    start_ns, end_ns = log.column("start_ns").copy(), log.column("end_ns").copy()
    late_ns, smis, min_ns = log.column("late_ns"), log.column("smis"), min_lengths_ns(log)
    likely_ns, likely_end_ns = np.zeros(len(smis), np.int64), end_ns.copy()
    found, labels = _split_windows(log)
    # Where two sources meet, either SMI may have the other's label.
    meets = (np.diff(labels) != 0) & (start_ns[1:] - end_ns[:-1] < _MIN_PERIODS * log.period_ns)
    is_apart = ~(np.r_[meets, False] | np.r_[False, meets])[: len(smis)]
    sources = []
    for number, source in enumerate(found):
        own = np.flatnonzero((labels == number) & (smis == 1))
        length_ns = steady_length_ns(log, late_ns[own])
        longest_ns = int(min_ns[own[is_apart[own]]].max(initial=0))
        p50_us = length_ns and length_ns / US
        sources.append(replace(source, p50_us=p50_us, max_us=longest_ns / US or None, sampled=True))
        end_ns[own] = likely_end_ns[own] = _ends_ns(log, own, max(length_ns or 0, longest_ns))
        if not length_ns or (not source.period_us and np.count_nonzero(min_ns[own]) < _MIN_HITS):
            continue
        own = own[min_ns[own] <= _ALIKE * length_ns]
        if source.period_us and source.burst == 1:
            period_ns = source.period_us * US
            start_ns[own], likely_end_ns[own] = _on_beat(
                log, own, end_ns[own], period_ns, length_ns
            )
        likely_ns[own] = np.clip(length_ns, min_ns[own], end_ns[own] - start_ns[own])
    return SmiTimeline(
        log.started_ns,
        log.started_ns + log.elapsed_ns,
        log.clock,
        start_ns,
        end_ns,
        smis,
        min_ns,
        likely_ns,
        labels,
        tuple(sources),
        likely_end_ns,
    )


def _ends_ns(log: SampleLog, own: NDArray[np.intp], length_ns: int) -> Times:
    """Returns the time by which each of these windows' SMIs was over, if it had this length.

    A sample takes the time before it reads the counter. An SMI that comes between the two leaves
    the sample on time, and ends after it. The agent allows for one that outlasts a period.
    """
    end_ns = log.column("end_ns")[own]
    next_ns = np.append(log.column("start_ns")[1:], log.started_ns + log.elapsed_ns)[own]
    is_open = (log.column("late_ns")[own] == 0) & (length_ns > 0)
    added_ns = min(length_ns + max_noise_ns(log), log.period_ns)
    return np.where(is_open, np.minimum(end_ns + added_ns, np.maximum(next_ns, end_ns)), end_ns)


def _split_windows(log: SampleLog) -> tuple[tuple[Source, ...], NDArray[np.int64]]:
    """Returns the sources by their timing alone, and that of each window's first SMI."""
    start_ns, smis = log.column("start_ns"), log.column("smis")
    is_hole = (log.column("late_ns") == UNTIMED) & (
        log.column("end_ns") - start_ns > _MIN_PERIODS * log.period_ns
    )
    placed = np.flatnonzero(~is_hole & (smis <= _MAX_SMIS))
    counts = smis[placed]
    firsts, window = counts.cumsum() - counts, np.repeat(placed, counts)
    # However long an SMI is, it began within about a period of its window's start.
    nth = np.arange(len(window)) - np.repeat(firsts, counts)
    times_ns = np.sort(start_ns[window] + (2 * nth + 1) * log.period_ns // (2 * smis[window]))
    found = (_split_long if len(times_ns) > _LONG_SMIS else _split)(times_ns, log.period_ns)
    labels = np.full(len(smis), NO_SOURCE)
    labels[placed] = found.labels[firsts]
    return found.sources, labels


def _split(times_ns: Times, sample_ns: int) -> Split:
    return split(
        times_ns,
        np.full(len(times_ns), US),
        veto=lambda _, period_s: period_s * 1e9 < _MIN_PERIODS * sample_ns,
    )


def _split_long(times_ns: Times, sample_ns: int) -> Split:
    """Follows the sources of the first SMIs through a long recording, which is many times as fast
    as a search. The SMIs that they leave are split as usual."""
    labels, free = np.zeros(len(times_ns), np.int8), np.arange(len(times_ns))
    sources: list[Source] = []
    for source in _split(times_ns[:_FIRST_SMIS], sample_ns).periodic:
        free_ns = (times_ns[free] - times_ns[0]).astype(np.float64)
        period_ns = (source.period_us or 0) * US
        own = np.flatnonzero(_neighbours(free_ns, period_ns, sample_ns) >= 3)
        crowded = np.diff(free_ns[own]) < period_ns / 2
        own = own[~(np.r_[crowded, False] | np.r_[False, crowded])[: len(own)]]
        if source.burst != 1 or len(own) < _FIRST_SMIS:
            continue
        spacings_ns = np.diff(free_ns[own])
        period_us = round(spacings_ns[spacings_ns < 1.5 * period_ns].mean() / US, 3)
        labels[free[own]], free = len(sources), np.delete(free, own)
        sources.append(replace(source, period_us=period_us, count=len(own)))
    rest = _split(times_ns[free], sample_ns)
    labels[free] = rest.labels + len(sources)
    return Split((*sources, *rest.sources), labels)


def _neighbours(times_ns: NDArray[np.float64], period_ns: float, within_ns: int) -> Times:
    """Counts, of the two beats before each SMI and the two after it, those that have an SMI."""
    counts, places = np.zeros(len(times_ns), np.int64), np.arange(len(times_ns), dtype=np.float64)
    for beats in (1, 2) if len(times_ns) else ():
        due_ns = times_ns + beats * period_ns
        nearest = np.rint(np.interp(due_ns, times_ns, places)).astype(np.intp)
        is_near = abs(times_ns[nearest] - due_ns) <= within_ns
        counts += is_near
        counts[nearest[is_near]] += 1
    return counts


def _late_by_chance(
    log: SampleLog, beats: NDArray[np.float64], ends_ns: Times, length_ns: int
) -> NDArray[np.bool_]:
    """Marks the hits that are far off the beat, unless they are more than coincidence explains."""
    phases_ns = ends_ns - ends_ns[0] - beats * np.median(np.diff(ends_ns) / np.diff(beats))
    padded_ns = np.pad(phases_ns, _MIN_ANCHORS - 1, mode="reflect")
    around_ns = np.lib.stride_tricks.sliding_window_view(padded_ns, 2 * _MIN_ANCHORS - 1)
    is_off = abs(phases_ns - np.median(around_ns, axis=1)) > length_ns / 2
    expected = len(beats) * log.chance_ns / max(log.smm_ns + log.chance_ns, 1)
    allowed = min(expected + 4 * expected**0.5, len(beats) / 3, len(beats) - _MIN_ANCHORS)
    return np.asarray(is_off & (np.count_nonzero(is_off) <= allowed))


def _on_beat(
    log: SampleLog, own: NDArray[np.intp], end_ns: Times, period_ns: float, length_ns: int
) -> tuple[Times, Times]:
    """Returns the earliest start and the latest likely end of each SMI of a periodic source.

    A hit shows exactly when its SMI ended, and the beats between two hits are evenly spaced. How
    well each hit is foretold by its neighbours says how far that can be trusted. The windows' ends
    stay, since any one SMI may be far longer than the rest.
    """
    start_ns = log.column("start_ns")[own]
    beats = np.r_[0, np.maximum(np.round(np.diff(start_ns) / period_ns), 1).cumsum()]
    is_hit = log.column("late_ns")[own] > length_ns // 4
    if np.count_nonzero(is_hit) < _MIN_ANCHORS:
        return start_ns, end_ns
    strays = np.flatnonzero(is_hit)[_late_by_chance(log, beats[is_hit], end_ns[is_hit], length_ns)]
    is_hit[strays] = False
    anchors, ends_ns = beats[is_hit], (end_ns[is_hit] - start_ns[0]).astype(np.float64)
    share = (anchors[1:-1] - anchors[:-2]) / (anchors[2:] - anchors[:-2])
    errors_ns = abs(ends_ns[:-2] + share * (ends_ns[2:] - ends_ns[:-2]) - ends_ns[1:-1])
    # Each beat is allowed twice the worst error of the hits near it.
    padded_ns = np.pad(errors_ns, _MIN_ANCHORS // 2 + 1, mode="reflect")
    nearby_ns = np.lib.stride_tricks.sliding_window_view(padded_ns, _MIN_ANCHORS + 1).max(axis=1)
    # The latest of a few hits may fall well short of the SMI's length.
    longest_ns = log.column("late_ns")[own].max() * (1 + _MIN_ANCHORS / len(anchors))
    margins_ns = 2 * np.interp(beats, anchors, nearby_ns) + longest_ns + 2 * max_noise_ns(log)
    earliest_ns = start_ns[0] + (np.interp(beats, anchors, ends_ns) - margins_ns).astype(np.int64)
    fits = (beats >= anchors[0]) & (beats <= anchors[-1]) & (earliest_ns + length_ns <= end_ns)
    fits[strays] = False
    latest_ns = earliest_ns + (2 * margins_ns - longest_ns).astype(np.int64)
    narrowed_ns = np.where(fits, np.maximum(earliest_ns, start_ns), start_ns)
    fits &= narrowed_ns + length_ns <= latest_ns
    return narrowed_ns, np.where(fits, np.minimum(latest_ns, end_ns), end_ns)

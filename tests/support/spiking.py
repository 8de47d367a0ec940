# SPDX-License-Identifier: MIT
"""Simulates a machine whose pauses are known, with events that meet them. Times are in ns."""

import numpy as np

from smiscope_analysis.stats.sources import Source
from smiscope_analysis.stats.spikes.join import Spikes
from smiscope_analysis.stats.timeline import NO_SOURCE, SmiTimeline
from smiscope_core.model import MS, SECOND, US


def every(period, length, seconds, phase=7 * MS):
    """Returns the starts and the lengths of periodic pauses."""
    starts = np.arange(phase, seconds * SECOND - length, period, dtype=np.int64)
    return starts, np.full(len(starts), length)


def scattered(rng, per_second, length, seconds):
    starts = np.sort(rng.integers(0, seconds * SECOND - length, round(per_second * seconds)))
    starts = starts[np.diff(starts, prepend=-2 * length) > length]
    return starts, np.full(len(starts), length)


def merged(*pauses):
    """Returns the pauses in order. One that began during another is put off until its end."""
    starts, lengths = map(np.concatenate, zip(*pauses, strict=True))
    order = starts.argsort(kind="stable")
    starts, lengths = starts[order], lengths[order]
    before = lengths.cumsum() - lengths
    return np.maximum.accumulate(starts - before) + before, lengths


def finished(due, work, pauses):
    """Returns when each piece of work ends, if it makes no progress during a pause."""
    starts, lengths = pauses
    lost = np.append(0, lengths.cumsum())
    begun = starts.searchsorted(due, "right")
    still_to_come = np.maximum(np.append(0, starts + lengths)[begun] - due, 0)
    done = due - lost[begun] + still_to_come + work
    return done + lost[(starts - lost[:-1]).searchsorted(done)]


def exact(smis, seconds, first=0):
    """Returns what a gap detector would record."""
    starts, lengths = smis
    ones = np.ones_like(starts)
    return SmiTimeline(
        first, seconds * SECOND, None, starts, starts + lengths, ones, lengths, lengths, -ones
    )


def sampled(smis, seconds, period, source: Source | None = None):
    """Returns what a sampler would record, with no window narrowed."""
    starts, lengths = smis
    opens = starts // period * period
    closes = np.maximum(opens + period, starts + lengths)
    late = closes - opens - period
    firsts = np.flatnonzero(opens >= np.append(-1, closes[:-1]))
    counts = np.diff(firsts, append=len(starts))
    likely = counts * round(source.p50_us * US) if source else 0 * counts
    return SmiTimeline(
        0,
        seconds * SECOND,
        None,
        opens[firsts],
        np.maximum.reduceat(closes, firsts),
        counts,
        np.maximum.reduceat(late, firsts),
        likely,
        np.full(len(firsts), 0 if source else NO_SOURCE),
        (source,) if source else (),
    )


def spikes_of(due, ends, threshold, **more):
    """Returns the spikes among some events, and the mask that chose them."""
    over = ends - due > threshold
    return Spikes(due[over], ends[over], threshold, int(np.median(ends - due)), **more), over

# SPDX-License-Identifier: MIT
"""This module corrects a split into sources by the period that all SMIs keep, untimed ones too.

The split sees only the timed SMIs, and tells sources apart by their lengths. So a source whose
every other SMI went unseen gets twice its period, and one whose lengths are disturbed falls apart.
"""

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.detect.gap_log import UNSEEN, GapLog
from smiscope_analysis.stats.sources import Split
from smiscope_analysis.stats.sources.split import Times, merged
from smiscope_core.model import SECOND, US

_SLACK = 0.1
"""An SMI is on the beat if it is within this share of a period from it."""
_WINDOW_SLACK = 0.01
_MOSTLY = 0.9
_ALIKE = 1.3
"""Median lengths that are within this factor may be those of one source."""


def merge_by_common_period(
    found: Split, watch: GapLog, beat_ns: float, *, any_length: bool
) -> Split:
    """Makes one source of those that share the beat and, unless `any_length`, their length."""
    main = max(found.periodic, key=lambda source: source.count, default=None)
    if main is None or main.burst != 1 or not main.period_us:
        return found
    parts = max(round(main.period_us * US / beat_ns), 1)
    period_ns = main.period_us * US / parts
    if abs(period_ns / beat_ns - 1) > 0.01:
        return found
    starts_ns, lengths_ns = watch.column("start_ns"), watch.column("length_ns")
    own_ns = starts_ns[found.labels == found.sources.index(main)]
    if not (any_length or _unseen_keep_beat(watch, own_ns, period_ns)):
        return found

    def belongs(number: int) -> bool:
        beats = abs(_beats_from(own_ns, starts_ns[found.labels == number], period_ns))
        on_empty_beat = abs(beats - np.maximum(beats.round(), 1)) <= _SLACK
        is_alike = 1 / _ALIKE <= (found.sources[number].p50_us or 0) / (main.p50_us or 1) <= _ALIKE
        return bool(on_empty_beat.mean() >= _MOSTLY and (any_length or is_alike))

    numbers = [n for n, source in enumerate(found.sources) if source is main or belongs(n)]
    if len(numbers) == parts == 1:
        return found
    return merged(found, starts_ns, lengths_ns, numbers, period_ns / SECOND)


def _beats_from(own_ns: Times, times_ns: Times, period_ns: float) -> NDArray[np.float64]:
    """Returns how many periods each time lies after the last of a source's SMIs, or its first."""
    before = np.maximum(own_ns.searchsorted(times_ns) - 1, 0)
    return np.asarray((times_ns - own_ns[before]) / period_ns)


def _unseen_keep_beat(watch: GapLog, own_ns: Times, period_ns: float) -> bool:
    """Tells whether the unwatched times that hold SMIs also hold beats, as strays' would not."""
    unseen = watch.labelled(UNSEEN)
    if not unseen.any():
        return False
    begins = _beats_from(own_ns, watch.column("start_ns")[unseen], period_ns)
    ends = begins + watch.column("length_ns")[unseen] / period_ns
    return bool((np.ceil(begins - _WINDOW_SLACK) <= ends + _WINDOW_SLACK).mean() >= _MOSTLY)

# SPDX-License-Identifier: MIT
"""Works out what late samples say of the length of SMIs.

A sample hits an SMI by falling due in it. The chance of that is the SMI's length over the
sampling period, and the sample is then late by whatever was left of the SMI.
"""

import math

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.sample_log import SampleLog
from smiscope_core.model.sampling import PERIOD_SHARES, UNTIMED

Times = NDArray[np.int64]

_MIN_HITS = 5
_TOP_SHARE = 0.05
"""This share of the latest samples is left out of a length if they stand apart."""
_MAX_Z = 2.5
_TOLERANCE = 0.03
"""Lengths that differ by about this share count as one."""


def mean_period_ns(log: SampleLog) -> float:
    return log.period_ns * sum(PERIOD_SHARES) / 2


def max_noise_ns(log: SampleLog) -> int:
    """Returns how late a sample may be and still count as on time."""
    return max(log.noise_ns, log.hidden_ns // (log.smi_count or 1))


def min_lengths_ns(log: SampleLog) -> Times:
    """Returns each window's lower bound, in the light of the whole recording."""
    lengths_ns = log.column("min_ns")
    return lengths_ns if log.smi_max_ns is None else np.minimum(lengths_ns, log.smi_max_ns)


def max_lengths_ns(log: SampleLog) -> Times:
    """Returns the longest that an SMI in each window can have been.

    A window that was on time and yet spans two periods has a sample inside it, which no SMI spans.
    """
    widths_ns = log.column("end_ns") - log.column("start_ns")
    first_ns = log.period_ns + max_noise_ns(log)
    second_ns = widths_ns - int(PERIOD_SHARES[0] * log.period_ns) + max_noise_ns(log)
    halves_ns = np.minimum(np.maximum(first_ns, second_ns), widths_ns)
    return np.where(log.column("late_ns") == 0, halves_ns, widths_ns)


def steady_length_ns(log: SampleLog, late_ns: Times) -> int | None:
    """Returns the one length that these SMIs seem to have, or None if they differ or are too few.

    The hits of one length are spread evenly up to it, and their number is known from it too. That
    gives the length several times as closely as the number alone does.
    """
    period_ns, smis = mean_period_ns(log), np.count_nonzero(late_ns != UNTIMED)
    hits_ns = np.sort(late_ns[late_ns > 0])
    if (hits := len(hits_ns)) < _MIN_HITS or not min_lengths_ns(log).any():
        return None

    def length_by(rank: int) -> float:
        share, hit_ns = rank / (hits + 1), float(hits_ns[rank - 1])
        return min(hit_ns / share, hit_ns + (1 - share) * period_ns)

    length_ns = length_by(hits - math.ceil(_TOP_SHARE * hits))
    if length_by(hits) <= (1 + _TOP_SHARE) * length_ns:
        length_ns = length_by(hits)
    width_ns = min(length_ns, period_ns)
    chance = width_ns / period_ns
    # Among lengths that vary, the longest get too few hits, and their hits come too early.
    too_few = (chance - hits / smis) / math.hypot(
        math.sqrt(chance * (1 - chance) / smis), _TOLERANCE * chance
    )
    too_early = (length_ns - width_ns / 2 - float(np.minimum(hits_ns, length_ns).mean())) / (
        math.hypot(width_ns / math.sqrt(12 * hits), _TOLERANCE * length_ns / 2)
    )
    if (too_few + too_early) / math.sqrt(2) > _MAX_Z or max(too_few, too_early) > 1.5 * _MAX_Z:
        return None
    return round(length_ns) + log.noise_ns

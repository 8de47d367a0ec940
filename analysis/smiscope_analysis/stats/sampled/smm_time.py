# SPDX-License-Identifier: MIT
"""Estimates the share of time in System Management Mode (SMM), with a confidence interval."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from smiscope_analysis.readers.sample_log import SampleLog
from smiscope_analysis.stats.sampled.lengths import Times, max_lengths_ns, mean_period_ns
from smiscope_analysis.stats.sampled.sources import sampled_timeline
from smiscope_core.model.sampling import UNTIMED

CONFIDENCE = 0.99
_BLOCKS = 30
_MAX_HIGH_OVER_LOW = 25
"""An estimate inside a wider interval than this would be mostly chance."""
_TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True)
class TimeInSmm:
    smi_count: int
    fraction: float | None
    """This is None if SMIs were counted, and they were too short or too rare for an estimate."""
    low: float
    high: float


def time_in_smm(
    log: SampleLog, first_ns: int | None = None, last_ns: int | None = None
) -> TimeInSmm | None:
    """Returns None without a counter, or if the recording does not cover the time asked for.

    An SMI belongs to that time if the middle of its window does.
    """
    if not (timeline := sampled_timeline(log)):
        return None
    first_ns = timeline.first_ns if first_ns is None else first_ns
    last_ns = timeline.last_ns if last_ns is None else last_ns
    if not timeline.first_ns <= first_ns < last_ns <= timeline.last_ns:
        return None
    middles_ns = (timeline.start_ns + timeline.end_ns) // 2
    inside = (middles_ns >= first_ns) & (middles_ns < last_ns)
    if not (smi_count := int(timeline.smis[inside].sum())):
        return TimeInSmm(0, 0.0, 0.0, 0.0)
    timed = inside & (log.column("late_ns") != UNTIMED)
    low_ns, high_ns = _bounds_ns(log, timed, timeline.min_ns[timed])
    # Nothing says that an SMI which fell while the timer stood still was like the rest.
    high_ns += float(max_lengths_ns(log)[inside & ~timed].sum())
    fraction, elapsed_ns = None, last_ns - first_ns
    if timeline.min_ns.any() and timed.any():
        known = timed & (timeline.likely_ns > 0)
        # Lengths that vary a little pass for the longer ones, so the number of hits has a say.
        error_ns = math.sqrt(np.count_nonzero(log.column("late_ns")[known])) * mean_period_ns(log)
        smm_ns = min(
            float(timeline.likely_ns[known].sum()), _sampled_ns(log, known) + 1.3 * error_ns
        )
        smm_ns += _sampled_ns(log, timed & ~known)
        smm_ns *= smi_count / int(timeline.smis[timed].sum())
        if high_ns <= _MAX_HIGH_OVER_LOW * low_ns:
            fraction = min(min(max(smm_ns, low_ns), high_ns) / elapsed_ns, 1) or None
    return TimeInSmm(smi_count, fraction, min(low_ns / elapsed_ns, 1), min(high_ns / elapsed_ns, 1))


def _due_times(log: SampleLog, late_ns: Times) -> float:
    """Counts the due times that late samples missed."""
    return float((late_ns[late_ns > 0] // mean_period_ns(log) + 1).sum())


def _chance_ns(log: SampleLog, chosen: NDArray[np.bool_]) -> float:
    return log.chance_ns * np.count_nonzero(chosen) / len(chosen)


def _sampled_ns(log: SampleLog, chosen: NDArray[np.bool_]) -> float:
    """Returns the part of the sampler's own estimate that these windows account for."""
    late_ns = log.column("late_ns")
    share = _due_times(log, late_ns[chosen]) / max(_due_times(log, late_ns), 1)
    timed_share = int(log.column("smis")[late_ns != UNTIMED].sum()) / (log.smi_count or 1)
    return max((log.smm_ns + log.chance_ns) * share - _chance_ns(log, chosen), 0) * timed_share


def _dispersion(is_hit: NDArray[np.bool_]) -> float:
    """Returns how many times as much as a Poisson count the number of hits varies, or else 1.

    It varies more if a source keeps step with the sampler for a round now and then.
    """
    size = len(is_hit) // _BLOCKS
    hits = is_hit[: size * _BLOCKS].reshape(_BLOCKS, size).sum(axis=1)
    return max(float(hits.var(ddof=1) / hits.mean()), 1) if hits.any() else 1


def _bounds_ns(log: SampleLog, chosen: NDArray[np.bool_], min_ns: Times) -> tuple[float, float]:
    """Bounds the time in SMM of these windows, whatever the lengths of their SMIs.

    Coincidences are allowed for at none, and at twice the number that is expected of them.
    """
    late_ns, period_ns = log.column("late_ns")[chosen], mean_period_ns(log)
    hits, smis = int(np.count_nonzero(late_ns > 0)), int(log.column("smis")[chosen].sum())
    chance_ns, hidden_ns = _chance_ns(log, chosen), log.hidden_ns * smis / (log.smi_count or 1)
    clump = _dispersion(late_ns > 0)
    fewest = clump * gammaincinv(hits / clump, _TAIL) if hits else 0
    most = clump * gammaincinv(hits / clump + 1, 1 - _TAIL / 2)
    low_ns = (_due_times(log, np.minimum(late_ns, min_ns + 1)) - hits + fewest) * period_ns
    by_hits_ns = (_due_times(log, late_ns) - hits + most) * period_ns
    # Next to none of the time lies in SMIs that are longer than the latest sample.
    by_count_ns = smis * int(late_ns.max(initial=0)) + gammaincinv(2, 1 - _TAIL / 2) * period_ns
    high_ns = min(
        min(by_hits_ns, by_count_ns) + hidden_ns, float(max_lengths_ns(log)[chosen].sum())
    )
    low_ns = max(low_ns - 2 * chance_ns, float(min_ns.sum()))
    return float(min(low_ns, high_ns)), float(high_ns)

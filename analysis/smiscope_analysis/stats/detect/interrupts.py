# SPDX-License-Identifier: MIT
"""This module judges whether interrupts could have made the spinner's SMIs look too long."""

import numpy as np
from scipy.special import gammainc

from smiscope_analysis.readers.detect.gap_log import GapLog
from smiscope_core.model import SECOND, US

_BY_CHANCE = 0.01
_MIN_TICK_HZ = 90
_ASSUMED_TICK_HZ = 1000
"""This rate is assumed for the interrupts that are under the threshold, and so not listed."""


def may_be_interrupts(watch: GapLog, limit_ns: float) -> bool:
    """Tells whether interrupts that joined SMIs' gaps can explain those over the limit.

    The gaps without an SMI show how often that happens.
    """
    lengths_ns, is_smi = watch.column("length_ns"), watch.is_smi
    excesses_ns = np.sort(lengths_ns[is_smi & (lengths_ns > limit_ns)])[::-1] - limit_ns
    others_ns = lengths_ns[watch.is_other]
    # A timer's SMIs can keep step with the tick, and then meet it every time.
    ticks = _as_often_as_ticks(len(others_ns), watch)
    if ticks and len(excesses_ns) and excesses_ns[0] <= np.median(others_ns):
        return True
    for rank in {1, len(excesses_ns) // 2 + 1, len(excesses_ns)} if len(excesses_ns) else ():
        excess_ns = excesses_ns[rank - 1]
        enough_ns = others_ns[others_ns >= excess_ns]
        share = (enough_ns.sum() + len(enough_ns) * limit_ns) / max(watch.watched_ns, 1)
        if excess_ns < watch.threshold_ns:
            share += _ASSUMED_TICK_HZ * (limit_ns + watch.threshold_ns) / SECOND
        if gammainc(rank, share * np.count_nonzero(is_smi)) < _BY_CHANCE:
            return False
    return bool(len(excesses_ns))


def typical_interrupt_us(watch: GapLog) -> float:
    """Returns how much an ordinary interrupt may add to an SMI that the spinner times.

    That is the 99th percentile of the gaps without an SMI, if they are as frequent as a tick.
    """
    if not watch.spinner_counter or watch.matching:
        return 0
    others_ns = watch.column("length_ns")[watch.is_other]
    if not _as_often_as_ticks(len(others_ns), watch):
        return watch.threshold_ns / US
    return float(np.quantile(others_ns, 0.99)) / US


def _as_often_as_ticks(gaps: int, watch: GapLog) -> bool:
    return gaps * SECOND >= _MIN_TICK_HZ * watch.watched_ns > 0

# SPDX-License-Identifier: MIT
"""This module finds the SMIs that were counted but not timed, and whose length nothing bounds.

The SMIs that a detector misses tend to be the longest, so each one is taken to be as long as the
unwatched time in which it fell, unless a traced call or a periodic source accounts for it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.detect.gap_log import UNSEEN, GapLog
from smiscope_analysis.stats.sources import Source, Split
from smiscope_analysis.stats.sources.split import Times
from smiscope_analysis.stats.sources.tracking import empty_beats
from smiscope_core.model import US
from smiscope_core.model.detection import MAX_TIME_SLICE_NS

_MIN_TIMED_BEATS, _MIN_TIMED_SHARE = 10, 0.9
"""A source is well timed if so many of its beats were timed, and so large a share of them."""
_MIN_SLACK_NS = 10 * US
_EDGE_BEATS = 16
"""A source's beat is continued for so many periods before its first SMI and after its last."""


@dataclass(frozen=True)
class Untimed:
    """These are the untimed SMIs that may have been longer than a limit."""

    count: int
    max_ns: int | None
    """This is their longest unwatched time, or None if there are none or some left no record."""
    total_ns: int


def untimed_over(
    watch: GapLog, split: Split, calls: pd.DataFrame | None, limit_ns: float
) -> Untimed:
    starts_ns, lengths_ns, smis = (watch.column(n) for n in ("start_ns", "length_ns", "smis"))
    unrecorded = watch.unrecorded_smis
    indices = np.flatnonzero(watch.labelled(UNSEEN) & (lengths_ns > limit_ns))
    begins_ns, ends_ns = starts_ns[indices], starts_ns[indices] + lengths_ns[indices]
    left = smis[indices].astype(np.int64)
    short = None
    if calls is not None:
        short = calls[~calls["by_time"] & (calls["length_ns"] <= limit_ns)].sort_values("start_ns")
        so_far = np.r_[0, short["smis"].to_numpy().cumsum()]
        first, after = short["start_ns"].to_numpy().searchsorted([begins_ns, ends_ns])
        left -= np.minimum(so_far[after] - so_far[first], left)
    if left.any():
        on_beat = _beats_within(watch, split, short, (begins_ns, ends_ns), limit_ns)
        # With fewer SMIs than beats, a long SMI has swallowed some of them.
        left -= np.where(on_beat <= left, on_beat, 0)
    open_ns = lengths_ns[indices][left > 0]
    max_ns = None if unrecorded else int(open_ns.max(initial=0)) or None
    return Untimed(int(left.sum()) + unrecorded, max_ns, int(open_ns.sum()))


def unseen_bounds(watch: GapLog, calls: pd.DataFrame | None) -> pd.DataFrame:
    """Returns the tightest known bounds on the unseen SMIs: `start_ns`, `length_ns` and `smis`.

    Where `in_call` is set, the row is a traced call, and otherwise a whole unwatched time.
    A call that was matched only by time may not have held the SMI, so it is no bound.
    """
    columns = ["start_ns", "length_ns", "smis"]
    windows = watch.gaps.loc[watch.labelled(UNSEEN), columns].assign(in_call=False)
    if calls is None or windows.empty:
        return windows
    begins_ns, lengths_ns = windows["start_ns"].to_numpy(), windows["length_ns"].to_numpy()
    starts_ns = calls["start_ns"].to_numpy()
    indices = begins_ns.searchsorted(starts_ns, "right") - 1
    inside = (indices >= 0) & (starts_ns < (begins_ns + lengths_ns)[indices])
    inside &= (calls["length_ns"].to_numpy() < lengths_ns[indices]) & ~calls["by_time"].to_numpy()
    in_calls = np.bincount(indices[inside], calls["smis"].to_numpy()[inside], len(windows))
    rest = windows.assign(smis=windows["smis"] - in_calls.astype(np.int64))
    return pd.concat([rest[rest["smis"] > 0], calls.loc[inside, columns].assign(in_call=True)])


def _beats_within(
    watch: GapLog,
    split: Split,
    short_calls: pd.DataFrame | None,
    windows_ns: tuple[Times, Times],
    limit_ns: float,
) -> NDArray[np.int64]:
    """Counts the beats of short, well-timed sources in each window that a beat can account for."""
    begins_ns, ends_ns = windows_ns
    starts_ns, lengths_ns = watch.column("start_ns"), watch.column("length_ns")
    # The spinner lists the part of such a window in which it had the CPU itself.
    own = watch.labelled("unknown")
    own_ns = pd.Series(lengths_ns[own]).groupby(starts_ns[own]).max().reindex(begins_ns).to_numpy()
    usable = (ends_ns - begins_ns <= MAX_TIME_SLICE_NS) & ~(own_ns > limit_ns)
    beats = np.zeros(len(begins_ns), np.int64)
    for number, source in enumerate(split.sources):
        if not source.max_us or source.max_us * US > limit_ns:
            continue
        missing_ns, slack_ns = _missing_beats(source, starts_ns[split.labels == number])
        if short_calls is not None:
            missing_ns = missing_ns[~_in_calls(missing_ns, short_calls)]
        first, inside, after = missing_ns.searchsorted(
            [begins_ns - slack_ns, begins_ns + slack_ns, ends_ns + slack_ns]
        )
        beats += after - first
        # A window that begins on the beat may be that very SMI, grown long.
        usable &= (inside == first) | ~np.isnan(own_ns)
    return np.where(usable, beats, 0)


def _missing_beats(source: Source, timed_ns: Times) -> tuple[NDArray[np.float64], float]:
    """Returns the times at which a source's untimed SMIs were due, and how far each may be off."""
    if not source.period_us or source.burst != 1 or len(timed_ns) < _MIN_TIMED_BEATS:
        return np.empty(0), 0
    period_ns, spacings_ns = source.period_us * US, np.diff(timed_ns)
    periods = np.maximum((spacings_ns / period_ns).round(), 1).astype(np.int64)
    if len(periods) < _MIN_TIMED_SHARE * periods.sum():
        return np.empty(0), 0
    errors_ns = abs(spacings_ns - periods * period_ns)
    slack_ns = _MIN_SLACK_NS + float(np.quantile(errors_ns, 0.9))
    holes = np.where(errors_ns <= 2 * slack_ns * np.sqrt(periods), periods - 1, 0)
    between_ns = empty_beats(timed_ns, periods, holes)
    edge_ns = np.arange(1, _EDGE_BEATS + 1) * period_ns
    return np.r_[timed_ns[0] - edge_ns[::-1], between_ns, timed_ns[-1] + edge_ns], slack_ns


def _in_calls(times_ns: NDArray[np.float64], calls: pd.DataFrame) -> NDArray[np.bool_]:
    """Tells which times lie in a call, which has then accounted for that SMI already."""
    starts_ns = calls["start_ns"].to_numpy()
    ends_ns = np.r_[-np.inf, np.maximum.accumulate(starts_ns + calls["length_ns"].to_numpy())]
    return np.asarray(times_ns <= ends_ns[starts_ns.searchsorted(times_ns, "right")])

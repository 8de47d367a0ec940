# SPDX-License-Identifier: MIT
"""Notices that the spikes would fit the SMIs if their clock were set forward or back.

Each pair of a spike and an SMI that is long enough for it votes for the offsets that would bring
them together. An offset is claimed only if it stands far above chance, and above any other offset
for the remaining spikes, which is what tells it from events that have a rhythm of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from smiscope_analysis.stats.spikes.chance import length_groups
from smiscope_analysis.stats.spikes.join import Attribution, Label, Reason, Spikes
from smiscope_analysis.stats.spikes.overlap import Mask, Times, Windows
from smiscope_analysis.stats.timeline import SmiTimeline
from smiscope_core.model import MS, SECOND, US

_ZONES_NS = np.r_[-28:0, 1:29] * 1800 * SECOND
_CENTRES_NS = np.append(0, _ZONES_NS)
_REACHES_NS = np.append(60 * SECOND, np.full(len(_ZONES_NS), SECOND))
_MAX_WINDOWS = np.append(1000, np.full(len(_ZONES_NS), 16))
"""The search goes so far each way, and over so many SMIs, around 0 and each half hour."""
MAX_OFFSET_NS = int(_ZONES_NS[-1]) + SECOND
_MAX_PER_GROUP, _MAX_SAMPLE = 100, 400
_ERRORS_NS = (0, 500 * US, 5 * MS)
"""The offset may vary by so much from one spike to the next."""
_FALSE_ALARMS = 1e-3
_MIN_GAINED_SHARE = 0.2
_ALIAS_SHARE = 0.7


@dataclass(frozen=True)
class ClockOffset:
    offset_ns: int
    """The spikes fit the SMIs once this is added to their times."""
    error_ns: int
    period_ns: int | None
    """If the SMIs are periodic, any multiple of this may be added as well."""


@dataclass(frozen=True, eq=False)
class _Votes:
    """The offsets from `low_ns` to `high_ns` bring a spike onto the window that starts then."""

    spike: Times
    window_ns: Times
    low_ns: Times
    high_ns: Times

    def of(self, spikes: Mask, error_ns: int = 0) -> "_Votes":
        own = spikes[self.spike]
        low_ns, high_ns = self.low_ns[own] - error_ns, self.high_ns[own] + error_ns
        return _Votes(self.spike[own], self.window_ns[own], low_ns, high_ns)

    def at(self, offset_ns: int) -> Mask:
        return (self.low_ns <= offset_ns) & (offset_ns <= self.high_ns)

    def peaks(self) -> tuple[Times, Times]:
        """Returns the offsets at which a vote begins, in order, and the votes for each."""
        low_ns = np.sort(self.low_ns)
        return low_ns, np.arange(1, len(low_ns) + 1) - np.sort(self.high_ns).searchsorted(low_ns)


class OffsetSearch:
    """This is given the same timelines as the join, and works on a sample of the spikes."""

    def __init__(self, spikes: Spikes) -> None:
        self.spikes, self.all_groups = spikes, length_groups(spikes.latency_ns)
        sizes = np.bincount(self.all_groups)
        each = min(_MAX_PER_GROUP, _MAX_SAMPLE // max(len(sizes), 1))
        luck = np.random.default_rng(0).random(len(self.all_groups))
        self.sample = np.flatnonzero(luck < each / sizes[self.all_groups])
        self.needed_ns = spikes.needed_ns()[self.sample]
        self.parts: list[Times] = [np.zeros((4, 0), np.int64)]
        self.share, self.rate = np.zeros((2, len(self.sample)))
        """Each spike votes for at most this share of the offsets, and so many times in a ns."""

    def add(self, timeline: SmiTimeline) -> None:
        if not timeline.smis.any():
            return
        windows, slack_ns = Windows.of_smis(timeline), self.spikes.slack_ns
        start_ns, end_ns = self.spikes.start_ns[self.sample], self.spikes.end_ns[self.sample]
        span_ns = timeline.last_ns - timeline.first_ns
        reach_ns = np.minimum(_REACHES_NS, _MAX_WINDOWS * (span_ns // len(windows.start_ns) + 1))
        centre_ns = start_ns[:, None] + _CENTRES_NS
        first, middle, stop = (
            windows.start_ns.searchsorted(centre_ns + n * reach_ns) for n in (-1, 0, 1)
        )
        first, stop = (
            first.clip(min=middle - 2 * _MAX_WINDOWS),
            stop.clip(max=middle + 2 * _MAX_WINDOWS),
        )
        counts = (stop - first).ravel()
        place = np.repeat(np.arange(counts.size), counts)
        window = np.arange(len(place)) + (stop.ravel() - counts.cumsum())[place]
        long_enough = windows.high_ns[window] >= self.needed_ns[place // len(_CENTRES_NS)]
        place, window = place[long_enough], window[long_enough]
        spike = place // len(_CENTRES_NS)
        low_ns = windows.start_ns[window] + (self.needed_ns - end_ns - slack_ns)[spike]
        high_ns = windows.end_ns[window] - (self.needed_ns + start_ns - slack_ns)[spike]
        self.parts.append(np.array([spike, windows.start_ns[window], low_ns, high_ns]))
        for highest, weights in (self.share, high_ns - low_ns), (self.rate, None):
            sums = np.bincount(place, weights, counts.size).reshape(centre_ns.shape)
            np.maximum(highest, (sums / np.minimum(2 * reach_ns, span_ns)).max(axis=1), out=highest)

    def offset(self, found: Attribution) -> ClockOffset | None:
        """Tries spikes of each length by themselves too, as a few long ones tell the most."""
        votes, groups = _Votes(*np.hstack(self.parts)), self.all_groups[self.sample]
        choices = [groups == group for group in np.unique(groups)]
        choices += [groups >= 0] if len(choices) > 1 else []
        for error_ns in _ERRORS_NS:
            every = votes.of(groups >= 0, error_ns)
            if claims := [
                c for some in choices if (c := self._claim(found, every, some, error_ns))
            ]:
                return max(claims, key=lambda c: (every.at(c.offset_ns).sum(), -abs(c.offset_ns)))
        return None

    def _claim(
        self, found: Attribution, every: _Votes, some: Mask, error_ns: int
    ) -> ClockOffset | None:
        label, reason = found.label[self.sample], found.reason[self.sample]
        unexplained = (label == Label.NOT_SMI) | (reason == Reason.UNRECORDED)
        unexplained[every.spike[every.of(label >= 0, -error_ns).at(0)]] = False
        votes = every.of(some)
        if not (len(votes.spike) and unexplained[some].any()):
            return None
        offsets_ns, heights = votes.peaks()
        by_chance = float((self.share + 2 * error_ns * self.rate)[some].sum())
        tied_ns = offsets_ns[
            heights >= max(heights.max() - 2 * by_chance**0.5, 0.9 * heights.max())
        ]
        won = votes.at(int(tied_ns[abs(tied_ns).argmin()]))
        low_ns = int(np.quantile(votes.low_ns[won], 0.9, method="higher"))
        high_ns = int(np.quantile(votes.high_ns[won], 0.1, method="lower"))
        digit_ns = 10 ** int(np.log10(max((high_ns - low_ns) / 4, 1)))
        offset_ns = ((low_ns + high_ns) // 2 + digit_ns // 2) // digit_ns * digit_ns

        matched = np.isin(np.arange(len(some)), every.spike[every.at(offset_ns)])
        gained = int((matched & some & unexplained).sum())
        lost = int((~matched & (label == Label.SMI)).sum())
        rival = int(votes.of(~matched).peaks()[1].max(initial=0))
        if gained < max(2 * max(lost, rival) + 3, _MIN_GAINED_SHARE * (matched & some).sum()):
            return None
        # Spikes that one stall held up all match the same SMI, and are one piece of evidence.
        windows = len(np.unique(votes.window_ns[votes.at(offset_ns) & unexplained[votes.spike]]))
        width_ns = float(np.median(votes.high_ns - votes.low_ns)) + 1
        if gammainc(windows, by_chance) * len(votes.spike) / max(by_chance, 1e-3) > _FALSE_ALARMS:
            return None
        alias_offsets_ns, alias_heights = votes.of(matched).peaks()
        spacings_ns = np.diff(alias_offsets_ns[alias_heights >= _ALIAS_SHARE * alias_heights.max()])
        period_ns = None
        if (apart := spacings_ns > width_ns).any():
            near_ns = alias_offsets_ns[alias_heights >= _ALIAS_SHARE * alias_heights.max()]
            period_ns = int(np.median(np.diff(near_ns[np.append(True, apart)])))
            if self._has_other_period(matched & some, period_ns):
                return None
        return ClockOffset(offset_ns, error_ns, period_ns)

    def _has_other_period(self, chosen: Mask, period_ns: int) -> bool:
        """Tells whether spikes come at a steady period of their own, as a timer's work does."""
        sample = self.sample[chosen]
        times_ns = np.sort(self.spikes.end_ns[np.isin(self.all_groups, self.all_groups[sample])])
        spacings_ns = np.diff(times_ns)
        spacings_ns = spacings_ns[spacings_ns > self.spikes.latency_ns[sample].max()]
        if len(spacings_ns) < 3:
            return False
        usual_ns = np.median(spacings_ns)
        steady = np.mean(abs(spacings_ns - usual_ns) < 0.25 * min(period_ns, usual_ns)) > 0.9
        return bool(steady and abs(usual_ns - period_ns) > 0.1 * period_ns)

# SPDX-License-Identifier: MIT
"""Labels each spike as an SMI, not an SMI or unsure, from the timelines of a machine's SMIs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.sources import Source
from smiscope_analysis.stats.spikes.chance import (
    SIGNIFICANCE,
    Floats,
    Trials,
    length_groups,
    shifted_sample,
)
from smiscope_analysis.stats.spikes.outline import Outline
from smiscope_analysis.stats.spikes.overlap import Mask, Times, Windows
from smiscope_analysis.stats.timeline import NO_SOURCE, SmiTimeline
from smiscope_core.model import SECOND, US

MIN_SHARE, ENOUGH_SHARE = 0.25, 0.8
"""SMIs explain no spike with less of its excess than the first share, and any with the second."""
MIN_CONFIDENCE = 0.9
_SHIFTED_AT_ONCE = 1000


class Label(IntEnum):
    SMI = 0
    NOT_SMI = 1
    UNSURE = 2


class Reason(IntEnum):
    """This is why a spike has its label."""

    HELD = 0
    """Enough time in SMM lay inside it."""
    FITS = 1
    """An SMI is not placed or timed exactly, but fits it, and chance is unlikely."""
    QUEUED = 2
    NO_SMI = 3
    TOO_SHORT = 4
    NONE_COUNTED = 5
    COULD_BE_CHANCE = 6
    UNCOUNTED = 7
    """It met a pause or an unwatched time that may have held an SMI."""
    UNRECORDED = 8
    TIME_IN_DOUBT = 9


def _labels(reason: Times) -> Times:
    return np.searchsorted([Reason.NO_SMI, Reason.COULD_BE_CHANCE], reason, "right")


@dataclass(frozen=True, eq=False)
class OwnCounts:
    """A tool such as `cyclictest --smi` counts the SMIs since its previous sample."""

    smis: Times
    """This has each spike's count."""
    interval_ns: Times | int
    """A count covers the spike, and up to this long before it."""
    per_second: float
    """This is the rate of SMIs over all the samples of one thread."""


@dataclass(frozen=True, eq=False)
class Spikes:
    """These are the events that took longer than the threshold, in any order."""

    start_ns: Times
    end_ns: Times
    threshold_ns: int
    usual_ns: int
    """This is the median latency of all the events."""
    slack_ns: int = 0
    """Each spike may really have been this much earlier or later."""
    counts: OwnCounts | None = None
    misplaced: Mask | None = None
    """These may have been at quite another time, and so are unsure."""

    @property
    def latency_ns(self) -> Times:
        return self.end_ns - self.start_ns

    def needed_ns(self) -> Times:
        """Returns the time in SMM that would explain each spike."""
        excess_ns = self.latency_ns - min(self.usual_ns, self.threshold_ns)
        over_ns = self.latency_ns - self.threshold_ns
        needed_ns = np.clip(over_ns, MIN_SHARE * excess_ns, ENOUGH_SHARE * excess_ns)
        return np.maximum(needed_ns.astype(np.int64), 1)


@dataclass(frozen=True, eq=False)
class Attribution:
    """Each array has an element for each spike, in the order in which they were given."""

    spikes: Spikes
    reason: Times
    source: Times
    """This is an index into `sources` for a spike that is an SMI, or NO_SOURCE."""
    sources: tuple[Source, ...]
    without_min_ns: Times
    without_max_ns: Times
    """If its label is right, its latency without SMIs would have been between these two."""
    by_chance: float | None
    """So many would overlap an SMI if the two were unrelated. It is None if none was recorded."""
    explained_by_chance: float | None
    """An SMI could account for so many of those."""
    p_value: float | None
    """This is the probability that unrelated spikes fit the SMIs as well as these do."""
    outline: Outline

    @property
    def label(self) -> Times:
        return _labels(self.reason)

    def count(self, label: Label) -> int:
        return int(np.count_nonzero(self.label == label))

    def max_us(self, label: Label) -> float | None:
        latency_ns = self.spikes.latency_ns[self.label == label]
        return int(latency_ns.max()) / US if len(latency_ns) else None

    @property
    def beyond_chance(self) -> bool:
        return self.p_value is not None and self.p_value <= SIGNIFICANCE

    @property
    def by_smi_estimate(self) -> int | None:
        """Returns how many were SMIs, going by the fits beyond chance, if labels leave much open.

        It is None unless that is clearly more than were labelled so.
        """
        by_smi, reasons = self.count(Label.SMI), np.bincount(self.reason, minlength=len(Reason))
        judged = len(self.reason) - reasons[Reason.UNRECORDED] - reasons[Reason.TIME_IN_DOUBT]
        if not (self.beyond_chance and self.by_chance and self.by_chance < judged):
            return None
        fits = by_smi + reasons[Reason.COULD_BE_CHANCE]
        estimate = (fits - self.by_chance) / (1 - self.by_chance / judged)
        is_more = estimate > max(1.1 * by_smi, by_smi + 3 * self.by_chance**0.5)
        return round(estimate) if is_more else None

    def in_doubt(self) -> "Attribution":
        """Returns the same for spikes whose clock is off. Only a match beyond chance stands."""
        latency_ns, kept = self.spikes.latency_ns, (self.label == Label.SMI) & self.beyond_chance
        return replace(
            self,
            reason=np.where(kept, self.reason, Reason.TIME_IN_DOUBT),
            source=np.where(kept, self.source, NO_SOURCE),
            without_min_ns=np.minimum(self.without_min_ns, self.spikes.usual_ns),
            without_max_ns=np.where(kept, self.without_max_ns, latency_ns),
        )

    def tails_without(self, events: Distribution) -> tuple[Distribution, Distribution]:
        """Returns the best and the worst that all the events could have been without SMIs."""
        usual = events.values_us <= self.spikes.threshold_ns / US
        rest = Distribution(events.values_us[usual], events.counts[usual])
        best, worst = (
            Distribution.pooled((rest, Distribution.from_samples(without_ns / US)))
            for without_ns in (self.without_min_ns, self.without_max_ns)
        )
        return best, worst


def attribute(spikes: Spikes, timelines: Iterable[SmiTimeline]) -> Attribution:
    """Joins spikes with timelines on the same clock, of which one at a time is held in memory.

    A spike is unsure unless the timelines cover it exactly once, or it has its own count.
    """
    evidence = _Evidence(spikes)
    for timeline in timelines:
        evidence.add(timeline)
    return evidence.attribution()


class _Evidence:
    """This adds up what the timelines say of each spike. Its spikes are in order of their ends."""

    def __init__(self, spikes: Spikes) -> None:
        self.spikes, self.order = spikes, spikes.end_ns.argsort(kind="stable")
        self.start_ns, self.end_ns = spikes.start_ns[self.order], spikes.end_ns[self.order]
        self.length_ns = self.end_ns - self.start_ns
        self.longest_ns = int(self.length_ns.max(initial=0))
        self.needed_ns = spikes.needed_ns()[self.order]
        count = len(self.order)
        self.covered_ns, self.low_ns, self.high_ns = np.zeros((3, count), np.int64)
        self.utmost_ns, self.doubt_ns = np.zeros((2, count), np.int64)
        """These allow for SMIs far longer than is likely, and for windows without a count."""
        self.placed = (
            np.ones(count, bool) if spikes.misplaced is None else ~spikes.misplaced[self.order]
        )
        self.source = np.full(count, NO_SOURCE)
        self.sources: list[Source] = []
        self.outline = Outline()
        self.overlap_chance: Floats = np.zeros(count)
        self.groups = length_groups(self.length_ns)
        self.shifted = shifted_sample(self.groups)
        # The second half of the groups is for spikes that have only their own counts.
        self.trials = Trials(2 * (int(self.groups.max(initial=0)) + 1))

    def add(self, timeline: SmiTimeline) -> None:
        self.outline.add(timeline)
        first_ns, last_ns, slack_ns = timeline.first_ns, timeline.last_ns, self.spikes.slack_ns
        reach_ns = first_ns - slack_ns, last_ns + slack_ns + self.longest_ns
        at = np.arange(*self.end_ns.searchsorted(reach_ns))
        at = at[(self.start_ns[at] - slack_ns < last_ns) & self.placed[at]]
        if not len(at) or last_ns <= first_ns:
            return
        start_ns, end_ns = self.start_ns[at], self.end_ns[at]
        earliest_ns, latest_ns = start_ns - slack_ns, end_ns + slack_ns
        self.covered_ns[at] += latest_ns.clip(max=last_ns) - earliest_ns.clip(min=first_ns)
        windows = Windows.of_smis(timeline)
        high_ns = windows.max_inside(start_ns, end_ns, slack_ns)
        if (main := high_ns > self.high_ns[at]).any():
            numbers = np.array([*map(self._number, timeline.sources), NO_SOURCE])
            self.source[at[main]] = numbers[windows.main_source(earliest_ns[main], latest_ns[main])]
        self.high_ns[at] += high_ns
        self.low_ns[at] += windows.min_inside(start_ns, end_ns, slack_ns)
        counted, doubts = (
            Windows.filled(timeline, (timeline.smis > 0) == b) for b in (True, False)
        )
        self.doubt_ns[at] += doubts.max_inside(start_ns, end_ns, slack_ns)
        # A sampler misses most SMIs, so it may well have missed one that was unusually long.
        near = windows.meets(earliest_ns - self.length_ns[at], latest_ns)
        utmost_ns = np.where(near, counted.max_inside(start_ns, end_ns, slack_ns), 0)
        self.utmost_ns[at] += np.maximum(utmost_ns, high_ns)

        at = at[(first_ns <= end_ns) & (end_ns < last_ns)]
        # SMIs that a usual event meets too are part of the usual latency, and explain no excess.
        anywhere_ns = np.random.default_rng(0).integers(first_ns, last_ns, 101)
        usual_ns = windows.min_inside(anywhere_ns - self.spikes.usual_ns, anywhere_ns)
        self.needed_ns[at] += int(np.median(usual_ns))
        widened_ns = self.length_ns[at] + 2 * slack_ns
        self.overlap_chance[at] = windows.overlap_chance(widened_ns, last_ns - first_ns)
        at = at[self.shifted[at]]
        for some in np.array_split(at, len(at) // _SHIFTED_AT_ONCE + 1):
            moved = (
                self.start_ns[some],
                self.length_ns[some],
                self.needed_ns[some],
                self.groups[some],
            )
            self.trials.add_shifted(windows, (first_ns, last_ns), moved, slack_ns)

    def _number(self, source: Source) -> int:
        """Returns a source's place in the list, where one that an earlier timeline had is kept."""
        for number, known in enumerate(self.sources):
            periods = sorted((known.period_us or 0, source.period_us or 0))
            shorter_us, longer_us = sorted((known.p50_us or 0, source.p50_us or 0))
            is_alike = not (periods[0] and shorter_us) or longer_us <= 2 * shorter_us
            if periods[1] <= 1.01 * periods[0] and is_alike:
                self.sources[number] = replace(
                    known,
                    p50_us=known.p50_us or source.p50_us,
                    max_us=max(known.max_us or 0, source.max_us or 0) or None,
                    count=known.count + source.count,
                )
                return number
        self.sources.append(source)
        return len(self.sources) - 1

    def attribution(self) -> Attribution:
        widened_ns = self.length_ns + 2 * self.spikes.slack_ns
        recorded = self.covered_ns == widened_ns
        fits = recorded & (self.high_ns >= self.needed_ns)
        judged, none_counted = recorded, np.zeros_like(recorded)
        if counts := self.spikes.counts:
            none_counted = counts.smis[self.order] == 0
            judged, fits = np.ones_like(recorded), (fits | ~recorded) & ~none_counted
            self._weigh_counts(counts, recorded, fits)
        confidence = np.array(
            [
                self.trials.confidence(group, fits[judged & (self.groups == group)])
                for group in range(self.trials.groups)
            ]
        )
        utmost_ns = self.utmost_ns + self.doubt_ns
        cases = {
            Reason.NONE_COUNTED: none_counted,
            Reason.HELD: (self.low_ns >= self.needed_ns) & (self.covered_ns <= widened_ns),
            Reason.TIME_IN_DOUBT: ~self.placed,
            Reason.FITS: fits & (confidence[self.groups] >= MIN_CONFIDENCE),
            Reason.COULD_BE_CHANCE: fits | (recorded & (self.utmost_ns >= self.needed_ns)),
            Reason.UNCOUNTED: (self.doubt_ns > 0) & (utmost_ns >= self.needed_ns),
            Reason.UNRECORDED: ~judged,
            Reason.TOO_SHORT: self.high_ns > 0,
        }
        reason = np.select(list(cases.values()), list(cases), Reason.NO_SMI).astype(np.int64)
        high_ns = np.where(recorded, utmost_ns, self.length_ns)
        high_ns[none_counted] = 0
        if not counts:
            self._follow_queues(reason, high_ns)

        is_smi = _labels(reason) == Label.SMI
        low_ns = np.where(self.covered_ns <= widened_ns, self.low_ns, 0).clip(max=high_ns)
        low_ns = np.where(is_smi, np.maximum(low_ns, self.needed_ns), low_ns)
        without_max_ns = np.maximum(self.length_ns - low_ns, 0)
        floor_ns = np.minimum(without_max_ns, self.spikes.usual_ns)
        back, known = self.order.argsort(), bool(judged.any())
        by_chance = float(self.overlap_chance[judged].sum())
        explained = min(float(self.trials.chance[self.groups[judged]].sum()), by_chance)
        return Attribution(
            self.spikes,
            reason[back],
            np.where(is_smi, self.source, NO_SOURCE)[back],
            tuple(self.sources),
            (self.length_ns - high_ns).clip(floor_ns, without_max_ns)[back],
            without_max_ns[back],
            by_chance=by_chance if known else None,
            explained_by_chance=explained if known else None,
            p_value=self.trials.p_value if known else None,
            outline=self.outline,
        )

    def _weigh_counts(self, counts: OwnCounts, recorded: Mask, fits: Mask) -> None:
        """Takes the spikes' own counts as the evidence wherever they place an SMI more exactly."""
        counted_ns = (counts.interval_ns + self.spikes.latency_ns)[self.order]
        chance = (counts.per_second * counted_ns / SECOND).clip(max=1)
        self.overlap_chance = np.where(recorded, np.minimum(self.overlap_chance, chance), chance)
        self.groups[~recorded] += self.trials.groups // 2
        for group in np.unique(self.groups).tolist():
            own = self.groups == group
            if not self.trials.tried[0, group] or chance[own].mean() < self.trials.chance[group]:
                self.trials.set_drawn(group, fits[own], chance[own].mean())

    def _follow_queues(self, reason: Times, high_ns: Times) -> None:
        """Passes a spike's label on to those that waited for it, if its SMIs are long enough.

        A spike waited if it began before the one ahead ended, and was quick from then on.
        """
        waited = np.zeros(len(reason), bool)
        waited[1:] = self.start_ns[1:] < self.end_ns[:-1]
        waited[1:] &= np.diff(self.end_ns) <= self.spikes.threshold_ns
        queue, place = np.cumsum(~waited), np.arange(len(reason))
        # Later queues rank higher, so that a running maximum starts afresh in each.
        step_us = self.longest_ns // US + 1
        for heads, passed in (
            (_labels(reason) == Label.SMI, Reason.QUEUED),
            (_labels(reason) == Label.UNSURE, Reason.COULD_BE_CHANCE),
        ):
            delay_us = np.where(heads, np.minimum(high_ns, self.length_ns) // US, 0)
            rank = queue * step_us + delay_us
            best = np.maximum.accumulate(rank)
            delay_ns = (best - queue * step_us) * US
            open_to = [Reason.NO_SMI, Reason.TOO_SHORT, Reason.COULD_BE_CHANCE]
            behind = np.isin(reason, open_to) & ~heads & (delay_ns >= self.needed_ns)
            head = np.maximum.accumulate(np.where(heads & (rank == best), place, 0))
            reason[behind], self.source[behind] = passed, self.source[head[behind]]
            high_ns[behind] = np.maximum(high_ns[behind], delay_ns[behind])

# SPDX-License-Identifier: MIT
"""Makes timelines of what gap detectors record. A window without a count stands for a doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from smiscope_analysis.readers.detect.gap_log import UNSEEN, GapLog
from smiscope_analysis.readers.wall_clock import Stretch, WallClock
from smiscope_analysis.stats.sources import split
from smiscope_analysis.stats.spikes.overlap import Times
from smiscope_analysis.stats.timeline import NO_SOURCE, SmiTimeline
from smiscope_analysis.text import counted, fine_percent
from smiscope_core.model import Notice
from smiscope_core.model.detection import SPINNER_ONLY
from smiscope_workloads.parsers.latency import DatedPause

_MIN_COVERAGE = 0.99
"""Without a count, no spike is cleared unless this share of the time was watched."""


def gap_timeline(log: GapLog, notices: list[Notice], *, in_guest: bool = False) -> SmiTimeline:
    """Adds a notice for each way in which the log leaves doubt."""
    start_ns, length_ns, smis = (log.column(name) for name in ("start_ns", "length_ns", "smis"))
    uncounted = log.smi_count is None or in_guest
    found = split(start_ns, length_ns, log.is_smi)
    kept = (smis > 0) | log.labelled("unknown") | log.labelled(UNSEEN) | uncounted
    start_ns, end_ns = start_ns[kept], (start_ns + length_ns)[kept]
    firsts = _firsts_of_runs(start_ns, end_ns)
    timed_ns = np.add.reduceat(np.where(log.is_smi, length_ns, 0)[kept], firsts)
    timed = np.logical_and.reduceat(log.is_smi[kept], firsts)
    start_ns, end_ns = start_ns[firsts], np.maximum.reduceat(end_ns, firsts)
    if log.matching:  # The host's times are known on the guest's clock only so well.
        start_ns, end_ns = _widened(start_ns, end_ns, round(log.matching.error_ns))
    timeline = SmiTimeline(
        first_ns=log.started_ns,
        last_ns=log.started_ns + log.elapsed_ns,
        clock=log.clock,
        start_ns=start_ns,
        end_ns=end_ns,
        smis=np.add.reduceat(smis[kept].astype(np.int64), firsts),
        min_ns=timed_ns,
        likely_ns=timed_ns * timed,
        source=np.maximum.reduceat(found.labels[kept].astype(np.int64), firsts),
        sources=found.sources,
    )
    if uncounted:
        text = "No counter told the machine's SMIs from its other pauses, so none can be blamed."
        notices.append(Notice("pauses-unlabelled", text, "In a guest, give `detect --injector`."))
    coverage = log.watched_ns / max(log.elapsed_ns, 1)
    counted_throughout = not uncounted and log.spinner_counter != SPINNER_ONLY
    if not counted_throughout and coverage < _MIN_COVERAGE:
        text = f"Only {fine_percent(coverage)} of the time was watched, and the rest not counted."
        notices.append(Notice("low-coverage", text, "Record the SMIs as root, on an idle CPU."))
    elif lost := log.unrecorded_smis or (log.dropped if uncounted else 0):
        text = f"{counted(lost, 'pause')} left no record, and may have fallen in any spike."
        notices.append(Notice("pauses-unplaced", text, "Record the SMIs with `detect --passive`."))
    else:
        return timeline
    return with_doubts(timeline)


def _firsts_of_runs(start_ns: Times, end_ns: Times) -> Times:
    """Returns the index of each interval that overlaps no earlier one."""
    return np.flatnonzero(start_ns >= np.append(start_ns[:1], np.maximum.accumulate(end_ns)[:-1]))


def _widened(start_ns: Times, end_ns: Times, error_ns: int) -> tuple[Times, Times]:
    """Widens each window at both ends, as far as its neighbours allow."""
    room_ns = np.minimum((start_ns[1:] - end_ns[:-1]) // 2, error_ns)
    return start_ns - np.append(error_ns, room_ns), end_ns + np.append(room_ns, error_ns)


def with_doubts(timeline: SmiTimeline) -> SmiTimeline:
    """Returns a timeline in which all the time between the windows may have held SMIs too."""
    t, between = timeline, np.arange(len(timeline.start_ns) + 1)
    opens_ns, closes_ns = np.append(t.first_ns, t.end_ns), np.append(t.start_ns, t.last_ns)
    between = between[opens_ns < closes_ns]
    return replace(
        t,
        start_ns=np.insert(t.start_ns, between, opens_ns[between]),
        end_ns=np.insert(t.end_ns, between, closes_ns[between]),
        smis=np.insert(t.smis, between, 0),
        min_ns=np.insert(t.min_ns, between, 0),
        likely_ns=np.insert(t.likely_ns, between, 0),
        source=np.insert(t.source, between, NO_SOURCE),
        likely_end_ns=None,
    )


def pause_timelines(pauses: Sequence[DatedPause]) -> Iterator[SmiTimeline]:
    """Yields one for each pause of a log that says nothing of the time between its pauses."""
    edges = sorted((p.unix_ns - p.error_ns, p.unix_ns + p.length_ns + p.error_ns) for p in pauses)
    start_ns, end_ns = np.array(edges, np.int64).reshape(-1, 2).T
    firsts, none = _firsts_of_runs(start_ns, end_ns), np.zeros(1, np.int64)
    for first_ns, last_ns in zip(
        start_ns[firsts], np.maximum.reduceat(end_ns, firsts), strict=True
    ):
        span_ns = int(first_ns), int(last_ns)
        clock = WallClock((Stretch(*span_ns, 0),))
        yield SmiTimeline(
            *span_ns, clock, none + first_ns, none + last_ns, none, none, none, none + NO_SOURCE
        )

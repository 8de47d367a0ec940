# SPDX-License-Identifier: MIT
"""This module classifies the gaps between one CPU's ticks, and gives each late one a cause."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.injected import Spans
from smiscope_analysis.readers.ticks.recording import TickRecording
from smiscope_analysis.readers.ticks.trace import Kind, TickEvents

TOLERANCE_US = 50
"""A gap this near to the period is on time. That is a third of the 150 us SMI budget."""
_HANG_PASSES, _MAX_BACKOFF_US = 3, 100_000
_COUNTED = (Kind.TICK, Kind.STOP, Kind.RESTART)


class GapCause(IntEnum):
    ON_TIME = 0
    EARLY = 1
    SLEEP = 2
    LATE_SMI = 3
    LATE_STALL = 4
    LATE_OTHER = 5
    LATE_UNKNOWN = 6


@dataclass(frozen=True, eq=False)
class TickGaps:
    """Each array has an entry for each tick in the window."""

    tsc: NDArray[np.int64]
    gap_us: NDArray[np.float64]
    """This is the time since the previous tick or, for a late one after a sleep, the restart."""
    verdict: NDArray[np.uint8]
    smis: NDArray[np.float64]
    """This counts the SMIs in the gap, and is NaN if they are unknown."""
    missed: int


@dataclass(frozen=True, eq=False)
class Cpu:
    """These are a CPU's events, with the state that each found."""

    events: TickEvents
    stopped: NDArray[np.bool_]
    """This tells whether the tick was stopped just before each event, and after the last."""
    smis: NDArray[np.float64]
    """This counts the SMIs so far at each event, and is NaN if they are unknown."""


def follow(recording: TickRecording, number: int) -> Cpu:
    events = recording.trace.cpus[number]
    stopped = _stopped(events.kind, number in recording.stopped_cpus)
    if recording.has_counter:
        smis = _counter(events)
    elif recording.pauses.all_smis:
        smis = recording.pauses.smis.begun_by(events.tsc).astype(np.float64)
    else:
        smis = np.full(len(events.tsc), np.nan)
    return Cpu(events, stopped, smis)


def _stopped(kind: NDArray[np.uint8], stopped_at_end: bool) -> NDArray[np.bool_]:
    """Infers the tick's state from the next change, which also works after lost records."""
    changes = np.flatnonzero((kind == Kind.STOP) | (kind == Kind.RESTART))
    if len(changes) and not (kind[changes[-1] :] == Kind.LOST).any():
        stopped_at_end = kind[changes[-1]] == Kind.STOP
    states = np.append(kind[changes] == Kind.RESTART, stopped_at_end)
    stopped = np.repeat(states, np.diff(changes, prepend=-1, append=len(kind)))
    for loss in np.flatnonzero(kind == Kind.LOST):
        # Before a loss, only the change that came earlier is evidence.
        earlier = np.searchsorted(changes, loss) - 1
        if earlier >= 0:
            since = changes[earlier] + 1
            first_loss = since + int(np.argmax(kind[since : loss + 1] == Kind.LOST))
            stopped[since : first_loss + 1] = kind[changes[earlier]] == Kind.STOP
    return stopped


def _counter(events: TickEvents) -> NDArray[np.float64]:
    """Returns the counter without its wraps. An event that did not read it gets the next value."""
    places = np.flatnonzero(np.isin(events.kind, _COUNTED))
    if not len(places):
        return np.full(len(events.kind), np.nan)
    readings = events.value[places]
    rises = np.cumsum(np.diff(readings, prepend=readings[0]) & 0xFFFFFFFF)
    repeats = np.diff(places, prepend=-1)
    repeats[-1] += len(events.kind) - 1 - places[-1]
    return np.repeat((readings[0] + rises).astype(np.float64), repeats)


def classify_gaps(recording: TickRecording, cpu: Cpu) -> TickGaps:
    kind, tsc = cpu.events.kind, cpu.events.tsc
    marks = np.flatnonzero(np.isin(kind, (Kind.TICK, Kind.RESTART, Kind.LOST)))
    before, tick = marks[:-1], marks[1:]
    wanted = (kind[tick] == Kind.TICK) & (kind[before] != Kind.LOST)
    wanted &= recording.in_window(tsc[tick])
    before, tick = before[wanted], tick[wanted]

    gap_us = (tsc[tick] - tsc[before]) / recording.cycles_per_us
    late = ~cpu.stopped[tick] & (gap_us > recording.period_us + TOLERANCE_US)
    sleep = ~late & (cpu.stopped[tick] | (kind[before] == Kind.RESTART))
    early = ~sleep & (gap_us < recording.period_us - TOLERANCE_US)
    missed = _missed(gap_us, late | early, recording.period_us)

    # A sleep is shown whole, from the previous tick or from where the trace picks up.
    starts = np.append(0, np.flatnonzero((kind == Kind.TICK) | (kind == Kind.LOST)))
    before[sleep] = starts[np.searchsorted(starts, tick[sleep]) - 1]
    gap_us[sleep] = (tsc[tick[sleep]] - tsc[before[sleep]]) / recording.cycles_per_us

    smis = cpu.smis[tick] - cpu.smis[before]
    verdict = np.select([early, sleep], [GapCause.EARLY, GapCause.SLEEP]).astype(np.uint8)
    ends_tsc = tsc[before[late]], tsc[tick[late]]
    if recording.pauses.error_tsc:
        verdict[late] = _causes_in_guest(recording, *ends_tsc)
    else:
        verdict[late] = _causes(recording, *ends_tsc, smis[late])
    verdict[_put_off_by_smis(recording, verdict, gap_us)] = GapCause.LATE_SMI
    return TickGaps(tsc[tick], gap_us, verdict, smis, missed)


def _put_off_by_smis(
    recording: TickRecording, verdict: NDArray[np.uint8], gap_us: NDArray[np.float64]
) -> NDArray[np.intp]:
    """Finds the late ticks that hold no SMI, but are Linux's reaction to a burst of them.

    If SMIs hold the timer interrupt through three passes, hrtimer_interrupt() takes that for a
    hang and puts the next one off for as long again. Unless the kernel's count confirms a hang,
    two of the three ticks before must have been late by SMIs.
    """
    places = np.flatnonzero(verdict == GapCause.LATE_OTHER)
    if recording.timer_hangs == 0:
        return places[:0]
    delayed, delayed_us = np.ones(len(places), bool), np.zeros(len(places))
    in_a_row = np.zeros(len(places), int)
    for back in range(1, _HANG_PASSES + 1):
        before = np.maximum(places - back, 0)
        # A pass of the interrupt that no SMI held up leaves an early tick.
        delayed &= (places >= back) & np.isin(verdict[before], (GapCause.LATE_SMI, GapCause.EARLY))
        in_a_row += delayed & (verdict[before] == GapCause.LATE_SMI)
        delayed_us += delayed * gap_us[before]
    fits = gap_us[places] <= np.minimum(delayed_us, _MAX_BACKOFF_US) + recording.period_us
    return places[fits & (in_a_row >= (1 if recording.timer_hangs else 2))]


def _missed(gap_us: NDArray[np.float64], irregular: NDArray[np.bool_], period_us: float) -> int:
    """Counts the missing ticks: each stretch of irregular gaps lasts a whole number of periods."""
    stretch = np.cumsum(irregular & ~np.append(False, irregular[:-1]))[irregular]
    periods = np.bincount(stretch, weights=gap_us[irregular] / period_us)
    due = np.floor(periods + 2 * TOLERANCE_US / period_us)
    return int(np.maximum(due - np.bincount(stretch), 0).sum())


def _causes(
    recording: TickRecording,
    from_tsc: NDArray[np.int64],
    to_tsc: NDArray[np.int64],
    smis: NDArray[np.float64],
) -> NDArray[np.int64]:
    """Gives late ticks a cause: an SMI if one may have held the CPU when the tick was overdue."""
    pauses = recording.pauses
    due_tsc = from_tsc + round(recording.period_us * recording.cycles_per_us)
    listed = pauses.smis.begun_by(to_tsc) - pauses.smis.begun_by(from_tsc)
    return np.select(
        [
            pauses.stalls.overlap(due_tsc, to_tsc),
            pauses.smis.overlap(due_tsc, to_tsc) & (smis != 0),
            smis > listed,  # The firmware's own, whose time within the gap nobody knows.
            np.isnan(smis) | (pauses.is_stall & pauses.unlisted.overlap(due_tsc, to_tsc)),
        ],
        [GapCause.LATE_STALL, GapCause.LATE_SMI, GapCause.LATE_SMI, GapCause.LATE_UNKNOWN],
        GapCause.LATE_OTHER,
    )


def _causes_in_guest(
    recording: TickRecording, from_tsc: NDArray[np.int64], to_tsc: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Blames a host's pause only if it is the cause wherever, within its error, it fell."""
    pauses, error = recording.pauses, recording.pauses.error_tsc
    period = round(recording.period_us * recording.cycles_per_us)
    due_tsc = from_tsc + period

    def delayed(spans: Spans, since_tsc: NDArray[np.int64]) -> NDArray[np.bool_]:
        early, late = (spans.overlap(since_tsc + by, to_tsc + by) for by in (-error, error))
        return early & late

    def sure(spans: Spans) -> NDArray[np.bool_]:
        # One that outlasts the period makes the next tick late, wherever it begins.
        return delayed(spans, due_tsc) | delayed(spans.of_at_least(period), from_tsc)

    near = (
        spans.overlap(due_tsc - error, to_tsc + error)
        for spans in (pauses.smis, pauses.stalls, pauses.unlisted)
    )
    return np.select(
        [sure(pauses.stalls), sure(pauses.smis), np.any([*near], axis=0) | (not pauses.all_smis)],
        [GapCause.LATE_STALL, GapCause.LATE_SMI, GapCause.LATE_UNKNOWN],
        GapCause.LATE_OTHER,
    )


def slept_through(recording: TickRecording, cpu: Cpu) -> int | None:
    """Counts the window's SMIs that came while this CPU's tick was stopped."""
    tsc = cpu.events.tsc
    first, last = np.searchsorted(tsc, (recording.begin_tsc, recording.end_tsc))
    stopped = cpu.stopped[first : last + 1]
    if not stopped.any():
        return 0
    if recording.pauses.all_smis:
        starts = recording.pauses.smis.start_tsc
        return int(cpu.stopped[np.searchsorted(tsc, starts[recording.in_window(starts)])].sum())
    if not recording.has_counter:
        return None
    rises, asleep = np.diff(cpu.smis[first:last]), stopped[1:-1]
    if recording.smi_count is None:
        return int(np.nansum(rises[asleep]))
    # A sleep may reach past either end of the window, where this CPU read no counter.
    return max(recording.smi_count - int(np.nansum(rises[~asleep])), 0)

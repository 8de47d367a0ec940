# SPDX-License-Identifier: MIT
"""Works out what `smiscope explain` says of a file of events and a recording of SMIs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from smiscope_analysis.readers.events import EventOptions, SlowEvents, read_slow_events
from smiscope_analysis.readers.events.slow_events import CycleCounts
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.spikes.join import (
    Attribution,
    Label,
    OwnCounts,
    Reason,
    Spikes,
    attribute,
)
from smiscope_analysis.stats.spikes.offset import MAX_OFFSET_NS, ClockOffset, OffsetSearch
from smiscope_analysis.stats.spikes.outline import Outline
from smiscope_analysis.stats.spikes.overlap import Times
from smiscope_analysis.stats.spikes.recording import RECORD, Recording, open_recording
from smiscope_analysis.stats.spikes.table import spike_table
from smiscope_analysis.stats.timeline import SmiTimeline
from smiscope_analysis.text import counted, describe_platform, span
from smiscope_core.model import (
    SECOND,
    US,
    Facts,
    Notice,
    SmiscopeError,
    Verdict,
    format_time,
    judge,
)
from smiscope_core.model.metrics import warnings_json


@dataclass(frozen=True, eq=False)
class Explanation:
    """An Explanation has a label for each spike of a file, and what the labels rest on."""

    file: str
    found: Attribution
    line: Times
    """This has each spike's line in the file."""
    events: Distribution
    machine: str | None
    """It is None for a log of cyclictest, whose times count from its start."""
    facts: Facts
    method: str
    notices: tuple[Notice, ...]
    """Those that say why spikes are unsure come first."""
    offset: ClockOffset | None = None

    @property
    def source(self) -> str:
        return "imported log" if self.facts.platform == "unknown" else describe_platform(self.facts)

    @property
    def verdict(self) -> Verdict | None:
        """Returns None unless there were spikes, and none of them could be labelled."""
        unsure = self.found.count(Label.UNSURE)
        return judge(blockers=self.notices) if unsure == len(self.line) > 0 else None

    @property
    def spikes(self) -> pd.DataFrame:
        """Returns spikes.csv, which has a row for each spike, in the file's order."""
        table = spike_table(self.found)
        start_s = table.pop("start_ns") / SECOND
        table.insert(0, "start_unix_s" if self.machine else "start_s", start_s)
        table.insert(0, "line", self.line)
        return table

    def summary(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        found, offset = self.found, self.offset
        counts = np.bincount(found.source[found.source >= 0], minlength=len(found.sources))
        best, worst = found.tails_without(self.events)
        return {
            "events": self.events.total,
            "over_us": found.spikes.threshold_ns / US,
            "usual_us": found.spikes.usual_ns / US or None,
            "spikes": len(self.line),
            "by_smi": found.count(Label.SMI),
            "not_smi": found.count(Label.NOT_SMI),
            "unsure": found.count(Label.UNSURE),
            "by_smi_estimate": found.by_smi_estimate,
            "by_chance": found.by_chance,
            "explained_by_chance": found.explained_by_chance,
            "p_value": found.p_value,
            "beyond_chance": None if found.p_value is None else found.beyond_chance,
            "by_smi_max_us": found.max_us(Label.SMI),
            "not_smi_max_us": found.max_us(Label.NOT_SMI),
            "unsure_max_us": found.max_us(Label.UNSURE),
            "max_us": self.events.max_us,
            "max_without_smis_low_us": best.max_us,
            "max_without_smis_high_us": worst.max_us,
            "reasons": {r.name.lower(): int(np.count_nonzero(found.reason == r)) for r in Reason},
            "sources": [
                {
                    "period_us": one.period_us,
                    "p50_us": one.p50_us,
                    "max_us": one.max_us,
                    "spikes": n,
                }
                for one, n in zip(found.sources, counts.tolist(), strict=True)
            ],
            "clock_offset_us": offset and offset.offset_ns / US,
            "clock_offset_period_us": offset and offset.period_ns and offset.period_ns / US,
            "target": self.machine,
            "source": self.source,
            **warnings_json(self.notices),
        }


def explain_file(
    path: Path,
    over_ns: int,
    options: EventOptions,
    *,
    smis: Path | None = None,
    target: str | None = None,
    offset_ns: int | None = None,
    clock_error_ns: int = 0,
) -> Explanation:
    """An offset of 0 says that the clocks are known to agree, whatever the spikes suggest."""
    recording = open_recording(smis, target) if smis else None
    slow = read_slow_events(path, over_ns, options)
    events = Distribution.from_counts(*slow.latencies.counts())
    start_ns = slow.start_ns + (offset_ns or 0)
    spikes = Spikes(
        start_ns,
        start_ns + slow.latency_ns,
        over_ns,
        _usual_ns(events, len(start_ns)),
        slow.slack_ns + clock_error_ns,
        misplaced=slow.ambiguous,
    )
    name, notices = path.name.encode(errors="replace").decode(), list(slow.notices)
    if slow.counts:
        if recording:
            raise SmiscopeError(
                f"{path} is output of cyclictest, which has its own count of SMIs and no time of "
                "day. Leave out --smis."
            )
        return _of_cyclictest(name, spikes, slow, slow.counts, events, notices)
    if not recording:
        raise SmiscopeError(f"Name the run or journal that has the SMIs with --smis. {RECORD}")
    found, offset = _join(spikes, recording)
    if offset:
        found = found if offset_ns == 0 else found.in_doubt()
        offset = replace(offset, offset_ns=offset.offset_ns + (offset_ns or 0))
        notices.insert(0, _offset_notice(offset, clock_error_ns))
    doubts = list(_doubts(found, recording))
    ordered = [*recording.notices, *doubts, *notices]
    if Reason.TIME_IN_DOUBT in found.reason:
        ordered.sort(key=lambda notice: notice.code not in ("clock-offset", "time-ambiguous"))
    machine, facts, method = recording.machine, recording.facts, recording.method
    return Explanation(
        name, found, slow.line, events, machine, facts, method, tuple(ordered), offset
    )


def _usual_ns(events: Distribution, spikes: int) -> int:
    """Returns the median of the events that are no spikes, or 0 for a log of slow ones only."""
    quick = events.total - spikes
    return round((events.quantile(quick / 2 / events.total) or 0) * US) if quick else 0


def _join(spikes: Spikes, recording: Recording) -> tuple[Attribution, ClockOffset | None]:
    if not len(spikes.start_ns):
        return attribute(spikes, []), None
    search, margin_ns = OffsetSearch(spikes), spikes.slack_ns + SECOND
    first_ns, last_ns = int(spikes.start_ns.min()) - margin_ns, int(spikes.end_ns.max()) + margin_ns

    def timelines() -> Iterator[SmiTimeline]:
        for timeline in recording.timelines(first_ns - MAX_OFFSET_NS, last_ns + MAX_OFFSET_NS):
            search.add(timeline)
            if first_ns < timeline.last_ns and timeline.first_ns < last_ns:
                yield timeline

    found = attribute(spikes, timelines())
    return found, search.offset(found)


def _of_cyclictest(
    name: str,
    spikes: Spikes,
    slow: SlowEvents,
    counts: CycleCounts,
    events: Distribution,
    notices: list[Notice],
) -> Explanation:
    own = OwnCounts(counts.smis, counts.interval_ns, counts.per_second)
    found = attribute(replace(spikes, counts=own), [])
    points_ns = np.array([counts.smi_times_ns, 0 * counts.smi_times_ns])
    found = replace(found, outline=Outline([(0, counts.elapsed_ns)], counts.smi_count, [points_ns]))
    interval = span(counts.first_interval_ns / US)
    method = f"cyclictest's own counts; its interval is taken to be {interval}"
    ordered = *_doubts(found, None), *notices
    return Explanation(name, found, slow.line, events, None, Facts(), method, ordered)


def _offset_notice(offset: ClockOffset, given_error_ns: int) -> Notice:
    size_ns = abs(offset.offset_ns)
    option = f"--offset={'-' if offset.offset_ns < 0 else ''}{format_time(size_ns)}"
    text = (
        f"The clocks seem to disagree: the spikes fit the SMIs if they were {span(size_ns / US)} "
        f"{'earlier' if offset.offset_ns < 0 else 'later'} than the file says"
    )
    if offset.error_ns:
        text += f", give or take {span(offset.error_ns / US)}"
        option += f" --clock-error={format_time(offset.error_ns + given_error_ns)}"
    text += "."
    if offset.period_ns:
        text += (
            f" As the SMIs come every {span(offset.period_ns / US)}, the offset is known only up "
            "to a multiple of that, and spikes that merely share that period would look the same."
        )
    cause = (
        "--time-zone is right" if size_ns > 600 * SECOND else "--start and --end are not swapped"
    )
    remedy = f"Check that {cause}. Then apply it with {option}, or rule it out with --offset=0s."
    return Notice("clock-offset", text, remedy)


def _doubts(found: Attribution, recording: Recording | None) -> Iterator[Notice]:
    """Says why spikes are unsure, and what would settle them."""
    counts = np.bincount(found.reason, minlength=len(Reason)).tolist()
    if recording and (count := counts[Reason.UNRECORDED]):
        times_ns = found.spikes.start_ns[found.reason == Reason.UNRECORDED]
        first_ns = min(piece.first_ns for piece in recording.pieces)
        last_ns = max(piece.last_ns for piece in recording.pieces)
        text = (
            f"{counted(count, 'spike')} fell at {_period(times_ns.min(), times_ns.max())}, outside "
            f"the recording, in a hole in it or near a step of the clock. The recording is of "
            f"{_period(first_ns, last_ns)}."
        )
        remedy = "Check the file's time zone, and record the SMIs while the events happen."
        yield Notice("spikes-unrecorded", text, remedy)
    if count := counts[Reason.COULD_BE_CHANCE]:
        text = (
            f"{counted(count, 'spike')} may have met an SMI that was long enough, but the times "
            "are too rough to tell that from chance."
        )
        remedy = "Record the SMIs with a shorter --sample, or with `smiscope detect`."
        if recording is None:
            remedy = "Run cyclictest with a shorter interval, or use `smiscope qualify`."
        elif found.spikes.slack_ns > found.spikes.threshold_ns:
            remedy = "Log the events' times to the microsecond, on the machine itself."
        yield Notice("spikes-could-be-chance", text, remedy)
    if count := counts[Reason.UNCOUNTED]:
        text = (
            f"{counted(count, 'spike')} met a pause or an unwatched time that may have held an SMI."
        )
        yield Notice(
            "spikes-uncounted", text, "`smiscope doctor` shows how to get a count of SMIs."
        )


def _period(first_ns: int, last_ns: int) -> str:
    first, last = (f"{pd.Timestamp(int(ns)):%Y-%m-%d %H:%M:%S}" for ns in (first_ns, last_ns))
    return f"{first} UTC" if first == last else f"{first} to {last.removeprefix(first[:11])} UTC"

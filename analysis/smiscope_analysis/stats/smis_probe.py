# SPDX-License-Identifier: MIT
"""Works out what the probe `smis` saw in a trial: its SMIs, and which misses they caused."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from smiscope_analysis.readers.events import read_slow_events
from smiscope_analysis.readers.events.slow_events import EventOptions
from smiscope_analysis.readers.run import OF_TRIAL, Run
from smiscope_analysis.readers.sample_log import SampleLog, read_sample_log
from smiscope_analysis.readers.smis_probe import monotonic_window
from smiscope_analysis.readers.workload import workload_of, workload_reading
from smiscope_analysis.stats.sampled import TimeInSmm, sampled_timeline, time_in_smm
from smiscope_analysis.stats.samples import summarise_samples
from smiscope_analysis.stats.spikes.join import Attribution, Label, Spikes, attribute
from smiscope_analysis.stats.spikes.recording import on_wall_clock
from smiscope_analysis.stats.timeline import SmiTimeline
from smiscope_core.model import US, LateEvents, Notice, SmiscopeError, last_lines
from smiscope_core.model.sampling import SMIS_ERRORS, SMIS_PROBE
from smiscope_core.raw_files import RawFiles
from smiscope_core.store import StoredTrial
from smiscope_workloads.command import Command
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.deadlines import MISSES

_UNKNOWN = "so the SMIs are unknown, and no late event can be put down to one."
_NO_COUNTER = Notice(
    "no-smi-counter",
    f"No SMI counter could be read, {_UNKNOWN}",
    "`smiscope doctor` says why. On Intel's processors, `modprobe msr` may be enough.",
)
_IN_GUEST = Notice(
    "no-smi-counter",
    f"A virtual machine cannot count its host's SMIs, {_UNKNOWN}",
    "Run `smiscope detect --passive` on the host.",
)
_ENDED_EARLY = Notice(
    "smis-partly-recorded",
    "The recording of SMIs ended before the workload did, as it does after a suspend or when its "
    "CPU goes offline. Their number is unknown, and later events are unsure.",
    "Measure again.",
)


@dataclass(frozen=True, eq=False)
class Late:
    """This divides a trial's deadline misses by their cause."""

    found: Attribution
    """This labels the events that missed the deadline and have a known time."""
    origin_ns: int
    """The timed window began at this time, on the clock of those events."""
    misses: int
    """This also counts the wake-ups that cyclictest skipped while it was late."""
    by_smi: int
    not_smi: int
    unlisted: int
    """So many more events were late, and are not in `found`."""
    rest_max_us: float
    """This is the largest latency of any event that is not in `found`."""

    @property
    def unsure(self) -> int:
        return self.misses - self.by_smi - self.not_smi

    @property
    def spikes(self) -> int:
        return len(self.found.reason) + self.unlisted

    @property
    def max_without_smis_us(self) -> float:
        """Returns the most that the worst latency could have been without SMIs."""
        return max(self.rest_max_us, int(self.found.without_max_ns.max(initial=0)) / US)


@dataclass(frozen=True, eq=False)
class Sampled:
    recorded_ns: int
    """The SMIs were recorded for so long within the window."""
    smm: TimeInSmm | None
    longest_ns: int
    """The longest SMI that the sampler timed took at least this long."""
    late: Late | None
    """This is None if the workload has no deadline."""
    notices: tuple[Notice, ...]


def sampled(run: Run, stored: StoredTrial) -> Sampled | None:
    """Returns None if the plan lacks the probe, or the trial has no timed window."""
    key = (OF_TRIAL, stored.trial.index, SMIS_PROBE, stored.result is None)
    return run.cached(key, lambda: _read(run, stored)) if SMIS_PROBE in run.probes else None


def _read(run: Run, stored: StoredTrial) -> Sampled | None:
    if (window := stored.raw.window()) is None:
        return None
    first_ns, last_ns = monotonic_window(stored.raw, window)
    log, notices = _trusted_log(run, stored)
    recorded_ns = min(log.started_ns + log.elapsed_ns, last_ns) - first_ns if log else 0
    smm = time_in_smm(log, first_ns, first_ns + recorded_ns) if log and recorded_ns > 0 else None
    if log and first_ns + recorded_ns < last_ns and stored.result and stored.result.status == "ok":
        smm = None
        notices.append(_ENDED_EARLY)
    late = _late(run, stored, log, (first_ns, last_ns), notices)
    return Sampled(recorded_ns, smm, (log and log.smi_max_ns) or 0, late, tuple(notices))


def _trusted_log(run: Run, stored: StoredTrial) -> tuple[SampleLog | None, list[Notice]]:
    if run.facts(stored.trial.target).in_guest:
        return None, [_IN_GUEST]
    try:
        log = read_sample_log(stored.raw)
    except SmiscopeError as error:
        return None, [Notice("raw-file-unreadable", str(error))]
    if log is None:
        text = f"The probe smis left no data, {_UNKNOWN}"
        return None, [Notice("probe-left-no-data", text, last_lines(stored.raw.text(SMIS_ERRORS)))]
    return (None, [_NO_COUNTER]) if log.smi_count is None else (log, [])


def _late(
    run: Run,
    stored: StoredTrial,
    log: SampleLog | None,
    window_ns: tuple[int, int],
    notices: list[Notice],
) -> Late | None:
    """Adds to `notices` if the events' times are missing."""
    workload = workload_of(run, stored.trial.workload)
    if not ((deadline_ns := workload.deadline_ns) and (reading := workload_reading(run, stored))):
        return None
    figures = {metric.name: metric.value for metric in summarise_samples(reading)[0].metrics}
    if (count := figures.get(MISSES)) is None:
        return None
    misses, events, slack_ns = round(count), reading.late_events, 0
    whole, origin_ns = sampled_timeline(log) if log else None, window_ns[0]
    timelines = [_around(whole, window_ns, events)] if whole else []
    if isinstance(workload, Command) and misses and log and log.clock:
        try:
            events, slack_ns = _command_events(stored.raw, workload, deadline_ns, misses)
            timelines = [part for timeline in timelines for part in on_wall_clock(timeline)]
            origin_ns = int(log.clock.unix_ns(origin_ns))
        except SmiscopeError as error:
            text = f"The late events of {workload.title} have no times, so all are unsure."
            cause = str(error).replace(f"{stored.raw.folder}/", "")
            for option in ("start", "end"):
                cause = cause.replace(f"--{option}", f"samples_{option}")
            notices.append(Notice("late-events-untimed", text, cause))
    worst_ns = round((figures.get("latency_max") or 0) * US)
    events = events or LateEvents((), (), unlisted=misses, unlisted_max_ns=worst_ns)
    due_ns, latency_ns = (np.asarray(ns, np.int64) for ns in (events.due_ns, events.latency_ns))
    over = latency_ns > deadline_ns
    rest_ns = max(int(latency_ns[~over].max(initial=0)), events.unlisted_max_ns or 0)
    usual_ns = round((figures.get("latency_p50") or 0) * US)
    spikes = Spikes(due_ns[over], (due_ns + latency_ns)[over], deadline_ns, usual_ns, slack_ns)
    found = attribute(spikes, timelines)
    weights = np.ones(len(found.reason), np.int64)
    if isinstance(workload, Cyclictest):  # A late wake-up stands for the late ones that it skipped.
        weights = -((deadline_ns - spikes.latency_ns) // workload.interval)
    by_smi, not_smi = (int(weights[found.label == to].sum()) for to in (Label.SMI, Label.NOT_SMI))
    return Late(found, origin_ns, misses, by_smi, not_smi, events.unlisted, rest_ns / US)


def _around(
    timeline: SmiTimeline, window_ns: tuple[int, int], events: LateEvents | None
) -> SmiTimeline:
    """Leaves out the SMIs from before and after the window, which its events may just overstep."""
    first_ns, last_ns = window_ns
    if events and len(events.due_ns):
        first_ns = min(first_ns, events.due_ns[0])
        last_ns = max(last_ns, int(np.add(events.due_ns, events.latency_ns).max()))
    own = (timeline.end_ns > first_ns) & (timeline.start_ns < last_ns)
    arrays: dict[str, Any] = {
        name: array for name, array in vars(timeline).items() if isinstance(array, np.ndarray)
    }
    return replace(
        timeline,
        first_ns=max(first_ns, timeline.first_ns),
        last_ns=min(last_ns, timeline.last_ns),
        **{name: array[own] for name, array in arrays.items()},
    )


def _command_events(
    raw: RawFiles, command: Command, deadline_ns: int, misses: int
) -> tuple[LateEvents, int]:
    """Returns the late samples in time since 1970, and how far rounding may have moved each."""
    columns = command.samples_start, command.samples_end, command.samples_column
    options = EventOptions(*columns, unit=command.samples_unit)
    slow = read_slow_events(raw.path(command.samples or ""), deadline_ns, options)
    if len(slow.latency_ns) != misses:
        raise SmiscopeError("Give every sample of the file a time.")
    events = LateEvents(slow.start_ns.tolist(), slow.latency_ns.tolist(), None, 0, deadline_ns)
    return events, slow.slack_ns

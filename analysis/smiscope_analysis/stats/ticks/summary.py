# SPDX-License-Identifier: MIT
"""This module reduces one trial's tick trace, which may be large, to what the report needs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.host import Host
from smiscope_analysis.readers.ticks.recording import TickRecording, read_recording
from smiscope_analysis.readers.ticks.trace import Kind
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.ticks.gaps import (
    Cpu,
    GapCause,
    TickGaps,
    classify_gaps,
    follow,
    slept_through,
)
from smiscope_core.model import Notice
from smiscope_core.raw_files import RawFiles

PLOTTED_COLUMNS = 600
_EXCERPT_BEFORE, _EXCERPT_ROWS = 2, 6


@dataclass(frozen=True, eq=False)
class CpuSummary:
    ticks: int
    gaps: Distribution
    """These leave out the sleeps."""
    verdicts: NDArray[np.int64]
    """This counts the ticks of each GapCause."""
    missed: int
    slept_through: int | None
    catchup_max: int | None = None


@dataclass(frozen=True, eq=False)
class TickSummary:
    tracer: str
    hz: int
    cpus: Mapping[int, CpuSummary]
    gaps: Distribution
    points: pd.DataFrame
    """This has time_s, gap_us and verdict for as many gaps as a plot can tell apart."""
    sleep_excerpt: pd.DataFrame
    """These are the ticks around the sleep that held the most SMIs, if any did."""
    catchup_excerpt: pd.DataFrame
    """These are the advances of jiffies around the largest catch-up, if there was one."""
    notices: tuple[Notice, ...]


def summarise(raw: RawFiles, tracer: str, hz: int | None, host: Host | None = None) -> TickSummary:
    recording = read_recording(raw, tracer, hz, host)
    cpus, points, advances, sleeps = {}, [], [], []
    for number in recording.trace.cpus:
        cpu = follow(recording, number)
        gaps = classify_gaps(recording, cpu)
        cpus[number] = _count(recording, cpu, gaps)
        plotted = {"time_s": recording.seconds(gaps.tsc), "gap_us": gaps.gap_us}
        points.append(downsample(pd.DataFrame(plotted | {"verdict": gaps.verdict}), recording))
        advances.append(_advances(number, cpu))
        sleeps.append(_sleep_excerpt(number, cpu, gaps))

    catchups = _catchups(recording, pd.concat(advances, ignore_index=True))
    largest = catchups[catchups["awake"]].groupby("cpu")["jiffies_added"].max()
    cpus |= {n: replace(cpus[n], catchup_max=int(largest[n])) for n in cpus if n in largest}
    return TickSummary(
        tracer=recording.tracer,
        hz=recording.hz,
        cpus=cpus,
        gaps=Distribution.pooled(cpu.gaps for cpu in cpus.values()),
        points=downsample(pd.concat(points, ignore_index=True), recording),
        sleep_excerpt=max(sleeps, key=lambda rows: rows["smis_in_gap"].sum()),
        catchup_excerpt=_catchup_excerpt(catchups),
        notices=tuple(_notices(raw, recording, silent_jiffies=not sum(map(len, advances)))),
    )


def _count(recording: TickRecording, cpu: Cpu, gaps: TickGaps) -> CpuSummary:
    is_tick = cpu.events.kind == Kind.TICK
    ticks = int(recording.in_window(cpu.events.tsc[is_tick]).sum())
    awake = Distribution.from_samples(gaps.gap_us[gaps.verdict != GapCause.SLEEP].round(1))
    verdicts = np.bincount(gaps.verdict, minlength=len(GapCause))
    return CpuSummary(ticks, awake, verdicts, gaps.missed, slept_through(recording, cpu))


def downsample(points: pd.DataFrame, recording: TickRecording) -> pd.DataFrame:
    """Keeps the longest and the shortest gap of each verdict in each column of a plot."""
    if len(points) <= 4 * PLOTTED_COLUMNS:
        return points
    length_s = recording.seconds(np.array(recording.end_tsc))
    column = (points["time_s"] * (PLOTTED_COLUMNS / length_s)).astype(np.int64)
    groups = points["gap_us"].groupby(column * len(GapCause) + points["verdict"], sort=False)
    return points.loc[np.union1d(groups.idxmax(), groups.idxmin())]


def _advances(number: int, cpu: Cpu) -> pd.DataFrame:
    chosen = cpu.events.kind == Kind.JIFFIES
    columns: dict[str, NDArray[np.generic]] = {"tsc": cpu.events.tsc, "jiffies": cpu.events.value}
    columns["smi_count"] = cpu.smis
    columns["awake"] = ~cpu.stopped[:-1]
    advances = pd.DataFrame({name: column[chosen] for name, column in columns.items()})
    return advances.assign(cpu=number)


def _catchups(recording: TickRecording, advances: pd.DataFrame) -> pd.DataFrame:
    """Returns the window's advances, whichever CPU made each, with the jiffies that each added."""
    rows = advances.sort_values("jiffies", kind="stable", ignore_index=True)
    tsc = rows["tsc"].to_numpy()
    rows["jiffies_added"] = rows["jiffies"].diff()
    rows["delta_ms"] = np.diff(tsc, prepend=tsc[:1]) / recording.cycles_per_us / 1000
    known = recording.in_window(tsc) & rows["jiffies_added"].notna().to_numpy()
    for from_tsc, to_tsc in _holes(recording):
        # Any CPU's lost records may have held advances.
        first, last = np.searchsorted(tsc, (from_tsc, to_tsc))
        known[first : last + 1] = False
    return rows[known].reset_index(drop=True)


def _holes(recording: TickRecording) -> list[tuple[int, int]]:
    holes = []
    for events in recording.trace.cpus.values():
        for loss in np.flatnonzero(events.kind == Kind.LOST):
            holes.append((int(events.tsc[loss - 1]) + 1 if loss else 0, int(events.tsc[loss])))
        if not recording.trace.complete and len(events.tsc) and events.kind[-1] != Kind.END:
            holes.append((int(events.tsc[-1]) + 1, recording.end_tsc))
    return holes


def _around(place: int) -> slice:
    first = max(place - _EXCERPT_BEFORE, 0)
    return slice(first, first + _EXCERPT_ROWS)


def _catchup_excerpt(catchups: pd.DataFrame) -> pd.DataFrame:
    added = np.where(catchups["awake"], catchups["jiffies_added"], 0)
    rows = _around(int(added.argmax())) if added.max(initial=0) > 1 else slice(0)
    return catchups.iloc[rows][["cpu", "smi_count", "jiffies_added", "delta_ms", "awake"]].copy()


def _sleep_excerpt(number: int, cpu: Cpu, gaps: TickGaps) -> pd.DataFrame:
    asleep = gaps.verdict == GapCause.SLEEP
    smis = np.where(asleep, np.nan_to_num(gaps.smis), 0)
    rows = _around(int(smis.argmax())) if smis.any() else slice(0)
    return pd.DataFrame(
        {
            "cpu": number,
            "smi_count": cpu.smis[np.searchsorted(cpu.events.tsc, gaps.tsc[rows])],
            "gap_ms": gaps.gap_us[rows] / 1000,
            "smis_in_gap": gaps.smis[rows],
            "slept": asleep[rows],
        }
    )


def _notices(raw: RawFiles, recording: TickRecording, *, silent_jiffies: bool) -> Iterator[Notice]:
    trace, tracer = recording.trace, recording.tracer
    if trace.lost:
        text = f"{tracer} lost {trace.lost:,} tick records, so the largest gap may be missing."
        remedy = "Leave the tracer's reader some CPU time and a faster disk."
        yield Notice("records-dropped", text, remedy)
    if not trace.complete:
        text = f"The {tracer} tick trace is cut short, so the largest gap may be missing."
        remedy = "See the trial's ticks-*.log, and check the target's free space."
        yield Notice("tick-trace-cut-short", text, remedy)
    edges = np.array([recording.begin_tsc, recording.end_tsc])
    if recording.pauses.unlisted.overlap(edges[:1], edges[1:]).any():
        yield Notice(
            "pauses-not-listed",
            "The driver does not list all its pauses, so the cause of a late tick may be unknown.",
            "It keeps only the newest. Shorten the trial or lower the rate.",
        )
    if re.search(r"skipped probes: [1-9]", raw.text(f"ticks-{tracer.lower()}.log")):
        # With the number in it, the warning would stand once for each trial.
        yield Notice(
            "probe-hits-skipped",
            "SystemTap skipped some probe hits; each may show as a late tick.",
            "The trial's ticks-systemtap.log counts them. A tick inside another kprobe is "
            "skipped, so leave out `accounting` or other tracers.",
        )
    if silent_jiffies:
        text = f"{tracer} attached to calc_global_load but it never fired: catch-ups are unknown."
        remedy = "See whether this kernel's compiler inlined that function."
        yield Notice("catch-ups-unknown", text, remedy)

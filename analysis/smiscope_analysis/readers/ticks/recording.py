# SPDX-License-Identifier: MIT
"""Reads a trial's tick trace, with the clock rates, window and pauses by which it is judged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.host import Host
from smiscope_analysis.readers.injected import Injected, read_injected
from smiscope_analysis.readers.ticks import ftrace, systemtap
from smiscope_analysis.readers.ticks.trace import Kind, TickTrace
from smiscope_core.model import SECOND, SmiscopeError, Window, parse_status
from smiscope_core.raw_files import RawFiles

_USUAL_HZ = (100, 250, 300, 500, 600, 750, 1000, 2000)


@dataclass(frozen=True, eq=False)
class TickRecording:
    tracer: str
    trace: TickTrace
    hz: int
    cycles_per_us: float
    begin_tsc: int
    end_tsc: int
    stopped_cpus: frozenset[int]
    """These CPUs' ticks were stopped at the end. That settles the CPUs that never changed."""
    pauses: Injected
    has_counter: bool
    """This tells whether the SMI counts in the trace can be believed."""
    smi_count: int | None
    """The driver counted so many SMIs in the window."""
    timer_hangs: int | None = None

    @property
    def period_us(self) -> float:
        return 1e6 / self.hz

    def in_window(self, tsc: NDArray[np.int64]) -> NDArray[np.bool_]:
        return (tsc > self.begin_tsc) & (tsc <= self.end_tsc)

    def seconds(self, tsc: NDArray[np.int64]) -> NDArray[np.float64]:
        """Converts TSC values to seconds since the window began."""
        return (tsc - self.begin_tsc) / (self.cycles_per_us * 1e6)


def tracers_of(raw: RawFiles) -> list[str]:
    """Returns the tracers that recorded the trial, with the one that sees more first."""
    return [name for name in ("SystemTap", "ftrace") if raw.has(f"ticks-{name.lower()}.txt")]


def read_recording(
    raw: RawFiles, tracer: str, hz: int | None, host: Host | None = None
) -> TickRecording:
    """Raises SmiscopeError if the trace is silent or cannot be placed in time."""
    about = parse_status(raw.text(f"ticks-{tracer.lower()}.txt"))
    trace = _read_ftrace(raw, about) if tracer == "ftrace" else _read_systemtap(raw)
    if not any((events.kind == Kind.TICK).any() for events in trace.cpus.values()):
        raise SmiscopeError(
            f"{tracer} attached but recorded no tick. See the trial's ticks-*.log; "
            "if a long trial stays silent too, the probed function is not called on this kernel."
        )
    window = raw.window()
    if window is None:
        raise SmiscopeError("The trial has no timed window to take ticks from; repeat it.")
    begin_tsc, end_tsc, cycles_per_us = _window_on_tsc(window, trace)
    stopped = frozenset(map(int, re.findall(r"[0-9]+", about.get("stopped", ""))))
    if host:
        # A guest's counter, if it has one, is not its host's.
        ticks = (events.tsc[events.kind == Kind.TICK] for events in trace.cpus.values())
        pauses, has_counter = host.injected(max(ticks, key=len).astype(np.float64)), False
    else:
        pauses = read_injected(raw, window, cycles_per_us)
        has_counter = _has_counter(trace) and (
            window.smi_count is not None or "tsc" not in window.end
        )
    return TickRecording(
        tracer=tracer,
        trace=trace,
        hz=hz or _find_hz(trace, cycles_per_us),
        cycles_per_us=cycles_per_us,
        begin_tsc=begin_tsc,
        end_tsc=end_tsc,
        stopped_cpus=stopped,
        pauses=pauses,
        has_counter=has_counter,
        smi_count=(host.over(window) if host else window).smi_count,
        timer_hangs=raw.timer_hangs(),
    )


def _read_systemtap(raw: RawFiles) -> TickTrace:
    return systemtap.read(raw.path("ticks.bin").read_bytes() if raw.has("ticks.bin") else b"")


def _read_ftrace(raw: RawFiles, layout: Mapping[str, str]) -> TickTrace:
    named = (re.fullmatch(r"ticks-cpu([0-9]+)\.ftrace", path.name) for path in raw.folder.iterdir())
    files = (
        (int(name[1]), raw.path(name[0]).read_bytes())
        for name in named
        if name and raw.has(name[0])
    )
    return ftrace.read(layout, files)


def _window_on_tsc(window: Window, trace: TickTrace) -> tuple[int, int, float]:
    """Returns the window's ends on the TSC, and the TSC's cycles in a microsecond."""
    fields = window.begin.get("tsc", ""), window.end.get("tsc", ""), window.end.get("tsc_khz", "")
    if all(text.isdecimal() and int(text) for text in fields):
        return int(fields[0]), int(fields[1]), int(fields[2]) / 1000
    first, last = trace.begin, trace.end
    if not (first and last and first.tsc < last.tsc and first.monotonic_ns < last.monotonic_ns):
        raise SmiscopeError(
            "The tick trace was cut short, and without the driver nothing else gives the TSC's "
            "rate. See the trial's ticks-*.log, and repeat it."
        )
    cycles_per_ns = (last.tsc - first.tsc) / (last.monotonic_ns - first.monotonic_ns)
    begin_tsc = first.tsc + round(
        (int(window.begin["now_ns"]) - first.monotonic_ns) * cycles_per_ns
    )
    return begin_tsc, begin_tsc + round(window.elapsed_ns * cycles_per_ns), cycles_per_ns * 1000


def _has_counter(trace: TickTrace) -> bool:
    """Returns whether the counter works. An absent one reads as -1, and an unemulated one as 0."""
    highest = 0
    for events in trace.cpus.values():
        counts = events.value[np.isin(events.kind, (Kind.TICK, Kind.STOP, Kind.RESTART))]
        if counts.min(initial=0) < 0:
            return False
        highest = max(highest, int(counts.max(initial=0)))
    return highest > 0


def _find_hz(trace: TickTrace, cycles_per_us: float) -> int:
    """Returns the rate at which jiffies rose, for a kernel whose configuration is unknown."""
    steps, cycles = 0, 0
    for events in trace.cpus.values():
        places = np.flatnonzero(events.kind == Kind.JIFFIES)
        if len(places):
            steps += int(events.value[places[-1]] - events.value[places[0]])
            cycles += int(events.tsc[places[-1]] - events.tsc[places[0]])
    rate = steps * cycles_per_us * (SECOND // 1000) / max(cycles, 1)
    nearest = min(_USUAL_HZ, key=lambda hz: abs(hz - rate))
    if abs(rate - nearest) > 0.05 * nearest:
        raise SmiscopeError(
            "The kernel's HZ is unknown and the trace does not show it. Put the kernel's "
            "configuration in /boot/config-RELEASE, or trace for longer."
        )
    return nearest

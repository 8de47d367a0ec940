# SPDX-License-Identifier: MIT
"""Measures with the driver's gap detector, or with the agent's spinner or sampler."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from smiscope.agent.sampler import sample_options
from smiscope.detect.counting import asked_cpus
from smiscope.detect.request import Progress, Request
from smiscope.detect.streaming import Measurement
from smiscope.session import Session
from smiscope_core.model import SECOND, Notice, SmiscopeError, detection, sampling
from smiscope_core.model.cpus import format_cpus, parse_cpus

MAX_BYTES = 256 << 20
"""This is about five million gaps."""
_HOUR_NS = 3600 * SECOND
_SURVEY = """sed -n 's/^Cpus_allowed_list:[[:space:]]*/allowed /p' /proc/self/status
echo tickless $(grep -s '^[0-9]' /sys/devices/system/cpu/nohz_full)"""


def watch_args(session: Session, request: Request, taken: set[int]) -> tuple[str, ...]:
    """Returns the arguments of detect.sh for the module's detector."""
    # The module's own choice may be a real-time task's CPU, which it must not disturb.
    if taken and not request.cpus:
        free = parse_cpus(session.facts.online_cpus or "0") - taken
        request = replace(request, cpus=str(min(free))) if free else request
    return "watch", request.detector_args(session.facts)


def watch(measurement: Measurement, args: Sequence[str]) -> Iterator[Notice]:
    """Writes the gaps as they come, so that a lost link or machine loses little."""
    request, raw, totals = measurement.request, measurement.raw, measurement.totals
    full, is_passive = threading.Event(), request.passive
    path = raw.path(sampling.SMIS if is_passive else detection.GAPS)
    try:
        with path.open("wb", buffering=0) as file:
            for lines in measurement.lines(args, full):
                file.write(lines)
                if (last := lines.rfind(b"# ")) >= 0:
                    totals |= detection.parse_totals(
                        lines[last : lines.index(b"\n", last)].decode()
                    )
                measurement.progress(_progress(totals) if totals else Progress(0, None))
                if file.tell() > MAX_BYTES:
                    full.set()
    finally:
        if not totals:
            path.unlink(missing_ok=True)
    totals |= measurement.steal()
    yield from measurement.save_during()
    has_spun = totals and not is_passive
    if request.during and has_spun and raw.path(detection.DURING_OUTPUT).stat().st_size:
        measurement.session.say(
            f"The detector kept CPU {totals['cpus']} busy, so any latency or speed that --during "
            "measured there includes the detector's own time. --passive disturbs next to nothing"
        )
    min_ns = detection.MIN_DURATION_SHARE * request.duration_ns
    if full.is_set():
        yield Notice(
            "gap-log-full",
            f"The measurement was ended early, at {MAX_BYTES >> 20} MB of records.",
            "Use `smiscope monitor --journal`."
            if is_passive
            else "Raise --threshold, watch fewer CPUs, or use --count-only.",
        )
    elif not measurement.stop.is_set() and _progress(totals).elapsed_ns < min_ns:
        yield Notice(
            "detector-stopped",
            "The detector stopped early: its CPU went offline, the machine was suspended, or "
            "someone stopped it.",
            "Measure again.",
        )


def _progress(totals: dict[str, str]) -> Progress:
    count = None if totals["smi_count"] == detection.UNKNOWN else int(totals["smi_count"])
    return Progress(int(totals["elapsed_ns"]), count, int(totals["smi_max_ns"]) or None)


def sample_args(session: Session, request: Request, taken: set[int]) -> tuple[str, ...]:
    """Returns the arguments of detect.sh for the sampler, which takes the first usable CPU."""
    online = parse_cpus(session.facts.online_cpus or "0")
    asked = asked_cpus(request.cpus or "all", online)
    if not (usable := asked - taken - _cpus(session.facts.isolated_cpus)):
        raise SmiscopeError(
            f"The sampler does not run on CPU {format_cpus(asked)}, which is isolated or which a "
            "real-time task never leaves. SMIs stop every CPU, so name another in --cpus."
        )
    period_ns = request.sample_ns or sampling.DEFAULT_PERIOD_NS
    return (
        "sample",
        *sample_options(session.facts, period_ns, avoid=online - usable),
        f"--duration={request.duration_ns}ns",
        f"--interval={3 if request.duration_ns <= _HOUR_NS else 10}s",
    )


class NoFreeCpu(SmiscopeError):
    """The spinner cannot run on this machine, but counting may still work."""


def spin_args(
    session: Session, request: Request, taken: set[int]
) -> tuple[tuple[str, ...], list[Notice]]:
    """Returns the arguments of detect.sh, and a warning if they leave out a requested CPU."""
    facts, lines = session.facts, session.shell.run(_SURVEY).text.splitlines()
    lists = {name: _cpus(*cpus) for name, *cpus in map(str.split, lines)}
    online = parse_cpus(facts.online_cpus or "0")
    if not (free := online - taken):
        raise NoFreeCpu("Real-time tasks hold every CPU, so the spinner would never run.")
    usable = free & lists.get("allowed", online) or free
    usual = {max(usable - _cpus(facts.isolated_cpus) - lists["tickless"] or usable)}
    asked = asked_cpus(request.cpus, online) if request.cpus else usual
    chosen = asked & free or usual
    args = (
        "spin",
        f"--cpus={format_cpus(chosen)}",
        f"--duration={request.duration_ns}ns",
        f"--threshold={request.min_gap_ns}ns",
        # On one CPU, the reader's time is taken from the spinner, so it wakes less often.
        f"--interval={3 if len(free) == 1 else 1}s",
    )
    if chosen == asked:
        return args, []
    left_out = Notice(
        "cpus-left-out",
        f"Only CPU {format_cpus(chosen)} was watched: a real-time task never leaves CPU "
        f"{format_cpus(asked - free)}, where the spinner would never run.",
        "An SMI that stops every CPU is seen on any of them, so leave that CPU out of --cpus.",
        blocks_pass=True,
    )
    return args, [left_out]


def _cpus(text: str | None = None) -> set[int]:
    return parse_cpus(text) if text else set()

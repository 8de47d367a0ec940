# SPDX-License-Identifier: MIT
"""Measures with a gap detector: the driver's, or the agent's spinner."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from smiscope.detect.request import Progress, Request
from smiscope.detect.streaming import Measurement
from smiscope.session import Session
from smiscope_core.model import Notice
from smiscope_core.model.cpus import parse_cpus
from smiscope_core.model.detection import (
    DURING_OUTPUT,
    GAPS,
    MIN_DURATION_SHARE,
    UNKNOWN,
    parse_totals,
)

MAX_BYTES = 256 << 20
"""About five million gaps."""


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
    full = threading.Event()
    try:
        with raw.path(GAPS).open("wb", buffering=0) as file:
            for lines in measurement.lines(args, full):
                file.write(lines)
                if (last := lines.rfind(b"# ")) >= 0:
                    totals |= parse_totals(lines[last : lines.index(b"\n", last)].decode())
                measurement.progress(_progress(totals) if totals else Progress(0, None))
                if file.tell() > MAX_BYTES:
                    full.set()
    finally:
        if not totals:
            raw.path(GAPS).unlink(missing_ok=True)
    totals |= measurement.steal()
    yield from measurement.save_during()
    if request.during and totals and raw.path(DURING_OUTPUT).stat().st_size:
        measurement.session.say(
            f"The detector kept CPU {totals['cpus']} busy, so any latency or speed that --during "
            "measured there includes the detector's own time. --count-only disturbs nothing"
        )
    if full.is_set():
        yield Notice(
            "gap-log-full",
            f"The measurement was ended early, at {MAX_BYTES >> 20} MB of gaps.",
            "Raise --threshold, watch fewer CPUs, or use --count-only.",
        )
    elif (
        not measurement.stop.is_set()
        and _progress(totals).elapsed_ns < MIN_DURATION_SHARE * request.duration_ns
    ):
        yield Notice(
            "detector-stopped",
            "The detector stopped early: its CPU went offline, the machine was suspended, or "
            "someone stopped it.",
            "Measure again.",
        )


def _progress(totals: dict[str, str]) -> Progress:
    count = None if totals["smi_count"] == UNKNOWN else int(totals["smi_count"])
    return Progress(int(totals["elapsed_ns"]), count, int(totals["smi_max_ns"]) or None)

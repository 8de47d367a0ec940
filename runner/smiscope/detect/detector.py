# SPDX-License-Identifier: MIT
"""Measures with a gap detector: the driver's, or the agent's spinner."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from smiscope.detect.request import Progress, Request
from smiscope.detect.streaming import Handshake, detect_script, save_during, steal_of, stream_lines
from smiscope.session import Session
from smiscope.session.realtime import taken_cpus
from smiscope_core.model import Notice
from smiscope_core.model.cpus import parse_cpus
from smiscope_core.model.detection import (
    DURING_OUTPUT,
    GAPS,
    MIN_DURATION_SHARE,
    UNKNOWN,
    parse_totals,
)
from smiscope_core.raw_files import RawFiles

MAX_BYTES = 256 << 20
"""About five million gaps."""


def by_module(session: Session, request: Request) -> str:
    """Returns the script that prints the gaps."""
    # The module's own choice may be a real-time task's CPU, which it must not disturb.
    if not request.cpus and (taken := taken_cpus(session)):
        free = parse_cpus(session.facts.online_cpus or "0") - taken
        request = replace(request, cpus=str(min(free))) if free else request
    return detect_script(session, request, ("watch", request.detector_args(session.facts)))


def watch(
    session: Session,
    request: Request,
    raw: RawFiles,
    stop: threading.Event,
    progress: Callable[[Progress], None],
    script: str,
    totals: dict[str, str],
    handshake: Handshake | None = None,
) -> Iterator[Notice]:
    """Writes the gaps as they come, so that a lost link or machine loses little.

    It leaves the last line of totals in `totals`, with the steal time.
    """
    full, said = threading.Event(), bytearray()
    try:
        with raw.path(GAPS).open("wb", buffering=0) as file:
            for lines in stream_lines(
                session.shell, script, stop, full, complaints=said, handshake=handshake
            ):
                file.write(lines)
                if (last := lines.rfind(b"# ")) >= 0:
                    totals |= parse_totals(lines[last : lines.index(b"\n", last)].decode())
                progress(_progress(totals) if totals else Progress(0, None))
                if file.tell() > MAX_BYTES:
                    full.set()
    finally:
        if not totals:
            raw.path(GAPS).unlink(missing_ok=True)
    totals |= steal_of(said)
    yield from save_during(session, request, said, raw)
    if request.during and totals and raw.path(DURING_OUTPUT).stat().st_size:
        session.say(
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
        not stop.is_set()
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

# SPDX-License-Identifier: MIT
"""Runs a frame loop with fixed work, like a game, and measures the time at each frame rate."""

import re
from collections.abc import Mapping

from pydantic import Field

from smiscope_core.model import SECOND, US, Metric, Need, Notice, Reading, SmiscopeError, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers.latency import time_metric
from smiscope_workloads.programs import GCC, build_from, positive_field
from smiscope_workloads.shell import between_lines
from smiscope_workloads.sizes import Timed

_TOO_HEAVY = Notice(
    "slow-frames",
    "Most of the time went to frames slower than 60 a second.",
    "If that is so in the baseline too, lower `pixels`: the bins cannot show what SMIs add.",
)


class Frames(Timed):
    default_seconds = (3, 60)

    pixels: int | None = Field(default=None, ge=1_000, le=2**28, strict=True)
    """This sets the work in one frame."""

    def units(self) -> Mapping[str, Unit]:
        return {
            "frame_rate": "op/s",
            "time_below_30fps": "%",
            "time_below_60fps": "%",
            "frame_time_max": "us",
        }

    def needs(self) -> tuple[Need, ...]:
        return (GCC,)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        pixels = self.pixels or self.by_size(site, 320 * 240, 2560 * 1440)
        program = '"$WORK/frames/frames"'
        return Job(
            between_lines(f"{program} {seconds} {pixels}", begin="begin", end="end"),
            expected_s=seconds,
            builds=(build_from("frames", "frames.c", "gcc -O2 -o out/frames frames.c"),),
            warmup=f"{program} 1 {pixels}",
        )

    def parse(self, output: Output) -> Reading:
        text = output.stdout
        shares = time_shares(text)
        below_30, below_60 = (
            sum(share for fps, share in shares.items() if fps < limit) for limit in (30, 60)
        )
        rate = positive_field(text, "frames") * SECOND / positive_field(text, "elapsed_ns")
        metrics = (
            Metric("frame_rate", rate, "op/s", "higher"),
            Metric("time_below_30fps", float(below_30), "%", "lower"),
            Metric("time_below_60fps", float(below_60), "%", "lower"),
            time_metric("frame_time_max", positive_field(text, "longest_ns") / US, "max"),
        )
        return Reading(metrics, (_TOO_HEAVY,) if below_60 > 90 else ())


def time_shares(text: str) -> dict[int, float]:
    """Returns the percentage of the time spent at each frame rate, which is rounded down."""
    rows = re.findall(r"^([0-9]+) [0-9]+ ([0-9]+)\s*$", text, re.MULTILINE)
    time_ns = {int(fps): int(spent_ns) for fps, spent_ns in rows}
    elapsed_ns = positive_field(text, "elapsed_ns")
    if sum(time_ns.values()) != elapsed_ns:
        raise SmiscopeError("The frame times do not add up; the trial's stdout.txt is damaged.")
    return {fps: 100 * spent_ns / elapsed_ns for fps, spent_ns in time_ns.items()}

# SPDX-License-Identifier: MIT
"""Records the pauses that an ordinary process sees, timed and counted without the driver."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from smiscope_core.model import US, Metric, Need, Reading, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.programs import GCC, build_from, positive_field
from smiscope_workloads.sizes import Timed


@dataclass(frozen=True)
class Seen:
    elapsed_ns: int
    lengths_ns: list[int]
    smis: list[int] | None
    """These are the counter's changes in each gap, or None without a counter."""


class Gaps(Timed):
    default_seconds = (2, 10)

    def units(self) -> Mapping[str, Unit]:
        return {"gap_max": "us", "smis_seen": "count"}

    def needs(self) -> tuple[Need, ...]:
        return (GCC,)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        # No narrower window: the shell that marks one would take the CPU, and show as a gap.
        return Job(
            f'"$WORK/gaps/gaps" {seconds}',
            expected_s=seconds,
            reads_msr=True,
            builds=(build_from("gaps", "gaps.c", "gcc -O2 -o out/gaps gaps.c"),),
            warmup="true",
        )

    def parse(self, output: Output) -> Reading:
        seen = read_seen(output.stdout)
        metrics = (
            Metric(
                "gap_max", max(seen.lengths_ns, default=0) / US, "us", "lower", "max", latency=True
            ),
            Metric("smis_seen", None if seen.smis is None else sum(seen.smis), "count"),
        )
        return Reading(metrics)


def read_seen(text: str) -> Seen:
    """Parses what gaps.c printed."""
    elapsed_ns = positive_field(text, "elapsed_ns")
    rows = re.findall(r"^([0-9]+) ([0-9]+|unknown)\s*$", text, re.MULTILINE)
    smis = [int(change) for _, change in rows] if "\ncounter: msr" in text else None
    return Seen(elapsed_ns, [int(length_ns) for length_ns, _ in rows], smis)

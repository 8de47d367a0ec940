# SPDX-License-Identifier: MIT
"""Runs nothing at all, for probes that watch a machine at rest."""

from collections.abc import Mapping

from smiscope_core.model import Metric, Reading, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.sizes import Timed


class Idle(Timed):
    def units(self) -> Mapping[str, Unit]:
        return {"elapsed": "s"}

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        return Job(f"sleep {seconds}", expected_s=seconds, warmup="true")

    def parse(self, output: Output) -> Reading:
        return Reading((Metric("elapsed", output.elapsed_s, "s"),))

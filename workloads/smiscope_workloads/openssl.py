# SPDX-License-Identifier: MIT
"""Measures SHA-512 throughput, which as pure computation loses exactly the time in SMM."""

from collections.abc import Mapping

from pydantic import Field

from smiscope_core.model import Metric, Need, Reading, SmiscopeError, Unit
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers import openssl
from smiscope_workloads.shell import between_lines
from smiscope_workloads.sizes import Timed


class Openssl(Timed):
    default_seconds = (2, 10)

    block_bytes: int = Field(default=16_384, ge=16, le=2**24, strict=True)

    def units(self) -> Mapping[str, Unit]:
        return {"throughput": "B/s"}

    def needs(self) -> tuple[Need, ...]:
        return (Need("openssl", debian="openssl", fedora="openssl"),)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        return Job(self._speed(seconds), expected_s=seconds, warmup=self._speed(1))

    def _speed(self, seconds: int) -> str:
        speed = f"openssl speed -elapsed -mr -seconds {seconds} -bytes {self.block_bytes} sha512"
        return between_lines(speed, begin="+DT:*", end="+R:*")

    def parse(self, output: Output) -> Reading:
        # OpenSSL's own figure divides by a clock with 10 ms steps, 0.5% of a short run.
        hashed = sum(run.operations * run.block_bytes for run in openssl.timings(output.stderr))
        if not hashed:
            raise SmiscopeError("openssl speed hashed nothing; see the trial's stderr.txt.")
        throughput = hashed / output.elapsed_s
        return Reading((Metric("throughput", throughput, "B/s", "higher"),))

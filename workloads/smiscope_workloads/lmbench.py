# SPDX-License-Identifier: MIT
"""Measures lmbench's pipe bandwidth, TCP and UDP latency, and process creation."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from smiscope_core.model import Metric, Need, Reading, Unit
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers import lmbench
from smiscope_workloads.servers import IPROUTE
from smiscope_workloads.shell import steps
from smiscope_workloads.sizes import Timed

_PROGRAMS = "/usr/lib/lmbench/bin/*"
_UNITS: dict[str, dict[str, Unit]] = {
    "pipe": {"pipe_bandwidth": "B/s"},
    "tcp": {"tcp_latency": "us", "transaction_rate": "op/s"},
    "udp": {"udp_latency": "us", "transaction_rate": "op/s"},
    "fork": {"process_fork_exit": "us"},
    "exec": {"process_fork_execve": "us"},
}


class Lmbench(Timed):
    default_seconds = (2, 10)

    test: Annotated[Literal["pipe", "tcp", "udp", "fork", "exec"], Lower] = "pipe"
    seconds: int | None = Field(default=None, ge=2, le=1_000, strict=True)
    """lmbench times at least 2 s of some tests, and holds microseconds in 32 bits."""

    def units(self) -> Mapping[str, Unit]:
        return _UNITS[self.test]

    def needs(self) -> tuple[Need, ...]:
        return (
            Need(f"{_PROGRAMS}/lat_proc", debian="lmbench", fedora=""),
            Need("unshare", debian="util-linux", fedora="util-linux"),
            IPROUTE,
        )

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        # It makes shorter runs first, to find how many repeats fill the time.
        return Job(self._command(site, seconds * 10**6), 2 * seconds, warmup=self._command(site, 1))

    def _command(self, site: Site, interval_us: int) -> str:
        # By default lmbench reports the median of eleven intervals of a few milliseconds, which
        # hides every rare pause. One long interval gives the mean.
        script = steps(
            f"cd {_PROGRAMS}/",
            f"export ENOUGH={interval_us} TIMING_O=0 LOOP_O=0",
            *self._test(site),
        )
        # Its servers listen on every address at fixed ports and detach. In namespaces of their
        # own, nothing can reach them and they end with the test.
        return f"unshare --net --mount --pid --fork --kill-child sh -c {shlex.quote(script)}"

    def _test(self, site: Site) -> tuple[str, ...]:
        if self.test == "pipe":
            return (f"./bw_pipe -N 1 -M {self.by_size(site, '1m', '10m')}",)
        if self.test == "fork":
            return ("./lat_proc -N 1 fork",)
        if self.test == "exec":
            # Without its `hello`, lat_proc times a failing exec. Builds differ on the place.
            return (
                "mount -t tmpfs none /tmp && mount -t tmpfs none /var/tmp",
                "mkdir -p /var/tmp/lmbench && cp hello /var/tmp/lmbench/ && cp hello /tmp/",
                "./lat_proc -N 1 exec",
            )
        return (
            "ip link set lo up",
            f"./lat_{self.test} -s",
            f"until ss -Hln --{self.test} | grep -q .; do sleep 0.1; done",
            f"./lat_{self.test} -N 1 127.0.0.1",
        )

    def parse(self, output: Output) -> Reading:
        reading = lmbench.parse(output.stderr)
        main = reading.metrics[0]
        if not (main.latency and main.value):
            return reading
        # One round trip follows another, so their mean gives the speed.
        rate = Metric("transaction_rate", 1e6 / main.value, "op/s", "higher")
        return replace(reading, metrics=(*reading.metrics, rate))

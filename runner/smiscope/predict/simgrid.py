# SPDX-License-Identifier: MIT
"""Fetches Debian's SimGrid on first use, and runs it without root from the VM's Debian tree."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from smiscope.targets.files import pack
from smiscope.targets.vm.sandbox import Sandbox, require_host_packages, require_user_namespaces
from smiscope.targets.vm.tree import tree, unpack_packages
from smiscope_core.cache import cached
from smiscope_core.model import SECOND, Say, SmiscopeError, last_lines
from smiscope_core.model.cluster_job import ClusterJob

_LIBRARIES = "/simgrid/usr/lib/x86_64-linux-gnu"
# As smpicc and smpirun would, whose paths are fixed to /usr.
_BUILD = f"""gcc -O2 -fPIC -shared -I/simgrid/usr/include -I/simgrid/usr/include/smpi \
    -o /job/job /source/job.c -L{_LIBRARIES} -lsimgrid -lm"""
_SETTINGS = (
    "smpi/privatization:no",
    "smpi/simulate-computation:no",
    "smpi/host-speed:1Gf",
    "smpi/wtime:0",
    "smpi/async-small-thresh:65536",
    "network/model:CM02",
    "precision/timing:1e-10",
    "contexts/stack-size:256",
)
_PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
<cluster id="fleet" prefix="n" suffix="" radical="0-{last}"
  speed="1Gf" bw="{rate}bps" lat="{hop}s"/>
</platform>
"""
_TIMEOUT_S = 1800


class SimGridUnavailable(SmiscopeError):
    """This machine cannot fetch or run SimGrid, as when it is not Debian or has no network."""


@dataclass(frozen=True)
class SimGrid:
    sandbox: Sandbox

    @classmethod
    def fetched(cls, say: Say) -> Self:
        try:
            require_host_packages(say)
            require_user_namespaces()
            return cls._fetch(say)
        except SmiscopeError as error:
            raise SimGridUnavailable(
                f"SimGrid runs from the VM's Debian tree, which is not usable here. {error}\n"
                "--model closed-form does without it."
            ) from None

    @classmethod
    def _fetch(cls, say: Say) -> Self:
        root, source = tree(say), Path(__file__).with_name("job.c")

        parts = {"/simgrid": unpack_packages("libsimgrid-dev", say, leave_out="libboost*-dev")}

        def build(entry: Path) -> None:
            sandbox = Sandbox("simgrid", root, parts | {"/source/job.c": source}, {"/job": entry})
            sandbox.step("Building the simulated job", _BUILD)

        inputs = (parts["/simgrid"].name, _BUILD, source.read_bytes())
        job = cached("vm/simgrid-job", inputs, build, say)
        return cls(Sandbox("simgrid", root, parts | {"/job": job}))

    def run(
        self, job: ClusterJob, nodes: int, fleet: bytes, warmup_s: float, timed_s: float
    ) -> tuple[float, list[float]]:
        """Returns a step's time without pauses, and each draw's speed. job.c describes `fleet`."""
        hop = f"{job.latency_ns / SECOND / 2:.12f}"
        files = {
            "platform.xml": _PLATFORM.format(last=nodes - 1, rate=job.bandwidth, hop=hop).encode(),
            "hosts": "".join(f"n{node}\n" for node in range(nodes)).encode(),
            "fleet": fleet,
        }
        settings = (*_SETTINGS, *job.algorithms, f"smpi/np:{nodes}", "smpi/hostfile:hosts")
        numbers = (job.step_ns / SECOND, job.message_bytes, int(job.blocking), warmup_s, timed_s)
        command = [
            *(f"{_LIBRARIES}/simgrid/smpimain", "/job/job", "--log=root.thres:warning"),
            *(f"--cfg={setting}" for setting in settings),
            *("platform.xml", job.test, *map(str, numbers), "fleet"),
        ]
        script = f"tar -x -m -f - && LD_LIBRARY_PATH={_LIBRARIES} exec {shlex.join(command)}"
        done = self.sandbox.run(script, pack(files), check=False, timeout_s=_TIMEOUT_S)
        if done.status or not done.text.startswith("unpaused "):
            raise SmiscopeError(
                f"SimGrid failed on {nodes:,} nodes:\n{last_lines(done.stderr)}\n"
                "--model closed-form does without it."
            )
        unpaused_s, *speeds = (float(line.split()[1]) for line in done.text.splitlines())
        return unpaused_s, speeds

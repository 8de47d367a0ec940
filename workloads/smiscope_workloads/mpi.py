# SPDX-License-Identifier: MIT
"""Repeats one MPI operation on the target and all its peers. Each waits for the slowest."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from smiscope_core.model import SECOND, US, Metric, Need, Reading, Unit
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers.latency import time_metric
from smiscope_workloads.programs import GCC, build_from, positive_field
from smiscope_workloads.servers import IPROUTE
from smiscope_workloads.shell import between_lines
from smiscope_workloads.sizes import Bytes, Timed

# mpirun listens on every address but loopback's. On one machine, it is given no other.
_NO_NETWORK = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


class Mpi(Timed):
    uses_peers = True

    test: Annotated[Literal["ring", "barrier", "allreduce", "alltoall"], Lower] = "allreduce"
    ranks: int | None = Field(default=None, ge=1, le=4_096, strict=True)
    """Each machine runs so many ranks. The default is one, or two if there are no peers."""
    message_bytes: Bytes = 8
    options: tuple[str, ...] = ()
    """These are more arguments for mpirun."""

    def units(self) -> Mapping[str, Unit]:
        return {"rate": "op/s", "latency_max": "us"}

    def needs(self) -> tuple[Need, ...]:
        return (
            Need("mpirun", debian="openmpi-bin", fedora="openmpi"),
            Need("mpicc", debian="libopenmpi-dev", fedora="openmpi-devel"),
            GCC,
            IPROUTE,
        )

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        launch_s = self.by_size(site, 5, 2)
        return Job(
            self._launch(site, seconds),
            expected_s=seconds + launch_s,
            builds=(build_from("mpi", "mpi.c", "mpicc -O2 -o out/mpi mpi.c"),),
            warmup=self._launch(site, 0),
            warmup_s=launch_s,
        )

    def _launch(self, site: Site, seconds: int) -> str:
        each = self.ranks or (1 if site.peers else 2)
        # Open MPI 5.0 finds no slots on its own machine if that is named by its address.
        hosts = ("localhost", *site.peers)
        arguments = (
            *("--allow-run-as-root", "--wdir", "/"),
            *("--host", ",".join(f"{host}:{each}" for host in hosts)),
            *("-n", str(each * len(hosts))),
            *self.options,
        )
        settings = " ".join(
            f"{prefix}_MCA_{key}={shlex.quote(value)}"
            for key, value in _parameters(site, each).items()
            # Open MPI 5 has a separate launcher, which reads the second prefix.
            for prefix in ("OMPI", "PRTE")
        )
        program = f'"$WORK/mpi/mpi" {self.test} {seconds} {self.message_bytes}'
        # Called by its full path, mpirun finds its daemon on peers that keep it off the PATH.
        mpirun = f'{"" if site.peers else shlex.join(_NO_NETWORK)} "$(command -v mpirun)"'
        launch = f"{settings} {mpirun} {shlex.join(arguments)} {program} </dev/null"
        return between_lines(launch, begin="begin", end="end")

    def parse(self, output: Output) -> Reading:
        text = output.stdout
        rate = positive_field(text, "operations") * SECOND / positive_field(text, "elapsed_ns")
        longest = time_metric("latency_max", positive_field(text, "longest_ns") / US, "max")
        return Reading((Metric("rate", rate, "op/s", "higher"), replace(longest, closed_loop=True)))


def _parameters(site: Site, ranks_each: int) -> dict[str, str]:
    """Returns Open MPI's settings. They go in the environment, so `options` can override them."""
    parameters: dict[str, str] = {}
    if site.peers:
        # Only the target is known to be able to log in to the peers.
        parameters |= {"plm_rsh_no_tree_spawn": "1", "plm_ssh_no_tree_spawn": "1"}
    if site.peers and site.small:
        # Emulated machines all have one more address, the same on each, which leads nowhere.
        network = f"{site.address.rpartition('.')[0]}.0/24"
        parameters |= {"btl_tcp_if_include": network, "oob_tcp_if_include": network}
    if site.small:
        # Spares the emulator the search for fabrics that it does not have.
        parameters |= {"pml": "ob1", "btl": "self,vader,tcp"}
    if ranks_each > (site.facts.cpus or 1):
        # Ranks that share a CPU must not spin while they wait.
        parameters |= {"mpi_yield_when_idle": "1", "hwloc_base_binding_policy": "none"}
        parameters |= {"hwloc_default_binding_policy": "none"}
    return parameters

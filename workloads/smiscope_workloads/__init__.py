# SPDX-License-Identifier: MIT
"""`WORKLOADS` lists the benchmarks by their names in plans."""

from smiscope_workloads.audio import Audio
from smiscope_workloads.base import Workload
from smiscope_workloads.command import Command
from smiscope_workloads.compile import Compile
from smiscope_workloads.compute import Compute
from smiscope_workloads.control import Control
from smiscope_workloads.cyclictest import Cyclictest
from smiscope_workloads.fio import Fio
from smiscope_workloads.frames import Frames
from smiscope_workloads.gaps import Gaps
from smiscope_workloads.http import Http
from smiscope_workloads.idle import Idle
from smiscope_workloads.lmbench import Lmbench
from smiscope_workloads.mpi import Mpi
from smiscope_workloads.netperf import Netperf
from smiscope_workloads.openssl import Openssl

WORKLOADS: dict[str, type[Workload]] = {
    "audio": Audio,
    "command": Command,
    "compile": Compile,
    "compute": Compute,
    "control": Control,
    "cyclictest": Cyclictest,
    "fio": Fio,
    "frames": Frames,
    "gaps": Gaps,
    "http": Http,
    "idle": Idle,
    "lmbench": Lmbench,
    "mpi": Mpi,
    "netperf": Netperf,
    "openssl": Openssl,
}

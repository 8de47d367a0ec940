# SPDX-License-Identifier: MIT
"""One parser for each tool's output, shared by `run` and `import`."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from smiscope_core.model import PauseTrace, Reading
from smiscope_workloads.parsers import (
    bits,
    cyclictest,
    dmesg,
    fio,
    hwlat,
    lmbench,
    nbench,
    netgauge,
    netperf,
    openssl,
    oslat,
    pauses,
    perf,
    rdmsr,
    rtai,
    rteval,
    rtla,
    sysjitter,
    turbostat,
    xenomai,
)
from smiscope_workloads.parsers.latency import Log


@dataclass(frozen=True)
class Parser:
    tool: str
    """Its module's name, and the workload's in an imported run."""
    signature: re.Pattern[str]
    """What only this tool prints."""
    parse: Callable[[str], Reading]
    """Raises SmiscopeError if the text holds no whole result."""
    read_latencies: Callable[[str], Log] | None = None
    """With it, the report draws the log's latencies."""
    read_traces: Callable[[str, str], list[PauseTrace]] | None = None
    """Given the text and its name, it returns the pauses that `predict` and a replay play."""
    title: str = ""
    """What the help calls it, if that is not `tool`."""
    measure: str = ""
    """The analysis's measure that reads it, if it has one of its own."""

    @property
    def origin(self) -> str:
        """Its metrics' `origin` in an imported run."""
        return self.measure or ("latency" if self.read_latencies else "imported")


PARSERS = (
    Parser("turbostat", turbostat.SIGNATURE, turbostat.parse, measure="power"),
    Parser("perf", perf.SIGNATURE, perf.parse, title="perf stat"),
    Parser("rteval", rteval.SIGNATURE, rteval.parse, rteval.read),
    Parser("cyclictest", cyclictest.SIGNATURE, cyclictest.parse, cyclictest.read),
    Parser("pauses", pauses.SIGNATURE, pauses.parse, pauses.read, pauses.traces, "pauses.csv"),
    Parser("hwlat", hwlat.SIGNATURE, hwlat.parse, hwlat.read, hwlat.traces, "hwlatdetect"),
    Parser("rtla", rtla.SIGNATURE, rtla.parse, rtla.read),
    Parser("oslat", oslat.SIGNATURE, oslat.parse, oslat.read),
    Parser("xenomai", xenomai.SIGNATURE, xenomai.parse, xenomai.read),
    Parser("bits", bits.SIGNATURE, bits.parse, bits.read),
    Parser("rtai", rtai.SIGNATURE, rtai.parse, rtai.read),
    Parser("sysjitter", sysjitter.SIGNATURE, sysjitter.parse, sysjitter.read, sysjitter.traces),
    Parser("netgauge", netgauge.SIGNATURE, netgauge.parse, netgauge.read, netgauge.traces),
    Parser("netperf", netperf.SIGNATURE, netperf.parse),
    Parser("nbench", nbench.SIGNATURE, nbench.parse),
    Parser("openssl", openssl.SIGNATURE, openssl.parse, title="openssl speed"),
    Parser("fio", fio.SIGNATURE, fio.parse),
    Parser("lmbench", lmbench.SIGNATURE, lmbench.parse),
    Parser("dmesg", dmesg.SIGNATURE, dmesg.parse, dmesg.read, dmesg.traces),
    Parser("rdmsr", rdmsr.SIGNATURE, rdmsr.parse, title="rdmsr 0x34"),
)
"""Of two tools in one file, the earlier here gives the file its name."""

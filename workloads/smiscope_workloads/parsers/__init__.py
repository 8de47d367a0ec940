# SPDX-License-Identifier: MIT
"""Each tool's output has one parser, which `run` and `import` share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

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
    """This is its module's name, and the workload's label in an imported run."""
    signature: re.Pattern[str]
    """This matches what only this tool prints."""
    parse: Callable[[str], Reading]
    """Raises SmiscopeError if the text holds no whole result."""
    read_latencies: Callable[[str], Log] | None = None
    """If this is set, the report draws the log's latencies."""
    read_traces: Callable[[str, str], list[PauseTrace]] | None = None
    """Given the text and its name, this returns the pauses that `predict` and a replay play."""
    title: str = ""
    """This is what the help calls it, if that is not `tool`."""
    measure: str = ""
    """This is the analysis's measure that reads it, if it has one of its own."""

    @property
    def origin(self) -> str:
        """Returns its metrics' `origin` in an imported run."""
        return self.measure or ("latency" if self.read_latencies else "imported")


def latency_parser(
    tool: str, module: ModuleType, title: str = "", *, lists_pauses: bool = False
) -> Parser:
    """Returns the parser of a module with `SIGNATURE` and `read`, and perhaps its own `traces`."""
    read = module.read
    listed = (lambda text, name: read(text).traces(name)) if lists_pauses else None
    traces = getattr(module, "traces", listed)
    return Parser(tool, module.SIGNATURE, lambda text: read(text).reading(), read, traces, title)


PARSERS = (
    Parser("turbostat", turbostat.SIGNATURE, turbostat.parse, measure="power"),
    Parser("perf", perf.SIGNATURE, perf.parse, title="perf stat"),
    latency_parser("rteval", rteval),
    latency_parser("cyclictest", cyclictest),
    latency_parser("pauses", pauses, "pauses.csv"),
    latency_parser("hwlat", hwlat, "hwlatdetect"),
    latency_parser("rtla", rtla),
    latency_parser("oslat", oslat),
    latency_parser("xenomai", xenomai),
    latency_parser("bits", bits),
    latency_parser("rtai", rtai),
    latency_parser("sysjitter", sysjitter, lists_pauses=True),
    latency_parser("netgauge", netgauge, lists_pauses=True),
    Parser("netperf", netperf.SIGNATURE, netperf.parse),
    Parser("nbench", nbench.SIGNATURE, nbench.parse),
    Parser("openssl", openssl.SIGNATURE, openssl.parse, title="openssl speed"),
    Parser("fio", fio.SIGNATURE, fio.parse),
    Parser("lmbench", lmbench.SIGNATURE, lmbench.parse),
    latency_parser("dmesg", dmesg, lists_pauses=True),
    Parser("rdmsr", rdmsr.SIGNATURE, rdmsr.parse, title="rdmsr 0x34"),
)
"""If a file holds two tools' output, the one that is earlier here names it."""

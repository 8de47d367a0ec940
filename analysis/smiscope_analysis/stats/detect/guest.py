# SPDX-License-Identifier: MIT
"""This module finds a guest's steal time, and how its gaps met the host's SMIs."""

from collections.abc import Mapping
from dataclasses import dataclass

from smiscope_analysis.readers.detect.gap_log import GapLog
from smiscope_core.model import MS, US
from smiscope_core.model.cpus import parse_cpus
from smiscope_core.model.detection import parse_totals

_TICK_MS = 10
"""/proc/stat counts in ticks of this length."""
_MIN_TO_TELL_MS = 10 * _TICK_MS


@dataclass(frozen=True)
class HostFigures:
    """These are the keys of `host` in `detect --json`."""

    name: str
    counted: bool
    """This is set if the host has an SMI counter. If not, only the SMIs it raised are known."""
    timed: int
    in_gaps: int
    """The guest has a gap for this many of `timed`."""
    gap_max_us: float | None
    clock_error_us: float
    smm_ms: float
    elsewhere: bool
    """This is set if the guest lacks the host's long pauses, and so probably runs on another."""
    billed_to_steal: bool | None


def steal_ms(method: Mapping[str, str], watch: GapLog) -> float | None:
    """Returns the mean over the watched CPUs, or None if the hypervisor has always left it 0."""
    begin, end = (parse_totals(method.get(key, "")) for key in ("steal_begin", "steal_end"))
    cpus = [cpu for cpu in map(str, parse_cpus(watch.cpus)) if cpu in begin and cpu in end]
    if not cpus or not any(map(int, end.values())):
        return None
    return _TICK_MS * sum(int(end[cpu]) - int(begin[cpu]) for cpu in cpus) / len(cpus)


def host_figures(name: str, watch: GapLog, stolen_ms: float | None) -> HostFigures | None:
    if (matching := watch.matching) is None:
        return None
    smm_ms = int(watch.column("length_ns").sum(where=watch.is_smi)) / MS
    watched = matching.long * watch.watched_ns / max(watch.elapsed_ns, 1)
    elsewhere = watched >= 1.5 and matching.long_met <= matching.long // 20
    return HostFigures(
        name=name,
        counted=matching.counted,
        timed=matching.timed,
        in_gaps=matching.met,
        gap_max_us=matching.gap_max_ns / US or None,
        clock_error_us=matching.error_ns / US,
        smm_ms=smm_ms,
        elsewhere=elsewhere,
        billed_to_steal=None if elsewhere else _billed(smm_ms, stolen_ms),
    )


def _billed(smm_ms: float, stolen_ms: float | None) -> bool | None:
    """Tells whether SMIs were billed as steal time. That has other sources, so sums must agree."""
    if stolen_ms is None or smm_ms < _MIN_TO_TELL_MS:
        return None
    if stolen_ms < 0.5 * smm_ms:
        return False
    return True if 0.75 * smm_ms <= stolen_ms <= 1.5 * smm_ms else None

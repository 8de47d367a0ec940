# SPDX-License-Identifier: MIT
"""Probes are instruments that record while the workload runs."""

from collections.abc import Callable, Collection

from smiscope.probes import accounting, drift, smis, ticks, turbostat
from smiscope.probes.base import Instrument
from smiscope.session import Session
from smiscope_core.model import Unit
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_workloads.base import Job

PROBES: dict[str, Callable[[Session], Instrument]] = {
    "ticks": ticks.prepare,
    "ticks-ftrace": ticks.prepare_ftrace,
    "turbostat": turbostat.prepare,
    "accounting": accounting.prepare,
    "drift": drift.prepare,
    SMIS_PROBE: smis.prepare,
}
"""The keys are the names in plans. Each function prepares a probe, or raises SmiscopeError."""

_TICK_UNITS: dict[str, Unit] = {
    **{f"tick_gap_{figure}": "us" for figure in ("max", "p50", "p99", "p999")},
    **{f"ticks_{kind}": "count" for kind in ("late", "late_smi", "early", "missed")},
    "jiffies_catchup_max": "count",
}
PROBE_UNITS: dict[str, dict[str, Unit]] = {
    "ticks": _TICK_UNITS,
    "ticks-ftrace": _TICK_UNITS,
    "turbostat": {"pkg_power": "W", "busy": "%", "smis": "op/s"},
    "accounting": {f"cpu_time_{kind}": "s" for kind in ("billed", "by_ticks", "by_tsc", "ran")},
    "drift": {"clock_error": "us"},
    SMIS_PROBE: {"smi_rate": "op/s", "smi_time_lost": "%", "smi_count": "count"},
}
"""These are each probe's metrics on which a plan may set limits."""


def instrument_for(name: str, session: Session, jobs: Collection[Job]) -> Instrument:
    """Only the sampler runs on a CPU of its choice, and so has to know what the jobs measure."""
    return smis.prepare(session, jobs) if name == SMIS_PROBE else PROBES[name](session)

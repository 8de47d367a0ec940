# SPDX-License-Identifier: MIT
"""Probes are instruments that record while the workload runs."""

from collections.abc import Callable

from smiscope.probes import accounting, drift, ticks, turbostat
from smiscope.probes.base import Instrument
from smiscope.session import Session
from smiscope_core.model import Unit

PROBES: dict[str, Callable[[Session], Instrument]] = {
    "ticks": ticks.prepare,
    "ticks-ftrace": ticks.prepare_ftrace,
    "turbostat": turbostat.prepare,
    "accounting": accounting.prepare,
    "drift": drift.prepare,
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
}
"""These are each probe's metrics on which a plan may set limits."""

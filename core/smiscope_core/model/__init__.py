# SPDX-License-Identifier: MIT
"""This module has the plain data that every layer shares."""

from smiscope_core.model.condition import Condition, Role
from smiscope_core.model.errors import MachineLost, Say, SmiscopeError, last_lines
from smiscope_core.model.limit import BITS_LIMIT_NS, Limit
from smiscope_core.model.load import Load, Periodic, Replay
from smiscope_core.model.metrics import (
    Bound,
    Events,
    LateEvents,
    Metric,
    Notice,
    Quantile,
    Reading,
    Samples,
    Statistic,
    Unit,
)
from smiscope_core.model.needs import Build, Need
from smiscope_core.model.records import (
    BASELINE,
    Facts,
    Manifest,
    Platform,
    Result,
    Search,
    Trial,
)
from smiscope_core.model.times import MS, SECOND, US, TimeNs, format_time, parse_time
from smiscope_core.model.trace import PauseTrace, TraceInfo
from smiscope_core.model.verdict import (
    Outcome,
    Verdict,
    judge,
    severity,
    worst_outcome,
    worst_verdict,
)
from smiscope_core.model.window import Window, parse_status

__all__ = [
    "BASELINE",
    "BITS_LIMIT_NS",
    "MS",
    "SECOND",
    "US",
    "Bound",
    "Build",
    "Condition",
    "Events",
    "Facts",
    "LateEvents",
    "Limit",
    "Load",
    "MachineLost",
    "Manifest",
    "Metric",
    "Need",
    "Notice",
    "Outcome",
    "PauseTrace",
    "Periodic",
    "Platform",
    "Quantile",
    "Reading",
    "Replay",
    "Result",
    "Role",
    "Samples",
    "Say",
    "Search",
    "SmiscopeError",
    "Statistic",
    "TimeNs",
    "TraceInfo",
    "Trial",
    "Unit",
    "Verdict",
    "Window",
    "format_time",
    "judge",
    "last_lines",
    "parse_status",
    "parse_time",
    "severity",
    "worst_outcome",
    "worst_verdict",
]

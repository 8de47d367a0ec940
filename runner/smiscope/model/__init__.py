# SPDX-License-Identifier: MIT
"""The plain data that every layer shares."""

from smiscope.model.errors import MachineLost, Say, SmiscopeError, last_lines
from smiscope.model.metrics import Metric, Notice, Reading, Unit
from smiscope.model.needs import Build, Need
from smiscope.model.records import (
    BASELINE,
    Facts,
    Manifest,
    Platform,
    Result,
    Trial,
)
from smiscope.model.settings import Settings
from smiscope.model.times import MS, SECOND, US, TimeNs, format_time, parse_time
from smiscope.model.window import Window, parse_status

__all__ = [
    "BASELINE",
    "MS",
    "SECOND",
    "US",
    "Build",
    "Facts",
    "MachineLost",
    "Manifest",
    "Metric",
    "Need",
    "Notice",
    "Platform",
    "Reading",
    "Result",
    "Say",
    "Settings",
    "SmiscopeError",
    "TimeNs",
    "Trial",
    "Unit",
    "Window",
    "format_time",
    "last_lines",
    "parse_status",
    "parse_time",
]

# SPDX-License-Identifier: MIT
"""The list of detours that Netgauge's selfish noise benchmark writes."""

import re

from smiscope_core.model import SECOND, US, PauseTrace, Reading
from smiscope_workloads.parsers.impossible import checked_log
from smiscope_workloads.parsers.latency import Log, ToolRun, series_of
from smiscope_workloads.parsers.text import cut_short, uncut

SIGNATURE = re.compile(r"Time \[ns\]\s+selfish duration \[ns\]")
_WHOLE = re.compile(r"\.\d\d(?: s)?$")
_ROW = re.compile(r"^[ \t]*(\d+\.\d\d)[ \t]+(\d+\.\d\d)[ \t]*$", re.M)


def parse(text: str) -> Reading:
    """Returns `noise_max` and the like, noise being any detour above the threshold."""
    return read(text).reading()


def traces(text: str, name: str) -> list[PauseTrace]:
    return read(text).traces(name)


def read(text: str) -> Log:
    text, notices = uncut(text, _WHOLE, closes=True)
    tests = []
    for part in SIGNATURE.split(text)[1:]:
        events = tuple((float(r[1]) / SECOND, float(r[2]) / US) for r in _ROW.finditer(part))
        if "Measurement period" not in part:
            notices.append(cut_short("Netgauge's closing lines are missing"))
        tests.append(ToolRun((series_of("noise", "all", [us for _, us in events]),), events=events))
    return checked_log("Netgauge", tests, notices)

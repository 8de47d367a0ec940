# SPDX-License-Identifier: MIT
"""Parses the list of detours that Netgauge's selfish noise benchmark writes."""

import re

from smiscope_core.model import SECOND, US
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import Log, ToolRun, series_of
from smiscope_workloads.parsers.truncation import cut_short, drop_cut_line

SIGNATURE = re.compile(r"Time \[ns\]\s+selfish duration \[ns\]")
_COMPLETE_LINE = re.compile(r"\.\d\d(?: s)?$")
_ROW = re.compile(r"^[ \t]*(\d+\.\d\d)[ \t]+(\d+\.\d\d)[ \t]*$", re.M)


def read(text: str) -> Log:
    """Returns `noise_max` and the like, noise being any detour above the threshold."""
    text, notices = drop_cut_line(text, _COMPLETE_LINE, closes=True)
    runs = []
    for part in SIGNATURE.split(text)[1:]:
        events = tuple((float(r[1]) / SECOND, float(r[2]) / US) for r in _ROW.finditer(part))
        if "Measurement period" not in part:
            notices.append(cut_short("Netgauge's closing lines are missing"))
        runs.append(ToolRun((series_of("noise", "all", [us for _, us in events]),), events=events))
    return validated_log("Netgauge", runs, notices)

# SPDX-License-Identifier: MIT
"""Parses the SMI latency test of BITS, the BIOS Implementation Test Suite."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from smiscope_core.model import Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import (
    HISTOGRAM_INCOMPLETE,
    Log,
    ThreadLatencies,
    ToolRun,
    time_metric,
)
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import cut_short

SIGNATURE = re.compile(
    r"SMI\s+latency\s+(?:test\s+=|<\s+150us)|detected\s+using\s+MSR_SMI_COUNT"
    r"|observed\s+maximum\s+latency\s+=|<\s+t\s+<=\s+\d+[mu]?s\s*;\s+average",
    re.I,
)
_US = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6}
_TIME = r"(\d+[num]?s)\b"
# White space includes line breaks, as mailers wrap these lines.
_BIN = re.compile(
    rf"<\s+t\s+(?:<=\s+{_TIME}\s*)?;\s+average\s*=\s*{_TIME};\s+count\s*=\s*(\d+)\s", re.I
)
_LONGEST = re.compile(rf"observed\s+maximum\s+latency\s*=\s*{_TIME}", re.I)
_SMIS = re.compile(r"(?<!\S)(-?\d+)\s+SMI\s+detected", re.I)
_EDGE = re.compile(rf"(?=Starting\s+test\.)|{_LONGEST.pattern}", re.I)
_LIMIT_US = 150


@dataclass(frozen=True)
class _Bin:
    edge: str
    """This is the bin's upper edge as printed. It is empty for the last bin, which has none."""
    mean_us: float
    count: int


def read(text: str) -> Log:
    """Reads `latency_max` and the like. A latency is the time between two readings of the TSC."""
    text = strip_markup(text)
    notices: list[Notice] = []
    runs = [run for part in _split_runs(text) if (run := _parse_run(part, notices))]
    if len(runs) < len(re.findall(r"OS\s+timeouts", text)) or not runs:
        notices.append(
            Notice(
                "figure-missing",
                "A test has its verdict but no figures; BITS prints them only for a failure.",
                "Raise the level of detail in its test menu, and run it again.",
            )
        )
    return validated_log("BITS", runs, notices)


def _split_runs(text: str) -> Iterator[str]:
    start = 0
    for edge in _EDGE.finditer(text):
        yield text[start : edge.end()]
        start = edge.end()
    yield text[start:]


def _us(time: str) -> float:
    digits = time.lower().rstrip("nums")
    return int(digits) * _US[time[len(digits) :].lower()]


def _parse_run(text: str, notices: list[Notice]) -> ToolRun | None:
    bins = [_Bin(edge.lower(), _us(mean), int(n)) for edge, mean, n in _BIN.findall(text)]
    longest, counted = _LONGEST.search(text), _SMIS.search(text)
    if not bins and not longest:
        return None
    maximum = _us(longest[1]) if longest else None
    smi_count = int(counted[1]) if counted and 0 <= int(counted[1]) < 2**31 - 1 else None
    if counted and smi_count is None:
        notices.append(
            Notice(
                "smi-count-invalid", "The SMI count is negative or wrapped, and counts as unknown."
            )
        )
    if smi_count == 0 and (maximum or 0) > _LIMIT_US:
        notices.append(
            Notice(
                "gaps-without-smi",
                f"The maximum is over BITS's limit of {_LIMIT_US} us, but it counted no SMI.",
                "Look for another cause, such as a hypervisor or an emulator.",
            )
        )
    series = ThreadLatencies("latency", "all", max_us=maximum)
    if maximum is None:
        notices.append(cut_short("the line with the maximum is missing"))
    elif _is_complete(bins, maximum, text):
        histogram: Counter[float] = Counter()
        for one in bins:
            histogram[min(_us(one.edge), maximum) if one.edge else maximum] += one.count
        samples = histogram.total()
        mean = sum(one.mean_us * one.count for one in bins) / samples
        series = ThreadLatencies(
            "latency", "all", samples, None, mean, maximum, histogram, 0, maximum
        )
    elif bins:
        notices.append(HISTOGRAM_INCOMPLETE)
    extras = []
    for one in bins:
        name = f"up_to_{one.edge}" if one.edge else "longer"
        extras.append(Metric(f"samples_{name}", one.count, "count"))
        extras.append(time_metric(f"mean_{name}", one.mean_us, "mean", judged=False))
    return ToolRun((series,), tuple(extras), smi_count)


def _is_complete(bins: list[_Bin], max_us: float, text: str) -> bool:
    """Returns whether every bin was read, and the last is the maximum's."""
    if not bins or len(bins) != len(re.findall(r"<\s+t\s", text, re.I)) or not bins[-1].count:
        return False
    return (
        not bins[-1].edge or _us(bins[-1].edge) / 10 <= max_us <= _us(bins[-1].edge) or max_us < 1
    )

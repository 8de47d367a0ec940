# SPDX-License-Identifier: MIT
"""Parses rteval's text report, with cyclictest or timerlat as its measurement."""

import re
from collections.abc import Iterator
from dataclasses import replace

from smiscope_core.model import Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import (
    Log,
    ThreadLatencies,
    ToolRun,
    figure_metric,
    series_of,
    time_metric,
)
from smiscope_workloads.parsers.metrics import impossible_figures
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import cut_short, missing_data

SIGNATURE = re.compile(r"rteval\s+\(v\d|Mean\s+Absolute\s+Dev:\s+[\d.]+\s*us", re.I)
_START = re.compile(r"(?=rteval\s+\(v\d|Latency\s+test\s+Started|(?<!\S)System:)", re.I)
_CORE = re.compile(r"CPU\s+core\s+(\d+)\s", re.I)
_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
_STOPPED_AT = re.compile(rf"(?:when\s+stopping\s+was|(?:IRQ|Thread) latency:)\s+{_NUMBER}\s*us")
_HISTOGRAM_SIZE = re.compile(r"Command:\s+cyclictest\s[^:]{0,200}-h\s*(\d+)")
_GAP = re.compile(r"- @(\d+\.\d+)\s+(\d+)us")
_NEAR_THE_END = 0.9


def read(text: str) -> Log:
    """Reads the system's `latency_max`, `_mean`, `_min` and `_p50`, and each core's maximum."""
    text = strip_markup(text)
    notices: list[Notice] = []
    if not text.endswith("\n") and not re.search(r"(?:us|=|[$#>])\s*$", text[-100:]):
        notices.append(cut_short("its last line is not whole"))
    if not re.search(r"Statistics:|hit stop tracing|Run aborted", text, re.I):
        notices.append(cut_short("rteval's report has no statistics"))
    return validated_log(
        "rteval", [_parse_run(part, notices) for part in _measurements(text)], notices
    )


def _measurements(text: str) -> Iterator[str]:
    """Yields each measurement with the lines above it, which hold its command."""
    pending = ""
    for part in _START.split(text):
        if re.search(r"Samples:", pending, re.I) or (
            _STOPPED_AT.search(pending) and "Started" in part
        ):
            yield pending
            pending = ""
        pending += part
    yield pending


def _figure(label: str, text: str) -> float | None:
    found = re.search(rf"(?<!\S){label}:\s+{_NUMBER}\s*us", text, re.I)
    return float(found[1]) if found else None


def _statistics(place: str, text: str) -> ThreadLatencies:
    samples = re.search(r"Samples:\s+(\d+)\s", text, re.I)
    minimum, mean, maximum = (_figure(label, text) for label in ("Min", "Mean", "Max"))
    return ThreadLatencies(
        "latency", place, int(samples[1]) if samples else None, minimum, mean, maximum
    )


def _parse_run(text: str, notices: list[Notice]) -> ToolRun:
    head, *rest = _CORE.split(text)
    cores = [_statistics(f"cpu{n}", part) for n, part in zip(rest[::2], rest[1::2], strict=True)]
    system = _statistics("all", head)
    stops = [float(us) for us in _STOPPED_AT.findall(text)]
    if aborted := re.search(r"Run aborted:[ \t]*(.{0,100})", text):
        cause = aborted[1].strip().rstrip(".")
        notices.append(missing_data(f"rteval's run was aborted: {cause}.", "Run it again."))
    extras: list[Metric] = []
    if system.samples is not None or system.max_us is not None:
        series = [_mark_clipped_max(system, text, notices)]
        extras += _median(system, _figure("Median", head), notices)
        checked = validated_log("rteval", [ToolRun(tuple(cores))], [])
        notices += checked.notices
        extras += [
            time_metric(f"{core.place}_latency_max", core.max_us, "max", judged=False)
            for run in checked.runs
            for core in run.series
        ]
    elif cores:
        series = [_mark_clipped_max(core, text, notices) for core in cores]
        if not re.search(r"={20}", rest[-1]):
            notices.append(cut_short("the figures are those of the listed cores alone"))
    else:
        series = [system] if stops else []
    if any(part.samples and part.max_us is None for part in series):
        notices.append(cut_short("its statistics have no maximum"))
    gaps_us = [float(us) for _, us in _GAP.findall(text)]  # These are hwlatdetect's.
    exceeded = re.search(r"Threshold exceeded (\d+) times", text)
    if gaps_us and exceeded and int(exceeded[1]) == len(gaps_us):
        series.append(series_of("gap", "all", gaps_us))
    return ToolRun(tuple(series), tuple(extras), break_us=max(stops, default=None))


def _mark_clipped_max(part: ThreadLatencies, text: str, notices: list[Notice]) -> ThreadLatencies:
    """Older versions read the maximum from cyclictest's histogram, and lose what overflows it."""
    size = _HISTOGRAM_SIZE.search(text)
    if not size or not _NEAR_THE_END * int(size[1]) <= (part.max_us or 0) < int(size[1]):
        return part
    notices.append(
        missing_data(
            f"The maximum is just below the histogram's end at {size[1]} us. Older versions of "
            "rteval leave out what lies beyond it, so the true maximum may be higher.",
            "Run cyclictest itself, or rteval with more buckets.",
        )
    )
    return replace(part, bounds={"max": "lower"})


def _median(part: ThreadLatencies, us: float | None, notices: list[Notice]) -> Iterator[Metric]:
    if us is None:
        return
    possible = (part.min_us or 0) <= us <= (us if part.max_us is None else part.max_us)
    if not possible:  # Some versions print 0 for an odd number of samples.
        notices.append(impossible_figures([f"the median ({us:g} us)"]))
    yield figure_metric("latency", "p50", us if possible else None)

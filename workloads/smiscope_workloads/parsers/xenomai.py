# SPDX-License-Identifier: MIT
"""Parses Xenomai's `latency`, versions 2 and 3: its rows for each second, histogram and summary."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from smiscope_core.model import Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.metrics import is_wrapped
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import cut_short, missing_data

# RTAI prints the same tags, with whole nanoseconds in other columns.
SIGNATURE = re.compile(
    r"RT[DS]\s*\|\s*-?\d+\.\d{3}\s*\||HS[DS]\s*\|\s*avg|-lat min\|-+lat avg\|"
    r"|RTS\s*\|(?:\s*-?\d+\s*\|){4}\s*\d+:\d\d:",
    re.I,
)
# White space includes line breaks, as mailers wrap these lines.
_BAR = r"\s*\|\s*"
_US = r"(-?\d+\.\d{3})"
_FIGURES = rf"{_US}{_BAR}{_US}{_BAR}{_US}{_BAR}(\d+){_BAR}(?:(\d+){_BAR})?"
_SECOND = re.compile(rf"RTD{_BAR}{_FIGURES}{_US}{_BAR}{_US}", re.I)
_SUMMARY = re.compile(
    rf"(?:RTS{_BAR}|msw\|\s+#?\s*){_FIGURES}(?:(\d+):(\d\d):(\d\d)/)?",  # The second is `-g`'s.
    re.I,
)
_BUCKET = re.compile(rf"HSD{_BAR}avg{_BAR}(\d+)\s*-\s*\d+{_BAR}(\d+)\s", re.I)
_SAMPLES = re.compile(rf"HSS{_BAR}avg{_BAR}(\d+){_BAR}", re.I)
_EDGE = re.compile(r"(?P<end>RTS\s*\|[-\d.|\s]*(?:[\d:]+/[\d:]+)?)|RTT\s*\|\s*00:00:01\b", re.I)
_OPTION = r"latency\s[^\n]{{0,200}}-[a-z]*{}\s*(\d+)"
_NS = r"(-?\d+)"
_IN_NS = re.compile(
    rf"(RT[DS]){_BAR}{_NS}{_BAR}{_NS}{_BAR}{_NS}{_BAR}(\d+){_BAR}(?:{_NS}{_BAR}{_NS}\b(?!\.)|(?=\d+:))"
)
"""This matches the rows of version 2.0."""
_LATMUS = re.compile(r"latmus|warming up on CPU|priority\s+\d+,\s+CPU\d")
"""Xenomai 4's program prints the same rows."""
_MAX_LEAD_US = 100
"""No calibration sets a timer earlier than this."""
_UNTOUCHED_US = 10_000
"""The minimum starts at this value, and the maximum at its negative."""


def read(text: str) -> Log:
    """Reads `latency_max`, `_mean`, `_min`, `overruns`, and from a histogram the quantiles."""
    notices: list[Notice] = []
    text = strip_markup(text)
    text = text if "ovl min" in text else _IN_NS.sub(_in_us, text)  # That heading is RTAI's.
    is_latmus = bool(_LATMUS.search(text))
    runs = [_parse_run(part, is_latmus, notices) for part in _split_runs(text)]
    return validated_log("Xenomai latency", filter(None, runs), notices, -_UNTOUCHED_US + 1)


def _in_us(row: re.Match[str]) -> str:
    tag, *cells = row.groups("")
    times = [ns and f"{int(ns) / 1000:.3f}" for ns in cells]
    return "|".join([tag, *times[:3], cells[3], "|".join(filter(None, times[4:]))])


def _split_runs(text: str) -> Iterator[str]:
    """Yields the runs. One ends with its summary or, if killed, where the clock starts again."""
    start = 0
    for edge in _EDGE.finditer(text):
        if edge["end"] or _SECOND.search(text, start, edge.start()):
            yield text[start : edge.end()]
            start = edge.end()
    yield text[start:]


def _parse_run(text: str, is_latmus: bool, notices: list[Notice]) -> ToolRun | None:
    rows, summary = _SECOND.findall(text), _SUMMARY.search(text)
    if damaged := len(re.findall(r"RTD\s*\|\s*-?\d+\.", text, re.I)) - len(rows):
        notices.append(
            missing_data(f"Rows that are damaged or cut off were left out: {damaged:,}.")
        )
    if summary:
        minimum, mean, maximum = map(float, summary.groups()[:3])
        overruns, switches, *clock = summary.groups()[3:]
    elif rows:
        notices.append(
            cut_short(
                "the summary (RTS) is missing. The extremes are those up to the last row, and the "
                "mean is that of the listed seconds"
            )
        )
        minimum, maximum = min(float(row[5]) for row in rows), max(float(row[6]) for row in rows)
        mean = fmean(float(row[1]) for row in rows)
        overruns, switches, clock = rows[-1][3], rows[-1][4], []
    else:
        if re.search(r"HS[DS]\s*\|", text):
            notices.append(cut_short("a histogram lacks its summary (RTS)"))
        return None
    if -_UNTOUCHED_US < minimum < 0:
        notices.append(_early_notice(minimum, is_latmus))
    if int(switches or 0):
        notices.append(
            Notice(
                "left-real-time-mode",
                "The task left real-time mode, which may explain the longest delays.",
            )
        )
    counted = _SAMPLES.search(text)
    samples = int(counted[1]) if counted else None
    series = ThreadLatencies("latency", "all", samples, minimum, mean, maximum)
    if minimum == _UNTOUCHED_US and maximum > 0:
        series = replace(series, min_us=None)
    extras = [Metric("overruns", int(overruns), "count", "lower")]
    extras += [Metric("mode_switches", int(switches), "count", "lower")] if switches else []
    if clock and clock[0]:
        hours, minutes, seconds = map(int, clock)
        extras.append(Metric("duration", (hours * 60 + minutes) * 60 + seconds, "s"))
    maxima = enumerate(float(row[2]) for row in rows)
    events = tuple((float(at), us) for at, us in maxima if us >= 0 and not is_wrapped(us))
    return ToolRun(
        (_with_histogram(series, minimum, maximum, text, notices),), tuple(extras), None, events
    )


def _early_notice(min_us: float, is_latmus: bool) -> Notice:
    text = f"Some latencies are negative, down to {min_us:g} us, as Xenomai sets its timer early."
    tuner = "`latmus -t`" if is_latmus else "autotune, or /proc/xenomai/latency"
    remedy = f"Calibrate it with {tuner}."
    if min_us > -1:
        remedy = f"So little does no harm; it is calibrated with {tuner}."
    elif min_us < -_MAX_LEAD_US:
        remedy = f"Check the clock, above all in a guest, before you calibrate it with {tuner}."
    return Notice(
        "negative-latencies",
        f"{text} They are kept, and all figures are lower by that lead.",
        remedy,
    )


def _with_histogram(
    series: ThreadLatencies, minimum: float, maximum: float, text: str, notices: list[Notice]
) -> ThreadLatencies:
    """The histogram `avg` has every sample, without its sign.

    It names neither its buckets' width nor its end, so the extremes must bear both out.
    """
    counts = {int(index): int(count) for index, count in _BUCKET.findall(text)}
    if not counts or maximum <= 0:
        return series
    width, size = (re.search(_OPTION.format(letter), text) for letter in "BH")
    width_us = max(int(width[1]), 1) / 1000 if width else 1
    total, top = sum(counts.values()), max(counts)
    beyond = max(maximum, -minimum) / width_us - top
    overflowed = beyond >= 1 and (top + 1 == int(size[1]) if size else (top + 1) % 50 == 0)
    # The warm-up and the last second are in the extremes or the histogram, but not in both.
    fits = (overflowed or -1 <= beyond < 2) and (
        minimum < 0 or abs(minimum / width_us - min(counts)) < 2
    )
    if not fits or series.samples not in (None, total):
        notices.append(
            Notice(
                "histogram-inconsistent",
                "The histogram does not agree with the summary, so there are no quantiles.",
                "Keep all of its rows and, if it ran with -B or -H, the command above them.",
            )
        )
        return series
    overflows = counts.pop(top) if overflowed else 0
    histogram: Counter[float] = Counter()
    for index, count in counts.items():
        histogram[min(round((index + 1) * width_us, 3), maximum)] += count
    return replace(
        series, samples=total, histogram=histogram, overflows=overflows, bucket_width_us=width_us
    )

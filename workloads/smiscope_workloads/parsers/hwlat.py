# SPDX-License-Identifier: MIT
"""Parses hwlatdetect, and the trace of the kernel's hwlat tracer."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from smiscope_core.model import SECOND, US, Metric, Notice, PauseTrace, SmiscopeError
from smiscope_core.model.trace import MAX_PAUSES, TOO_MANY
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import (
    PARTIAL,
    DatedPause,
    Log,
    ThreadLatencies,
    ToolRun,
    Tracer,
)
from smiscope_workloads.parsers.metrics import is_wrapped
from smiscope_workloads.parsers.period import find_period, is_whole_second
from smiscope_workloads.parsers.truncation import cut_short, drop_cut_line, missing_data

SIGNATURE = re.compile(
    r"hwlatdetect:\s+test duration|tracer:\s+hwlat|inner/outer\(us\)|,\s+inner:\s*\d"
    r"|Samples\s+exceeding\s+threshold|Max Latency:\s+Below|^[ \t]*\d{10}\.0\d{9}[ \t]+\d",
    re.M,
)
_COMPLETE_LINE = re.compile(
    r"cpu:\s*\d+\s*$|\.\d{9}(?: (?:nmi-\w+|count):\d+)*\s*$|\]\s*$|us\s*$|\|\s*$|threshold\s*$"
)
_START = re.compile(r"(?=hwlatdetect:\s+test\s+duration|tracer:\s+hwlat)")
# White space includes line breaks, as mailers wrap these lines.
_COUNT = r"(?:,?\s+count:\s*(?P<count>\d+))?"
_SAMPLES = (
    re.compile(rf"inner/outer\(us\):\s*(?P<a>-?\d+)/(?P<b>-?\d+)\s+ts:(?P<time>\d+\.\d+){_COUNT}"),
    re.compile(
        r"ts:\s*(?P<time>\d+\.\d+),\s*inner:\s*(?P<a>-?\d+),\s*outer:\s*(?P<b>-?\d+)"
        rf"(?:,\s*cpu:\s*(?P<cpu>\d+))?{_COUNT}"
    ),
    # The hwlat_detector module that came before the tracer.
    re.compile(r"^[ \t]*(?P<time>\d{9,10}\.\d{9,10})[ \t]+(?P<a>\d+)(?:[ \t]+(?P<b>\d+))?", re.M),
)
_TRACED_CPU = re.compile(r"\[(\d+)\]\s+\S+\s+[\d.]+:\s+#\d+\s+$")
_DEFAULT_WINDOW_US, _DEFAULT_WIDTH_US, _DEFAULT_THRESHOLD_US = 1_000_000, 500_000, 10
_LONG_WINDOW_S = 10.5
_MIN_WINDOWS = 10
_STAMP_ERROR_NS = 2 * US
"""Lengths are cut to whole microseconds, and the stamp is taken a pass of the loop later."""
_OVERSLEEP = 1.04
"""The tracer sleeps in whole ticks, so its windows last a little longer than they are set to."""


@dataclass(frozen=True)
class _Sample:
    unix_ns: int
    gap_us: float | None
    """It is None if the printed length is impossible."""
    cpu: int | None
    count: int | None
    """This counts all of the window's gaps above the threshold."""

    @property
    def time_s(self) -> float:
        return self.unix_ns / SECOND


def read(text: str) -> Log:
    """Reads `gap_max` and the like. A sample is a window's longest gap, if over the threshold."""
    text, notices = drop_cut_line(text, _COMPLETE_LINE)
    runs = [_parse_run(part, notices) for part in _START.split(text)]
    return validated_log("hwlat", filter(None, runs), notices)


def traces(text: str, name: str) -> list[PauseTrace]:
    """Returns each run's gaps over the time that was watched, with the rest of the time cut out."""
    parts = [
        (part, _samples(part)) for part in _START.split(drop_cut_line(text, _COMPLETE_LINE)[0])
    ]
    parts = [(part, timed) for part, some in parts if (timed := [s for s in some if s.gap_us])]
    return [
        _trace(f"{name} (test {number})" if len(parts) > 1 else name, *part)
        for number, part in enumerate(parts, 1)
    ]


def _trace(name: str, text: str, samples: Sequence[_Sample]) -> PauseTrace:
    width_s = _width_us(text) / 1e6
    share = min(width_s / _window_s(text), 1)
    lengths_us = [sample.gap_us or 0 for sample in samples]
    min_us = min(_number("Latency threshold:", text) or _DEFAULT_THRESHOLD_US, *lengths_us)
    unlisted = sum(max((sample.count or 1) - 1, 0) for sample in samples)
    if len(samples) + unlisted > MAX_PAUSES:
        raise SmiscopeError(f"{name} {TOO_MANY}.")
    pauses, origin_s = [], min(sample.time_s for sample in samples)
    for sample, length_us in zip(samples, lengths_us, strict=True):
        start_ns = round((origin_s + (sample.time_s - origin_s) * share) * SECOND)
        count, length_ns = sample.count or 1, round(length_us * US)
        step_ns = max(round(width_s * SECOND) - length_ns, count) // count
        other_ns = min(round(min_us * US), step_ns)
        pauses.append((start_ns, length_ns))
        pauses += [(start_ns + length_ns + n * step_ns, other_ns) for n in range(1, count)]
    message = (
        f"{name} is a hwlat log, which lists only each window's longest gap, so the machine may "
        f"have taken more. Its gaps are played over the {share:.0%} of the time that was watched."
    )
    if unlisted:
        message += f" The {unlisted:,} that it only counts are taken to last {min_us:g} us each."
    # The duration is not that of an excerpt.
    is_whole = len(samples) >= (_recorded(text, []) or 0)
    recorded_ns = round((_duration_s(text, []) or 0) * share * SECOND) if is_whole else None
    notice = missing_data(message, "Record it with `smiscope detect`.")
    return PauseTrace.of(name, pauses, recorded_ns, [notice])


def _number(label: str, text: str) -> int | None:
    found = re.search(label.replace(" ", r"\s+") + r"\s*(\d+)", text, re.I)
    return int(found[1]) if found else None


def _samples(text: str) -> list[_Sample]:
    by_time = {}  # A trace that was read twice repeats its samples.
    for found in (found for pattern in _SAMPLES for found in pattern.finditer(text)):
        fields = found.groupdict()
        seconds, nanoseconds = map(int, found["time"].split("."))
        gaps = int(found["a"]), int(found["b"] or 0)
        traced = _TRACED_CPU.search(text, max(found.start() - 80, 0), found.start())
        cpu, count = fields.get("cpu") or (traced and traced[1]), fields.get("count")
        by_time[found["time"]] = _Sample(
            seconds * SECOND + nanoseconds,
            None if min(gaps) < 0 or is_wrapped(max(gaps)) else float(max(gaps)),
            int(cpu) if cpu else None,
            int(count) if count else None,
        )
    return list(by_time.values())


def _recorded(text: str, notices: list[Notice]) -> int | None:
    """Returns how many samples the tool says that it took."""
    for label in ("Samples recorded:", r"entries-written: \d+/", r"latency: \d+ us, #\d+/"):
        if (recorded := _number(label, text)) is not None:
            return recorded
    if re.search(r"Max\s+Latency:\s+Below", text, re.I):
        return 0
    if text.startswith("hwlatdetect"):
        notices.append(cut_short("hwlatdetect's summary is missing"))
    return _number("exceeding threshold:", text)


def _parse_run(text: str, notices: list[Notice]) -> ToolRun | None:
    samples, recorded = _samples(text), _recorded(text, notices)
    summary_us = _number("Max Latency:", text) or None
    if recorded is None and not samples and not summary_us:
        return None
    events = tuple((s.time_s, s.gap_us) for s in samples if s.gap_us is not None)
    gaps = Counter(gap_us for _, gap_us in events)
    longest = max([*gaps, summary_us or 0]) or None
    listed = len(samples) >= (recorded or 1)
    duration_s = _duration_s(text, notices)
    settings = (
        Metric("gaps_over_threshold", _number("exceeding threshold:", text), "count", "lower"),
        Metric("threshold", _number("Latency threshold:", text), "us"),
        Metric("duration", duration_s, "s"),
    )
    extras = [metric for metric in settings if metric.value is not None]
    if len(events) < len(samples):
        problem = f"{len(samples) - len(events)} of the gaps are negative or wrapped"
        notices.append(
            Notice(
                "lengths-unknown",
                f"{problem}, so their lengths are unknown.",
                "Check the clock source.",
            )
        )
        series = ThreadLatencies("gap", "all", max(len(samples), recorded or 0), histogram=gaps)
    elif listed:
        mean = sum(gap_us for _, gap_us in events) / len(events)
        series = ThreadLatencies("gap", "all", len(events), min(gaps), mean, longest, gaps, 0)
    elif recorded:
        notices.append(
            Notice(
                "gaps-not-listed",
                f"Only {len(events)} of {recorded} samples are listed, so there are no quantiles.",
                "Import the whole output, or hwlatdetect's --report file.",
            )
        )
        series = ThreadLatencies(
            "gap", "all", recorded, max_us=longest, bounds={} if summary_us else {"max": "lower"}
        )
    else:
        series = ThreadLatencies("gap", "all", None if longest else 0, max_us=longest)
    if series.samples == 0 and duration_s is None:
        notices.append(
            Notice(
                "duration-unknown",
                "No gap exceeded the threshold, but the log does not say how long the test ran.",
                "Compare it only with a run of the same length and threshold.",
            )
        )
    if listed and all(sample.count is not None for sample in samples):
        extras.append(Metric("gap_count", sum(sample.count or 0 for sample in samples), "count"))
    extras += _period(samples, text, notices)
    smi_count, tracer = _smi_count(text, notices), _tracer(samples, text)
    dated = tuple(_dated(samples, _width_us(text)))
    return ToolRun(
        (series,), tuple(extras), smi_count, events, thresholded=True, tracer=tracer, dated=dated
    )


def _dated(samples: Sequence[_Sample], width_us: int) -> Iterator[DatedPause]:
    """A kernel that counts a window's gaps stamps the end of the first, and an older one the end
    of the window. So the longest gap's own time is known only if it was counted as the only one.
    """
    for sample in samples:
        if sample.gap_us:
            length_ns = round(sample.gap_us * US)
            start_ns = sample.unix_ns - length_ns
            error_ns = _STAMP_ERROR_NS if sample.count == 1 else width_us * US + length_ns
            yield DatedPause(start_ns, length_ns, start_ns, error_ns, PARTIAL, sample.cpu)


def _width_us(text: str) -> int:
    return _number("Sample width:", text) or _DEFAULT_WIDTH_US


def _duration_s(text: str, notices: list[Notice]) -> int | None:
    duration_s = _number("test duration", text)
    if not (duration_s and re.search(r"^\s*interrupted\s*$", text, re.M)):
        return duration_s
    problem = f"hwlatdetect was stopped before its {duration_s} s were over."
    notices.append(missing_data(problem, "Let it finish."))
    return None


def _window_s(text: str) -> float:
    return (_number("Sample window:", text) or _DEFAULT_WINDOW_US) / 1e6


def _tracer_period(samples: Sequence[_Sample], text: str, period_s: float) -> str | None:
    """Returns `window` or `round` (over the CPUs) if the period is one of the tracer's own."""
    if is_whole_second(period_s, _window_s(text)):
        return None
    steps = [b.cpu - a.cpu for a, b in pairwise(samples) if a.cpu is not None and b.cpu is not None]
    successive = steps.count(1) > len(steps) / 3 and period_s <= _LONG_WINDOW_S
    if successive and not _number("Sample window:", text):
        return "window"  # It was set to that length.
    round_s = _cpu_count(text) * _window_s(text)
    in_step = 0.99 <= period_s / (max(round(period_s / round_s), 1) * round_s) <= _OVERSLEEP
    if _cpu_count(text) == 1 or not in_step or 2 * steps.count(0) < len(steps):
        return None
    return None if find_period([sample.time_s for sample in samples], round_s) else "round"


def _tracer(samples: Sequence[_Sample], text: str) -> Tracer:
    def is_own_beat(times_s: Container[float], period_s: float) -> bool:
        return bool(_tracer_period([s for s in samples if s.time_s in times_s], text, period_s))

    return Tracer(_window_s(text), is_own_beat)


def _period(samples: Sequence[_Sample], text: str, notices: list[Notice]) -> Iterator[Metric]:
    stated_us = _number("Sample window:", text)
    period = find_period([sample.time_s for sample in samples], _window_s(text))
    if not period or (own := _tracer_period(samples, text, period.seconds)) == "window":
        notices += _in_every_window(samples, _window_s(text))
        return
    if own == "round":
        notices.append(
            Notice(
                "tracer-period",
                f"The gaps come {period.seconds:.4g} s apart, as the tracer returns to one CPU on "
                "its round. That is no period of the machine's.",
                "An SMI stops every CPU, so look at what else that CPU waits for.",
            )
        )
        return
    assumed = "" if stated_us else " The tracer's window is taken to be its default, 1 s."
    notices.append(
        Notice(
            "periodic-gaps",
            f"The gaps have a period of {period.seconds:.4g} s: {period.on_beat} of "
            f"{period.spacings} spacings keep that beat.{assumed}",
            "hwlat watches only part of the time, so the cause may run at a fraction of that "
            "period; `smiscope detect` shows whether it is an SMI.",
        )
    )
    yield Metric("gap_period", round(period.seconds, 3), "s")


def _in_every_window(samples: Sequence[_Sample], window_s: float) -> Iterator[Notice]:
    spacings = [b - a for a, b in pairwise(sorted(sample.time_s for sample in samples))]
    next_ones = sum(0.5 < spacing / window_s < 1.5 for spacing in spacings)
    gaps_us = [sample.gap_us for sample in samples if sample.gap_us is not None]
    if gaps_us and next_ones >= max(0.9 * len(spacings), _MIN_WINDOWS):
        yield Notice(
            "gap-in-every-window",
            f"Nearly every window has a gap, of {min(gaps_us):g} to {max(gaps_us):g} us. Their "
            "even spacing is the tracer's own, and the cause comes at least that often.",
            "`smiscope detect` lists every gap, and shows whether it is an SMI.",
        )


def _cpu_count(text: str) -> int:
    """Returns how many CPUs the tracer visits, or 1 if the log does not say."""
    listed = re.search(r"CPU list:[ \t]+([\d,-]+)", text)
    spans = re.findall(r"(\d+)(?:-(\d+))?", listed[1] if listed else "")
    count = sum(int(last or first) - int(first) + 1 for first, last in spans)
    return max(count or _number("#P:", text) or 1, 1)


def _smi_count(text: str, notices: list[Notice]) -> int | None:
    """hwlatdetect's total adds up the CPUs, and is 0 when it could not read the counter."""
    if by_cpu := re.findall(r"(?<!\d)(\d+) SMIs occurr?ed on cpu", text):
        return max(map(int, by_cpu))
    total = _number("SMIs during run:", text)
    if total:
        notices.append(
            Notice(
                "smi-count-summed",
                f"The {total} SMIs are a sum over CPUs, so the machine's count is unknown.",
                "Keep hwlatdetect's lines for each CPU.",
            )
        )
    elif total == 0 and "rdmsr:" in text:
        problem = "hwlatdetect could not read the SMI counter; its 0 means unknown."
        notices.append(Notice("no-smi-counter", problem))
    elif total == 0:
        notices.append(
            Notice(
                "smi-count-ambiguous",
                "hwlatdetect also prints 0 SMIs where it cannot read the counter, as on AMD, so "
                "the count is unknown.",
                "`smiscope doctor` shows whether the machine has one.",
            )
        )
    return None

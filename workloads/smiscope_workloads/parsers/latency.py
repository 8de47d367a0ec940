# SPDX-License-Identifier: MIT
"""The latency tools share these types: latencies by thread or CPU, and their metrics."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

from smiscope_core.model import (
    SECOND,
    US,
    Bound,
    Events,
    Metric,
    Notice,
    PauseTrace,
    Quantile,
    Reading,
    Statistic,
)
from smiscope_workloads.parsers.metrics import build_reading, join_runs

QUANTILES = {"p50": 0.5, "p99": 0.99, "p999": 0.999}
FIGURES = ("p99", "max", "p50", "p999", "mean", "min")
"""These end the names of the metrics that sum up latencies. The main one is first."""
HISTOGRAM_INCOMPLETE = Notice(
    "histogram-incomplete", "Rows of the histogram are missing, so it has no quantiles."
)
_MAX_SKIPPED = 2_000_000
"""Past so many distinct skipped wake-ups of one thread, they are not counted."""
_MIN_SPACINGS = 10
_MIN_INTERVAL_US = 50
"""A log that does not name its interval is taken to have none shorter than this."""


@dataclass(frozen=True)
class ThreadLatencies:
    """These are one thread's or CPU's latencies of one kind. None stands for unknown."""

    kind: str
    """This begins the names of its metrics."""
    place: str
    """This names the thread or CPU, as in `thread0` or `cpu3`."""
    samples: int | None = None
    min_us: float | None = None
    mean_us: float | None = None
    max_us: float | None = None
    histogram: Mapping[float, int] = field(default_factory=dict)
    """Counts by latency in us."""
    overflows: int | None = None
    """So many samples are known only to lie between the histogram's end and the maximum."""
    bucket_width_us: float = 0
    """Wide buckets have this width, and stand at their top so that no quantile is too low."""
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    """These of `min`, `mean` and `max` only bound the true figure."""
    invalid: frozenset[str] = frozenset()
    """The tool printed these of them, but they are impossible."""
    skips: bool = False
    """This tells whether the tool leaves out the wake-ups that fall due while it is late."""
    interval_us: float | None = None
    """This is the time between its wake-ups, by which the skipped ones are counted."""

    @property
    def subject(self) -> str:
        """Returns a text such as `thread latency of cpu3`."""
        kind = self.kind.replace("_", " ").replace("irq", "IRQ")
        return kind if self.place == "all" else f"{kind} of {self.place}"

    def counts(self) -> Counter[float] | None:
        """Counts every wake-up that was due, as far as `hides_wakeups` allows.

        Overflows stand at the maximum, so that no quantile is too low.
        """
        if self.overflows is None or (self.overflows and self.max_us is None):
            return None
        end_us = (self.max_us or 0) + self.bucket_width_us * (self.bounds.get("max") == "lower")
        return Counter(self.histogram) + self.skipped + Counter({end_us: self.overflows})

    @cached_property
    def skipped(self) -> Counter[float]:
        """Returns the latencies that the skipped wake-ups would have had.

        Each was due an interval after the one before, and waited until the same moment.
        """
        found: Counter[float] = Counter()
        step_us = self.interval_us or math.inf
        late = [(us, count) for us, count in self.histogram.items() if count and us > step_us]
        if sum(us for us, _ in late) / step_us <= _MAX_SKIPPED:
            for us, count in late:
                for nth in range(1, math.ceil(us / step_us)):
                    found[round(us - nth * step_us, 3)] += count
        return found

    @property
    def hides_wakeups(self) -> bool:
        """Returns whether the tool may have skipped wake-ups that `counts` lacks."""
        if not self.skips or self.samples == 0:
            return False
        if self.interval_us is None:
            return (self.max_us or math.inf) > _MIN_INTERVAL_US
        is_late = (self.max_us or math.inf) > self.interval_us
        return is_late and (self.overflows != 0 or not self.skipped)


@dataclass(frozen=True)
class Tracer:
    """This is a detector that lists each window's longest gap."""

    window_s: float
    is_own_beat: Callable[[Container[float], float], bool]
    """This tells whether a period of the events at these times comes from how it watches."""


PARTIAL = "partial"
"""This labels the pauses of a log that lists only some of those that the machine took."""


class DatedPause(NamedTuple):
    """This is a pause that has a time of day."""

    start_ns: int
    """It is by the log's steadiest clock, from any origin."""
    length_ns: int
    unix_ns: int
    """This is its start in the time since 1970, to within `error_ns` either way."""
    error_ns: int
    label: str
    cpu: int | None = None


@dataclass(frozen=True)
class ToolRun:
    """This is one run of a tool."""

    series: tuple[ThreadLatencies, ...]
    extras: tuple[Metric, ...] = ()
    smi_count: int | None = None
    events: tuple[tuple[float, float], ...] = ()
    """These are the latencies whose time is known, as seconds from any origin and us."""
    thresholded: bool = False
    """If set, only what exceeds a threshold is a sample, so that having none is a result."""
    break_us: float | None = None
    """This is the latency at which the tool stopped, which its own figures may lack."""
    tracer: Tracer | None = field(default=None, compare=False)
    dated: tuple[DatedPause, ...] = field(default=(), compare=False)

    def extra(self, name: str) -> float | None:
        return next((metric.value for metric in self.extras if metric.name == name), None)

    @property
    def seconds(self) -> float | None:
        """Returns how long the tool ran, if its log tells."""
        spans = [(part.samples or 0) * (part.interval_us or 0) / 1e6 for part in self.series]
        return self.extra("duration") or max(spans, default=0) or None

    def by_kind(self) -> dict[str, list[ThreadLatencies]]:
        kinds: dict[str, list[ThreadLatencies]] = {}
        for series in self.series:
            kinds.setdefault(series.kind, []).append(series)
        return kinds


@dataclass(frozen=True)
class Log:
    """A Log has the runs in one output of a latency tool."""

    tool: str
    runs: tuple[ToolRun, ...]
    notices: tuple[Notice, ...] = ()
    signed: bool = False
    """This tells whether a latency may be negative."""

    def reading(self, *, by_place: bool = True) -> Reading:
        """Returns figures over all threads or CPUs, and with `by_place` the maximum of each."""
        notices = list(self.notices)
        runs = [list(_metrics(run, notices, by_place)) for run in self.runs]
        counts = [run.smi_count for run in self.runs if run.smi_count is not None]
        smi_count = sum(counts) if counts and len(counts) == len(self.runs) else None
        return build_reading(self.tool, join_runs(runs), notices, smi_count, signed=self.signed)

    def traces(self, name: str) -> list[PauseTrace]:
        """Returns a trace of each run, for a tool whose events are pauses and their starts."""
        runs = [run for run in self.runs if run.events]
        return [
            PauseTrace.of(
                f"{name} (test {number})" if len(runs) > 1 else name,
                [(round(at_s * SECOND), round(us * US)) for at_s, us in run.events if us > 0],
                round((run.seconds or 0) * SECOND),
                [replace(n, text=f"{name}: {n.text}") for n in self.notices if n.blocks_pass],
            )
            for number, run in enumerate(runs, 1)
        ]


def series_of(kind: str, place: str, lengths_us: Sequence[float]) -> ThreadLatencies:
    """Sums up latencies that a tool lists one by one."""
    if not lengths_us:
        return ThreadLatencies(kind, place, 0, overflows=0)
    figures = min(lengths_us), math.fsum(lengths_us) / len(lengths_us), max(lengths_us)
    return ThreadLatencies(kind, place, len(lengths_us), *figures, Counter(lengths_us), 0)


def figures(run: ToolRun, series: Sequence[ThreadLatencies]) -> dict[str, Metric]:
    """Returns the known figures of a run's series of one kind, by the end of their names."""
    if run.series[:1] != tuple(series[:1]):  # The extras and the stop are of its first kind.
        run = ToolRun(())
    metrics = _metrics(replace(run, series=tuple(series)), [], by_place=False)
    prefix = f"{series[0].kind}_"
    return {m.name.removeprefix(prefix): m for m in metrics if m.value is not None}


def pooled(series: Sequence[ThreadLatencies]) -> Counter[float] | None:
    """Returns the samples of all threads or CPUs, or None unless all are accounted for."""
    total: Counter[float] = Counter()
    for part in series:
        counts = part.counts()
        if counts is None:
            return None
        total.update(counts)
    return total or None


def quantile(counts: Mapping[float, int], share: float) -> float:
    """Returns the least value that `share` of the samples do not exceed."""
    remaining = math.ceil(round(share * sum(counts.values()), 6))
    for value in sorted(counts):
        remaining -= counts[value]
        if remaining <= 0:
            return value
    raise ValueError("no samples")


def time_metric(
    name: str, us: float | None, statistic: Statistic, *, judged: bool = True
) -> Metric:
    return Metric(name, us, "us", "lower" if judged else None, statistic, latency=True)


def figure_metric(kind: str, figure: str, us: float | None) -> Metric:
    """Returns one of the FIGURES as a metric such as `latency_p99`. No minimum is judged."""
    statistic = Quantile(kind, QUANTILES[figure]) if figure in QUANTILES else figure
    return time_metric(f"{kind}_{figure}", us, cast("Statistic", statistic), judged=figure != "min")


def _metrics(run: ToolRun, notices: list[Notice], by_place: bool) -> Iterator[Metric]:
    for number, (kind, series) in enumerate(run.by_kind().items()):
        counts = pooled(series)
        maximum, *others = _extremes(kind, series, counts)
        yield from [maximum] if number else _with_break(maximum, run, notices)
        yield from others
        if counts:
            yield from _quantiles(kind, series, counts, notices)
        if all(part.samples is not None for part in series):
            count = Metric(f"{kind}_samples", sum(part.samples or 0 for part in series), "count")
            if run.thresholded:
                events = _arrivals(run, count.value or 0)
                count = replace(count, better="lower", counts_events=True, events=events)
            yield count
        if skipped := sum(part.skipped.total() for part in series):
            yield Metric(f"{kind}_skipped", skipped, "count")
    yield from run.extras
    if run.smi_count is not None:
        events = Events.singles(run.smi_count, run.seconds)
        yield Metric("smis", run.smi_count, "count", "lower", events=events)
    for series in run.by_kind().values():
        if by_place and len(series) > 1:
            yield from _by_place(series)


def _arrivals(run: ToolRun, count: float) -> Events:
    """The count of a renewal process varies by the squared relative spread of its spacings."""
    spacings = [b - a for a, b in itertools.pairwise(sorted(time_s for time_s, _ in run.events))]
    if len(run.events) != count or len(spacings) < _MIN_SPACINGS or not sum(spacings):
        return Events.singles(count, run.seconds)
    mean = sum(spacings) / len(spacings)
    spread = sum((spacing / mean - 1) ** 2 for spacing in spacings) / (len(spacings) - 1)
    return Events(count, run.seconds, count * spread + 0.25)


def _with_break(printed: Metric, run: ToolRun, notices: list[Notice]) -> Iterator[Metric]:
    """A tool that stops at a limit may leave the latency that stopped it out of its maximum."""
    invalid = any("max" in part.invalid for part in run.series)
    if invalid or not run.break_us or run.break_us < (printed.value or 0) + 1:
        yield printed
        return
    notices.append(
        Notice(
            "stopped-at-break-value",
            f"The tool stopped at a break value of {run.break_us:g} us, which its own figures "
            "leave out. That counts as the maximum.",
        )
    )
    yield replace(printed, value=run.break_us, bound="lower")
    if printed.value is not None:
        yield replace(printed, name=f"{printed.name}_before_break", better=None)


def _by_place(series: Sequence[ThreadLatencies]) -> Iterator[Metric]:
    for part in series:
        metric = time_metric(f"{part.place}_{part.kind}_max", part.max_us, "max", judged=False)
        yield replace(metric, bound=part.bounds.get("max"))
    # One impossible figure leaves none over all, and must not hide the others.
    invalid = {name for part in series for name in part.invalid}
    for part in series:
        if "mean" in invalid and part.mean_us is not None:
            yield time_metric(f"{part.place}_{part.kind}_mean", part.mean_us, "mean", judged=False)
        if "min" in invalid and part.min_us is not None:
            yield time_metric(f"{part.place}_{part.kind}_min", part.min_us, "min", judged=False)


def _extremes(
    kind: str, series: Sequence[ThreadLatencies], counts: Counter[float] | None
) -> Iterator[Metric]:
    used = [part for part in series if part.samples != 0]
    bounds = {name: bound for part in used for name, bound in part.bounds.items()}
    invalid = {name for part in used for name in part.invalid}
    maxima = [part.max_us for part in used if part.max_us is not None]
    known = len(maxima) == len(used)
    longest = figure_metric(kind, "max", max(maxima, default=None) if known else None)
    yield replace(longest, bound=bounds.get("max"))
    filled = (us - p.bucket_width_us for p in used for us, count in p.histogram.items() if count)
    if not known and (seen := max([*maxima, *filled], default=0)) > 0:
        yield time_metric(f"{kind}_max_at_least", seen, "max", judged=False)
    if used and all(part.mean_us is not None for part in used):
        yield replace(_mean(kind, used, counts), bound=bounds.get("mean"))
    elif "mean" in invalid:
        yield figure_metric(kind, "mean", None)
    if used and all(part.min_us is not None for part in used):
        shortest = figure_metric(kind, "min", min(p.min_us or 0 for p in used))
        yield replace(shortest, bound=bounds.get("min"))
    elif "min" in invalid:
        yield figure_metric(kind, "min", None)


def _mean(kind: str, series: Sequence[ThreadLatencies], counts: Counter[float] | None) -> Metric:
    count = sum((part.samples or 1) + part.skipped.total() for part in series)
    total_us = sum((part.mean_us or 0) * (part.samples or 1) for part in series)
    total_us += sum(us * n for part in series for us, n in part.skipped.items())
    mean_us, error = total_us / count, None
    if counts:
        variance = sum(n * (us - mean_us) ** 2 for us, n in counts.items()) / counts.total()
        # All threads meet the same pauses, so only one thread's samples count as independent.
        error = math.sqrt(variance * len(series) / count)
    return replace(figure_metric(kind, "mean", mean_us), standard_error=error)


def _quantiles(
    kind: str, series: Sequence[ThreadLatencies], counts: Counter[float], notices: list[Notice]
) -> Iterator[Metric]:
    overflows, total = sum(part.overflows or 0 for part in series), counts.total()
    wide = any(part.bucket_width_us for part in series)
    min_overflow = min((p.max_us or 0 for p in series if p.overflows), default=math.inf)
    bounds = []
    for name, share in QUANTILES.items():
        us = quantile(counts, share)
        metric = replace(
            figure_metric(kind, name, us), closed_loop=any(part.hides_wakeups for part in series)
        )
        if us >= min_overflow or round(share * total, 6) > total - overflows:
            bounds.append(metric.name)
        yield replace(metric, bound="upper") if wide or metric.name in bounds else metric
    if wide:
        notices.append(
            Notice(
                "wide-buckets",
                "The histogram's buckets are wide, so each quantile is an upper bound: the top of "
                "its bucket.",
            )
        )
    if overflows:
        yield Metric(f"{kind}_overflows", overflows, "count")
        effect = f", so these are upper bounds: {', '.join(bounds)}" if bounds else ""
        notices.append(
            Notice(
                "histogram-overflow",
                f"{overflows} of {total} samples overflowed the histogram. "
                f"They count as long as the maximum{effect}.",
                "Use a larger histogram to measure them.",
            )
        )

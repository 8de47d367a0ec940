# SPDX-License-Identifier: MIT
"""Parses cyclictest and cyclicdeadline: the summary, histogram, spikes, `-v` lines and JSON."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from smiscope_core.model import Notice
from smiscope_workloads.parsers.cyclictest_layout import join_wrapped_lines, split_side_by_side
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import HISTOGRAM_INCOMPLETE, Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.metrics import is_wrapped
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import (
    cut_short,
    drop_cut_line,
    each_line,
    json_errors,
    json_objects,
    missing_data,
)

SIGNATURE = re.compile(
    r"T:\s*\d+\s+\(\s*\d+\)\s+[PI]:|#\s*Histogram\s*$|(?:Max|Min)\s+Latencies:\s*\d{5}|\"resolution_in_ns\""
    r"|^[ \t]*\d+:[ \t]+\d+:[ \t]*\d+(?:[ \t]+\d+)?[ \t]*$|^[ \t]*000\d{3}(?:[ \t]+\d{6,})+\s*$",
    re.M,
)
_COMPLETE_LINE = re.compile(
    r"(?:Max|SMI):[ \d]{7}\d\s*$|# Thread|number:|(?:#|Latencies:|Overflows:).* 0\d{4}\s*$"
    r"|Break value: \d"  # Only a lower bound, which a cut leaves true.
)
_THREAD = re.compile(r"(?:T:|^(?=.{1,20} [PI]:))\s*(\d+)\s+\(\s*(\d+)\)", re.I)
"""On a refreshing screen, the echo of Ctrl-C can take the place of `T:`."""
_SUMMARY = re.compile(
    rf"{_THREAD.pattern}.*?C:\s*(\d+)\s+Min:\s*(-?\d+)\s+Act:(\s*-?\d+)\s+Avg:(\s*-?\d+)"
    r"\s+Max:(\s*-?\d+)(?:\s+SMI:\s*(\d+))?",
    re.I,
)
_WRAP = re.compile(
    r"(?<=Min:|Act:|Avg:|Max:|SMI:|\d C:)[ \t]*\n(?=\s*-?\d)|\n(?=\s*(?:C|Min|Act|Avg|Max|SMI):)"
)
_VERBOSE = re.compile(r"\s*(\d+):(\s+\d+|\d{8,}):\s*(-?\d+)(?:\s+(\d+))?")
_BUCKET = re.compile(r"\s*(?:\d{6,}|0\d{4})(?:\s+\d+)+")
_FOOTER = re.compile(
    r"(?:#\s*|^\s*(?=[a-z ]+:\s*[-\d]\d{4}|avg latencies))"
    r"(total|min|avg|max|histogram overflows|smis)\b[a-z ]*:([-/.\s\d]+)$",
    re.I,
)
"""Bug trackers take the hash for markup and drop it; the padded numbers then tell."""
_INTERVAL = re.compile(r"\sI:\s*(\d{1,9})\s")
_BREAK = re.compile(r"Break value:\s*(\d+)", re.I)
_SPIKE = re.compile(r"T:\s*(\d+) Spike:\s*(\d+): TS:\s*(\d+)")
_ASKS_FOR_NS = re.compile(r"cyclictest\s.*?(?:--nsecs|(?<!\S)-[mnqrsMRSuvx]*N)")
_PLAUSIBLE_MIN_US = 500


@dataclass
class _Output:
    """This is what one run printed, in its own unit."""

    nanoseconds: bool | None = None
    summaries: dict[int, re.Match[str]] = field(default_factory=dict)
    buckets: dict[int, list[int]] | None = None
    footer: dict[str, list[float]] = field(default_factory=dict)
    spikes: list[tuple[int, int, int]] = field(default_factory=list)
    samples: defaultdict[int, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))
    cycles: dict[int, int] = field(default_factory=dict)
    smis: Counter[int] = field(default_factory=Counter)
    wrapped: int = 0
    """So many `-v` lines have an impossible latency."""
    damaged: set[int] = field(default_factory=set)
    """These are the threads with a summary that cannot be read."""
    break_value: int | None = None

    @property
    def ended(self) -> bool:
        """The histogram is the last thing that a run prints."""
        return self.buckets is not None or bool(self.footer)

    def note_other(self, line: str) -> None:
        if found := _BREAK.search(line):
            self.break_value = int(found[1])
        elif found := re.search(r"T:\s*(\d+)\s+\(", line):
            self.damaged.add(int(found[1]))

    def add_sample(self, thread: int, cycle: int, latency: int, smis: str | None) -> None:
        self.cycles[thread] = cycle
        if latency < 0 or is_wrapped(latency):
            self.wrapped += 1
        else:
            self.samples[thread][latency] += 1
        if smis:
            self.smis[thread] += int(smis)


def read(text: str, *, interval_us: float | None = None) -> Log:
    """Reads the latencies. `interval_us` is given if smiscope ran the tool, and so never in ns."""
    notices: list[Notice] = []
    text = strip_markup(text)
    with json_errors("cyclictest"):
        documents = json_objects(text, "resolution_in_ns", notices)
        runs = [_from_json(document, notices) for document in documents]
    if not runs:
        text, cut = drop_cut_line(_WRAP.sub(" ", text), _COMPLETE_LINE, aligned=True)
        notices += cut
        for output in _outputs(join_wrapped_lines(split_side_by_side(each_line(text)))):
            output.nanoseconds = False if interval_us else output.nanoseconds
            runs.append(_from_text(output, notices, interval_us))
    return validated_log("cyclictest", runs, notices)


def _outputs(lines: Iterable[str]) -> list[_Output]:
    outputs = [_Output()]

    def current(begins: object) -> _Output:
        if begins:
            outputs.append(_Output())
        return outputs[-1]

    for line in lines:
        last = outputs[-1]
        if row := _VERBOSE.fullmatch(line):
            thread, cycle = int(row[1]), int(row[2])
            last = current(last.ended or cycle < last.cycles.get(thread, 0))
            last.add_sample(thread, cycle, int(row[3]), row[4])
        elif _BUCKET.fullmatch(line):
            latency, *counts = map(int, line.split())
            last = current(last.footer or latency in (last.buckets or ()))
            last.buckets = last.buckets or {}
            last.buckets[latency] = counts
        elif row := _SUMMARY.search(line):
            # The screen is refreshed with the same thread ids and rising counts.
            before = last.summaries.get(int(row[1]), row)
            other = int(before[3]) and before[2] != row[2]
            last = current(last.ended or other or int(before[3]) > int(row[3]))
            last.summaries[int(row[1])] = row
        elif row := _SPIKE.search(line):
            current(last.ended).spikes.append((int(row[1]), int(row[2]), int(row[3])))
        elif row := _FOOTER.search(line):
            key = row[1].lower()
            cells = re.findall(r"-?\d+(?:\.\d+)?", row[2])  # Some forks give the mean decimals.
            current(key in last.footer).footer[key] = list(map(float, cells))
        elif _ASKS_FOR_NS.search(line[:1000]):
            current(True).nanoseconds = True
        else:
            last.note_other(line)
    return outputs


def _from_text(output: _Output, notices: list[Notice], interval_us: float | None) -> ToolRun:
    rows = output.summaries.values()
    if output.ended:
        series = list(_histograms(output, notices))
    elif output.samples:
        series = [_sampled(thread, counts) for thread, counts in sorted(output.samples.items())]
    else:
        series = [
            ThreadLatencies(
                "latency", f"thread{row[1]}", int(row[3]), int(row[4]), int(row[6]), int(row[7])
            )
            for row in rows
        ]
        series += _unread_threads(output, notices)
    notices += [
        missing_data(f"A row of thread {n} is damaged and was left out.")
        for n in sorted(output.damaged)
    ]
    # Every thread sees a broadcast SMI, so the machine's count is the largest, not the sum.
    smis = [*map(int, output.footer.get("smis", ())), *(int(row[8]) for row in rows if row[8])]
    smis = smis or list(output.smis.values())
    smi_count = max((count for count in smis if 0 <= count < 2**31 - 1), default=None)
    if any(not 0 <= count < 2**31 - 1 for count in smis):
        notices.append(
            Notice("smi-count-invalid", "A thread's SMI count is wrapped, and was left out.")
        )
    per_us = 1000 if _in_nanoseconds(output, series, notices) else 1
    events = tuple((time_us / 1e6, value / per_us) for _, value, time_us in output.spikes)
    if output.wrapped:
        notices.append(
            missing_data(
                f"{output.wrapped} samples are negative or wrapped, and were left out.",
                "Check the clock source.",
            )
        )
    stated = {f"thread{row[1]}": int(at[1]) for row in rows if (at := _INTERVAL.search(row[0]))}
    scaled = tuple(
        replace(_scaled(part, per_us), interval_us=interval_us or stated.get(part.place) or None)
        for part in series
    )
    break_us = output.break_value and output.break_value / per_us
    return ToolRun(scaled, (), smi_count, events, break_us=break_us)


def _unread_threads(output: _Output, notices: list[Notice]) -> Iterator[ThreadLatencies]:
    """Yields the threads whose rows are damaged, as any of them may hold the maximum."""
    seen = output.summaries.keys() | output.damaged
    if seen and len(seen) <= max(seen):
        notices.append(
            missing_data("Some threads' rows are missing; the figures are the listed ones'.")
        )
    for thread in sorted(output.damaged - output.summaries.keys()):
        yield ThreadLatencies("latency", f"thread{thread}", invalid=frozenset({"min", "mean"}))


def _in_nanoseconds(
    output: _Output, series: Iterable[ThreadLatencies], notices: list[Notice]
) -> bool:
    """cyclictest names no unit, but with `--nsecs` it pads Act and Avg to 8 columns, not 5.

    Early versions, and Xenomai's, pad them to 8 in us too; they also pad the interval.
    """
    if output.nanoseconds is not None:
        return output.nanoseconds
    for row in output.summaries.values():
        widths = {len(cell) for cell in (row[5], row[6]) if cell.startswith(" ")}
        if len(row[7]) >= 8 and widths in ({5}, {8}) and re.search(r" I:\d{1,7} ", row[0]):
            return widths == {8}
    minima = (part.min_us for part in series if part.min_us is not None and part.samples != 0)
    minimum = min(minima, default=0)
    if minimum >= _PLAUSIBLE_MIN_US:
        notices.append(
            Notice(
                "unit-assumed",
                f"The least latency is {minimum:g}, read as us; cyclictest does not name its unit.",
                "If these are ns, put the line `cyclictest --nsecs` above the output.",
            )
        )
    return False


def _histograms(output: _Output, notices: list[Notice]) -> Iterator[ThreadLatencies]:
    buckets, footer = output.buckets or {}, output.footer
    columns = max([*map(len, buckets.values()), *map(len, footer.values())])
    # --histofall adds a column of totals to all but the rows Min and Avg.
    threads = len(footer["min"]) if "avg" in footer and "min" in footer else columns
    if "min" not in footer and len(output.summaries) == columns - 1 > 1:
        threads -= 1
    maxima = max(len(footer.get("max", ())), len(output.summaries))
    if buckets and min(maxima, len(footer.get("histogram overflows", ()))) < threads:
        notices.append(cut_short("the histogram lacks maxima or overflows, so it has no quantiles"))
    elif maxima < threads:
        notices.append(cut_short("the histogram lacks maxima"))
    for thread in range(threads):
        given = {key: row[thread] for key, row in footer.items() if thread < len(row)}
        if "max" not in given and (summary := output.summaries.get(thread)):
            given = {"min": int(summary[4]), "avg": int(summary[6]), "max": int(summary[7])} | given
        histogram: Counter[float] = Counter()
        histogram.update({at: row[thread] for at, row in buckets.items() if thread < len(row)})
        overflows = int(given["histogram overflows"]) if "histogram overflows" in given else None
        counted = (
            int(given.get("total", histogram.total())) if buckets or "total" in given else None
        )
        samples = None if overflows is None or counted is None else counted + overflows
        if overflows is not None and _is_complete(histogram, given):
            overflows -= _add_spikes(histogram, output, thread, overflows)
        elif overflows is not None:
            notices.append(HISTOGRAM_INCOMPLETE)
            overflows, samples = None, samples if "total" in given else None
        figures = given.get("min"), given.get("avg"), given.get("max")
        yield ThreadLatencies(
            "latency", f"thread{thread}", samples, *figures, +histogram, overflows
        )


def _is_complete(histogram: Counter[float], given: Mapping[str, float]) -> bool:
    """Returns whether the rows agree with the footer, as people shorten what they post."""
    if "total" in given:
        return histogram.total() == given["total"]
    if not histogram.total() and given.get("min", 0) > given.get("max", 0):
        return True  # A thread without samples.
    ends = ["min"] if given["histogram overflows"] else ["min", "max"]
    return all(histogram[given[end]] for end in ends if given.get(end, -1) >= 0)


def _add_spikes(histogram: Counter[float], output: _Output, thread: int, overflows: int) -> int:
    """Adds the overflows that `--spike` measured, and returns how many."""
    end = max(+histogram, default=-1)
    spikes = [value for number, value, _ in output.spikes if number == thread and value > end]
    if len(spikes) > overflows:
        return 0
    histogram.update(spikes)
    return len(spikes)


def _sampled(thread: int, counts: Counter[float]) -> ThreadLatencies:
    samples = counts.total()
    mean = sum(value * count for value, count in counts.items()) / samples
    return ThreadLatencies(
        "latency", f"thread{thread}", samples, min(counts), mean, max(counts), counts, 0
    )


def _scaled(series: ThreadLatencies, per_us: int) -> ThreadLatencies:
    return replace(
        series,
        min_us=series.min_us and series.min_us / per_us,
        mean_us=series.mean_us and series.mean_us / per_us,
        max_us=series.max_us and series.max_us / per_us,
        histogram={value / per_us: count for value, count in series.histogram.items()},
        skips=True,
    )


def _from_json(document: Mapping[str, Any], notices: list[Notice]) -> ToolRun:
    threads = dict(document.get("thread", {}))
    for number in range(len(threads), min(int(document.get("num_threads", 0)), len(threads) + 1)):
        threads[str(number)] = {}  # Cut off; its maximum may be the largest.
    per_us = 1000 if document["resolution_in_ns"] else 1
    series = []
    for number, thread in threads.items():
        histogram = {float(at): int(count) for at, count in thread.get("histogram", {}).items()}
        samples = int(thread["cycles"]) if "cycles" in thread else None
        # The file has no field for overflows: they are the cycles that no bucket holds.
        overflows = max(samples - sum(histogram.values()), 0) if histogram and samples else None
        minimum, mean, maximum = (thread.get(key) for key in ("min", "avg", "max"))
        part = ThreadLatencies(
            "latency", f"thread{number}", samples, minimum, mean, maximum, histogram, overflows
        )
        series.append(_scaled(part, per_us))
    if document.get("return_code"):
        notices.append(
            missing_data(
                f"cyclictest ended with status {document['return_code']}.", "Run it again."
            )
        )
    return ToolRun(tuple(series))

# SPDX-License-Identifier: MIT
"""Parses lmbench's own lines, its raw results file, and the tables of `make summary`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from smiscope_core.model import Metric, Notice, Reading, Unit
from smiscope_workloads.parsers.metrics import build_reading, slug
from smiscope_workloads.parsers.truncation import complete_lines, cut_short

SIGNATURE = re.compile(
    r"\[lmbench\d|L M B E N C H|- (?:smaller|bigger) is better|\d (?:micro|nano)seconds\s*$"
    r'|bandwidth: +[\d.]+ [KM]B/sec|^ *[\d.]+ [\d.]+ MB/sec|Memory [a-z/ ]+ bandwidth|^ *"'
    r"(?:mappings|size=\d+k ovr|stride=\d|File system latency|.{1,30}(?:bandwidth|aligned)\s*$)",
    re.M,
)
_UNITS: dict[str, tuple[float, Unit]] = {
    "microseconds": (1, "us"),
    "nanoseconds": (1e-3, "us"),
    "mb/s": (1e6, "B/s"),  # lmbench counts in powers of ten.
    "kb/s": (1e3, "B/s"),
}
_UNIT = "(microseconds|nanoseconds|[MK]B/s)"
_LABELLED = re.compile(
    rf"\s*([A-Za-z].{{0,200}}?):\s+(-?\d+(?:\.\d+)?|-?nan|inf)\s+{_UNIT}(?:ec)?", re.I
)
_POINT = re.compile(r"\s*(\d+(?:\.\d+)?)\s+(-?\d+(?:\.\d+)?)(\s+MB/sec)?", re.I)
_FILES = re.compile(r"\s*(\d+k)\s+\d+\s+(\d+)\s+(\d+)", re.I)
_TABLE = re.compile(rf"\s*(.{{1,60}}?) (?:- times )?in {_UNIT} - \w+ is better", re.I)
_COMPLETE_LINE = re.compile(r"seconds\s*$|/sec\s*$|\]\s*$|directory .*'")
_COMPLETE_POINT = re.compile(rf"{_COMPLETE_LINE.pattern}|\s\d+\.\d\d\s*$")
_TWO_DECIMALS_ABOVE = re.compile(r"(?:\d\.\d\d|bandwidth|aligned)\s*\n.*$")
"""Some curves have two decimals and some three, so only the line above tells a whole point."""


@dataclass(frozen=True)
class _Curve:
    name: str
    unit: str
    step: str = "MB"
    """This is what the first number of a point counts."""


def parse(text: str) -> Reading:
    """Returns metrics named after lmbench's labels, such as `pipe_bandwidth`."""
    whole = _COMPLETE_POINT if _TWO_DECIMALS_ABOVE.search(text[-200:]) else _COMPLETE_LINE
    lines, notices = complete_lines(text, whole)
    metrics = [*_labelled(lines), *_curves(lines), *_summary(lines, notices)]
    if lines and _curve(lines[-1], ""):
        notices.append(cut_short("its last title has no points"))
    elif "[lmbench" in text and not any(line.endswith("]") for line in lines[-5:]):
        notices.append(cut_short("the results file lacks its closing lines"))
    elif "S U M M A R Y" in text and not any("Memory latencies" in line for line in lines):
        notices.append(cut_short("the summary lacks its last table"))
    return build_reading("lmbench", metrics, notices)


def _metric(name: str, number: float, unit_word: str) -> Metric:
    scale, unit = _UNITS[unit_word.lower()]
    metric = Metric(name, number * scale, unit, "lower" if unit == "us" else "higher")
    return replace(metric, latency=True, closed_loop=True) if "latency" in name else metric


def _labelled(lines: Sequence[str]) -> Iterator[Metric]:
    for line in lines:
        if row := _LABELLED.fullmatch(line):
            # Hosts and paths differ between machines that are to be compared.
            label = re.sub(r" (?:using|to) \S+$|^(Pagefaults) on .*", r"\1", row[1])
            label = re.sub(r"^File .* write", "File write", label).replace("'", "")
            yield _metric(slug(label), float(row[2]), row[3])
        elif row := _FILES.fullmatch(line):
            yield Metric(f"file_create_{row[1].lower()}", float(row[2]), "op/s", "higher")
            yield Metric(f"file_delete_{row[1].lower()}", float(row[3]), "op/s", "higher")


def _curve(line: str, heading: str) -> _Curve | None:
    title = " ".join(line.strip().strip('"').lower().split())
    if switch := re.match(r"size=(\d+k) ovr", title):
        return _Curve(f"context_switch_{switch[1]}", "microseconds", "p")
    if stride := re.fullmatch(r"stride=(\d+)", title):
        order = "random" if heading.lower().startswith("random") else "memory"
        return _Curve(f"{order}_load_stride{stride[1]}", "nanoseconds")
    if title == "mappings":
        return _Curve("mmap_latency", "microseconds")
    if name := re.fullmatch(r"([a-z2/ ]+ (?:bandwidth|aligned|unaligned))(?: using \S+)?", title):
        return _Curve(slug(name[1]), "MB/s")
    return None


def _curves(lines: Sequence[str]) -> Iterator[Metric]:
    curve, heading, last_step = None, "", 0.0
    for line in lines:
        point = _POINT.fullmatch(line)
        if not point:
            heading = line.strip() if line.endswith("load latency") else heading
            curve, last_step = _curve(line, heading), 0
            continue
        if point[3] and not curve:
            curve = _Curve("socket_bandwidth", "MB/s")
        # Steps rise. bw_mem prints a bare pair that must not join the curve above it.
        if curve and (float(point[1]) <= last_step or (curve.step == "p" and "." in point[1])):
            curve = curve if point[3] else None
        if curve:
            last_step = float(point[1])
            yield _metric(f"{curve.name}_{point[1]}{curve.step}", float(point[2]), curve.unit)


Span = tuple[int, int]


def _summary(lines: Sequence[str], notices: list[Notice]) -> Iterator[Metric]:
    title: re.Match[str] | None = None
    headings: list[str] = []
    spans: list[Span] = []
    row = 0
    for line in map(str.expandtabs, lines):
        if "is better" in line or "Basic system parameters" in line:
            title, headings, spans, row = _TABLE.match(line), [], [], 0
        elif title is None:
            continue
        elif re.fullmatch(r"\s*-+(?: +-+){2,}", line):
            spans = [dashes.span() for dashes in re.finditer(r"-+", line)]
        elif not spans and (headings or line.split()[0] == "Host"):
            headings.append(line)
        elif spans and line[spans[0][1] : spans[0][1] + 1] == " ":
            names = _column_names(title[1], headings, spans)
            row += 1
            run = f"_run{row}" if row > 1 else ""  # By row, since a row above may have blanks.
            for column, number in _cells(line, headings, spans, notices):
                if names[column] != "mhz":
                    yield _metric(f"{slug(title[1])}_{names[column]}{run}", number, title[2])


def _nearest(word: re.Match[str], spans: Sequence[Span]) -> int:
    """Returns the column that a word overlaps most."""
    overlaps = [min(word.end(), end) - max(word.start(), start) for start, end in spans]
    return overlaps.index(max(overlaps))


def _column_names(title: str, headings: Sequence[str], spans: Sequence[Span]) -> list[str]:
    words: list[list[str]] = [[] for _ in spans]
    for heading in headings:
        for word in re.finditer(r"\S+", heading):
            words[_nearest(word, spans)].append(word[0])
    names = [slug(" ".join(column)) for column in words]
    if title.startswith("File") and len(names) >= 6:  # Two headings there span two columns each.
        names[2:6] = ["0k_create", "0k_delete", "10k_create", "10k_delete"]
    return names


def _cells(
    line: str, headings: Sequence[str], spans: Sequence[Span], notices: list[Notice]
) -> list[tuple[int, float]]:
    """Returns a row's numbers by column. Cells may be blank, so only their place tells."""
    number = re.compile(r"(?<!\S)(\d+\.?\d*)([KM]?)(?!\S)")
    words = list(number.finditer(line.partition("No L")[0], spans[1][1]))
    columns = [_nearest(word, spans) for word in words]
    spaced = any("  " in heading.strip() for heading in headings)
    if spaced and len(words) == len(spans) - 2:
        columns = list(range(2, len(spans)))
    elif not spaced or len(set(columns)) < len(columns) or min(columns, default=2) < 2:
        notices.append(
            Notice(
                "rows-left-out",
                f"The row {line.strip()[:40]!r} is out of line with its columns and was left out.",
                "Keep the summary's spacing, or import lmbench's raw results file.",
            )
        )
        return []
    scales = {"": 1, "K": 1e3, "M": 1e6}
    return [(at, float(word[1]) * scales[word[2]]) for at, word in zip(columns, words, strict=True)]

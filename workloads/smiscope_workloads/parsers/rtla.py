# SPDX-License-Identifier: MIT
"""Parses rtla timerlat, osnoise and hwnoise, as `top` and as `hist`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from smiscope_core.model import Bound, Metric, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import HISTOGRAM_INCOMPLETE, Log, ThreadLatencies, ToolRun
from smiscope_workloads.parsers.metrics import impossible_figures, is_wrapped, slug
from smiscope_workloads.parsers.truncation import complete_lines, cut_short

SIGNATURE = re.compile(
    r"RTLA\s+\w+\s+histogram|\b(?:IRQ|Thr|Usr|CPU)-\d{3}\s|IRQ\s+Timer\s+Latency|CPU\s+Aval"
    r"|CPU\s+COUNT\s+\||hit stop tracing, analyzing"
)
_COMPLETE_LINE = re.compile(r"ALL #.*\|.*[ \d]{9}\d\s*$|\|(?: [ \d-]{8}[\d-]){4}\s*$")
_KINDS = {"thr": "thread_latency", "irq": "irq_latency", "usr": "user_latency", "cpu": "noise"}
_COLUMN = re.compile(r"\b(IRQ|Thr|Usr|CPU)-(\d{3,})\b", re.I)
_DURATION = re.compile(r"\b(\d+)\s+(\d\d):(\d\d):(\d\d)\b")
_UNIT = re.compile(r"(?:Time unit is \w+ \(|time is in |Timer Latency \()([nu]s)\b", re.I)
_TOP_ROW = re.compile(r"\s*(\d+)\s+#(\d+)\s+(.*)")
_CELLS = re.compile(r"[-\d\s|.]+")
_NOISE_WORDS = re.compile(r"(?:\s|%|cpu|aval|max|noise|single|hw|nmi|irq|softirq|thread)+", re.I)
_STOPPED_AT = re.compile(r"^\s*(?:IRQ|Thread) latency:\s+(\d+\.\d+)\s*us", re.M | re.I)
_SHARE = re.compile(
    r"^\s*(IRQ handler delay|Timerlat IRQ duration|Blocking thread|\w+ interference):?\s+"
    r"(?:\(exit from idle\)\s+)?(\d+\.\d+)\s*us",
    re.M,
)
"""This matches a part of the latency that stopped rtla, in its auto-analysis."""
_IRQ_LATENCY = re.compile(r"IRQ latency(?: from idle)?:\s+(\d+\.\d+)\s*us")
_NOISE_COUNTS = ("hw", "nmi", "irq", "softirq", "thread")


@dataclass
class _Table:
    style: str
    heading: str
    per_us: int
    duration_s: int | None
    rows: list[str] = field(default_factory=list)


def read(text: str) -> Log:
    """Reads `thread_latency_...`, `irq_latency_...` and `user_latency_...`, or `noise_...`."""
    lines, notices = complete_lines(text, _COMPLETE_LINE, aligned=True)
    runs = []
    for table in _last_reports(_tables(_join_wrapped_lines(lines)), cleared="\x1bc" in text):
        build = {"hist": _histogram, "timer": _timer_top, "noise": _noise_top}[table.style]
        runs.append(build(table, notices))
    if stops := _STOPPED_AT.findall("\n".join(lines)) if len(runs) < 2 else ():
        # `--aa-only` prints the analysis of the stop without a table.
        run = runs[0] if runs else ToolRun((ThreadLatencies("thread_latency", "all"),))
        run = replace(run, break_us=max(map(float, stops)))
        runs = [_with_analysis(run, "\n".join(lines), notices)]
    return validated_log("rtla", runs, notices)


def _with_analysis(run: ToolRun, text: str, notices: list[Notice]) -> ToolRun:
    """Adds the auto-analysis of the longest stop, as `spike_blocking_thread` and the like."""
    blocks = text.split("hit stop tracing")
    block = max(blocks, key=lambda one: max(map(float, _STOPPED_AT.findall(one)), default=0))
    shares = {name: float(us) for name, us in _SHARE.findall(block)}
    extras = [Metric(f"spike_{slug(name)}", us, "us") for name, us in shares.items()]
    if parts := [f"{name} {us:g} us" for name, us in Counter(shares).most_common(3) if us]:
        task = re.search(r"Blocking thread:.*\n\s*(\S[^\n]{0,30}:\d+)\s", block)
        who = f" The blocking thread was {task[1]}." if task else ""
        notices.append(
            Notice(
                "spike-breakdown", f"The largest parts of the spike were: {', '.join(parts)}.{who}"
            )
        )
    series = run.series
    if (irqs := _IRQ_LATENCY.findall(text)) and "irq_latency" not in run.by_kind():
        maximum = max(map(float, irqs))
        series += (ThreadLatencies("irq_latency", "all", max_us=maximum, bounds={"max": "lower"}),)
    return replace(run, series=series, extras=(*run.extras, *extras))


def _join_wrapped_lines(lines: Sequence[str]) -> list[str]:
    """Mailers wrap long lines. A row goes on until it has the cells that its heading names."""
    joined: list[str] = []
    heading, style, width = -1, None, 0
    for line in lines:
        if style and heading == len(joined) - 1 and _continues_heading(style, line):
            joined[-1] += f" {line}"
            width = _width(style, joined[-1])
        elif begun := _style(line):
            heading, style, width = len(joined), begun, _width(begun, line)
            joined.append(line)
        elif style and heading < len(joined) - 1 and _continues_row(joined[-1], line, width):
            joined[-1] += f" {line}"
        else:
            joined.append(line)
    return joined


def _continues_heading(style: str, line: str) -> bool:
    if style == "timer":
        return bool(re.fullmatch(r"(?:\s|\||cur|min|avg|max)+", line))
    if style == "noise":
        return bool(_NOISE_WORDS.fullmatch(line))
    return bool(_COLUMN.match(line.lstrip()))


def _width(style: str, heading: str) -> int:
    """Returns the number of words in a whole row."""
    if style == "timer":
        return 2 + 5 * heading.count("|")
    if style == "noise":
        return 7 + len(_counted(heading))
    return 1 + len(_COLUMN.findall(heading))


def _continues_row(row: str, line: str, width: int) -> bool:
    cells = len(row.split())
    fits = cells > 1 and cells + len(line.split()) <= width
    return fits and bool(_CELLS.fullmatch(line)) and bool(re.match(r"\s*(?:\d|\w+:)", row))


def _counted(heading: str) -> list[str]:
    return [name for name in heading.lower().split() if name in _NOISE_COUNTS]


def _style(line: str) -> str | None:
    words = " ".join(line.lower().split())
    if words.startswith("cpu count |"):
        return "timer"
    if words.startswith("cpu period runtime"):
        return "noise"
    return "hist" if words == "index" or _COLUMN.match(words.removeprefix("index ")) else None


def _tables(lines: Sequence[str]) -> list[_Table]:
    tables: list[_Table] = []
    per_us, duration_s = 1, None
    for line in lines:
        if unit := _UNIT.search(" ".join(line.split())):
            per_us = 1000 if unit[1].lower() == "ns" else 1
        if time := _DURATION.search(line):
            days, hours, minutes, seconds = map(int, time.groups())
            duration_s = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if style := _style(line):
            tables.append(_Table(style, line, per_us, duration_s))
            per_us, duration_s = 1, None
        elif tables:
            tables[-1].rows.append(line)
    return tables


def _last_reports(tables: Sequence[_Table], cleared: bool) -> list[_Table]:
    """Without `-q`, top prints its table again every second, after clearing the screen."""
    kept: list[_Table] = []
    refreshing = False
    for table in tables:
        last = kept[-1] if kept else None
        if last and last.style == table.style != "hist":
            later_s = (table.duration_s or 0) - (last.duration_s or 0)
            refreshing = 0 < later_s <= 2 or (later_s >= 0 and (cleared or refreshing))
            if refreshing:
                # The rows before stand in for those that a cut last screen lacks.
                rows = {row.split()[0]: row for row in (*kept.pop().rows, *table.rows)}
                table.rows = list(rows.values())
        kept.append(table)
    return kept


def _us(cell: str | None, per_us: int) -> float | None:
    """rtla writes a dash where it has no sample."""
    return float(cell) / per_us if cell and re.fullmatch(r"-?\d+(?:\.\d+)?", cell) else None


def _rows_by_cpu(table: _Table) -> Iterator[tuple[str, int, str]]:
    for row in filter(None, map(_TOP_ROW.match, table.rows)):
        yield f"cpu{row[1]}", int(row[2]), row[3]


def _timer_top(table: _Table, notices: list[Notice]) -> ToolRun:
    kinds = ("irq_latency", "thread_latency", "user_latency")[: table.heading.count("|")]
    series = []
    for place, count, rest in _rows_by_cpu(table):
        groups = [group.split() for group in rest.split("|")[1:]]
        if len(groups) < len(kinds) or len(groups[-1]) < 4:
            notices.append(cut_short(f"the row of {place} lacks columns"))
        for kind, cells in zip(kinds, groups, strict=False):
            if len(cells) < 4:
                continue
            minimum, mean, maximum = (_us(cell, table.per_us) for cell in cells[1:4])
            empty = cells[3] == "-" or (maximum == 0 and is_wrapped(minimum or 0))
            samples = 0 if empty else count or None
            series.append(ThreadLatencies(kind, place, samples, minimum, mean, maximum))
    if unlisted := list(_unlisted(table, kinds, series)):
        notices.append(
            Notice(
                "rows-missing", "Some CPUs' rows are missing, so the extremes are the row ALL's."
            )
        )
    return ToolRun(_main_first(series + unlisted), _duration(table))


def _unlisted(
    table: _Table, kinds: Sequence[str], listed: Sequence[ThreadLatencies]
) -> Iterator[ThreadLatencies]:
    """People shorten the table, and keep its last row. That row's mean overflows in long runs."""
    total = next((row for row in table.rows if re.match(r"\s*ALL\s+#", row, re.I)), "")
    for kind, cells in zip(kinds, map(str.split, total.split("|")[1:]), strict=False):
        minimum, _, maximum = (
            _us(cell, table.per_us) for cell in (cells if len(cells) == 3 else "---")
        )
        if (maximum or 0) > max((p.max_us or 0 for p in listed if p.kind == kind), default=0):
            yield ThreadLatencies(
                kind, "unlisted", None, minimum, None, maximum, invalid=frozenset({"mean"})
            )


def _noise_top(table: _Table, notices: list[Notice]) -> ToolRun:
    """The columns are run time, noise, % available, maximum in a period, longest, and counts."""
    counted = _counted(table.heading)
    series = []
    columns: defaultdict[str, list[float]] = defaultdict(list)
    for place, _, rest in _rows_by_cpu(table):
        cells = re.match(r"(\d+)\s+(\d+)\s+(-?\d+\.\d+)\s+(\d+)\s+(\d+)((?:\s+\d+)*)", rest)
        if not cells or len(cells[6].split()) < len(counted):
            notices.append(cut_short(f"the row of {place} lacks columns"))
        if cells and not int(cells[1]):  # It has not run for a whole period.
            series.append(ThreadLatencies("noise", place, 0))
        elif cells:
            series.append(ThreadLatencies("noise", place, max_us=_us(cells[5], table.per_us)))
            columns["noise"].append(int(cells[2]) / table.per_us)
            columns["available"].append(float(cells[3]))
            columns["period"].append(int(cells[4]) / table.per_us)
            for name, count in zip(counted, cells[6].split(), strict=False):
                columns[name].append(int(count))
    if any(not 0 <= share <= 100 for share in columns["available"]):
        notices.append(impossible_figures(["cpu_available_min"]))
        columns["available"] = []
    total = sum(columns["noise"]) if columns["noise"] else None
    extras = (
        Metric("noise_period_max", max(columns["period"], default=None), "us", "lower", "max"),
        Metric("noise_total", total, "us", "lower"),
        Metric("cpu_available_min", min(columns["available"], default=None), "%", "higher", "min"),
        *(Metric(f"{n}_events", sum(columns[n]), "count") for n in counted if columns[n]),
    )
    return ToolRun(tuple(series), (*extras, *_duration(table)))


def _histogram(table: _Table, notices: list[Notice]) -> ToolRun:
    columns = _COLUMN.findall(table.heading)
    buckets, footer = _histogram_rows(table, len(columns))
    if not columns:  # No CPU saw anything above the threshold.
        clean = (ThreadLatencies("noise", "all", 0),) if "over" in footer else ()
        return ToolRun(clean, _duration(table), thresholded=True)
    if "index" not in table.heading.lower():
        notices.append(
            Notice(
                "histogram-incomplete",
                "The histogram has no Index column.",
                "Leave out --no-index.",
            )
        )
    elif len(footer.get("over", ())) < len(columns) or ("count" in footer and "max" not in footer):
        notices.append(cut_short("the histogram's closing rows are missing"))
    series = []
    for column, (tag, cpu) in enumerate(columns):
        given = {key: cells[column] for key, cells in footer.items() if column < len(cells)}
        counts = {index: row[column] for index, row in buckets.items()}
        part = ThreadLatencies(_KINDS[tag.lower()], f"cpu{int(cpu)}")
        series.append(_column(part, counts, given, table.per_us, notices))
    noise = series[0].kind == "noise"
    checked = _without_false_means(series, notices) if noise else series
    return ToolRun(_main_first(checked), _duration(table), thresholded=noise)


def _column(
    part: ThreadLatencies,
    counts: Mapping[int, int],
    given: Mapping[str, str],
    per_us: int,
    notices: list[Notice],
) -> ThreadLatencies:
    minimum, mean, maximum = (_us(given.get(key), per_us) for key in ("min", "avg", "max"))
    overflows = int(given["over"]) if given.get("over", "").isdecimal() else None
    samples = int(given["count"]) if given.get("count", "").isdecimal() else None
    if overflows is not None and samples and samples != sum(counts.values()) + overflows:
        notices.append(HISTOGRAM_INCOMPLETE)
        overflows = None
    width = math.gcd(*counts)
    # With only the row 0, nothing shows how wide it is but the maximum.
    bucket_width_us = (width - 1) / per_us if width else maximum or 0
    # osnoise takes its closing rows from the buckets' lower edges, and timerlat from the samples.
    floored = part.kind == "noise" and width > 1
    ceiling = math.inf if floored or maximum is None or maximum < 0 else maximum
    histogram: Counter[float] = Counter()
    for index, count in counts.items():
        histogram[min(round(index / per_us + bucket_width_us, 3), ceiling)] += count
    bounds: dict[str, Bound] = dict.fromkeys(("min", "mean", "max") if floored else (), "lower")
    if floored:
        minimum = minimum or None  # "At least 0" says nothing.
    if maximum is None and overflows == 0:
        maximum = max(+histogram, default=None)
        bounds = {"max": "upper"} if bucket_width_us else {}
    figures = samples, minimum, mean, maximum, +histogram, overflows, bucket_width_us, bounds
    return ThreadLatencies(part.kind, part.place, *figures)


def _without_false_means(
    series: Sequence[ThreadLatencies], notices: list[Notice]
) -> Sequence[ThreadLatencies]:
    """Early versions of osnoise add each bucket to the mean once, however many samples it has."""
    sums = [sum((us - p.bucket_width_us) * n for us, n in p.histogram.items()) for p in series]
    counts = [sum(part.histogram.values()) for part in series]
    if not any(
        part.mean_us is not None and (part.mean_us + 1) * count < total
        for part, total, count in zip(series, sums, counts, strict=True)
    ):
        return series
    notices.append(
        Notice(
            "impossible-figures",
            "rtla's mean is impossible, and counts as unknown: the buckets put it at "
            f"{sum(sums) / sum(counts):.3g} us or more.",
        )
    )
    return [replace(part, mean_us=None, invalid=frozenset({"mean"})) for part in series]


def _histogram_rows(
    table: _Table, columns: int
) -> tuple[dict[int, list[int]], dict[str, list[str]]]:
    buckets: dict[int, list[int]] = {}
    footer: dict[str, list[str]] = {}
    for row in table.rows:
        first, *cells = row.lower().split()
        if first == "all:":  # The same figures again, over all CPUs.
            break
        if first in ("over:", "count:", "min:", "avg:", "max:"):
            footer.setdefault(first[:-1], cells)
        elif not footer and len(cells) == columns and "".join([first, *cells]).isdecimal():
            buckets[int(first)] = list(map(int, cells))
    return buckets, footer


def _main_first(series: Sequence[ThreadLatencies]) -> tuple[ThreadLatencies, ...]:
    order = list(_KINDS.values())
    return tuple(sorted(series, key=lambda part: order.index(part.kind)))


def _duration(table: _Table) -> tuple[Metric, ...]:
    return () if table.duration_s is None else (Metric("duration", table.duration_s, "s"),)

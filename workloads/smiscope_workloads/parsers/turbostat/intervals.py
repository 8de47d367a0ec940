# SPDX-License-Identifier: MIT
"""Reads a turbostat log into arrays, with an entry for each interval."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from smiscope_core.model import Events, Metric, Notice, Reading, SmiscopeError
from smiscope_workloads.parsers.metrics import build_reading, impossible_figures
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import cut_short, drop_cut_line, each_line
from smiscope_workloads.parsers.turbostat.columns import Column
from smiscope_workloads.parsers.turbostat.table import Reader, TurbostatTable

_COMPLETE_LINE = re.compile(r"(?:\.\d\d|\d\s|sec|\.\.\.)\s*$")
_SEPARATOR = re.compile(r'(?:%|MHz|Watt|SMI)[" ]?([,;|]).{0,2000}\n(?:[-:| ]+\n)?.{0,200}\d[" ]?\1')
"""This finds the separator of a table that has been through a spreadsheet, or is in Markdown."""
_PREAMBLE_CHARS = 1_000_000
_MIN_SPREAD = 10
"""Fewer intervals say too little of how a count varies."""
_MAX_RUNS = 50
"""At most so many runs get metrics of their own."""
_MAX_VALUES = {"%": 110, "W": 2e4, "J": 1e11, "MHz": 2e4, "count": 2**31 - 2, "smi": 2**31 - 2}
"""Counters are read one after another, so a share can come out a little over 100%."""
_SUMMED_SHARES = ("totl_c0", "pkg_throttled", "ram_throttled")

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Intervals:
    """Every array has an entry for each interval of the log. NaN stands for unknown."""

    columns: Mapping[str, Column]
    values: Mapping[str, Floats]
    """This maps a column's name to the whole machine's figures."""
    seconds: Floats
    smis: Floats
    """These are the machine's SMIs, where a broadcast counts once."""
    runs: NDArray[np.int_]
    """This rises where turbostat was started again."""
    notices: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return len(self.smis)

    def only(self, kept: NDArray[np.bool_]) -> "Intervals":
        values = {name: column[kept] for name, column in self.values.items()}
        seconds, smis, runs = self.seconds[kept], self.smis[kept], self.runs[kept]
        return replace(self, values=values, seconds=seconds, smis=smis, runs=runs)

    def by_run(self) -> list["Intervals"]:
        """Returns nothing for one run, or for a loop that started turbostat for each interval."""
        runs = np.unique(self.runs)
        return [self.only(self.runs == run) for run in runs] if 1 < len(runs) <= _MAX_RUNS else []

    @property
    def smi_count(self) -> int | None:
        known = self.smis[~np.isnan(self.smis)]
        # The last interval may have been cut off before its first CPU.
        whole = len(known) and not np.isnan(self.smis[:-1]).any()
        return int(known.sum()) if whole else None

    def metrics(self) -> Iterator[Metric]:
        """Yields residencies, watts and frequencies as means, and counts as totals."""
        for kind in ("%", "W", "MHz"):
            for name in (name for name, column in self.columns.items() if column.kind == kind):
                mean = time_mean(self.values[name], self.seconds)
                known = self.values[name][~np.isnan(self.values[name])]
                error = float(known.std(ddof=1) / len(known) ** 0.5) if len(known) > 1 else None
                value = None if np.isnan(mean) else mean
                yield Metric(
                    name, value, kind, "lower" if kind == "W" else None, standard_error=error
                )
        for name, column in self.columns.items():
            if column.kind in ("count", "smi") and not np.isnan(self.values[name]).all():
                total = Metric(name, float(np.nansum(self.values[name])), "count")
                if column.kind == "smi":
                    total = replace(total, better="lower", events=self._events(self.values[name]))
                yield replace(total, bound="lower") if np.isnan(self.values[name]).any() else total
        if not np.isnan(self.smis).all():
            yield Metric("smis", self.smi_count, "count", "lower", events=self._events(self.smis))
        yield Metric("intervals", len(self), "count")

    def _events(self, counts: Floats) -> Events:
        """The spread between intervals shows whether SMIs come steadily, at random or in bursts."""
        count, timed = float(np.nansum(counts)), self.seconds[self.seconds > 0]
        seconds = float(timed.mean()) * len(self) if len(timed) else None
        variance = len(self) * float(np.nanvar(counts))
        return Events(count, seconds, max(variance, 0.25 if len(self) >= _MIN_SPREAD else count))


def time_mean(values: Floats, seconds: Floats) -> float:
    """Returns the mean over intervals, weighted by their lengths if the log tells them."""
    weights = np.ones(len(values))
    if (seconds > 0).any():
        weights = np.where(seconds > 0, seconds, np.median(seconds[seconds > 0]))
    known = ~np.isnan(values)
    return float(np.average(values[known], weights=weights[known])) if known.any() else np.nan


def summarise(log: Intervals) -> Reading:
    own = (
        replace(metric, name=f"{metric.name}_run{number}")
        for number, run in enumerate(log.by_run(), 1)
        for metric in run.metrics()
        if metric.value is not None
    )
    return build_reading("turbostat", [*log.metrics(), *own], log.notices, log.smi_count)


def read(text: str) -> Intervals:
    text, notices = _table_text(strip_markup(text))
    reader = Reader()
    reader.read(each_line(text))
    notices += reader.notices
    if not reader.tables:
        raise SmiscopeError(
            "turbostat's output has no whole row of figures under a header. Let it run for at "
            "least one interval, and save its table with --out or `2>&1`, tabs and all."
        )
    columns, values = _joined(reader.tables)
    unread = [
        c.heading
        for name, c in columns.items()
        if c.kind != "other" and np.isnan(values[name]).any()
    ]
    if unread and not notices:
        notices.append(
            Notice(
                "cells-not-numbers",
                f"Cells that are no numbers count as unknown: {', '.join(unread)}.",
            )
        )
    seconds = _lengths(values, reader.elapsed_s, sum(len(t.smis) for t in reader.tables))
    _drop_impossible(columns, values, seconds, notices)
    _convert(columns, values, seconds, notices)
    smis = _machine_smis(reader.tables, columns, values, text[:_PREAMBLE_CHARS], notices)
    runs = _runs(reader.tables, notices)
    return Intervals(columns, values, seconds, smis, runs, tuple(notices))


def _runs(tables: Sequence[TurbostatTable], notices: list[Notice]) -> NDArray[np.int_]:
    """Returns each interval's run. A change of columns also begins a run."""
    runs = np.concatenate([np.array(table.runs) + number for number, table in enumerate(tables)])
    if (count := len(np.unique(runs))) > 1:
        own = "Each one's own metrics end in _run1, _run2 and so on; the others"
        notices.append(
            Notice(
                "several-runs",
                f"There are {count:,} turbostat runs. "
                f"{own if count <= _MAX_RUNS else 'The metrics'} are over all of them.",
                "Save each run in its own file to compare them, or to make them replicates.",
            )
        )
    return runs


def _drop_impossible(
    columns: Mapping[str, Column], values: dict[str, Floats], seconds: Floats, notices: list[Notice]
) -> None:
    """A counter that wraps or is reset, as by a suspend, gives a huge or negative difference."""
    dropped = []
    for name, column in columns.items():
        largest = _MAX_VALUES.get("MHz" if column.kind == "GHz" else column.kind)
        if largest is None:
            continue
        limit = np.full(len(seconds), 1e6 if name in _SUMMED_SHARES else largest)
        if column.kind == "count":  # Many CPUs do take billions of interrupts, given time.
            limit = np.fmax(limit, seconds * 1e7)
        wrong = (values[name] < 0) | (values[name] > limit)
        if wrong.any():
            dropped.append(f"{column.heading} in {wrong.sum():,} of {len(wrong):,} intervals")
            values[name] = np.where(wrong, np.nan, values[name])
    if dropped:
        notices.append(impossible_figures(dropped))


def _table_text(text: str) -> tuple[str, list[Notice]]:
    """Returns the text with blanks between cells, and without a last cell that may be cut."""
    if separator := _SEPARATOR.search(text[:_PREAMBLE_CHARS]):
        text = re.sub(r"(?m)^[-:| ]*--[-:| ]*$", "", text)
        text = text.replace(separator[1], " ").replace('"', "")
    *above, last = text[-_PREAMBLE_CHARS:].split("\n")
    if not re.match(r"\s*[-\d]", last) or last.endswith("sec"):
        return text, drop_cut_line(last, _COMPLETE_LINE, closes=True)[1]
    *_, cell = cells = last.split()
    if not _COMPLETE_LINE.search(last):
        return text[: text.rindex(cell)], [
            Notice(
                "output-cut-short",
                f"The last value, {cell[:20]}, may be cut off and was left out.",
                "If it is whole, add a line break after it.",
            )
        ]
    # Rows come in a few lengths, and one that ends on a whole cell can still be cut.
    usual = len(cells) in {len(line.split()) for line in above[-100:]}
    return text, [] if usual else [cut_short("its last row is short")]


def _joined(tables: Sequence[TurbostatTable]) -> tuple[dict[str, Column], dict[str, Floats]]:
    columns = {c.name: c for table in tables for c in table.columns if c.kind != "place"}
    count = sum(len(table.smis) for table in tables)
    values = {name: np.full(count, np.nan) for name in columns}
    start = 0
    for table in tables:
        rows = np.frombuffer(table.values).reshape(len(table.smis), -1)
        for column, cells in zip(table.columns, rows.T, strict=True):
            if column.kind != "place":
                scale = 1000 if column.kind == "GHz" else 1
                part = np.where(np.isfinite(cells), cells * scale, np.nan)
                values[column.name][start : start + len(rows)] = part
        start += len(rows)
    return columns, values


def _lengths(values: Mapping[str, Floats], elapsed_s: Sequence[float], count: int) -> Floats:
    if len(elapsed_s) == count:
        return np.array(elapsed_s)
    if "seconds" in values:
        return values["seconds"]
    if "time_of_day" not in values or count < 2:
        return np.full(count, np.nan)
    lengths = np.diff(values["time_of_day"], prepend=np.nan)
    # A jump of the clock, or a pause between two runs, is not an interval.
    usual = np.median(lengths[lengths > 0]) if (lengths > 0).any() else np.nan
    return np.where((lengths > 0) & (lengths < 10 * usual), lengths, np.nan)


def _convert(
    columns: dict[str, Column], values: dict[str, Floats], seconds: Floats, notices: list[Notice]
) -> None:
    for name, column in list(columns.items()):
        if column.kind == "GHz":
            columns[name] = replace(column, kind="MHz")
        elif column.kind == "J" and (seconds > 0).any():
            power = name.replace("energy", "power")
            columns[power] = Column(f"{column.heading}/s", power, "W")
            values[power] = values.pop(name) / np.where(seconds > 0, seconds, np.nan)
            del columns[name]
        elif column.kind == "J":
            notices.append(
                Notice(
                    "watts-unknown",
                    "The log has joules but not its intervals' length, so watts are unknown.",
                    "Run turbostat without --Joules, or with --enable Time_Of_Day_Seconds.",
                )
            )


def _machine_smis(
    tables: Sequence[TurbostatTable],
    columns: dict[str, Column],
    values: dict[str, Floats],
    preamble: str,
    notices: list[Notice],
) -> Floats:
    """Takes over the SMI column, leaving `smis_all_cpus` if only sums over CPUs are known."""
    by_cpu = np.concatenate([np.frombuffer(table.smis) for table in tables])
    unknown = np.full(len(by_cpu), np.nan)
    if columns.pop("smi", None) is None:
        return unknown
    summed = values.pop("smi")
    if not (summed > 0).any() and not (by_cpu > 0).any() and _is_amd(list(columns), preamble):
        notices.append(
            Notice(
                "no-smi-counter", "AMD processors have no SMI counter; the column of zeros is void."
            )
        )
        return unknown
    # Early versions, which had no heading "Busy%", left the summary's SMI column at 0.
    sums = "busy" not in columns or columns["busy"].heading.lower() == "busy%"
    smis = np.where(np.isnan(by_cpu) & (summed == 0) & sums, 0, by_cpu)
    if np.isnan(smis[:-1]).any() or np.isnan(by_cpu).all() & np.isnan(smis[-1]):
        why = "is a sum over all CPUs" if sums else "is not filled in by this version"
        labelled = any(c.kind == "place" for table in tables for c in table.columns)
        how = "import the log as it was written" if labelled else "run turbostat without --Summary"
        notices.append(
            Notice(
                "smi-count-ambiguous",
                f"The summary's SMI column {why}, so the machine's SMI count is unknown.",
                f"Keep the rows of single CPUs: {how}.",
            )
        )
        if sums:
            columns["smis_all_cpus"] = Column("SMI", "smis_all_cpus", "smi")
            values["smis_all_cpus"] = summed
        return unknown
    return smis


def _is_amd(names: Sequence[str], preamble: str) -> bool:
    """Returns whether the CPU is AMD's. With `--quiet` only the columns tell.

    Only AMD meters each core, which puts CorWatt first, and has a C2 but no residency counters.
    """
    if vendor := re.search("GenuineIntel|AuthenticAMD|HygonGenuine", preamble):
        return vendor[0] != "GenuineIntel"
    power = [name[:3] for name in names if re.fullmatch(r"(?:cor|pkg)_(?:power|energy)", name)]
    intel = any(re.match(r"cpu_c\d|pkg_pc|idle_c1e", name) for name in names)
    return power == ["cor", "pkg"] or ({"idle_c2", "avg_mhz"} <= set(names) and not intel)

# SPDX-License-Identifier: MIT
"""Parses `perf stat` with the event `msr/smi/`, or with `--smi-cost`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from smiscope_core.model import Events, Metric, Notice, Reading
from smiscope_workloads.parsers.metrics import build_reading, impossible_figures, join_runs
from smiscope_workloads.parsers.perf.rows import PerfRun, runs_of
from smiscope_workloads.parsers.truncation import complete_lines

SIGNATURE = re.compile(
    r"[\d>][ \t\",;|:]{1,40}msr/(?:smi|event=0x0*4)/|\"event\" ?: ?\"(?:msr/)?smi\b"
    r"|(?:SMI cycles%|smi_cycles)[ \t,;]+(?:SMI#|smi_num)|smi_num[ \t,;%]+smi_cycles"
    r"|^[ \t]*(?:[\d.]+ +)?(?:CPU\d+ +)?\d[\d,.]* {4,}smi\b[ \t]*(?:$|[#(])",
    re.M | re.I,
)
_COMPLETE_LINE = re.compile(r"(?:smi/|elapsed|user|sys|[)},;]|SMI#|smi_num)\s*$")
_EACH_CPU = "Run `perf stat -a -A -e msr/smi/`, which keeps the CPUs apart."


def parse(text: str) -> Reading:
    """Returns `smis` if a single CPU's count is known, else `smis_all_cpus` or `smis_in_task`."""
    lines, notices = complete_lines(text, _COMPLETE_LINE, closes=True)
    runs = runs_of(lines)
    counts = [_machine_count(run) for run in runs]
    metrics = [list(_metrics(run, n, notices)) for run, n in zip(runs, counts, strict=True)]
    known = [n for run, n in zip(runs, counts, strict=True) if n is not None and not run.repeated]
    smi_count = sum(known) if known and len(known) == len(runs) else None
    return build_reading("perf stat", join_runs(metrics), notices, smi_count)


def _totals(run: PerfRun) -> Counter[str]:
    totals: Counter[str] = Counter()
    for row in run.rows.values():
        if row.count is not None:
            totals[row.place] += row.count
    return totals


def _lists_cpus(run: PerfRun) -> bool:
    return run.scope == "one cpu" or all(row.one_cpu for row in run.rows.values())


def _machine_count(run: PerfRun) -> int | None:
    """Every CPU counts a broadcast SMI, so it is the largest total of one, and never the sum."""
    totals = _totals(run)
    holed = {row.place for row in run.rows.values() if row.count is None}
    if not totals.keys() - holed:
        return None
    if _lists_cpus(run):
        return max(totals.values())
    watched_cpus = run.scope in ("machine", "cpus") or (run.scope is None and "" not in totals)
    return 0 if watched_cpus and not totals.total() else None


def _metrics(run: PerfRun, count: int | None, notices: list[Notice]) -> Iterator[Metric]:
    notices += _warnings(run, count)
    totals = _totals(run)
    if not _lists_cpus(run):
        name = "smis_in_task" if run.scope == "task" else "smis_all_cpus"
        total = Metric(name, totals.total() if totals else None, "count", "lower")
        holed = any(row.count is None for row in run.rows.values())
        yield replace(total, bound="lower") if holed else total
    events = None if count is None else Events.singles(count, run.elapsed_s or run.last_s)
    yield Metric("smis", count, "count", "lower", events=events)
    if run.cycles:
        possible = all(0 <= share <= 100 for share in run.cycles)
        notices += [] if possible else [impossible_figures(["smi_cycles"])]
        yield Metric("smi_cycles", fmean(run.cycles) if possible else None, "%", "lower")
    if run.last_s is not None:
        yield Metric("intervals", len({time_s for time_s, _ in run.rows}), "count")
        if totals:
            hit = {row.time_s for row in run.rows.values() if row.count}
            yield Metric("intervals_with_smis", len(hit), "count")
    if duration_s := run.elapsed_s or run.last_s:
        yield Metric("duration", duration_s, "s")
    if _lists_cpus(run) and (len(set(totals.values())) > 1 or count is None):
        for place, smis in totals.items():
            yield Metric(
                f"{place or 'cpu'}_smis", smis, "count", bound="lower" if count is None else None
            )


def _warnings(run: PerfRun, count: int | None) -> Iterator[Notice]:
    unknown = [row.printed for row in run.rows.values() if row.count is None]
    if "<not supported>" in unknown:
        yield Notice(
            "no-smi-counter",
            "perf says <not supported> of the SMI counter, so the count is unknown.",
            "It needs an Intel processor, root, and no modifier such as :u.",
        )
    if "<not counted>" in unknown:
        yield Notice(
            "not-counted", "Where perf says <not counted>, the count is unknown, not zero."
        )
    if wrapped := [text for text in unknown if not text.startswith("<")]:
        yield impossible_figures([f"a count of {text[:30]}" for text in wrapped])
    if count is None and _totals(run) and not _lists_cpus(run):
        what = {
            "task": "perf counted only while the task ran, and on each CPU that it ran on",
            None: "perf's count is a sum over CPUs, or over the time that a task ran",
        }.get(run.scope, "perf's count is a sum over CPUs")
        yield Notice(
            "smi-count-ambiguous", f"{what}, so the machine's SMI count is unknown.", _EACH_CPU
        )
    if run.repeated:
        yield Notice(
            "mean-of-repeats", "With -r, perf gives a rounded mean for each run, and no total."
        )
    if run.scaled:
        yield Notice(
            "counter-multiplexed",
            "The counter ran only part of the time, so perf's count is an estimate.",
        )
    if any(run.cycles):
        yield Notice(
            "smi-cycles-inflated",
            "smi_cycles is the cycles that the core's counter missed, which idle CPUs inflate.",
            "Keep every CPU busy while perf measures, or time the SMIs with `smiscope detect`.",
        )

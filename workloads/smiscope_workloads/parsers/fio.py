# SPDX-License-Identifier: MIT
"""Parses fio 2 and 3: JSON, the normal output, and the terse versions."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from smiscope_core.model import Metric, Notice, Quantile, Reading
from smiscope_workloads.parsers.metrics import build_reading, is_wrapped, join_runs
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import (
    complete_lines,
    cut_short,
    json_errors,
    json_objects,
    missing_data,
)

SIGNATURE = re.compile(
    r'"fio version"|\(groupid=\d+, jobs=\d+\)|^ *[345];fio-|^ *2;.{0,999}%=\d|Run status group'
    r"|(?:read|write) ?: (?:IOPS|io|bw)=",
    re.M | re.I,
)
_DIRECTIONS = ("read", "write", "trim")
_QUANTILES = {50.0: "p50", 99.0: "p99", 99.9: "p999", 99.99: "p9999"}
_SHARES = {name: round(percent / 100, 6) for percent, name in _QUANTILES.items()}
_US = {"nsec": 1e-3, "usec": 1.0, "msec": 1e3, "sec": 1e6}
_AMOUNT = r"(\d+(?:\.\d+)?)\s*([kKMGT]?)"
_COMPLETE_LINE = re.compile(r"(?:%|msec\)?)\s*$")
_JOB = re.compile(r"\s*(.*): \(groupid=(\d+), jobs=\d+\): err=\s*(\d+)(?:.*pid=\s*(\d+))?")
_TERSE = re.compile(r"\s*(?:2|([345]);fio-[^;]*);([^;]*);(\d+);(\d+)((?:;[\d.]+(?:%(?:=\d+)?)?)+);")
_GROUP_RATES = re.compile(r"\s*(READ|WRITE|TRIM|MIXED): (?:bw|io)=")
_ALL_CLIENTS = "All clients"
_RATES = re.compile(r"\s*(read|write|trim|mixed)\s*: (?:IOPS|io)=")
_BANDWIDTH = re.compile(rf"\b(?:BW|bw|aggrb)=\s*{_AMOUNT}(i?)(?:(B|bit)/s| \()")
"""Totals over clients have no unit after the prefix."""
_LATENCY = re.compile(rf"\s*(c?lat|sync) \((\w+)\): min=.*max=\s*{_AMOUNT},\s*avg=\s*([\d.]+),")


@dataclass
class _Job:
    name: str
    group: int
    error: int
    process: str = ""
    """It is the same in each report of `--status-interval`, and empty if unknown."""
    figures: dict[str, float] = field(default_factory=dict)
    """The keys are the metrics' names."""
    runtime_ms: dict[str, float] = field(default_factory=dict)
    group_bandwidth: dict[str, float] = field(default_factory=dict)
    """This is the group's total by direction, where fio printed it."""


def parse(text: str) -> Reading:
    """Returns `read_bandwidth`, `read_iops`, `read_latency_...`, and those of write, trim and sync.

    Latencies are completion latencies. With several jobs, each job's metrics start with its name.
    """
    text = strip_markup(text)
    notices: list[Notice] = []
    with json_errors("fio"):
        runs = [list(_json_jobs(found)) for found in json_objects(text, "fio version", notices)]
    if not runs:
        lines, cut = complete_lines(text, _COMPLETE_LINE, closes=True)
        notices += cut
        runs = _normal_runs(lines, notices) or [list(_terse_jobs(lines))]
    runs = _last_reports(runs)
    notices += [
        missing_data(
            f"fio's job {job.name} ended with error {job.error}.", "Its figures are partial."
        )
        for run in runs
        for job in run
        if job.error
    ]
    return build_reading("fio", join_runs(list(_metrics(run)) for run in runs), notices)


def _last_reports(reports: Sequence[list[_Job]]) -> list[list[_Job]]:
    """`--status-interval` reports the totals so far again and again; the last report counts."""
    kept: list[list[_Job]] = []
    for jobs in filter(None, reports):
        if kept and jobs[0].process and jobs[0].process == kept[-1][0].process:
            kept.pop()
        kept.append(jobs)
    return kept


def _json_jobs(document: Mapping[str, Any]) -> Iterator[_Job]:
    for entry in document.get("jobs", document.get("client_stats", ())):
        group, error = int(entry.get("groupid", 0)), int(entry.get("error", 0))
        job = _Job(str(entry.get("jobname")), group, error, _start(document, entry))
        for direction in (*_DIRECTIONS, "mixed"):
            side = entry.get(direction, {})
            if not float(side.get("io_bytes", 0)):
                continue
            if "bw_bytes" in side or "bw" in side:
                bandwidth = side["bw_bytes"] if "bw_bytes" in side else float(side["bw"]) * 1024
                job.figures[f"{direction}_bandwidth"] = float(bandwidth)
            if "iops" in side:
                job.figures[f"{direction}_iops"] = float(side["iops"])
            job.runtime_ms[direction] = float(side.get("runtime", 0))
            job.figures |= _json_latencies(direction, side)
        job.figures |= _json_latencies("sync", entry.get("sync", {}))
        yield job


def _start(document: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    """Returns when a job began. Before fio 3.36 that is computed, and may be a second off."""
    if entry.get("job_start"):
        return str(entry["job_start"])
    if "timestamp_ms" not in document or not entry.get("job_runtime"):
        return ""
    return str(round((document["timestamp_ms"] - entry["job_runtime"]) / 1000))


def _json_latencies(direction: str, side: Mapping[str, Any]) -> dict[str, float]:
    figures: dict[str, float] = {}
    for key, per_us in (("clat_ns", 1000), ("clat", 1), ("lat_ns", 1000), ("lat", 1)):
        times = side.get(key, {})
        if not float(times.get("max", 0)):
            continue
        found = {name: times[name] for name in ("mean", "max") if name in times}
        for percent, value in times.get("percentile", {}).items():
            if float(percent) in _QUANTILES:
                found[_QUANTILES[float(percent)]] = value
        for name, value in found.items():
            figures.setdefault(f"{direction}_latency_{name}", float(value) / per_us)
    return figures


def _scaled(number: str, prefix: str, base: int = 1000) -> float:
    return float(number) * float(base ** ("", "K", "M", "G", "T").index(prefix.upper()))


def _bandwidth(line: str) -> float | None:
    """fio 2 writes KB for 1024 bytes, and shows it by `io=` coming first."""
    found = _BANDWIDTH.search(line)
    if not found:
        return None
    binary = found[3] or re.search(r":\s+io=", line)
    return _scaled(found[1], found[2], 1024 if binary else 1000) / (8 if found[4] == "bit" else 1)


def _normal_runs(lines: Sequence[str], notices: list[Notice]) -> list[list[_Job]]:
    runs: list[list[_Job]] = []
    details: list[tuple[_Job, list[str]]] = []
    group: int | None = None
    for line in lines:
        if job := _new_job(line, details[-1][1] if details and group is None else None):
            if not runs or (job.name != _ALL_CLIENTS and (group is not None or not job.name)):
                runs.append([])
            runs[-1].append(job)
            details.append((job, [line]))
            group = None
        elif status := re.match(r"\s*Run status group (\d+)", line):
            group = int(status[1])
        elif (rates := _GROUP_RATES.match(line)) and (total := _bandwidth(line)):
            group = group or 0
            _add_group_total(runs, group, rates[1].lower(), total)
        elif details and group is None:
            details[-1][1].append(line)
    for job, job_lines in details:
        _read_normal_job(job, job_lines)
    if runs and group is None and runs[-1][-1].name != _ALL_CLIENTS:
        notices.append(cut_short("fio's closing run status is missing"))
    return runs


def _new_job(line: str, open_job: Sequence[str] | None) -> _Job | None:
    """Returns the job that a line begins. People also post a job's figures without its heading."""
    if head := _JOB.match(line):
        return _Job(head[1], int(head[2]), int(head[3]), (head[4] or "").lstrip("0"))
    if not (rates := _RATES.match(line)):
        return None
    taken = (found[1] for found in map(_RATES.match, open_job or ()) if found)
    return _Job("", 0, 0) if open_job is None or rates[1] in taken else None


def _add_group_total(runs: list[list[_Job]], group: int, direction: str, total: float) -> None:
    jobs = [job for run in runs[-1:] for job in run if job.group == group]
    if not runs or any(direction in job.group_bandwidth for job in jobs):
        jobs = []
        runs.append([])
    if not jobs:  # Only the closing lines were posted.
        jobs = [_Job(f"group{group}", group, 0)]
        runs[-1] += jobs
    for job in jobs:
        job.group_bandwidth[direction] = total


def _read_normal_job(job: _Job, lines: Sequence[str]) -> None:
    direction, percentile_us = "", None
    for line in lines:
        found: dict[str, float | None] = {}
        if rates := _RATES.match(line):
            direction, percentile_us = rates[1], None
            iops = re.search(rf"iops={_AMOUNT}\s*,", line, re.I)
            found = {
                "bandwidth": _bandwidth(line),
                "iops": _scaled(iops[1], iops[2]) if iops else None,
            }
            runtime = re.search(r"(\d+)msec", line)
            job.runtime_ms[direction] = float(runtime[1]) if runtime else 0
        elif (times := _LATENCY.match(line)) and times[2] in _US:
            direction = "sync" if times[1] == "sync" else direction
            found["latency_mean"] = float(times[5]) * _US[times[2]]
            found["latency_max"] = _scaled(times[3], times[4]) * _US[times[2]]
        elif unit := re.search(r"(\w+) percentiles \((\w+)\)", line):
            percentile_us = None if unit[1] == "slat" else _US.get(unit[2])
        elif percentile_us:
            for percent, value in re.findall(r"(\d+\.\d+)th=\[\s*(\d+)\]", line):
                if float(percent) in _QUANTILES:
                    found[f"latency_{_QUANTILES[float(percent)]}"] = int(value) * percentile_us
        for name, figure in found.items():
            if direction and figure is not None:
                job.figures.setdefault(f"{direction}_{name}", figure)


def _terse_jobs(lines: Sequence[str]) -> Iterator[_Job]:
    """Each direction has 41 fields, or in version 5 has 47, in KiB and us."""
    for row in filter(None, map(_TERSE.match, lines)):
        cells, width = row[5].split(";")[1:], 47 if row[1] == "5" else 41
        job = _Job(row[2], int(row[3]), int(row[4]))
        for number, direction in enumerate(_DIRECTIONS[: 2 if row[1] == "3" else 3]):
            side = cells[number * width :][:width]
            if len(side) < width or side[0] == "0" or "%=" not in side[12]:
                continue
            found = {"bandwidth": float(side[1]) * 1024, "iops": float(side[2])}
            found |= {"latency_mean": float(side[10]), "latency_max": float(side[9])}
            for percent, _, value in (cell.partition("%=") for cell in side[12:32]):
                if float(percent) in _QUANTILES:
                    found[f"latency_{_QUANTILES[float(percent)]}"] = float(value)
            job.figures |= {f"{direction}_{name}": figure for name, figure in found.items()}
            job.runtime_ms[direction] = float(side[3])
        yield job


def _metric(prefix: str, name: str, value: float) -> Metric:
    stem, _, figure = (prefix + name).rpartition("_")
    mean = Metric(prefix + name, value, "us", "lower", latency=True, closed_loop=True)
    if figure in _SHARES:
        return replace(mean, statistic=Quantile(stem, _SHARES[figure]))
    if figure in ("max", "mean"):
        return replace(mean, statistic="max") if figure == "max" else mean
    return Metric(prefix + name, value, "B/s" if name.endswith("bandwidth") else "op/s", "higher")


def _metrics(jobs: Sequence[_Job]) -> Iterator[Metric]:
    if total := [job for job in jobs if job.name == _ALL_CLIENTS]:
        jobs = total[-1:]
    groups: defaultdict[int, list[_Job]] = defaultdict(list)
    for job in jobs:
        groups[job.group].append(job)
    for number, members in groups.items():
        if len(members) > 1:
            prefix = f"group{number}_" if len(groups) > 1 else ""
            yield from (_metric(prefix, name, value) for name, value in _totals(members).items())
    clones, seen = Counter(job.name for job in jobs), Counter[str]()
    for job in jobs:
        seen[job.name] += 1
        prefix = f"{job.name}.{seen[job.name]}_" if clones[job.name] > 1 else f"{job.name}_"
        totals = {f"{way}_bandwidth": total for way, total in job.group_bandwidth.items()}
        alone = len(groups[job.group]) == 1
        for name, value in (job.figures | totals | job.figures if alone else job.figures).items():
            # A wrapped maximum is in the mean's sum too.
            invalid = is_wrapped(job.figures.get(name.removesuffix("mean") + "max", 0))
            yield _metric(prefix if len(jobs) > 1 else "", name, math.nan if invalid else value)


def _totals(jobs: Sequence[_Job]) -> dict[str, float]:
    """Totals a group as fio does: all of its work over its longest run time."""
    totals = {}
    for direction in _DIRECTIONS:
        times = [job.runtime_ms.get(direction, 0) for job in jobs]
        if not max(times):
            continue
        for name in (f"{direction}_bandwidth", f"{direction}_iops"):
            work = sum(job.figures.get(name, 0) * ms for job, ms in zip(jobs, times, strict=True))
            totals[name] = work / max(times)
        if direction in jobs[0].group_bandwidth:
            totals[f"{direction}_bandwidth"] = jobs[0].group_bandwidth[direction]
    return totals

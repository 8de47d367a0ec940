# SPDX-License-Identifier: MIT
"""Parses the rows of `perf stat` that concern SMIs, as text, CSV or JSON, sorted into runs."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

Scope = Literal["machine", "cpus", "one cpu", "task"]

EVENT = r"(?:msr/(?:smi|event=0x0*4)/[a-z]*|smi(?::[a-z]+)?(?![\w/]))"
_LEAD = (
    r"\s*(?:(?P<time>\d+\.\d{6,9})\s+)?"
    r"(?:(?P<cpu>CPU\d+)\s+|(?P<group>[SN]\d+(?:-[A-Z]+\d+)*)\s+(?P<cpus>\d+)\s+"
    r"|(?P<thread>\S+-\d+)\s+)?"
)
_COUNT = r"(?:<not (?:counted|supported)>|-?\d+(?:[,.'\u2019\u202f\u2009 ]\d{2,3})*)"
"""The count is whole, so any mark in it groups digits, whatever the locale."""
_ROW = re.compile(rf"{_LEAD}(?P<count>{_COUNT})\s+{EVENT}(?P<rest>.*)", re.I)
_CSV = re.compile(rf"[\d>]\"?([^\w\s\"])(?:\"*\1)?\"?{EVENT}", re.I)
_SHARE = r"(-?\d+[.,]\d+)"
_CYCLES = re.compile(rf"{_SHARE}[\s,;]*%?[\s,;]*%?\s*(?:SMI cycles%|smi_cycles)", re.I)
_COST_HEADING = re.compile(r"(SMI cycles%|smi_cycles)|SMI#|smi_num", re.I)
_COST_ROW = re.compile(rf"{_LEAD}(?P<a>-?\d+(?:[.,]\d+)?)%?\s+(?P<b>-?\d+(?:[.,]\d+)?)%?\s*")
_TITLE = re.compile(r"counter stats for (.*)", re.I)
_COMMAND = re.compile(r"\bperf\S*\s+stat\s(.*)")
_ELAPSED = re.compile(r"\s*(\d+[.,]\d+)\s+(?:\+-\s+\S+\s+)?seconds time elapsed", re.I)
_WITH_VALUE = re.compile(
    r"-[A-Za-z]*[eIxroCptMGD]|--(?:event|interval-print|interval-count|timeout|repeat|output|cpu"
    r"|field-separator|metrics|delay|pid|tid)"
)


@dataclass(frozen=True)
class Row:
    time_s: float | None
    place: str
    """This is a CPU, core, socket or thread. It is empty for a total."""
    one_cpu: bool
    count: int | None
    """It is None if perf gave no count, or an impossible one."""
    printed: str


@dataclass
class PerfRun:
    scope: Scope | None = None
    repeated: bool = False
    """With `-r`, each count is a rounded mean."""
    scaled: bool = False
    """This tells whether a counter ran only part of the time, and perf made up for the rest."""
    titled: bool = False
    rows: dict[tuple[float | None, str], Row] = field(default_factory=dict)
    cycles: list[float] = field(default_factory=list)
    """These are the shares of `--smi-cost`, in %."""
    elapsed_s: float | None = None

    @property
    def last_s(self) -> float | None:
        return next(reversed(self.rows))[0] if self.rows else None


def runs_of(lines: Iterable[str]) -> list[PerfRun]:
    runs = [PerfRun()]
    cycles_first: bool | None = None
    separator = ""
    for line in (_from_json(line) if '"counter-value"' in line else line[:2000] for line in lines):
        run = runs[-1]
        if title := _TITLE.search(line):
            scope = _titled_scope(title[1])
            runs.append(PerfRun(scope, bool(re.search(r"\(\d+ runs\)", line)), titled=True))
        elif found := _ROW.fullmatch(_from_csv(line)):
            run = _add(runs, found, found["count"])
            run.repeated |= bool(re.match(r"\s+[\d.]+%\s|.*\+-", found["rest"]))
            run.scaled |= bool(re.search(r"[(\[]\s*\d\d?[.,]\d+%[)\]]", found["rest"]))
            run.cycles += map(_decimal, _CYCLES.findall(line))
        elif command := _COMMAND.search(line):
            runs.append(PerfRun(_commanded_scope(command[1].split())))
            cycles_first = None
        elif elapsed := _ELAPSED.match(line):
            run.elapsed_s, cycles_first = _decimal(elapsed[1]), None
        elif shares := _CYCLES.findall(line):
            run.cycles += map(_decimal, shares)
        elif len({bool(name) for name in _COST_HEADING.findall(line)}) == 2:
            cycles_first = bool(_COST_HEADING.findall(line)[0])
            separator = next((mark for mark in ",;" if mark in line), " ")
        elif cycles_first is not None and (
            found := _COST_ROW.fullmatch(line.replace(separator, " "))
        ):
            share, count = (found["a"], found["b"]) if cycles_first else (found["b"], found["a"])
            _add(runs, found, str(round(_decimal(count)))).cycles.append(_decimal(share))
    return list(_without_summaries([run for run in runs if run.rows]))


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _from_csv(line: str) -> str:
    """Replaces the separator in a row of `-x` by blanks."""
    separated = _CSV.search(line)
    return line.replace('"', "").replace(separated[1], "  ") if separated else line


def _from_json(line: str) -> str:
    """Converts a row of `-j` to text."""
    with suppress(ValueError, KeyError, TypeError):
        row = json.loads(line)
        group = next((row[key] for key in ("core", "die", "socket", "node") if key in row), "")
        cells = (
            f"{row['interval']:.9f}" if "interval" in row else "",
            f"CPU{row['cpu']}" if "cpu" in row else row.get("thread", ""),
            group and f"{group}  {row['aggregate-number']}",
            re.sub(r"[.,]\d+$", "", row["counter-value"]),
            row["event"],
            "+-" if "variance" in row else "",
            f"{row.get('metric-value', '')} {row.get('metric-unit', '')}",
        )
        return "  ".join(cells)
    return ""


def _add(runs: list[PerfRun], found: re.Match[str], printed: str) -> PerfRun:
    time_s = float(found["time"]) if found["time"] else None
    place = (found["cpu"] or found["group"] or found["thread"] or "").lower()
    digits = re.sub(r"[^-\d]", "", printed)
    count = int(digits) if digits and 0 <= int(digits) < 2**31 - 1 else None
    run = runs[-1]
    last_s = run.last_s
    again = (time_s, place) in run.rows and time_s is None and not run.titled
    if run.rows and (
        again or (time_s is None) != (last_s is None) or (time_s or 0) < (last_s or 0)
    ):
        runs.append(run := PerfRun())
    if found["thread"]:
        run.scope = "task"
    one_cpu = bool(found["cpu"]) or found["cpus"] == "1"
    # An event that was asked for twice is printed twice.
    run.rows.setdefault((time_s, place), Row(time_s, place, one_cpu, count, printed))
    return run


def _without_summaries(runs: Iterable[PerfRun]) -> Iterator[PerfRun]:
    """`--summary` prints the intervals' total again, under a title that gives their scope."""
    last = None
    for run in runs:
        timed = last is not None and last.last_s is not None and run.last_s is None
        if last and timed and _total(last) == _total(run):
            last.scope = run.scope or last.scope
        else:
            yield run
        last = run


def _total(run: PerfRun) -> int:
    return sum(row.count or 0 for row in run.rows.values())


def _titled_scope(subject: str) -> Scope:
    if re.match(r"'system wide'", subject, re.I):
        return "machine"
    if cpus := re.match(r"'CPU\(s\) ([\d,-]+)'", subject, re.I):
        return "one cpu" if cpus[1].isdecimal() else "cpus"
    return "task"


def _commanded_scope(words: list[str]) -> Scope:
    """Intervals and CSV have no title. perf watches all CPUs unless it is given something else."""
    options: list[str] = []
    while words and words[0].startswith("-") and words[0] != "--":
        taken = 2 if _WITH_VALUE.fullmatch(words[0]) else 1
        options, words = [*options, "".join(words[:taken])], words[taken:]
    text = " ".join(options)
    if cpus := re.search(r"(?<!\S)(?:-[aA]*C|--cpu=?)([\d,-]+)", text):
        return "one cpu" if cpus[1].isdecimal() else "cpus"
    if re.search(r"(?<!\S)(?:-[pt]\S|--[pt]id)", text):
        return "task"
    everywhere = re.search(r"(?<!\S)(?:-[Adjv]*a|--all-cpus)", text)
    return "machine" if everywhere or not words or re.match(r"\d?[>|&]", words[0]) else "task"

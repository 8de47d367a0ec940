# SPDX-License-Identifier: MIT
"""Parses the kernel's log for SMM calls that dell_smm_hwmon timed, and for slow NMI handlers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise

from smiscope_core.model import SECOND, US, Notice
from smiscope_workloads.parsers.impossible import validated_log
from smiscope_workloads.parsers.latency import (
    PARTIAL,
    DatedPause,
    Log,
    ThreadLatencies,
    ToolRun,
    series_of,
)
from smiscope_workloads.parsers.metrics import slug
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import missing_data

_CODE = r"0x([0-9a-f]{4,8})"
SIGNATURE = re.compile(
    rf"smm\({_CODE}\s+0x\w+\)\s+=\s+0x\w+\s+(?:(?:carry|status):\s+-?\d+\s+)?\(took\s+(\d+)\s+usecs"
    rf"|SMM call (?:{_CODE} )?took (\d+) usecs"
    r"|NMI handler \(([^()\n]{1,200})\)\s+took\s+too\s+long\s+to\s+run:\s+(\d+\.\d+)\s+msecs",
    re.I,
)
_UPTIME = re.compile(r"\[\s*(\d+\.\d{6})\s*[\]<]|^\d+,\d+,(\d+),[^;]*;")
"""This matches the time stamps of dmesg and the console, or of /dev/kmsg."""
_DATE = re.compile(r"(\d{4}-\d\d-\d\d|[A-Z][a-z]{2} +\d\d?)[T ](\d\d):(\d\d):(\d\d)(?:[.,](\d+))?")
_ZONED_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)")
_CALLS = {
    "0025": "reads the Fn keys",
    "0069": "reads the power status",
    "00a3": "reads a fan's state",
    "01a3": "sets a fan's state",
    "02a3": "reads a fan's speed",
    "03a3": "reads a fan's type",
    "04a3": "reads a fan's nominal speed",
    "10a3": "reads a temperature",
    "11a3": "reads a sensor's type",
    "fea3": "reads Dell's signature",
    "ffa3": "reads Dell's signature",
}
_UNNAMED = "unnamed"


@dataclass(frozen=True)
class _Line:
    kind: str
    """It is `gap` for an SMM call, or `nmi`."""
    what: str
    """This is the call's code, or the handler's name."""
    length_us: float
    end_s: float | None
    is_sampled: bool
    """This tells whether the kernel logs only some of its kind."""
    end_unix_ns: int | None = None


def read(text: str) -> Log:
    """Returns `gap_max` and the like for SMM calls, and `nmi_max` and the like for handlers."""
    lines = list(_lines(strip_markup(text, keep_stamps=True)))
    groups: defaultdict[tuple[str, str], list[_Line]] = defaultdict(list)
    for line in lines:
        groups[line.kind, line.what].append(line)
    series = tuple(_series(groups[key]) for key in sorted(groups))
    partial = missing_data(
        "A kernel log has only the pauses that the kernel timed and logged, so the machine may "
        "have taken more, and longer ones.",
        "`smiscope detect` counts and times all SMIs.",
    )
    calls = [line for line in lines if line.kind == "gap"]
    run = ToolRun(series, events=tuple(_events(calls)), dated=tuple(_dated(calls)))
    return validated_log("kernel log", [run], [*_findings(lines), partial])


def _lines(text: str) -> Iterator[_Line]:
    timed_us = None
    for found in SIGNATURE.finditer(text):
        code, us, warned_code, warned_us, handler, ms = found.groups()
        before = text[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        if handler:
            name = slug(re.split(r"[+ ]", handler)[0]) or _UNNAMED
            yield _Line("nmi", name, round(float(ms) * 1000, 3), None, True)
        elif us or warned_us != timed_us:  # The warning repeats the call before it.
            timed_us, code = us, (code or warned_code or _UNNAMED).lower()
            length_us = float(us or warned_us)
            yield _Line("gap", code, length_us, _seconds(before), not us, _unix_ns(before))


def _unix_ns(stamps: str) -> int | None:
    """A date without its zone, or a time since the boot, gives no time of day."""
    try:
        found = _ZONED_DATE.findall(stamps)
        return round(datetime.fromisoformat(found[-1]).timestamp() * 1e6) * US if found else None
    except ValueError:
        return None


def _dated(calls: Sequence[_Line]) -> Iterator[DatedPause]:
    """A logger may give only whole seconds, and stamps a line as it receives it."""
    for call in calls:
        if call.end_unix_ns is not None:
            length_ns = round(call.length_us * US)
            start_ns = call.end_unix_ns - length_ns
            yield DatedPause(start_ns, length_ns, start_ns, SECOND, PARTIAL)


def _seconds(stamps: str) -> float | None:
    """The kernel's own stamp is the finer one where a logger has added another."""
    if uptimes := _UPTIME.findall(stamps):
        seconds, us = uptimes[-1]
        return float(seconds) if seconds else int(us) / 1e6
    if not (dates := _DATE.findall(stamps)) or (day_s := _day_s(dates[-1][0])) is None:
        return None
    _, hours, minutes, seconds, fraction = dates[-1]
    return day_s + int(hours) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}0")


@lru_cache(maxsize=16)
def _day_s(day: str) -> float | None:
    """A date without its year is put in a leap year."""
    text, form = (day, "%Y-%m-%d") if "-" in day else (f"2000 {day}", "%Y %b %d")
    try:
        return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _series(lines: Sequence[_Line]) -> ThreadLatencies:
    kind, what = lines[0].kind, lines[0].what
    place = f"smm_{what}" if kind == "gap" else what
    series = series_of(kind, place, [line.length_us for line in lines])
    if any(line.is_sampled for line in lines):
        return replace(series, mean_us=None, overflows=None, bounds={"max": "lower"})
    return series


def _events(calls: Sequence[_Line]) -> Iterator[tuple[float, float]]:
    """Yields nothing unless one clock timed all calls. A line is logged as its call ends."""
    ends_s = [call.end_s for call in calls if call.end_s is not None]
    if len(ends_s) < len(calls) or any(b < a for a, b in pairwise(ends_s)):
        return
    free_s = float("-inf")
    for call, end_s in zip(calls, ends_s, strict=True):
        # Calls that share a stamp of whole seconds followed one another.
        start_s = max(end_s - ends_s[0] - call.length_us / 1e6, free_s)
        free_s = start_s + call.length_us / 1e6
        yield start_s + calls[0].length_us / 1e6, call.length_us


def _findings(lines: Sequence[_Line]) -> Iterator[Notice]:
    longest = {line.kind: line for line in sorted(lines, key=lambda line: line.length_us)}
    if call := longest.get("gap"):
        which = "" if call.what == _UNNAMED else f", 0x{call.what},"
        does = f" It {_CALLS[call.what]}." if call.what in _CALLS else ""
        yield Notice(
            "slow-smm-call",
            f"The longest SMM call of dell_smm_hwmon{which} took {call.length_us:,.0f} us.{does}",
            "Stop the program that reads these sensors, or unload the module.",
        )
    if nmi := longest.get("nmi"):
        yield Notice(
            "slow-nmi-handler",
            f"The slowest NMI handler was {nmi.what}. That is the kernel's own code, not an SMI, "
            "though an SMI may have fallen in it. Only a handler's new records are logged.",
        )

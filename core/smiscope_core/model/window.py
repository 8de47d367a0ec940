# SPDX-License-Identifier: MIT
"""Computes the dose, which is what the driver delivered between two readings of its status."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self


def parse_status(text: str) -> dict[str, str]:
    """Parses the `key: value` lines of a status file."""
    pairs = (line.partition(":") for line in text.splitlines())
    return {key.strip(): value.strip() for key, colon, value in pairs if colon}


def _change(begin: Mapping[str, str], end: Mapping[str, str], key: str) -> int | None:
    first, last = begin.get(key, ""), end.get(key, "")
    return int(last) - int(first) if first.isdecimal() and last.isdecimal() else None


@dataclass(frozen=True)
class Window:
    """This is the timed part of a trial on one machine. None stands for unknown."""

    elapsed_ns: int
    fired: int | None
    """The driver raised so many pauses, which are SMIs or stalls."""
    smm_ns: int | None
    """This is their total length."""
    smi_count: int | None
    """This is the change in the hardware counter, which includes the firmware's own SMIs."""
    begin: Mapping[str, str]
    end: Mapping[str, str]

    @classmethod
    def between(cls, begin_status: str, end_status: str) -> Self | None:
        """Returns the window between two status files, or None if either lacks its time."""
        begin, end = parse_status(begin_status), parse_status(end_status)
        change = partial(_change, begin, end)
        elapsed_ns = change("now_ns")
        if elapsed_ns is None or elapsed_ns <= 0:
            return None
        if begin.get("state") == "stopped":
            # Nothing was armed; the driver's totals belong to an earlier start.
            return cls(elapsed_ns, 0, 0, change("smi_count"), begin, end)
        return cls(elapsed_ns, change("fired"), change("smm_ns"), change("smi_count"), begin, end)

    def change(self, key: str) -> int | None:
        """Returns how far one of the status's totals rose."""
        return _change(self.begin, self.end, key)

    def at_end(self, key: str) -> int | None:
        """Returns one of the status's numbers, as the window ended."""
        text = self.end.get(key, "")
        return int(text) if text.isdecimal() else None

    @property
    def armed(self) -> bool:
        """Returns whether a load ran. If not, the driver's totals belong to an earlier start."""
        return self.begin.get("state") == "running"

    @property
    def stalls(self) -> bool:
        """Returns whether the pauses were the kernel's, and no SMIs."""
        return self.end.get("generator") == "stall"

    @property
    def length_requested(self) -> bool:
        """Returns whether `smm_ns` only repeats the requested length, and was not measured."""
        return self.end.get("smm_source") == "requested"

    @property
    def tsc_elapsed_ns(self) -> int | None:
        """Returns the window's length by the TSC, which is independent of kernel timekeeping."""
        fields = (self.begin.get("tsc", ""), self.end.get("tsc", ""), self.end.get("tsc_khz", ""))
        if not all(map(str.isdecimal, fields)):
            return None
        first, last, khz = map(int, fields)
        return (last - first) * 1_000_000 // khz if khz else None

    @property
    def smm_fraction(self) -> float | None:
        """Returns the share of the window that the driver's pauses took."""
        return None if self.smm_ns is None else self.smm_ns / self.elapsed_ns

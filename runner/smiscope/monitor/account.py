# SPDX-License-Identifier: MIT
"""Adds up one machine's readings, across wraps of its counter, broken links and reboots."""

import time
from dataclasses import dataclass, replace
from typing import Self

from smiscope_core.model import SECOND

_WRAP = 1 << 32


@dataclass(frozen=True)
class Reading:
    counter: str
    """Its kind, by the agent's name."""
    trusted: bool
    value: int
    time_ns: int
    epoch: str
    """Values can be subtracted only within one."""

    @classmethod
    def of(cls, line: str, boot_id: str, login: int) -> Self:
        """The register keeps counting while we are away, but perf's event begins anew."""
        counter, trusted, value, time_ns = line.split()
        epoch = f"{boot_id} {counter} {0 if counter == 'msr' else login}"
        return cls(counter, trusted == "1", int(value), int(time_ns), epoch)


@dataclass(frozen=True)
class Account:
    """Replaced whole, so that a scrape never sees half an update."""

    up: bool = False
    smis: int = 0
    counted_s: float = 0
    """The time, by the machine's own clock, that `smis` is of."""
    reboots: int = 0
    platform: str = "unknown"
    boot_id: str | None = None
    last: Reading | None = None
    read_at_s: float | None = None
    """Of the last reading that could be trusted, by our wall clock."""

    @property
    def readable(self) -> bool:
        return self.up and self.last is not None and self.last.trusted

    def reached(self, boot_id: str, platform: str) -> Self:
        reboots = self.reboots + (self.boot_id not in (None, boot_id))
        return replace(self, boot_id=boot_id, platform=platform, reboots=reboots)

    def with_reading(self, now: Reading) -> Self:
        smis, counted_s = self.smis, self.counted_s
        if self.last and self.last.epoch == now.epoch:
            rise = (now.value - self.last.value) % _WRAP
            # Waking from suspend resets the register, which must not pass for a wrap.
            if rise < _WRAP // 2 and rise * SECOND <= 10**6 * (now.time_ns - self.last.time_ns):
                smis, counted_s = (
                    smis + rise,
                    counted_s + (now.time_ns - self.last.time_ns) / SECOND,
                )
        read_at_s = time.time() if now.trusted else self.read_at_s
        return replace(self, up=True, smis=smis, counted_s=counted_s, last=now, read_at_s=read_at_s)

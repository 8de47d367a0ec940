# SPDX-License-Identifier: MIT
"""Adds up one machine's readings, across wraps of its counter, broken links and reboots."""

import time
from dataclasses import dataclass, replace
from typing import Self

from smiscope.agent.counter import CounterReading
from smiscope_core.model import SECOND


@dataclass(frozen=True)
class Account:
    """An account is replaced whole, so that a scrape never sees half an update."""

    up: bool = False
    smis: int = 0
    counted_s: float = 0
    """This is the time over which `smis` were counted, by the machine's own clock."""
    reboots: int = 0
    platform: str = "unknown"
    boot_id: str | None = None
    last: CounterReading | None = None
    read_at_s: float | None = None
    """This is the time of the last trusted reading, by our wall clock."""

    @property
    def readable(self) -> bool:
        return self.up and self.last is not None and self.last.trusted

    def reached(self, boot_id: str, platform: str) -> Self:
        reboots = self.reboots + (self.boot_id not in (None, boot_id))
        return replace(self, boot_id=boot_id, platform=platform, reboots=reboots)

    def with_reading(self, now: CounterReading) -> Self:
        smis, counted_s = self.smis, self.counted_s
        if self.last and (rise := now.smis_since(self.last)) is not None:
            smis, counted_s = smis + rise, counted_s + (now.time_ns - self.last.time_ns) / SECOND
        read_at_s = time.time() if now.trusted else self.read_at_s
        return replace(self, up=True, smis=smis, counted_s=counted_s, last=now, read_at_s=read_at_s)

# SPDX-License-Identifier: MIT
"""Reads the files that one machine produced in one trial, and checks them for damage."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from smiscope_core.model import Window, parse_status

STDOUT, STDERR, EVENTS_FILE = "stdout.txt", "stderr.txt", "events.txt"
WINDOW_BEGIN, WINDOW_END = "window-begin.txt", "window-end.txt"
CLOCKS = "clocks.txt"
"""An injector's file of this name has its own clocks and its guest's, in the order of reading."""
CLOCKS_HEADER = "meeting machine tsc monotonic_ns raw_ns longest_ns reading_ns"


@dataclass(frozen=True)
class RawFiles:
    """Only plain files count: a link may lead anywhere, and reading a FIFO never ends."""

    folder: Path

    def path(self, name: str) -> Path:
        return self.folder / name

    def has(self, name: str) -> bool:
        return self.path(name).is_file() and not self.path(name).is_symlink()

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if self.has(path.name))

    def text(self, name: str) -> str:
        """Returns a file's text, which is empty if there is no such file."""
        return self.path(name).read_text("utf-8", errors="replace") if self.has(name) else ""

    def lines(self, name: str) -> str:
        """Returns the text of a file that may have been cut, up to its last whole line."""
        text = self.text(name)
        return text[: text.rfind("\n") + 1]

    def window(self) -> Window | None:
        return Window.between(self.text(WINDOW_BEGIN), self.text(WINDOW_END))

    def fingerprint(self, name: str) -> tuple[int, int]:
        """Returns a file's size and CRC-32."""
        checksum = 0
        with self.path(name).open("rb") as file:
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
            return file.tell(), checksum

    def damage(self, name: str, stored: tuple[int, int] | None) -> str | None:
        """Describes a file's damage, if any, by its fingerprint or else by its last line's end."""
        path = self.path(name)
        if not os.path.lexists(path):
            return "is missing" if stored else None
        if not self.has(name):
            return "is not a plain file"
        size = path.stat().st_size
        if stored is None:
            with path.open("rb") as file:
                file.seek(max(size - 1, 0))
                return None if file.read() in (b"", b"\n") else "is cut short, inside a line"
        if size != stored[0]:
            return f"has {size:,} bytes, and was stored with {stored[0]:,}"
        return None if self.fingerprint(name) == stored else "has changed since it was stored"

    def timer_hangs(self) -> int | None:
        """Returns how often Linux put its timers off after a long timer interrupt, if known."""
        outcome = parse_status(self.text("outcome.txt"))
        before, after = (outcome.get(f"timer_hangs_{end}", "") for end in ("before", "after"))
        return int(after) - int(before) if before.isdecimal() and after.isdecimal() else None

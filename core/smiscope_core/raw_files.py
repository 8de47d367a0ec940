# SPDX-License-Identifier: MIT
"""What one machine produced in one trial, and whether it is still as it was stored."""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path

from smiscope_core.model import Window, parse_status

STDOUT, STDERR, EVENTS_FILE = "stdout.txt", "stderr.txt", "events.txt"
WINDOW_BEGIN, WINDOW_END = "window-begin.txt", "window-end.txt"
CLOCKS = "clocks.txt"
"""With an injector's files: its clocks and its guest's, in the order in which they were read."""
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
        """A file's text; empty if there is no such file."""
        return self.path(name).read_text("utf-8", errors="replace") if self.has(name) else ""

    def window(self) -> Window | None:
        return Window.between(self.text(WINDOW_BEGIN), self.text(WINDOW_END))

    def fingerprint(self, name: str) -> tuple[int, int]:
        """A file's size and CRC-32."""
        checksum = 0
        with self.path(name).open("rb") as file:
            while piece := file.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
            return file.tell(), checksum

    def fault(self, name: str, stored: tuple[int, int] | None) -> str | None:
        """What is wrong with a file, by its fingerprint or else by the end of its last line."""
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

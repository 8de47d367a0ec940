# SPDX-License-Identifier: MIT
"""This module shows the progress of `detect`, and turns Ctrl-C into an early end."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from types import FrameType

from rich.progress import TextColumn

from smiscope.cli import terminal
from smiscope.detect import Progress, Request, Supervisor
from smiscope.session import Permits
from smiscope_core.model import SECOND, US

_REDRAW_S = 0.5
_LINES = 10
"""Without a terminal, progress takes this many lines at most."""


class Display:
    def __init__(self, request: Request, hosts: int) -> None:
        self._bar = terminal.progress_bar(TextColumn("{task.description}", markup=False))
        self._task = self._bar.add_task("", total=1)
        self._duration_ns, self._hosts = request.duration_ns, hosts
        self._bound = "at least " if request.passive else ""
        self._drawn_at = 0.0
        self._lines = 0
        self._lock = Lock()
        self.latest: dict[str, Progress] = {}

    def say(self, target: str, text: str) -> None:
        terminal.say(f"{target}: {text}" if self._hosts > 1 else text)

    def update(self, target: str, progress: Progress) -> None:
        with self._lock:
            self.latest[target] = progress
            if time.monotonic() - self._drawn_at < _REDRAW_S:
                return
            self._drawn_at = time.monotonic()
            done = sum(p.elapsed_ns for p in self.latest.values()) / self._duration_ns / self._hosts
            if not self._bar.disable:
                self._bar.update(self._task, completed=done, description=self._text(done))
                self._bar.start()
                self._bar.refresh()
            elif self._lines <= done * _LINES < _LINES:
                self._lines = int(done * _LINES) + 1
                terminal.say(self._text(done))

    def hide(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _text(self, done: float) -> str:
        counts = [p.smi_count for p in self.latest.values() if p.smi_count is not None]
        text = f"{done * self._duration_ns / SECOND:.0f} of {self._duration_ns / SECOND:g} s"
        if self._hosts > 1:
            text = f"{done:.0%}, {len(self.latest)} of {self._hosts} hosts"
        if done:
            text += f", SMIs: {sum(counts):,}" if counts else ", SMIs: unknown"
        longest_ns = max(p.longest_ns or 0 for p in self.latest.values())
        return f"{text}, longest {self._bound}{longest_ns / US:,.0f} us" if longest_ns else text


@contextmanager
def supervising(display: Display, permits: Permits) -> Iterator[Supervisor]:
    supervisor = Supervisor(permits, display.say, display.update)

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        # With nothing measured yet, or at the second time of asking, just leave.
        if not display.latest or supervisor.stop.is_set():
            raise KeyboardInterrupt
        supervisor.stop.set()

    before = {kind: signal.signal(kind, interrupt) for kind in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield supervisor
    finally:
        display.hide()
        for kind, handler in before.items():
            signal.signal(kind, handler)

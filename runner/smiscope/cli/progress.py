# SPDX-License-Identifier: MIT
"""This module shows a run's progress as a bar on a terminal, or else as a line for each trial."""

import math
import time
from datetime import timedelta
from threading import Lock

from rich.progress import MofNCompleteColumn, TextColumn

from smiscope.cli import terminal
from smiscope.run.follow import Progress
from smiscope.run.loop import describe
from smiscope_core.model import Notice, Result, Trial

_LINES = 10
_LINE_EVERY_S = 600
"""Without a terminal, there is a line for each tenth and each new worst, and one in this time."""


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _share(progress: Progress) -> float:
    return min(progress.elapsed_s / (progress.expected_s or math.inf), 0.99)


class StatusLine:
    """This sums up the long trials that are under way, one on each target."""

    def __init__(self) -> None:
        self.latest: dict[str, Progress] = {}
        self._said_at = -math.inf
        self._tenths = 0
        self._worst_us = 0.0

    def remove(self, target: str) -> None:
        if self.latest.pop(target, None) and not self.latest:
            self._said_at = -math.inf

    def text(self) -> str:
        every, is_one = self.latest, len(self.latest) == 1
        slowest = min(every.values(), key=lambda progress: progress.elapsed_s)
        parts = [_clock(slowest.elapsed_s)]
        if slowest.expected_s:
            parts[0] += f" of {_clock(slowest.expected_s)}"
        if known := [(p.worst_us, name) for name, p in every.items() if p.worst_us is not None]:
            worst_us, name = max(known)
            parts.append(
                f"worst {worst_us:,.0f} us" if is_one else f"worst {worst_us:,.0f} us on {name}"
            )
        counts = [p.smi_count for p in every.values() if p.smi_count is not None]
        at_least = "" if len(counts) == len(every) else "at least "
        parts.append(f"SMIs: {at_least}{sum(counts):,}" if counts else "SMIs: unknown")
        where = next(iter(every)) if is_one else f"{len(every)} hosts"
        return f"{where}: {', '.join(parts)}"

    def say_if_due(self) -> None:
        tenths = int(_LINES * min(map(_share, self.latest.values())))
        worst_us = max(progress.worst_us or 0 for progress in self.latest.values())
        is_news = tenths > self._tenths or worst_us > self._worst_us
        if is_news or time.monotonic() - self._said_at > _LINE_EVERY_S:
            self._tenths, self._worst_us, self._said_at = tenths, worst_us, time.monotonic()
            terminal.say(self.text())


class RunProgress:
    """This redraws seldom, as the machine being measured may be this one."""

    def __init__(self, total: int, left: int) -> None:
        text = TextColumn("{task.fields[left]}  {task.description}", markup=False)
        self._bar = terminal.progress_bar(MofNCompleteColumn(), text)
        self._task = self._bar.add_task("", total=total, completed=total - left, left="")
        self._total, self._left = total, left
        self._timed = 0
        self._since = math.inf
        self._errors: set[str | None] = set()
        self._lock = Lock()
        self._status = StatusLine()

    def say(self, text: str) -> None:
        terminal.say(text)

    def warn(self, notice: Notice) -> None:
        terminal.warn([notice])

    def starting(self, trial: Trial) -> None:
        with self._lock:
            self._since = min(self._since, time.monotonic())
            left = ""
            if self._timed:
                seconds = (time.monotonic() - self._since) / self._timed * self._left
                left = f"{timedelta(seconds=round(seconds))} left"
            text = f"{trial.target}: {describe(trial)}"
            self._bar.update(self._task, description=text, left=left)
            self._bar.start()
            self._bar.refresh()
            if self._bar.disable:
                self.say(f"{text} of {self._bar.tasks[0].total:.0f}  {left}".strip())

    def progress(self, trial: Trial, progress: Progress) -> None:
        with self._lock:
            self._status.latest[trial.target] = progress
            if self._bar.disable:
                self._status.say_if_due()
                return
            shares = map(_share, self._status.latest.values())
            self._bar.update(
                self._task,
                completed=self._total - self._left + sum(shares),
                description=self._status.text(),
                left="",
            )
            self._bar.start()
            self._bar.refresh()

    def finished(self, trial: Trial, result: Result) -> None:
        with self._lock:
            self._status.remove(trial.target)
            self._timed += 1
            self._left -= 1
            self._bar.update(self._task, completed=self._total - self._left)
            if result.status == "partial":
                self.say(f"{trial.target}: {describe(trial)} ended early. {result.error}")
            if result.status == "failed":
                why = "as before" if result.error in self._errors else result.error
                self._errors.add(result.error)
                text = f"{trial.target}: {describe(trial)} failed: {why}"
                self.warn(Notice("trials-failed", text))

    def hide(self) -> None:
        """Clears the bar until the next trial starts."""
        if not self._bar.disable:
            self._bar.stop()

# SPDX-License-Identifier: MIT
"""This module shows a run's progress as a bar on a terminal, or else as a line for each trial."""

import math
import time
from datetime import timedelta
from threading import Lock

from rich.progress import MofNCompleteColumn, TextColumn

from smiscope.cli import terminal
from smiscope.run.loop import describe
from smiscope_core.model import Notice, Result, Trial


class RunProgress:
    """This redraws only between trials, as the machine being measured may be this one."""

    def __init__(self, total: int, left: int) -> None:
        text = TextColumn("{task.fields[left]}  {task.description}", markup=False)
        self._bar = terminal.progress_bar(MofNCompleteColumn(), text)
        self._task = self._bar.add_task("", total=total, completed=total - left, left="")
        self._left = left
        self._timed = 0
        self._since = math.inf
        self._errors: set[str | None] = set()
        self._lock = Lock()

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

    def finished(self, trial: Trial, result: Result) -> None:
        with self._lock:
            self._timed += 1
            self._left -= 1
            self._bar.advance(self._task)
            if result.status == "failed":
                why = "as before" if result.error in self._errors else result.error
                self._errors.add(result.error)
                text = f"{trial.target}: {describe(trial)} failed: {why}"
                self.warn(Notice("trials-failed", text))

    def hide(self) -> None:
        """Clears the bar until the next trial starts."""
        if not self._bar.disable:
            self._bar.stop()

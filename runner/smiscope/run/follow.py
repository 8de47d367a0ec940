# SPDX-License-Identifier: MIT
"""Follows a long trial: copies what it has written so far, tells its progress, and can end it.

The agent on the target keeps off the measured CPUs, and answers a request every few seconds.
It is started before the trial, so that no login falls into the timed window.
"""

import binascii
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from smiscope import agent
from smiscope.run.script import END_TRIAL, TRIAL_FOLDER
from smiscope.session import Session
from smiscope.session.driver import STATUS
from smiscope.session.lock import WORK, mark_processes
from smiscope.targets.files import fetch
from smiscope.targets.shell import terminating, uninterrupted
from smiscope_core.model import SECOND, Notice, Result, SmiscopeError
from smiscope_core.model.cpus import format_cpus
from smiscope_core.model.sampling import SMIS
from smiscope_core.raw_files import STDERR, STDOUT, WINDOW_BEGIN, WINDOW_END
from smiscope_core.store import StoredTrial
from smiscope_workloads.base import LONG_TRIAL_S, Job

CHECKPOINT_S = (1, 20)
"""These are the shortest and the longest time between two checkpoints."""
_CHECKPOINTS = 20
"""A trial has so many, as far as CHECKPOINT_S allows."""
_MAX_LINE_BYTES = 1 << 16
_HEAD_LINES = 20
"""So many of a file's first lines go before its new ones, as they may name its columns."""
_SMI_COUNT = re.compile(rb"^#.* smi_count=([0-9]+|unknown)", re.MULTILINE)
_LOST = "It was cut short, as smiscope was killed or lost the machine."


class LimitBroken(Exception):
    """A latency is past the limit at which the trial was to stop."""


@dataclass(frozen=True)
class Progress:
    """This is how far a trial has come, by the target's clock. None stands for unknown."""

    elapsed_s: float
    expected_s: float | None
    worst_us: float | None
    smi_count: int | None


@dataclass(frozen=True)
class _Answer:
    chunks: dict[str, bytes]
    now_ns: int
    raw_ns: int


@dataclass
class Follower:
    session: Session
    job: Job
    spare_cpus: set[int]
    stored: StoredTrial
    report: Callable[[Progress], None]
    notices: tuple[Notice, ...] = ()
    limit_us: float | None = None
    """One latency past this breaks a limit."""
    stops_on_fail: bool = False
    worst_us: float | None = field(default=None, init=False)
    _smi_count: int | None = field(default=None, init=False)
    _head: bytes = field(default=b"", init=False)
    _last: tuple[float, int] = field(default=(0, 0), init=False)
    _sender: subprocess.Popen[bytes] | None = field(default=None, init=False)
    _checkpoints: int = field(default=0, init=False)
    _due: float = field(default=0, init=False)

    @property
    def is_broken(self) -> bool:
        return self.limit_us is not None and (self.worst_us or 0) > self.limit_us

    @contextmanager
    def following(self) -> Iterator[None]:
        """Runs around the trial's script. Ctrl-C and LimitBroken end the trial in good order."""
        self.session.shell.run(f"rm -rf {TRIAL_FOLDER}")
        process = self.session.unguarded.spawn_private(self._script(), subprocess.DEVNULL)
        with process, terminating(process):
            self._sender = process
            if answer := self._ask({}):
                self._last = time.monotonic(), answer.now_ns
            may_be_short = self.job.expected_s is None and not self.stops_on_fail
            self._due = time.monotonic() + (LONG_TRIAL_S if may_be_short else CHECKPOINT_S[0])
            try:
                yield
            except (KeyboardInterrupt, LimitBroken):
                with suppress(SmiscopeError), uninterrupted():  # The last checkpoint stays.
                    self._end_trial()
                raise

    def poll(self) -> None:
        """Takes a checkpoint if one is due. Raises LimitBroken if the trial is to stop."""
        if time.monotonic() < self._due:
            return
        self._checkpoints += 1
        wait_s = min(self._period_s, self._checkpoints * CHECKPOINT_S[0])
        if now_ns := self._checkpoint():
            # An idle emulated machine's clock runs ahead of this one.
            (then, then_ns), self._last = self._last, (time.monotonic(), now_ns)
            wait_s *= min((self._last[0] - then) * SECOND / max(now_ns - then_ns, 1), 1)
        self._due = time.monotonic() + wait_s
        if self.stops_on_fail and self.is_broken:
            raise LimitBroken

    def fetch(self) -> None:
        """Copies all of the trial's files. At no moment is less stored than before."""
        raw = self.stored.raw
        with tempfile.TemporaryDirectory(dir=self.stored.folder, prefix=".") as folder:
            fetch(self.session.shell, TRIAL_FOLDER, Path(folder))
            for path in [path for path in Path(folder).rglob("*") if path.is_file()]:
                name, size = str(path.relative_to(folder)), path.stat().st_size
                if name in self._growing and size < self._size(name):
                    continue
                if size or not raw.has(name):
                    raw.path(name).parent.mkdir(parents=True, exist_ok=True)
                    path.replace(raw.path(name))
        if live := self.job.live:
            self._note_latencies(raw.lines(live.file))

    def partial(self, reason: str) -> Result:
        return Result(status="partial", error=reason, notices=self.notices)

    @property
    def _name(self) -> str:
        return self.session.machine.name

    @property
    def _period_s(self) -> float:
        shortest_s, longest_s = CHECKPOINT_S
        if self.job.expected_s is None:
            return longest_s
        return min(max(self.job.expected_s / _CHECKPOINTS, shortest_s), longest_s)

    @property
    def _replaced(self) -> list[str]:
        live = self.job.live
        return [WINDOW_BEGIN, *([live.file] if live and live.is_replaced else [])]

    @property
    def _growing(self) -> list[str]:
        live = self.job.live
        own = [live.file, *live.other_files, STDOUT, STDERR] if live else []
        names = dict.fromkeys([*own, SMIS, "smis-clocks.txt"])
        return [name for name in names if name not in self._replaced]

    def _size(self, name: str) -> int:
        raw = self.stored.raw
        return raw.path(name).stat().st_size if raw.has(name) else 0

    def _script(self) -> str:
        confine = f"taskset -c {format_cpus(self.spare_cpus)} " if self.spare_cpus else ""
        start = f"{mark_processes(self.session.mark)}\n{agent.prelude()}\nunpack_agent"
        return f'{start}\nexec {confine}"$agent" send'

    def _ask(self, offsets: Mapping[str, int]) -> _Answer | None:
        """Returns what each file has from its offset on, unless the agent is gone."""
        # If this is interrupted, later replies would be out of step.
        process, self._sender = self._sender, None
        if process is None or process.stdin is None:
            return None
        fields = (f"{offset} {Path(TRIAL_FOLDER, name)}" for name, offset in offsets.items())
        with suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), os.fsencode("\t".join(fields) + "\n"))
        if not (reply := self.session.unguarded.read_reply(process)):
            self.session.require_lock()
            self.session.say(f"The trial on {self._name} can no longer be followed, but goes on.")
            return None
        self._sender = process
        *parts, times = reply.split(b",")
        chunks = dict(zip(offsets, map(binascii.unhexlify, parts), strict=True))
        return _Answer(chunks, *map(int, times.split()))

    def _checkpoint(self) -> int | None:
        """Returns the time on the target, if it answers."""
        # A file that is replaced comes first, so that the others hold all that it speaks of.
        offsets = dict.fromkeys(self._replaced, 0) | {n: self._size(n) for n in self._growing}
        offsets[WINDOW_END] = 0
        # Reading the driver's status would interrupt CPU 0.
        if not (self.spare_cpus and 0 in self.job.measured_cpus):
            offsets[STATUS] = 0
        if not (answer := self._ask(offsets)):
            return None
        chunks, now_ns = answer.chunks, answer.now_ns
        if not chunks[WINDOW_BEGIN]:
            return now_ns
        is_drivers = b"\ntsc:" in chunks[WINDOW_BEGIN]  # The driver goes by the raw clock.
        only_time = f"state: stopped\nnow_ns: {answer.raw_ns if is_drivers else now_ns}\n".encode()
        chunks[WINDOW_END] = chunks[WINDOW_END] or chunks.get(STATUS) or only_time
        for name in self._growing:
            if b"\n" in chunks[name] or len(chunks[name]) < _MAX_LINE_BYTES:
                chunks[name] = chunks[name][: chunks[name].rfind(b"\n") + 1]
            if chunks[name]:
                self.stored.append(name, chunks[name])
        for name in filter(chunks.get, (*self._replaced, WINDOW_END)):
            self.stored.replace(name, chunks[name])
        self._tell(chunks)
        return now_ns

    def _tell(self, chunks: Mapping[str, bytes]) -> None:
        raw, live = self.stored.raw, self.job.live
        if live and (lines := chunks[live.file]):
            self._note_latencies((self._head + lines).decode(errors="replace"))
            if not (self._head or live.is_replaced):
                self._head = b"".join(lines.splitlines(keepends=True)[:_HEAD_LINES])
        if counts := _SMI_COUNT.findall(chunks[SMIS]):
            self._smi_count = int(counts[-1]) if counts[-1].isdigit() else None
        if window := raw.window():
            if self.worst_us is not None:
                self.stored.keep(self.partial(_LOST))
            smi_count = window.smi_count if self._smi_count is None else self._smi_count
            # cyclictest's window begins anew with its first figures, after the load's lead.
            is_waiting = live and live.is_replaced and self.worst_us is None
            elapsed_s = 0 if is_waiting else window.elapsed_ns / SECOND
            self.report(Progress(elapsed_s, self.job.expected_s, self.worst_us, smi_count))

    def _note_latencies(self, text: str) -> None:
        if self.job.live and text and (worst_us := self.job.live.worst_us(text)) is not None:
            self.worst_us = max(worst_us, self.worst_us or 0)

    def _end_trial(self) -> None:
        if self.job.live is None:
            return
        self._checkpoint()
        self.session.shell.run(f"({END_TRIAL})\nrm -f {WORK}/trial.pid", check=False)
        self.fetch()
        if self.worst_us is not None and self.stored.raw.window():
            self.stored.keep(self.partial("It was interrupted."))

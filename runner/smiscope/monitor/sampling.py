# SPDX-License-Identifier: MIT
"""Runs the sampler beside the count, and adds up its time in SMM.

It has a process and a thread of its own, so that nothing that befalls it can stop the count.
"""

import itertools
import os
import select
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from subprocess import Popen
from typing import Self

from smiscope import agent
from smiscope.agent.counter import COUNTERS
from smiscope.monitor.journal import JournalWriter
from smiscope.monitor.samples import Batch, batches
from smiscope.targets.shell import Shell, terminating
from smiscope_core.model import SECOND, Say, SmiscopeError, last_lines

RECENT_S = 600
"""The longest recent SMI is the longest of this time."""
ANSWER_WITHIN_S = 75
_LAST_TOTALS_S = 4
_RETRY_S = (1, 2, 5, 10, 30)
_SAMPLE = """unpack_agent
exec "$agent" sample --until-eof --duration=365d {options}"""


@dataclass(frozen=True)
class Sampled:
    """Adds up one machine's batches, across the sampler's restarts. It is replaced whole."""

    heard_s: float | None = None
    """This is the time of the last batch by our monotonic clock, or None if the sampler is down."""
    sampled_ns: int = 0
    smis: int = 0
    smm_ns: int = 0
    hidden_ns: int = 0
    fallen_ns: int = 0
    """The sampler's estimate is this far below its peak, which `smm_ns` stays at meanwhile."""
    peaks: tuple[tuple[float, int], ...] = ()
    """These are the time and `min_ns` of each recent SMI that no later one has equalled."""
    begun_s: float | None = None
    """This is the time of the first batch since the sampler last started."""
    has_timed: bool = False
    """This tells whether any SMI has made a sample later than coincidence explains."""
    is_journaled: bool | None = None
    """This tells whether the last batch was recorded. It is None if there is no journal."""
    has_journaled: bool = False

    @property
    def is_up(self) -> bool:
        return self.heard_s is not None and time.monotonic() - self.heard_s < ANSWER_WITHIN_S

    @property
    def smm_s(self) -> float | None:
        """Returns None, and not 0, for SMIs of which none has been timed yet."""
        is_known = (self.has_timed and self.smm_ns) or not self.smis
        return self.smm_ns / SECOND if self.is_up and is_known else None

    @property
    def longest_s(self) -> float | None:
        """Returns 0 if there was no recent SMI, and None if none of them was timed."""
        if not self.is_up:
            return None
        recent_ns = [ns for at_s, ns in self.peaks if time.monotonic() - at_s < RECENT_S]
        return (max(recent_ns) / SECOND or None) if recent_ns else 0

    def with_batch(self, batch: Batch) -> Self:
        start, end, now_s = batch.start, batch.end, time.monotonic()
        rise_ns = end.smm_ns - start.smm_ns - self.fallen_ns
        begun_s = now_s if self.begun_s is None else self.begun_s
        # The sampler takes a length back on finding that the machine also stalls by itself.
        peaks = tuple(
            (at_s, ns if at_s < begun_s else min(ns, end.smi_max_ns)) for at_s, ns in self.peaks
        )
        if batch.windows:
            max_ns = min(max(window.min_ns for window in batch.windows), end.smi_max_ns)
            kept = ((at_s, ns) for at_s, ns in peaks if ns > max_ns and now_s - at_s < RECENT_S)
            peaks = (*kept, (now_s, max_ns))
        return replace(
            self,
            heard_s=now_s,
            sampled_ns=self.sampled_ns + end.now_ns - start.now_ns,
            smis=self.smis + sum(window.smis for window in batch.windows),
            smm_ns=self.smm_ns + max(rise_ns, 0),
            hidden_ns=self.hidden_ns + max(end.hidden_ns - start.hidden_ns, 0),
            fallen_ns=max(-rise_ns, 0),
            peaks=peaks,
            begun_s=begun_s,
            has_timed=self.has_timed or end.smi_max_ns > 0,
        )

    def stopped(self) -> Self:
        return replace(self, heard_s=None, begun_s=None, fallen_ns=0)


class Sampler:
    """This is one target's sampler, through all of its logins."""

    def __init__(
        self, say: Say, changed: Callable[[Sampled], None], journal: JournalWriter | None
    ) -> None:
        self._say, self._changed, self._journal = say, changed, journal
        self._last_message: str | None = None
        self._thread: threading.Thread | None = None
        self._set(Sampled(is_journaled=False if journal else None))

    @contextmanager
    def running(
        self, shell: Shell, choices: Sequence[Sequence[str]], platform: str, boot_id: str
    ) -> Iterator[None]:
        """Samples in the background until the block ends, and then takes the last totals.

        `choices` has the agent's options for each CPU, which are tried in turn until one works.
        """
        # The end of this pipe stops both the agent, whose input it is, and the thread.
        until_eof, keep_open = os.pipe()
        earlier = self._thread

        def work() -> None:
            try:
                if earlier:  # A disk that hangs may still hold it.
                    earlier.join()
                self._keep_sampling(shell, itertools.cycle(choices), until_eof, platform, boot_id)
            finally:
                os.close(until_eof)

        self._thread = threading.Thread(target=work, daemon=True)
        self._thread.start()
        try:
            yield
        finally:
            os.close(keep_open)
            self._thread.join(_LAST_TOTALS_S + 0.5)

    def _keep_sampling(
        self,
        shell: Shell,
        choices: Iterator[Sequence[str]],
        until_eof: int,
        platform: str,
        boot_id: str,
    ) -> None:
        ending, failures = select.poll(), 0
        ending.register(until_eof, select.POLLIN)
        options = next(choices)
        while True:
            script = f"{agent.prelude()}\n{_SAMPLE.format(options=shlex.join(options))}"
            try:
                with shell.spawn(script, until_eof) as process, terminating(process):
                    for batch in batches(_lines(process, until_eof)):
                        # One that is kept off its CPU gives a moment's totals as it gives up.
                        is_brief = batch.end.state != "running" and not self._sampled.is_up
                        if batch.end.now_ns > batch.start.now_ns and (
                            not is_brief or ending.poll(0)
                        ):
                            self._take(batch, platform, boot_id)
                            failures = 0
                # It ends by itself after a suspend, which is worth no word.
                problem = "It stops as soon as it starts." if failures > 1 else None
            except (SmiscopeError, OSError) as error:
                problem = str(error)
            except (ValueError, KeyError, TypeError) as error:
                problem = f"The sampler's output is garbled ({error})."
            # Its last totals stand, as the monitor may be ending and about to export them.
            if ending.poll(0):
                return
            self._set(self._sampled.stopped())
            # If the link has broken, the count says so meanwhile.
            if ending.poll(1000 * _RETRY_S[min(failures, len(_RETRY_S) - 1)]):
                return
            if problem:
                self._tell(f"Only counting, as the sampler cannot run: {problem}")
            if problem or failures:
                options = next(choices)
            failures += 1

    def lost(self) -> None:
        self._set(self._sampled.stopped())

    def _take(self, batch: Batch, platform: str, boot_id: str) -> None:
        if batch.end.counter not in COUNTERS:
            raise SmiscopeError(f"It can read no SMI counter on CPU {batch.end.cpu}.")
        if batch.end.smi_count is None:
            self._tell("Only counting until the sampler's counter moves, as it may be a dummy")
            return
        sampled = self._sampled.with_batch(batch)
        if self._journal:
            is_journaled = self._journal.record(batch, platform, boot_id)
            has_journaled = sampled.has_journaled or is_journaled
            sampled = replace(sampled, is_journaled=is_journaled, has_journaled=has_journaled)
        self._set(sampled)
        self._tell(f"Sampling on CPU {batch.end.cpu}")

    def _set(self, sampled: Sampled) -> None:
        self._sampled = sampled
        self._changed(sampled)

    def _tell(self, message: str) -> None:
        if message != self._last_message:
            self._say(message)
        self._last_message = message


def _lines(process: Popen[bytes], until_eof: int) -> Iterator[str]:
    """Yields the sampler's whole lines, and raises SmiscopeError if it fails or falls silent."""
    assert process.stdout and process.stderr  # noqa: PT018
    output, pipes, rest = process.stdout.fileno(), select.poll(), b""
    pipes.register(output, select.POLLIN)
    pipes.register(until_eof, select.POLLIN)
    patience_s = ANSWER_WITHIN_S
    while ready := dict(pipes.poll(1000 * patience_s)):
        if until_eof in ready:
            pipes.unregister(until_eof)
            patience_s = _LAST_TOTALS_S
        elif data := os.read(output, 1 << 16):
            *lines, rest = (rest + data).split(b"\n")
            yield from (line.decode() for line in lines)
        elif status := process.wait():
            stderr = last_lines(process.stderr.read().decode(errors="replace"), 2)
            raise SmiscopeError(stderr.strip() or f"It ended with status {status}.")
        else:
            return
    raise SmiscopeError("It has fallen silent. A real-time task may be keeping it off its CPU.")

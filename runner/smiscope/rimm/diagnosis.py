# SPDX-License-Identifier: MIT
"""The Diagnosis Manager and its Oracle provision each Task, measure it again, and alert."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from smiscope.rimm.backend import Backend, Bin, Outcome
from smiscope.rimm.checks import Choice
from smiscope.rimm.kernel import KernelCopy, Symbols
from smiscope.rimm.pieces import Piece, pack
from smiscope_core.model import Periodic, SmiscopeError
from smiscope_core.rimm.sealing import Answer, TaskStatus

Progress = Callable[[str, int, int], None]
"""This callback gets a phase, and its Bins so far and in all."""

_BATCH = 500
_TRIES = 3
"""A Task that runs out of time, as one may on a busy machine, is sent up to this often."""
_MAX_OVER = 0.01
"""This share of the SMIs may be over the Bin's budget."""
_MAX_COMPARED = 200
_FAULTS = {
    TaskStatus.INVALID: "is not one that the Inspector can carry out",
    TaskStatus.UNMAPPED: "covers an address that is not mapped",
    TaskStatus.FORBIDDEN: "covers SMRAM, a device or the firmware's memory, which are never read",
    TaskStatus.OUT_OF_TIME: "runs out of time again and again; allow a longer Bin",
}


class Overrun(SmiscopeError):
    pass


class Alert(NamedTuple):
    """This is a row of alerts.csv."""

    check: str
    kind: Literal["changed", "missing"]
    address: str | None
    symbol: str | None
    size_bytes: int
    exact: bool
    """If this is set, the bytes are those that changed. Otherwise they are the whole Task's."""
    sightings: int


class Watched(NamedTuple):
    """Counts the Bins and Tasks that a watch sent, and the Tasks that ran out of time."""

    bins: int
    tasks: int
    late_tasks: int


@dataclass
class Diagnosis:
    backend: Backend
    pace: Periodic
    room_ns: int
    pieces: Sequence[Piece]
    progress: Progress
    rows: list[tuple[object, ...]] = field(default_factory=list)
    """These go in bins.csv."""
    oracle: dict[Piece, bytes] = field(default_factory=dict)
    latest: dict[Piece, Answer | None] = field(default_factory=dict)
    sightings: Counter[Piece] = field(default_factory=Counter)
    """This counts how often a Task has gone from its provisioned hash to anything else."""
    missing: Counter[Piece] = field(default_factory=Counter)

    def provision(self, symbols: Symbols) -> None:
        """Raises Overrun if the Tasks take longer than they were cut for."""
        for piece, answer in self._answers("provision", self.pieces).items():
            if answer is None or answer.status != TaskStatus.DONE:
                fault = _FAULTS[answer.status] if answer else "got no Result"
                address = _address(piece, symbols)
                where = f" at {address}" if address else ""
                kind = Overrun if _is_late(answer) else SmiscopeError
                raise kind(f"A Task of the Check {piece.task.check}{where} {fault}.")
            self.oracle[piece] = answer.digest

    def watch(self, script: str, max_bins: int) -> Watched:
        """Goes through the Tasks again and again while the script runs.

        A Task may run out of time now and then. One that mostly does counts as missing.
        """
        bins = list(itertools.islice(itertools.cycle(pack(self.pieces, self.room_ns)), max_bins))
        outcomes = self.backend.send(map(_orders, bins), self.pace, script)
        sent = [outcome for outcome in outcomes if outcome.receipt]
        turns: Counter[Piece] = Counter()
        late: Counter[Piece] = Counter()
        for piece, answer in self._record("watch", bins, sent):
            turns[piece] += 1
            if _is_late(answer):
                late[piece] += 1
            else:
                self._compare(piece, answer)
        self.missing.update({p: n for p, n in late.items() if n >= _TRIES and 2 * n > turns[p]})
        return Watched(len(sent), turns.total(), late.total())

    def measure(self, choice: Choice) -> dict[str, str]:
        """Measures once, as far as the triggers ask for it, and returns each Check's outcome."""
        outcomes: dict[str, str] = {}
        for stage in choice.stages():
            due = {
                name
                for name in stage
                if (own := [t for t in choice.triggers if t.check == name]) == []
                or any(_fires(t.when, outcomes.get(t.after)) for t in own)
            }
            pieces = [piece for piece in self.pieces if piece.task.check in due]
            for piece, answer in self._answers("measure", pieces).items():
                self._compare(piece, answer)
            outcomes |= {piece.task.check: "unchanged" for piece in pieces}
            outcomes |= {piece.task.check: "missing" for piece in self.missing}
            outcomes |= {piece.task.check: "changed" for piece in self.sightings}
        return outcomes

    def alerts(self, symbols: Symbols, copy: KernelCopy) -> Iterator[Alert]:
        for number, (piece, times) in enumerate(self.sightings.items()):
            changed = self._changed_bytes(piece, copy) if number < _MAX_COMPARED else []
            for name, group in itertools.groupby(changed, symbols.name_of):
                first, *rest = group
                where = symbols.relative(first)
                yield Alert(piece.task.check, "changed", where, name, 1 + len(rest), True, times)
            if not changed:
                yield _whole(piece, "changed", symbols, times)
        yield from (_whole(piece, "missing", symbols, n) for piece, n in self.missing.items())

    def _compare(self, piece: Piece, answer: Answer | None) -> None:
        provisioned = Answer(TaskStatus.DONE, self.oracle[piece])
        if answer is None or _is_late(answer):
            self.missing[piece] += 1
            return
        if answer != provisioned and self.latest.get(piece, provisioned) == provisioned:
            self.sightings[piece] += 1
        self.latest[piece] = answer

    def _answers(self, phase: str, pieces: Sequence[Piece]) -> dict[Piece, Answer | None]:
        answers: dict[Piece, Answer | None] = {}
        for _ in range(_TRIES):
            bins = list(pack(pieces, self.room_ns))
            for first in range(0, len(bins), _BATCH):
                some = bins[first : first + _BATCH]
                outcomes = self.backend.send(map(_orders, some), self.pace)
                answers |= self._record(phase, some, outcomes)
                self.progress(phase, first + len(some), len(bins))
                if phase == "provision":
                    self._require_pace(outcomes)
            pieces = [p for p in pieces if _is_late(answers[p])]
        return answers

    def _require_pace(self, outcomes: Sequence[Outcome]) -> None:
        """Gives up early, so that a wrong cost model raises few long SMIs."""
        lengths_ns = [outcome.receipt.length_ns for outcome in outcomes if outcome.receipt]
        over = sum(length_ns > (self.pace.pause_ns or 0) for length_ns in lengths_ns)
        if over > max(_MAX_OVER * len(lengths_ns), 1):
            raise Overrun(
                f"{over} of {len(lengths_ns)} SMIs took longer than a Bin may, with the smallest "
                "Tasks tried. Allow a longer Bin, or see what `smiscope detect` finds there."
            )

    def _record(
        self, phase: str, bins: Sequence[Sequence[Piece]], outcomes: Sequence[Outcome]
    ) -> list[tuple[Piece, Answer | None]]:
        self.rows += [outcome.row(phase) for outcome in outcomes if outcome.receipt]
        return [
            pair
            for pieces, outcome in zip(bins, outcomes, strict=False)
            for pair in itertools.zip_longest(pieces, outcome.answers or ())
        ]

    def _changed_bytes(self, piece: Piece, copy: KernelCopy) -> list[int]:
        """Returns their addresses only if the Inspector's hashes match the old and new bytes."""
        latest = self.latest[piece]
        if not (piece.memory and latest and (both := copy.then_and_now(piece.memory))):
            return []
        if [hashlib.sha256(text).digest() for text in both] != [self.oracle[piece], latest.digest]:
            return []
        return [at for at, was, now in zip(piece.memory, *both, strict=True) if was != now]


def _is_late(answer: Answer | None) -> bool:
    return answer is not None and answer.status == TaskStatus.OUT_OF_TIME


def _fires(when: str, outcome: str | None) -> bool:
    """A Result that never came clears nothing, so it starts whatever waits for it."""
    return when in ("always", outcome) or outcome == "missing"


def _orders(pieces: Sequence[Piece]) -> Bin:
    return [piece.order for piece in pieces]


def _address(piece: Piece, symbols: Symbols) -> str | None:
    """Returns where a Task begins, as it may be shown. A register has no address."""
    if not piece.task.length_bytes:
        return None
    return symbols.relative(piece.memory.start if piece.memory else piece.order.address)


def _whole(
    piece: Piece, kind: Literal["changed", "missing"], symbols: Symbols, times: int
) -> Alert:
    symbol = symbols.name_of(piece.memory.start) if piece.memory else None
    size = piece.task.length_bytes
    return Alert(piece.task.check, kind, _address(piece, symbols), symbol, size, False, times)

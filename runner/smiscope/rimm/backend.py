# SPDX-License-Identifier: MIT
"""The Backend Manager seals Bins and verifies their Results."""

import hashlib
import itertools
import os
import secrets
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from smiscope.rimm.channel import Receipt, carry
from smiscope.session import Session
from smiscope.session.driver import read_status
from smiscope_core.cache import state_folder
from smiscope_core.model import Periodic, SmiscopeError
from smiscope_core.model.detection import parse_totals
from smiscope_core.rimm import sealing
from smiscope_core.rimm.sealing import Answer, BinStatus, Command, Order, TaskStatus

Bin = Sequence[Order]


@dataclass(frozen=True)
class Sealed:
    orders: Bin
    sequence: int
    message: bytes


@dataclass(frozen=True)
class Outcome:
    """This is what came back for one Bin."""

    orders: Bin
    receipt: Receipt | None
    answers: list[Answer] | None
    """This is None if no authentic Results came for the Bin."""

    @property
    def hashed_bytes(self) -> int:
        pairs = zip(self.orders, self.answers or (), strict=False)
        return sum(_hashed(order) for order, answer in pairs if answer.status == TaskStatus.DONE)

    def row(self, phase: str) -> tuple[object, ...]:
        """Returns its row of bins.csv."""
        assert self.receipt
        times_ns = (self.receipt.length_ns, *self.receipt.steps_ns)
        return phase, len(self.orders), self.hashed_bytes, *times_ns


def _hashed(order: Order) -> int:
    sampled = order.command in (Command.VIRTUAL, Command.PHYSICAL)
    return order.length_bytes * (order.operand if sampled else 100) // 100


def key_path(boot_id: str) -> Path:
    return state_folder() / "rimm" / f"{hashlib.sha256(boot_id.encode()).hexdigest()[:32]}.key"


def key_for(boot_id: str) -> bytes:
    """Returns the key for one boot of a machine, which is drawn on the client and kept there.

    Only this user can read the file. Of two clients that make it at once, one wins.
    """
    path = key_path(boot_id)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft, suppress(FileExistsError):
        draft.write(secrets.token_bytes(sealing.KEY_BYTES))
        draft.flush()
        os.link(draft.name, path)
    return path.read_bytes()


class Backend:
    """This needs a session that has passed the safety gate with `pace`, or a heavier load."""

    def __init__(self, session: Session, pace: Periodic) -> None:
        self.session = session
        self.inspector = parse_totals(read_status(session.shell)["inspector"])
        """This has the keys `key`, `sha`, `aes` and `max_bytes`."""
        self.key = key_for(session.boot_id)
        # The clock keeps them rising from one command to the next.
        self._sequences = itertools.count(time.time_ns())
        if self.inspector["key"] == "0":
            carry(session, [sealing.key_message(self.key)], pace)
        (hello,) = self.send([[Order(Command.REGISTER, 0, 0, 0)]], pace)
        if hello.answers is None:
            raise SmiscopeError(self._explain_no_answer(hello.receipt))

    def seal(self, bins: Iterable[Bin]) -> list[Sealed]:
        numbered = zip(bins, self._sequences, strict=False)
        return [Sealed(orders, n, sealing.seal_bin(self.key, n, orders)) for orders, n in numbered]

    def verify(self, sealed: Sequence[Sealed], receipts: Sequence[Receipt]) -> list[Outcome]:
        outcomes = []
        for one, receipt in itertools.zip_longest(sealed, receipts[: len(sealed)]):
            results = receipt.results if receipt else b""
            answers = sealing.open_results(self.key, one.sequence, len(one.orders), results)
            outcomes.append(Outcome(one.orders, receipt, answers))
        return outcomes

    def send(
        self, bins: Iterable[Bin], pace: Periodic, meanwhile: str | None = None
    ) -> list[Outcome]:
        sealed = self.seal(bins)
        messages = [one.message for one in sealed]
        return self.verify(sealed, carry(self.session, messages, pace, meanwhile))

    def _explain_no_answer(self, receipt: Receipt | None) -> str:
        name, status = self.session.machine.name, receipt and receipt.status
        if status == BinStatus.FORGED:
            return (
                f"The Inspector of {name} has a key that is not ours, and takes one after each "
                f"boot. Reboot it, or copy {key_path(self.session.boot_id)} from the client that "
                "came first."
            )
        if status == BinStatus.REPLAYED:
            return (
                f"The Inspector of {name} has served a Bin of a later date than this client's "
                "clock shows. Set the clock, or reboot that machine."
            )
        return f"The Inspector of {name} does not answer. Check its firmware by docs/rimm.md."

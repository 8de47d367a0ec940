# SPDX-License-Identifier: MIT
"""Supplies the generator `integrity` with sealed Bins that go through the kernel's text.

A Task's first hash provisions it. Each trial begins at the first Task, so later ones compare.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from smiscope.rimm import costs
from smiscope.rimm.backend import Backend, Sealed
from smiscope.rimm.channel import BINS, MAX_BINS, framed, receipts
from smiscope.rimm.checks import CheckSpec
from smiscope.rimm.kernel import Symbols, read_symbols
from smiscope.rimm.pieces import decompose
from smiscope.rimm.runs import write_table
from smiscope.session import Session
from smiscope_core.model import Load, Notice, Periodic, rimm
from smiscope_core.raw_files import RawFiles
from smiscope_core.rimm.sealing import Order, TaskStatus

_TEXT = CheckSpec(name="text", start="_stext", end="_etext")


@dataclass
class BinFeeder:
    """Uploads and collects one session's Bins. It sends nothing until a load needs some."""

    session: Session
    _backend: Backend | None = None
    _orders: dict[int, list[Order]] = field(default_factory=dict)
    """The keys are the Bins' budgets."""
    _oracle: dict[Order, bytes] = field(default_factory=dict)
    _sealed: list[Sealed] = field(default_factory=list)

    @cached_property
    def _symbols(self) -> Symbols:
        return read_symbols(self.session.unguarded, only_text=True)

    def supply(self, load: Load | None, seconds: float) -> None:
        """Leaves enough Bins with the module for twice that long, as far as it takes them."""
        self._sealed = []
        if not (load and load.generator == "integrity" and load.pause_ns):
            return
        # Provisioning and timing take single Bins, at no more than the load's own rate.
        duration, period = load.pause_ns, math.ceil(load.cycle_ns / load.burst_size)
        pace = Periodic.from_args(f"generator=integrity duration={duration}ns period={period}ns")
        backend = self._backend = self._backend or Backend(self.session, pace)
        if load.pause_ns not in self._orders:
            model = costs.calibrate(backend, pace, self._symbols.text)
            pieces = decompose(_TEXT, self._symbols, model, costs.room_ns(backend, model, pace))
            # Each fills a Bin, but for the last.
            self._orders[load.pause_ns] = [piece.order for piece in pieces[:-1] or pieces]
        count = min(math.ceil((2 * seconds + 3) * load.rate_hz) + 20 * load.burst_size, MAX_BINS)
        orders = itertools.islice(itertools.cycle(self._orders[load.pause_ns]), count)
        self._sealed = backend.seal([order] for order in orders)
        self.session.shell.run(f"cat > {BINS}", framed([one.message for one in self._sealed]))

    def collect(self, raw: RawFiles) -> Iterator[Notice]:
        """Verifies the Results of the Bins that were sent, and writes bins.csv."""
        if not (self._sealed and self._backend):
            return
        received = list(receipts(self.session.shell.run(f"cat {BINS}").stdout))
        outcomes = self._backend.verify(self._sealed[: len(received)], received)
        write_table(raw, rimm.BINS, rimm.BIN_COLUMNS, (o.row("load") for o in outcomes))
        done = [
            (outcome.orders[0], outcome.answers[0].digest)
            for outcome in outcomes
            if outcome.answers and outcome.answers[0].status == TaskStatus.DONE
        ]
        if len(done) < 0.99 * len(outcomes) or not all(outcome.answers for outcome in outcomes):
            yield Notice(
                "bins-incomplete",
                "Some Bins gave no Result, or ran out of time, so less was checked than planned.",
                "`smiscope rimm check` on that machine says more.",
            )
        if [order for order, digest in done if self._oracle.setdefault(order, digest) != digest]:
            yield Notice(
                "kernel-text-changed",
                "The Inspector found the kernel's text changed since it first hashed it.",
                "Probes and static keys patch it too. `smiscope rimm check` names the symbols.",
            )

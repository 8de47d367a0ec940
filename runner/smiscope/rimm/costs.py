# SPDX-License-Identifier: MIT
"""Measures what Bins cost on a machine, and fits the model by which they are packed."""

import math
from collections.abc import Sequence

from smiscope.rimm.backend import Backend, Bin, Outcome
from smiscope_core.model import US, Periodic, SmiscopeError
from smiscope_core.model.times import time_in_words
from smiscope_core.rimm.sealing import Command, Order, TaskStatus
from smiscope_core.rimm.tasks import HASH_BLOCK_BYTES, CostModel

_HEADROOM = 0.015
"""This share of a Bin's budget is kept for what varies from one SMI to the next."""
_REPEATS = 5


class NoModel(SmiscopeError):
    pass


def hashing(address: int, size_bytes: int, tasks: int = 1) -> Bin:
    return [Order(Command.VIRTUAL, 100, size_bytes, address)] * tasks


def fit(outcomes: Sequence[Outcome]) -> CostModel:
    """Fits the model to Bins of one short Task, of several short ones, and of one long one.

    Each kind counts by its second longest SMI: a first one finds cold caches.
    """
    lengths_ns: dict[tuple[int, int], list[int]] = {}
    for one in outcomes:
        if one.receipt and one.answers and all(a.status == TaskStatus.DONE for a in one.answers):
            kind = len(one.orders), one.orders[0].length_bytes
            lengths_ns.setdefault(kind, []).append(one.receipt.length_ns)
    took = {kind: sorted(own)[-2:][0] for kind, own in lengths_ns.items()}
    short, several = min(took, default=None), max(took, default=None)
    long = max((kind for kind in took if kind[0] == 1), default=None)
    if not (short and several and long and several[0] > 1 and took[long] > took[short]):
        raise NoModel(
            "The Bins were too uneven in length, or too often cut short, to tell what a Task "
            "costs. Try again while the machine is less busy."
        )
    per_byte_ns = (took[long] - took[short]) / (long[1] - short[1])
    each_ns = (took[several] - took[short]) / (several[0] - 1)
    per_task_ns = max(math.ceil(each_ns - per_byte_ns * short[1]), 0)
    return CostModel(per_byte_ns, per_task_ns, math.ceil(took[short] - each_ns))


def require_readable(backend: Backend, outcomes: Sequence[Outcome]) -> None:
    """Raises if Tasks of the kernel's text failed for any reason but a lack of time."""
    name = backend.session.machine.name
    if any(one.answers is None for one in outcomes):
        raise SmiscopeError(
            f"The Inspector of {name} gave no authentic Result for some Bins. Make sure that "
            "nothing else uses the module there, and try again."
        )
    statuses = {answer.status for one in outcomes for answer in one.answers or ()}
    if TaskStatus.FORBIDDEN in statuses:
        raise SmiscopeError(
            f"The Inspector of {name} may not read the kernel's text. If AMD's memory encryption "
            "is on, boot with mem_encrypt=off. Otherwise, docs/rimm.md has the firmware's causes."
        )
    if statuses - {TaskStatus.DONE, TaskStatus.OUT_OF_TIME}:
        raise SmiscopeError(
            f"The Inspector of {name} does not find the kernel's text in CPU 0's page tables. "
            "Linux must run on the bare machine, with the firmware's boot processor as CPU 0."
        )


def calibrate(backend: Backend, pace: Periodic, text: range) -> CostModel:
    """Measures the costs with Bins that stay within the budget, where that allows any."""
    kinds = [(HASH_BLOCK_BYTES, 1), (HASH_BLOCK_BYTES, 2), (8 * HASH_BLOCK_BYTES, 1)]
    outcomes = backend.send([hashing(text.start, *kind) for kind in kinds] * _REPEATS, pace)
    require_readable(backend, outcomes)
    try:
        costs = fit(outcomes)
    except NoModel:
        min_ns = max((one.receipt.length_ns for one in outcomes if one.receipt), default=0)
        if min_ns <= (pace.pause_ns or 0):
            raise
        raise _too_short(backend, pace, min_ns) from None
    if (size := min(costs.longest_bytes(room_ns(backend, costs, pace)) // 2, len(text))) > 1024:
        outcomes += backend.send([hashing(text.start, size)] * _REPEATS, pace)
        costs = fit(outcomes)
    if not costs.longest_bytes(room_ns(backend, costs, pace)):
        raise _too_short(backend, pace, costs.per_bin_ns + costs.task_ns(HASH_BLOCK_BYTES))
    return costs


def room_ns(backend: Backend, costs: CostModel, pace: Periodic) -> int:
    """Returns what the Tasks of one Bin may cost together."""
    budget_ns = math.floor((pace.pause_ns or 0) * (1 - _HEADROOM)) - costs.per_bin_ns
    return min(budget_ns, costs.task_ns(int(backend.inspector["max_bytes"]) - HASH_BLOCK_BYTES))


def format_model(backend: Backend, costs: CostModel) -> str:
    """Returns the text of inspector.txt."""
    fields = {name: backend.inspector[name] for name in ("sha", "aes")} | vars(costs)
    return "".join(f"{key}: {value}\n" for key, value in fields.items())


def _too_short(backend: Backend, pace: Periodic, min_ns: int) -> SmiscopeError:
    lacks_sha = backend.inspector["sha"] == "0"
    faster = " A processor with SHA instructions needs less." if lacks_sha else ""
    enough = time_in_words(math.ceil(1.1 * min_ns / US) * US)
    return SmiscopeError(
        f"No Task fits a Bin of {time_in_words(pace.pause_ns or 0)} on "
        f"{backend.session.machine.name}. Allow {enough} or more.{faster}"
    )

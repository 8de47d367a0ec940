# SPDX-License-Identifier: MIT
"""Decomposes Checks into the Tasks that are sent, and packs those into Bins."""

import math
import re
import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from smiscope.rimm.checks import MAX_CHECK_BYTES, CheckSpec, Choice
from smiscope.rimm.kernel import Symbols
from smiscope_core.model import Notice, SmiscopeError
from smiscope_core.rimm import tasks
from smiscope_core.rimm.queue import Policy, Queue
from smiscope_core.rimm.sealing import MAX_TASKS, MSRS, REGISTERS, SAMPLE_BYTES, Command, Order
from smiscope_core.rimm.tasks import HASH_BLOCK_BYTES, CostModel, Task

_TABLE_BYTES = {"idt": 4096, "gdt": 128}


class NoSymbol(SmiscopeError):
    pass


@dataclass(frozen=True)
class Piece:
    task: Task
    order: Order
    priority: int
    memory: range | None
    """These are the kernel's addresses that it covers, if it has any."""


def measurable(
    choice: Choice, symbols: Symbols, features: Collection[str]
) -> tuple[Choice, list[Notice]]:
    """Leaves out the optional Checks that this kernel rules out, with a warning for each.

    A Check that was asked for by name is measured if that is possible at all.
    """
    left_out, notices = [], []
    for check in choice.checks:
        optional, reason = check.name in choice.optional, check.unfit_reason(features)
        try:
            memory_of(check, symbols)
        except NoSymbol as error:
            if not optional:
                raise
            left_out.append(check.name)
            notices.append(Notice("check-left-out", f"{error} It is left out."))
        if not reason:
            continue
        if optional:
            left_out.append(check.name)
            text = f"The Check {check.name} is left out: {reason}."
            notices.append(Notice("check-left-out", text))
        elif check.table:
            raise SmiscopeError(f"The Check {check.name} has no table: {reason}. Leave it out.")
        else:
            text = f"The Check {check.name} can mislead here: {reason}."
            notices.append(Notice("check-may-mislead", text))
    return choice.without(left_out), notices


def memory_of(check: CheckSpec, symbols: Symbols) -> range | None:
    """Returns the addresses that a Check covers, which are physical if the Check is."""
    if check.table:
        start = symbols.addresses.get("idt_table") if check.table == "idt" else None
        return range(start, start + (check.length or _TABLE_BYTES["idt"])) if start else None
    if check.start is None:
        return None
    start = _address(check, check.start, symbols)
    if check.end is not None:
        end = _address(check, check.end, symbols)
    else:
        end = start + check.length if check.length else symbols.next_after(start)
    if not (0 <= start < end <= min(start + MAX_CHECK_BYTES, 2**64)):
        raise SmiscopeError(
            f"The Check {check.name} runs from {symbols.relative(start)} to "
            f"{symbols.relative(end)}. Give it an end or a length of up to 1 GiB."
        )
    return range(start, end)


def _address(check: CheckSpec, written: str | int, symbols: Symbols) -> int:
    if isinstance(written, int):
        return written
    if re.fullmatch(r"0x[0-9a-f]+|[0-9a-f]{16}", written, re.IGNORECASE):
        return int(written, 16)
    if check.physical:
        raise SmiscopeError(f"The Check {check.name} is physical; give addresses, not symbols.")
    if written not in symbols.addresses:
        raise NoSymbol(
            f"The Check {check.name} needs the symbol {written}, which /proc/kallsyms lacks. It "
            "lists data only with CONFIG_KALLSYMS_ALL."
        )
    return symbols.addresses[written]


def decompose(check: CheckSpec, symbols: Symbols, costs: CostModel, room_ns: int) -> list[Piece]:
    if check.cpu_register or check.msr:
        if check.msr:
            order = Order(Command.MSR, 0, 0, MSRS[check.msr])
        else:
            order = Order(Command.REGISTER, REGISTERS.index(check.cpu_register), 0, check.mask)
        task = Task(check.name, 0, 0, costs.task_ns(HASH_BLOCK_BYTES))
        return [Piece(task, order, check.priority, None)]

    memory = memory_of(check, symbols)
    if check.table:
        length = check.length or _TABLE_BYTES[check.table]
        command, operand, base = Command.TABLE, REGISTERS.index(f"{check.table}r"), 0
    else:
        assert memory
        length, operand, base = len(memory), check.density, memory.start
        command = Command.PHYSICAL if check.physical else Command.VIRTUAL
    if check.density < 100:
        # The number of its pieces is rounded up, and each is looked up by itself.
        extra_ns = math.ceil(2 * SAMPLE_BYTES * costs.per_byte_ns)
        costs = CostModel(
            1.15 * costs.per_byte_ns * check.density / 100, costs.per_task_ns + extra_ns
        )
    pieces = []
    for task in tasks.cut(tasks.Check(check.name, length), costs, room_ns):
        offset, size = task.offset_bytes, task.length_bytes
        order = Order(command, operand, size, base + offset, secrets.randbits(64))
        covered = memory[offset:][:size] if memory and not check.physical else None
        pieces.append(Piece(task, order, check.priority, covered))
    return pieces


def pack(pieces: Sequence[Piece], room_ns: int) -> Iterator[list[Piece]]:
    """Packs the Tasks into Bins by priority, with backfilling."""
    queue = Queue(Policy(room_ns, MAX_TASKS, by_priority=True, backfill=True))
    for piece in pieces:
        queue.add([piece.task], piece.priority)
    while packed := queue.take_bin():
        yield [pieces[one.arrival] for one in packed]

# SPDX-License-Identifier: MIT
"""Defines Checks, their cost in SMM, and the Tasks that they are cut into."""

import math
from dataclasses import dataclass

from smiscope_core.model import SmiscopeError
from smiscope_core.model.times import time_in_words

HASH_BLOCK_BYTES = 64


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    length_bytes: int
    """This is 0 for a register."""


@dataclass(frozen=True, slots=True)
class Task:
    """Its ends are fixed when it is provisioned, since its hash is."""

    check: str
    offset_bytes: int
    length_bytes: int
    cost_ns: int


@dataclass(frozen=True)
class CostModel:
    """An SMI lasts `per_bin_ns`, and for each Task `per_task_ns` and the time of its bytes."""

    per_byte_ns: float
    per_task_ns: int = 0
    per_bin_ns: int = 0

    def task_ns(self, length_bytes: int) -> int:
        return max(self.per_task_ns + math.ceil(self.per_byte_ns * length_bytes), 1)

    def longest_bytes(self, cost_ns: int) -> int:
        """Returns the maximum that a Task of that cost can hash, in whole blocks. It may be 0."""
        blocks = int((cost_ns - self.per_task_ns) / self.per_byte_ns / HASH_BLOCK_BYTES)
        if self.task_ns(blocks * HASH_BLOCK_BYTES) > cost_ns:  # The division rounded up.
            blocks -= 1
        return max(blocks, 0) * HASH_BLOCK_BYTES


def cut(check: Check, costs: CostModel, task_ns: int) -> tuple[Task, ...]:
    """Returns Tasks that cost up to `task_ns` each. All but the last are equally long."""
    if costs.task_ns(check.length_bytes) <= task_ns:
        return (Task(check.name, 0, check.length_bytes, costs.task_ns(check.length_bytes)),)
    if not (step := costs.longest_bytes(task_ns)):
        min_ns = costs.task_ns(min(check.length_bytes, HASH_BLOCK_BYTES))
        raise SmiscopeError(
            f"The smallest Task of {check.name} takes {time_in_words(min_ns)}. Allow a Task at "
            "least that long."
        )
    starts = range(0, check.length_bytes, step)
    lengths = (min(step, check.length_bytes - start) for start in starts)
    return tuple(
        Task(check.name, start, length, costs.task_ns(length))
        for start, length in zip(starts, lengths, strict=True)
    )


def cut_by_time(name: str, cost_ns: int, task_ns: int) -> tuple[Task, ...]:
    """Cuts a Check of which only the whole cost is known."""
    whole, rest_ns = divmod(cost_ns, task_ns)
    rest = (Task(name, 0, 0, rest_ns),) if rest_ns else ()
    return (Task(name, 0, 0, task_ns),) * whole + rest

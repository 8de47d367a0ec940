# SPDX-License-Identifier: MIT
"""Defines the queue of Tasks, and the policies by which a Bin is filled from it."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from smiscope_core.model import SmiscopeError
from smiscope_core.model.times import time_in_words
from smiscope_core.rimm.tasks import Task


@dataclass(frozen=True)
class Policy:
    bin_ns: int
    """This is the maximum work in a Bin. Entering and leaving SMM come on top."""
    max_tasks: int | None = None
    by_priority: bool = False
    """The larger number goes first. Otherwise, and among equals, the first to come does."""
    backfill: bool = False
    """If this is set, a Task that does not fit is skipped. Otherwise it closes the Bin."""
    aging: bool = False
    """If this is set, each Bin raises the priority of every Task that it leaves behind by 1."""


class Packed(NamedTuple):
    task: Task
    arrival: int
    """This is what `add` returned for its Check."""
    priority: int
    """This includes what aging has added."""


class _Stretch(NamedTuple):
    """These are adjacent Tasks of one Check with equal cost. The first three fields order them."""

    rank: int
    arrival: int
    first: int
    end: int
    priority: int
    """With aging, the Bins that had gone when it came are subtracted."""
    tasks: Sequence[Task]


class Queue:
    """Each step takes a time that grows with the logarithm of the queue's length.

    Aging lifts all Tasks alike, so their order never changes. There is a heap for each cost, and
    over the costs a binary tree whose every node holds the first stretch below it.
    """

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._waiting = self._arrivals = self._age = 0
        self._heaps: dict[int, list[_Stretch]] = defaultdict(list)
        self._tree: dict[int, _Stretch] = {}
        self._leaves = 1 << (policy.bin_ns + 1).bit_length()

    def __len__(self) -> int:
        return self._waiting

    def add(self, tasks: Sequence[Task], priority: int = 1) -> int:
        """Queues one Check's Tasks, all or none, and returns the number of that arrival, from 0."""
        costs = [(ns, len(list(same))) for ns, same in groupby(map(attrgetter("cost_ns"), tasks))]
        if costs and (max_ns := max(costs)[0]) > self.policy.bin_ns:
            raise SmiscopeError(
                f"A Task of {tasks[0].check} takes {time_in_words(max_ns)}, and a Bin holds "
                f"{time_in_words(self.policy.bin_ns)}. Cut it smaller, or allow a longer Bin."
            )
        priority -= self._age
        rank, first = -priority if self.policy.by_priority else 0, 0
        for cost_ns, count in costs:
            stretch = _Stretch(rank, self._arrivals, first, first + count, priority, tasks)
            heapq.heappush(self._heaps[cost_ns], stretch)
            if self._heaps[cost_ns][0] is stretch:
                self._update_tree(cost_ns)
            first += count
        self._waiting += len(tasks)
        self._arrivals += 1
        return self._arrivals - 1

    def take_bin(self) -> list[Packed]:
        """Returns the next Bin, which is empty only if the queue is."""
        packed: list[Packed] = []
        room_ns, max_tasks = self.policy.bin_ns, self.policy.max_tasks or self._waiting
        while len(packed) < max_tasks and (stretch := self._next(room_ns)):
            rank, arrival, first, end, priority, tasks = stretch
            cost_ns = tasks[first].cost_ns
            count = min(end - first, max_tasks - len(packed), room_ns // cost_ns)
            aged = priority + self._age
            packed += [Packed(task, arrival, aged) for task in tasks[first : first + count]]
            room_ns -= count * cost_ns
            if first + count < end:
                # What is left keeps its place, so the tree needs no new order.
                rest = _Stretch(rank, arrival, first + count, end, priority, tasks)
                self._heaps[cost_ns][0] = rest
            else:
                heapq.heappop(self._heaps[cost_ns])
                self._update_tree(cost_ns)
        self._waiting -= len(packed)
        self._age += self.policy.aging and bool(packed)
        return packed

    def _next(self, room_ns: int) -> _Stretch | None:
        first = self._first_within(room_ns) if self.policy.backfill else self._tree.get(1)
        if first is None or (cost_ns := first.tasks[first.first].cost_ns) > room_ns:
            return None
        return self._heaps[cost_ns][0]

    def _first_within(self, room_ns: int) -> _Stretch | None:
        best, node = None, self._leaves + room_ns + 1
        while node > 1:
            if node & 1 and (cheaper := self._tree.get(node - 1)) and (not best or cheaper < best):
                best = cheaper
            node >>= 1
        return best

    def _update_tree(self, cost_ns: int) -> None:
        tree, node = self._tree, self._leaves + cost_ns
        best = self._heaps[cost_ns][0] if self._heaps[cost_ns] else None
        while node and tree.get(node) is not best:
            if best is None:
                del tree[node]
            else:
                tree[node] = best
            if (other := tree.get(node ^ 1)) and (not best or other < best):
                best = other
            node >>= 1

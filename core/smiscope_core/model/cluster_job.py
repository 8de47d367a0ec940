# SPDX-License-Identifier: MIT
"""A job that works for a step and then synchronises, and the network under it."""

import math
from dataclasses import dataclass
from typing import Literal

from smiscope_core.model.times import MS, US

Test = Literal["ring", "barrier", "allreduce", "alltoall"]

# Where MPI libraries go from the fewest rounds to the fewest bytes. job.c has the second too.
_SHORT_ALLREDUCE, _SHORT_ALLTOALL = 16_384, 256
_BYTES_A_MESSAGE = 100_000
"""Copying so many takes a simulation as long as one more message."""


@dataclass(frozen=True)
class ClusterJob:
    """One rank on each node, and every node on one switch that is never the bottleneck."""

    test: Test = "allreduce"
    step_ns: int = 10 * MS
    message_bytes: int = 8
    latency_ns: int = 2 * US
    """From one node to another."""
    bandwidth: int = 100_000_000_000
    """Of each node's link, in bit/s."""
    blocking: bool = False
    """Whether a paused node also holds up the messages that pass through it."""

    @property
    def algorithms(self) -> tuple[str, ...]:
        """SimGrid's settings for the collectives."""
        return (
            "smpi/barrier:mpich",
            f"smpi/allreduce:{'rab_rdb' if self.message_bytes > _SHORT_ALLREDUCE else 'rdb'}",
            "smpi/alltoall:ring",
        )

    def messages(self, nodes: int) -> int:
        """About how many one step sends, which is what a simulation costs."""
        rounds = max(math.ceil(math.log2(nodes)), 1)
        if self.test == "ring":
            rounds = 1
        elif self.test == "allreduce" and self.message_bytes > _SHORT_ALLREDUCE:
            rounds *= 2
        elif self.test == "alltoall" and self.message_bytes > _SHORT_ALLTOALL:
            rounds = nodes
        copies = rounds if self.test == "alltoall" and rounds < nodes else 2
        return nodes * rounds + copies * self.buffer_bytes(nodes) // (2 * _BYTES_A_MESSAGE)

    def buffer_bytes(self, nodes: int) -> int:
        """In the buffers of all ranks."""
        each = {"barrier": 0, "alltoall": nodes * self.message_bytes}
        return nodes * each.get(self.test, self.message_bytes)

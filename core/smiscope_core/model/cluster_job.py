# SPDX-License-Identifier: MIT
"""Describes a job that works for a step and then synchronises, and the network under it."""

import math
from dataclasses import dataclass
from typing import Literal

from smiscope_core.model.times import MS, US

Test = Literal["ring", "barrier", "allreduce", "alltoall"]

# Where MPI libraries go from the fewest rounds to the fewest bytes. job.c has the second too.
_SHORT_ALLREDUCE, _SHORT_ALLTOALL = 16_384, 256
_BYTES_A_MESSAGE = 100_000
"""Copying so many bytes takes a simulation as long as one more message."""


@dataclass(frozen=True)
class ClusterJob:
    """Each node runs one rank, and all are on one switch that is never the bottleneck."""

    test: Test = "allreduce"
    step_ns: int = 10 * MS
    message_bytes: int = 8
    latency_ns: int = 2 * US
    """This is the latency from one node to another."""
    bandwidth: int = 100_000_000_000
    """This is the bandwidth of each node's link, in bit/s."""
    blocking: bool = False
    """This tells whether a paused node also holds up the messages that pass through it."""

    @property
    def algorithms(self) -> tuple[str, ...]:
        """Returns SimGrid's settings for the collectives."""
        return (
            "smpi/barrier:mpich",
            f"smpi/allreduce:{'rab_rdb' if self.message_bytes > _SHORT_ALLREDUCE else 'rdb'}",
            "smpi/alltoall:ring",
        )

    def messages(self, nodes: int) -> int:
        """Returns about how many messages one step sends, which is what a simulation costs."""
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
        """Returns the size of all ranks' buffers together."""
        each = {"barrier": 0, "alltoall": nodes * self.message_bytes}
        return nodes * each.get(self.test, self.message_bytes)

# SPDX-License-Identifier: MIT
"""A trace lists the pauses of one machine over some time, to be played in a loop."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from smiscope_core.model.errors import SmiscopeError
from smiscope_core.model.metrics import Notice
from smiscope_core.model.times import MAX_TIME_NS

MAX_PAUSES = 1_000_000
"""This mirrors smi-driver/trace.h."""
TOO_MANY = f"has over {MAX_PAUSES:,} pauses, the most that a trace holds. Keep a part of it"


class TraceInfo(BaseModel):
    """This is what a manifest says of a trace."""

    model_config = ConfigDict(frozen=True, extra="ignore")

    sha256: str = Field(pattern=r"^[0-9a-f]{64}$")
    count: int = Field(ge=1)
    loop_ns: int = Field(ge=1)
    paused_ns: int
    longest_ns: int
    notices: tuple[Notice, ...] = ()

    @property
    def share(self) -> float:
        return self.paused_ns / self.loop_ns


@dataclass(frozen=True)
class PauseTrace:
    starts_ns: Sequence[int] = field(repr=False)
    """The starts are in order, and count from the beginning of the loop."""
    lengths_ns: Sequence[int] = field(repr=False)
    """The lengths include entering and leaving SMM."""
    loop_ns: int
    name: str = field(default="", compare=False)
    notices: tuple[Notice, ...] = field(default=(), compare=False)
    """These warn of what its source leaves uncertain."""

    @classmethod
    def of(
        cls,
        name: str,
        pauses_ns: Iterable[tuple[int, int]],
        recorded_ns: int | None = None,
        notices: Iterable[Notice] = (),
    ) -> Self:
        """Makes a trace from starts and lengths in any order.

        Without the time `recorded_ns`, the loop keeps their mean spacing. Starts that lie far
        from 0 are by some other clock, and are moved there.
        """
        pauses = sorted(pauses_ns)
        if not pauses:
            raise SmiscopeError(f"{name} holds no pause. Name a recording that does.")
        if len(pauses) > MAX_PAUSES:
            raise SmiscopeError(f"{name} {TOO_MANY}.")
        first_ns, span_ns = pauses[0][0], pauses[-1][0] - pauses[0][0]
        if not recorded_ns and not span_ns:
            raise SmiscopeError(
                f"{name} has a single start, which gives no rate. In a CSV file, add a column "
                "recorded_us with the time that was watched."
            )
        loop_ns = recorded_ns or span_ns + span_ns // (len(pauses) - 1)
        elsewhere = first_ns > max(loop_ns, 0) or first_ns < 0
        origin_ns = first_ns - max(loop_ns - span_ns, 0) // 2 if elsewhere else 0
        end_ns = pauses[-1][0] + pauses[-1][1] - origin_ns
        if max(loop_ns, end_ns, *(length for _, length in pauses)) > MAX_TIME_NS:
            raise SmiscopeError(f"{name} lasts over a year. Check its units.")
        starts_ns = array("q", (start - origin_ns for start, _ in pauses))
        lengths_ns = array("q", (length for _, length in pauses))
        return cls(starts_ns, lengths_ns, max(loop_ns, end_ns), name, tuple(notices))

    @cached_property
    def recording(self) -> TraceInfo:
        digest = hashlib.sha256()
        for numbers in (self.starts_ns, self.lengths_ns, [self.loop_ns]):
            digest.update(array("q", numbers))
        return TraceInfo(
            sha256=digest.hexdigest(),
            count=len(self.starts_ns),
            loop_ns=self.loop_ns,
            paused_ns=sum(self.lengths_ns),
            longest_ns=max(self.lengths_ns),
            notices=self.notices,
        )

    def for_driver(self) -> bytes:
        """Returns the trace in the format of /proc/smidriver/trace."""
        lines = map("{}ns {}ns\n".format, self.starts_ns, self.lengths_ns)
        return f"{''.join(lines)}loop {self.loop_ns}ns\n".encode()

    def csv_lines(self) -> Iterator[str]:
        """Yields the lines of a CSV file that gives this trace again."""
        yield "start_us,length_us,recorded_us"
        loop = _in_us(self.loop_ns)
        for start_ns, length_ns in zip(self.starts_ns, self.lengths_ns, strict=True):
            yield f"{_in_us(start_ns)},{_in_us(length_ns)},{loop}"


def _in_us(time_ns: int) -> str:
    return f"{time_ns // 1000}.{time_ns % 1000:03d}"

# SPDX-License-Identifier: MIT
"""Parses the sampler's output as it arrives; `smiscope_core.model.sampling` describes it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from smiscope_core.model.detection import UNKNOWN, parse_totals
from smiscope_core.model.sampling import SMIS_HEADER

_NUMBERS = "period_ns watched_ns samples noise_ns smm_ns chance_ns hidden_ns smi_max_ns"


class Window(NamedTuple):
    start_ns: int
    end_ns: int
    smis: int
    late_ns: int
    min_ns: int


@dataclass(frozen=True)
class SamplerTotals:
    state: str
    cpu: int
    counter: str
    timer: str
    smi_count: int | None
    now_ns: int
    """The totals account for all the time until this one, on CLOCK_MONOTONIC."""
    period_ns: int
    watched_ns: int
    samples: int
    noise_ns: int
    smm_ns: int
    chance_ns: int
    hidden_ns: int
    smi_max_ns: int
    unix_offset_ns: int

    @classmethod
    def parse(cls, line: str) -> Self:
        words = parse_totals(line)
        return cls(
            state=words["state"],
            cpu=int(words["cpus"]),
            counter=words["counter"],
            timer=words["timer"],
            smi_count=None if words["smi_count"] == UNKNOWN else int(words["smi_count"]),
            now_ns=int(words["started_ns"]) + int(words["elapsed_ns"]),
            unix_offset_ns=int(words["unix_offset_ns"]),
            **{key: int(words[key]) for key in _NUMBERS.split()},
        )


@dataclass(frozen=True)
class Batch:
    """This is what the sampler saw between two of its lines of totals."""

    start: SamplerTotals
    end: SamplerTotals
    windows: Sequence[Window]


def batches(lines: Iterable[str]) -> Iterator[Batch]:
    """Raises ValueError, KeyError or TypeError for a line that is not the sampler's."""
    start = None
    windows: list[Window] = []
    for line in lines:
        if line.startswith("#"):
            end = SamplerTotals.parse(line)
            if start:
                yield Batch(start, end, windows)
            start, windows = end, []
        elif line.strip() != SMIS_HEADER:
            windows.append(Window(*map(int, line.split())))

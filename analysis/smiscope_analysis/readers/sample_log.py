# SPDX-License-Identifier: MIT
"""Reads the sampler's smis.txt, whose format `smiscope_core.model.sampling` describes."""

import io
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from smiscope_analysis.readers.tables import damaged_file
from smiscope_analysis.readers.wall_clock import WallClock
from smiscope_core.model.detection import UNKNOWN, parse_totals
from smiscope_core.model.sampling import SMIS, SMIS_HEADER
from smiscope_core.raw_files import RawFiles

_TOTALS = re.compile(rb"\n(#[^\n]*)(?=\n)")


@dataclass(frozen=True, eq=False)
class SampleLog:
    """This is one unbroken recording of the sampler, or a piece of one with its own totals."""

    windows: pd.DataFrame
    """There is a row of integers for each line, in order of time."""
    clock: WallClock | None
    cpu: int
    counter: str
    timer: str
    period_ns: int
    started_ns: int
    elapsed_ns: int
    watched_ns: int
    samples: int
    smi_count: int | None
    noise_ns: int
    smm_ns: int
    chance_ns: int
    hidden_ns: int
    smi_max_ns: int | None = None
    other_max_ns: int | None = None
    """These two are of a whole recording, so a piece has neither."""

    def column(self, name: str) -> NDArray[np.int64]:
        return self.windows[name].to_numpy()


def read_sample_log(raw: RawFiles) -> SampleLog | None:
    """Returns None if the sampler did not run."""
    try:
        return parse_sample_log(raw.path(SMIS).read_bytes()) if raw.has(SMIS) else None
    except (ValueError, KeyError, OverflowError) as error:
        raise damaged_file(raw, SMIS, error) from error


def parse_sample_log(text: bytes) -> SampleLog:
    """Raises ValueError or KeyError. A stream that broke off counts up to its last totals."""
    whole = text.rfind(b"\n#", 0, text.rfind(b"\n"))
    if whole < 0:
        raise ValueError("it has no line of totals")
    totals = parse_totals(text[whole : text.index(b"\n", whole + 1)].decode())
    windows = pd.read_csv(
        io.BytesIO(text[:whole]), sep=" ", comment="#", usecols=SMIS_HEADER.split(), dtype="int64"
    )
    smi_count = None if totals["smi_count"] == UNKNOWN else int(totals["smi_count"])
    if (listed := int(windows["smis"].sum())) != (smi_count or 0) and smi_count is not None:
        raise ValueError(f"it lists {listed:,} SMIs, and its totals say {smi_count:,}")
    numbers = (
        "period_ns started_ns elapsed_ns watched_ns samples noise_ns smm_ns chance_ns hidden_ns"
    )
    return SampleLog(
        windows=windows,
        clock=WallClock.from_totals(
            parse_totals(line[1].decode()) for line in _TOTALS.finditer(text)
        ),
        cpu=int(totals["cpus"]),
        counter=totals["counter"],
        timer=totals["timer"],
        smi_count=smi_count,
        **{key: int(totals[key]) for key in ("smi_max_ns", "other_max_ns") if key in totals},
        **{key: int(totals[key]) for key in numbers.split()},
    )

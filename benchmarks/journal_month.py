# SPDX-License-Identifier: MIT
"""Reads a month's journal of 16 SMIs a second, and compares its size with the default cap.

Exits with 1 if reading takes 10 s or 300 MB, or if the month does not fit.
"""

import resource
import sys
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from smiscope_analysis.readers.journal import read_journal
from smiscope_core import journal
from smiscope_core.model import MS, SECOND, US

STARTED_UNIX_NS = 1_700_000_000 * SECOND
PERIOD_NS, LENGTH_NS = 62_500 * US, 200 * US
"""The n-th SMI begins (n + 0.5) periods after the start."""
DAYS = 31
_SAMPLE_NS, _BLOCK_NS, _NOISE_NS = 9_973 * US, 5 * SECOND, 5 * US
_PER_BLOCK = _BLOCK_NS // PERIOD_NS
_PIECE_BLOCKS = journal.MAX_WINDOWS // _PER_BLOCK


def _windows(first: int, count: int) -> bytes:
    starts_ns = np.arange(first, first + count) * PERIOD_NS + PERIOD_NS // 2
    # The sampler varies its period, so an SMI may fall anywhere between two samples.
    before_ns = starts_ns - np.random.default_rng(first).integers(0, _SAMPLE_NS, count)
    late_ns = np.maximum(starts_ns + LENGTH_NS - (before_ns + _SAMPLE_NS), 0)
    excess_ns = np.maximum(late_ns - _NOISE_NS, 0)
    columns = before_ns, before_ns + _SAMPLE_NS + late_ns, np.ones(count), excess_ns, excess_ns
    return np.rec.fromarrays(list(columns), dtype=np.dtype("<i8,<i8,<u4,<i4,<i4")).tobytes()


def write_month(folder: Path, days: int = DAYS) -> None:
    """Writes the journal of a machine named `local`, as a monitor with its defaults would."""
    (folder / "local").mkdir(parents=True)
    (folder / journal.MARKER).touch()
    blocks, size = days * 86_400 * SECOND // _BLOCK_NS, _PER_BLOCK * journal.WINDOW.size
    for number, first in enumerate(range(0, blocks, _PIECE_BLOCKS), 1):
        count = min(_PIECE_BLOCKS, blocks - first)
        windows = _windows(first * _PER_BLOCK, count * _PER_BLOCK)
        header = journal.Header(
            "local", "hardware", "", 0, "msr", "perf", 10 * MS, first * _BLOCK_NS, STARTED_UNIX_NS
        ).line()
        with (folder / f"local/{number:08}{journal.SUFFIX}").open("wb") as file:
            file.write(header)
            for done in range(1, count + 1):
                ns, smis = done * _BLOCK_NS, done * _PER_BLOCK
                smm_ns, hidden_ns = smis * LENGTH_NS, smis * _NOISE_NS
                totals = journal.Totals(
                    ns, ns, ns // _SAMPLE_NS, _NOISE_NS, smm_ns, 0, hidden_ns, LENGTH_NS
                )
                some = windows[(done - 1) * size : done * size]
                file.write(journal.pack_block(zlib.crc32(header), some, totals))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_month(Path(name))
        size = sum(path.stat().st_size for path in Path(name).rglob("*.smis"))
        began_s = time.perf_counter()
        (target,) = read_journal(Path(name))
        listed_s = time.perf_counter() - began_s
        logs = (piece.read() for piece in target.pieces)
        smis = sum(log.smi_count or 0 for log in logs if log)
        read_s = time.perf_counter() - began_s
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"{smis:,} SMIs in {size / 1e9:.2f} GB: listed in {listed_s:.2f} s, "
        f"read in {read_s:.1f} s, with {peak_mb:.0f} MB of memory"
    )
    is_whole = smis == DAYS * 86_400 * 16
    sys.exit(not is_whole or read_s >= 10 or peak_mb >= 300 or size > journal.DEFAULT_CAP * 15 / 16)

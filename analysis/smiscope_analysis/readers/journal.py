# SPDX-License-Identifier: MIT
"""Reads the journal of `monitor --journal`, whose format `smiscope_core.journal` describes."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from smiscope_analysis.readers.sample_log import SampleLog
from smiscope_analysis.readers.wall_clock import Stretch, WallClock
from smiscope_core import journal
from smiscope_core.journal import Header, Totals
from smiscope_core.model import SmiscopeError
from smiscope_core.model.sampling import SMIS_HEADER

_WINDOW = np.dtype({"names": SMIS_HEADER.split(), "formats": ["<i8", "<i8", "<u4", "<i4", "<i4"]})


@dataclass(frozen=True)
class JournalPiece:
    """This is an unbroken recording with no step of the clock in it. It has not been read yet."""

    path: Path
    header: Header
    elapsed_ns: int

    @property
    def first_unix_ns(self) -> int:
        return self.header.started_ns + self.header.unix_offset_ns

    @property
    def last_unix_ns(self) -> int:
        return self.first_unix_ns + self.elapsed_ns

    def read(self) -> SampleLog | None:
        """Returns None if nothing is left of it, as when the monitor has deleted it meanwhile.

        The log ends before `last_unix_ns` if the file is damaged, and after it if it has grown.
        """
        try:
            with self.path.open("rb") as file:
                windows, totals = journal.unpack_blocks(zlib.crc32(file.readline()), file.read())
        except FileNotFoundError:
            return None
        if totals is None:
            return None
        header, rows = self.header, np.frombuffer(windows, _WINDOW)
        columns = {name: rows[name].astype(np.int64) for name in SMIS_HEADER.split()}
        numbers = totals._asdict()
        columns["min_ns"] = np.minimum(columns["min_ns"], numbers.pop("smi_max_ns"))
        last_ns = header.started_ns + totals.elapsed_ns
        return SampleLog(
            windows=pd.DataFrame(columns, copy=False),
            clock=WallClock((Stretch(header.started_ns, last_ns, header.unix_offset_ns),)),
            cpu=header.cpu,
            counter=header.counter,
            timer=header.timer,
            period_ns=header.period_ns,
            started_ns=header.started_ns,
            smi_count=int(columns["smis"].sum()),
            **numbers,
        )


@dataclass(frozen=True)
class JournalTarget:
    name: str
    platform: str
    """This is `Facts.platform`, as it was in the newest piece."""
    pieces: tuple[JournalPiece, ...]
    """They are in the order of recording. After the clock was set back, their spans overlap."""


def is_journal(path: Path) -> bool:
    """Returns whether this is a journal's folder, or the folder of one of its targets."""
    with _reading(path):
        return path.is_dir() and (
            (path / journal.MARKER).exists() or any(journal.numbered_pieces(path))
        )


def read_journal(path: Path) -> list[JournalTarget]:
    """Lists the targets that have any recording. It reads only the two ends of each piece."""
    found: dict[str, list[JournalPiece]] = {}
    with _reading(path):
        folders = (one for one in path.iterdir() if one.name != "lost+found" and one.is_dir())
        for folder in (path, *sorted(folders)):
            for _, file in journal.numbered_pieces(folder):
                if piece := _find_piece(file):
                    found.setdefault(piece.header.target, []).append(piece)
    return [
        JournalTarget(name, pieces[-1].header.platform, tuple(pieces))
        for name, pieces in found.items()
    ]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SmiscopeError(
            f"Cannot read {error.filename or path}: {error.strerror}. A service's journal is "
            "open only to root."
        ) from None


def _find_piece(path: Path) -> JournalPiece | None:
    try:
        with path.open("rb") as file:
            line = file.readline()
            header = Header.parse(line, path)
            totals = _last_totals(file, line) if header else None
    except FileNotFoundError:
        return None
    if header and totals and totals.elapsed_ns:
        return JournalPiece(path, header, totals.elapsed_ns)
    return None


def _last_totals(file: BinaryIO, header_line: bytes) -> Totals | None:
    """Tries the last block, and reads from the first if that one is torn."""
    trailer_at = file.seek(0, os.SEEK_END) - journal.TRAILER.size
    file.seek(trailer_at)
    count, _ = journal.TRAILER.unpack(file.read(journal.TRAILER.size))
    last_at = file.tell() - journal.BLOCK_OVERHEAD - count * journal.WINDOW.size
    for start in (max(last_at, len(header_line)), len(header_line)):
        file.seek(start)
        if totals := journal.unpack_blocks(zlib.crc32(header_line), file.read())[1]:
            return totals
    return None

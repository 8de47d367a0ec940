# SPDX-License-Identifier: MIT
"""Writes the journal, whose format `smiscope_core.journal` describes."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import threading
import time
import zlib
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from smiscope.monitor.samples import Batch, SamplerTotals
from smiscope_core import journal
from smiscope_core.model import SECOND, US, Say, SmiscopeError

MIN_SIZE = 10**6
_MIN_PIECES = 16
"""A piece takes at most this share of the cap, so that deleting one loses little."""
_MAX_PIECE_NS = 86_400 * SECOND
_MIN_STEP_NS = 50 * US
_SYNC_S = 30
_DISK_BLOCK = 4096
_RESERVE, _RESERVE_SHARE = 200 * 10**6, 0.05
"""The journal leaves the smaller of these free, for the machine's own work."""
_FULL = (errno.ENOSPC, errno.EDQUOT)


class Journal:
    """This is the journal's folder, which one monitor at a time may write."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        """`max_bytes` is the cap for each target. A full disk is no reason not to start."""
        self.folder, self.max_bytes = folder, max_bytes
        self._marker: BinaryIO | None = None
        self._claiming = threading.Lock()
        try:
            self.claim()
        except OSError as error:
            if error.errno not in _FULL:
                raise SmiscopeError(
                    f"Cannot keep a journal in {folder}: {error.strerror}. Name another folder."
                ) from None

    def claim(self) -> None:
        """Makes and locks the folder, unless that has been done and it is still there."""
        marker = self.folder / journal.MARKER
        with self._claiming:
            with suppress(FileNotFoundError):
                locked = self._marker and os.fstat(self._marker.fileno())
                if locked and os.path.samestat(locked, marker.stat()):
                    return
            self.close()
            self.folder.mkdir(parents=True, exist_ok=True)
            if not marker.exists() and any(p.name != "lost+found" for p in self.folder.iterdir()):
                raise SmiscopeError(
                    f"{self.folder} holds something else. Name a new or empty folder for the "
                    "journal."
                )
            self._marker = marker.open("ab")
            try:
                fcntl.flock(self._marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.close()
                raise SmiscopeError(
                    f"Another monitor is writing {self.folder}. Stop it, or name another folder."
                ) from None

    def close(self) -> None:
        if self._marker:
            self._marker.close()
        self._marker = None


@dataclass
class _Piece:
    path: Path
    start: SamplerTotals
    end: SamplerTotals
    header_crc: int
    size: int = 0
    windows: int = 0
    synced_s: float = field(default_factory=time.monotonic)


class JournalWriter:
    """Appends one target's batches. Whatever it cannot write lies between two pieces.

    It keeps no file open, and never appends to a piece after a failure or a restart.
    """

    def __init__(self, parent: Journal, target: str, say: Say) -> None:
        self._journal, self._target, self._say = parent, target, say
        self._folder = parent.folder / _folder_name(target)
        self._piece: _Piece | None = None
        self._older: deque[tuple[Path, int]] = deque()
        self._older_size = 0
        self._failure: str | None = None

    def record(self, batch: Batch, platform: str, boot_id: str) -> bool:
        """Returns False if the batch could not be written, and says why once."""
        if abs(batch.end.unix_offset_ns - batch.start.unix_offset_ns) >= _MIN_STEP_NS:
            return self._failure is None  # These SMIs have no certain time of day.
        failure = None
        try:
            self._append(batch, platform, boot_id)
        except OSError as error:
            failure = f"Cannot write to {self._folder}: {error.strerror}."
        except SmiscopeError as error:
            failure = str(error)
        if failure:
            self._piece = None
        if failure and failure != self._failure:
            self._say(f"{failure} No SMIs are recorded until that is resolved")
        elif self._failure and not failure:
            self._say("The journal is being written again")
        self._failure = failure
        return failure is None

    def _append(self, batch: Batch, platform: str, boot_id: str) -> None:
        windows = b"".join(
            journal.WINDOW.pack(*window[:3], *(min(ns, journal.MAX_LATE_NS) for ns in window[3:]))
            for window in batch.windows
        )
        self._journal.claim()
        disk = shutil.disk_usage(self._journal.folder)
        if disk.free < min(_RESERVE, disk.total * _RESERVE_SHARE):
            raise SmiscopeError(f"The disk of {self._journal.folder} is full, or nearly so.")
        piece, data = self._piece, b""
        if piece is None or not self._continues(piece, batch):
            data = self._header(batch.start, platform, boot_id).line()
            piece = _Piece(self._next_path(), batch.start, batch.start, zlib.crc32(data))
        data += journal.pack_block(piece.header_crc, windows, _totals(piece.start, batch.end))
        self._make_room(piece.size + len(data))
        try:
            with piece.path.open("ab" if piece.size else "xb") as file:
                file.write(data)
                if time.monotonic() - piece.synced_s >= _SYNC_S:
                    file.flush()
                    os.fdatasync(file)
                    piece.synced_s = time.monotonic()
        except OSError:
            if not piece.size:
                piece.path.unlink(missing_ok=True)
            raise
        piece.end, piece.size = batch.end, piece.size + len(data)
        piece.windows += len(batch.windows)
        self._piece = piece

    def _continues(self, piece: _Piece, batch: Batch) -> bool:
        return (
            batch.start == piece.end
            and abs(batch.end.unix_offset_ns - piece.start.unix_offset_ns) < _MIN_STEP_NS
            and batch.end.now_ns - piece.start.now_ns <= _MAX_PIECE_NS
            and piece.windows + len(batch.windows) <= journal.MAX_WINDOWS
            and piece.size + len(batch.windows) * journal.WINDOW.size
            < self._journal.max_bytes // _MIN_PIECES
            and piece.path.exists()
            and piece.path.stat().st_size == piece.size
        )

    def _header(self, start: SamplerTotals, platform: str, boot_id: str) -> journal.Header:
        return journal.Header(
            target=self._target,
            platform=platform,
            boot_id=boot_id,
            cpu=start.cpu,
            counter=start.counter,
            timer=start.timer,
            period_ns=start.period_ns,
            started_ns=start.now_ns,
            unix_offset_ns=start.unix_offset_ns,
        )

    def _next_path(self) -> Path:
        """Also takes stock of the pieces. Their numbers, and no clock, tell which is the oldest."""
        self._folder.mkdir(exist_ok=True)
        pieces = list(journal.numbered_pieces(self._folder))
        self._older = deque((path, _on_disk(path.stat().st_size)) for _, path in pieces)
        self._older_size = sum(size for _, size in self._older)
        return self._folder / f"{pieces[-1][0] + 1 if pieces else 1:08}{journal.SUFFIX}"

    def _make_room(self, piece_size: int) -> None:
        room = self._journal.max_bytes - _on_disk(piece_size)
        if room < 0:
            raise SmiscopeError("A few seconds' SMIs exceed the journal. Raise --journal-size.")
        while self._older_size > room:
            path, size = self._older.popleft()
            path.unlink(missing_ok=True)
            self._older_size -= size


def _folder_name(target: str) -> str:
    name = re.sub(r"^\W|[^\w.@-]", "_", target, flags=re.ASCII)[:100]
    if name == target and name != journal.MARKER:
        return name
    return f"{name}-{hashlib.sha256(os.fsencode(target)).hexdigest()[:8]}"


def _on_disk(size: int) -> int:
    return -(-size // _DISK_BLOCK) * _DISK_BLOCK


def _totals(start: SamplerTotals, end: SamplerTotals) -> journal.Totals:
    return journal.Totals(
        elapsed_ns=end.now_ns - start.now_ns,
        watched_ns=end.watched_ns - start.watched_ns,
        samples=end.samples - start.samples,
        noise_ns=end.noise_ns,
        smm_ns=max(end.smm_ns - start.smm_ns, 0),
        chance_ns=max(end.chance_ns - start.chance_ns, 0),
        hidden_ns=max(end.hidden_ns - start.hidden_ns, 0),
        smi_max_ns=end.smi_max_ns,
    )

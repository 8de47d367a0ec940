# SPDX-License-Identifier: MIT
"""This is the format of the journal that `monitor --journal` keeps.

The journal's folder has an empty file named MARKER, and a folder for each target. That holds
numbered pieces. A piece is an unbroken recording by the sampler, with no step of the wall clock
in it. Any time that is in no piece was not recorded.

A piece is only ever appended to. Its first line is a `Header` in JSON. Blocks follow, in which all
numbers are little-endian:

    COUNT      This is the number of the block's windows.
    WINDOW     There is one for each, with the columns of `smiscope_core.model.sampling`.
               `late_ns` and `min_ns` are lower bounds, and stop at MAX_LATE_NS.
    TOTALS     These are the piece's `Totals` so far. They account for all the windows before them.
    TRAILER    This is COUNT again, so that the last block can be found from the end, and a CRC-32
               of the header's line followed by the block's COUNT, WINDOWs and TOTALS.

A piece counts up to the first block that is incomplete or fails its check.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Self

from smiscope_core.model import SmiscopeError

FORMAT = 1
MARKER = "smiscope-journal"
SUFFIX = ".smis"
MAX_WINDOWS = 200_000
"""A piece holds at most this many windows."""
DEFAULT_CAP = 2 * 10**9
"""These bytes for each target hold over a month of 16 SMIs a second."""
MAX_LATE_NS = 2**31 - 1
COUNT = struct.Struct("<I")
WINDOW = struct.Struct("<qqIii")
TOTALS = struct.Struct("<8q")
TRAILER = struct.Struct("<II")
BLOCK_OVERHEAD = COUNT.size + TOTALS.size + TRAILER.size


@dataclass(frozen=True)
class Header:
    target: str
    platform: str
    boot_id: str
    cpu: int
    counter: str
    timer: str
    period_ns: int
    started_ns: int
    """The piece begins at this time on the target's CLOCK_MONOTONIC."""
    unix_offset_ns: int
    """Add this to a time on that clock, for the time since 1970."""

    def line(self) -> bytes:
        return f"{json.dumps({'format': FORMAT, **asdict(self)})}\n".encode()

    @classmethod
    def parse(cls, line: bytes, path: Path) -> Self | None:
        """Returns None if the line is incomplete or damaged."""
        try:
            fields = json.loads(line)
            if fields.pop("format") > FORMAT:
                raise SmiscopeError(f"A newer smiscope wrote {path}. Upgrade this one to read it.")
            return cls(**fields)
        except (ValueError, TypeError, KeyError, AttributeError):
            return None


class Totals(NamedTuple):
    """These are the sampler's totals of the same names, counted from the start of a piece.

    `noise_ns` and `smi_max_ns` are those of the whole recording so far, which may have begun in an
    earlier piece. The last `smi_max_ns` overrules any larger `min_ns` in the piece.
    """

    elapsed_ns: int
    watched_ns: int
    samples: int
    noise_ns: int
    smm_ns: int
    chance_ns: int
    hidden_ns: int
    smi_max_ns: int


def pack_block(header_crc: int, windows: bytes, totals: Totals) -> bytes:
    count = len(windows) // WINDOW.size
    body = COUNT.pack(count) + windows + TOTALS.pack(*totals)
    return body + TRAILER.pack(count, zlib.crc32(body, header_crc))


def unpack_blocks(header_crc: int, data: bytes) -> tuple[bytes, Totals | None]:
    """Returns the windows of the sound blocks at the start of `data`, and their last totals."""
    view, windows, start, totals_at = memoryview(data), [], 0, None
    while start + BLOCK_OVERHEAD <= len(data):
        (count,) = COUNT.unpack_from(data, start)
        windows_end = start + COUNT.size + count * WINDOW.size
        end = windows_end + TOTALS.size
        if data[end : end + TRAILER.size] != TRAILER.pack(
            count, zlib.crc32(view[start:end], header_crc)
        ):
            break
        windows.append(view[start + COUNT.size : windows_end])
        start, totals_at = end + TRAILER.size, windows_end
    return b"".join(windows), Totals(*TOTALS.unpack_from(data, totals_at)) if totals_at else None


def numbered_pieces(folder: Path) -> Iterator[tuple[int, Path]]:
    """Yields the pieces in a target's folder with their numbers, which rise as they are written."""
    paths = (path for path in folder.iterdir() if path.suffix == SUFFIX and path.stem.isdecimal())
    yield from sorted((int(path.stem), path) for path in paths)

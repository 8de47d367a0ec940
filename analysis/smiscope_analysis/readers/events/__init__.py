# SPDX-License-Identifier: MIT
"""Reads a user's events a piece at a time, and keeps the times of only the slow ones."""

import gzip
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path

import webencodings

from smiscope_analysis.readers.events import cyclictest, table
from smiscope_analysis.readers.events.slow_events import EventOptions, SlowEvents
from smiscope_core.model import SmiscopeError
from smiscope_workloads.parsers.table import clean_table, errors_with_name

__all__ = ["EventOptions", "SlowEvents", "read_slow_events"]

_CHUNK_BYTES = 2**20
_MAX_LINE_CHARS = 2**22
_GZIP = b"\x1f\x8b"


def read_slow_events(path: Path, over_ns: int, options: EventOptions) -> SlowEvents:
    """Reads a table of events, or the output of `cyclictest -v --smi`. It may be gzipped."""
    with errors_with_name(str(path)):
        try:
            chunks = _chunks(path)
            head = next(chunks, "")
            read = cyclictest.read if cyclictest.is_verbose_log(head) else table.read
            return read(itertools.chain([head], chunks), over_ns, options)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise SmiscopeError(f": it is damaged ({error}). Copy it again.") from None
        except OSError as error:
            raise SmiscopeError(f": {error.strerror}. Name a file that you can read.") from None


def _chunks(path: Path) -> Iterator[str]:
    """Yields the text in whole rows. The newline after each chunk is left out."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        rest = ""
        for text in webencodings.iter_decode(iter(lambda: stream.read(_CHUNK_BYTES), b""), "utf-8")[
            0
        ]:
            rest += text
            if len(rest) > _MAX_LINE_CHARS:
                raise SmiscopeError(": it is not text in lines. Save it as CSV.")
            if len(rest) >= _CHUNK_BYTES // 2 and (end := _last_row_end(rest)):
                yield clean_table(rest[:end]).removesuffix("\n")
                rest = rest[end:]
        yield clean_table(rest)


def _last_row_end(text: str) -> int:
    """Returns the place after the last line break that is not inside a quoted cell."""
    end = text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
    if text.count('"', 0, end) % 2:
        return text.rfind("\n", 0, text.rfind('"', 0, end)) + 1 or end
    return end

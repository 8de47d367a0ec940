# SPDX-License-Identifier: MIT
"""Reads the ring buffer pages that stap-scripts/ftrace-ticks saves.

The layout is the kernel's, as tracefs describes it in events/header_page and events/header_event.
Records vary in length, so a page has to be walked; all pages are walked together, a record a step.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from smiscope_analysis.readers.ticks.trace import Kind, Stamp, TickEvents, TickTrace
from smiscope_core.model import SmiscopeError

PAGE_WORDS = 1024
_HEADER_WORDS = 4
_LENGTH_MASK = (1 << 30) - 1
_MISSED_EVENTS = 1 << 31
_PADDING, _TIME_EXTEND, _TIME_STAMP = 29, 30, 31
_DELTA_BITS, _STAMP_BITS = 27, 59
_KINDS = {"tick": Kind.TICK, "jiffies": Kind.JIFFIES, "stop": Kind.STOP, "restart": Kind.RESTART}


def read(layout: Mapping[str, str], files: Iterable[tuple[int, bytes]]) -> TickTrace:
    """Reads a trace from the fields of ticks-ftrace.txt and each CPU's pages."""
    try:
        kinds = np.zeros(1 << 16, dtype=np.uint8)
        for name, kind in _KINDS.items():
            if f"id_{name}" in layout:
                kinds[int(layout[f"id_{name}"])] = kind
        value_word = int(layout["value_offset"]) // 4
        begin, end = (_stamp(layout.get(key)) for key in ("clock_begin", "clock_end"))
        lost = int(layout.get("lost", 0)) + int(layout.get("skipped", 0))
        written = int(layout.get("read", -1))
    except (LookupError, ValueError) as error:
        raise SmiscopeError(f"ticks-ftrace.txt is damaged ({error}); repeat the trial.") from error
    cpus = {cpu: _walk(data, kinds, value_word) for cpu, data in files}
    found = sum(int(np.count_nonzero(events.kind != Kind.LOST)) for events in cpus.values())
    return TickTrace(dict(sorted(cpus.items())), begin, end, lost, complete=found >= written >= 0)


def _stamp(text: str | None) -> Stamp | None:
    if text is None:
        return None
    tsc, monotonic_ns = text.split()
    return Stamp(int(tsc), int(monotonic_ns))


def _walk(data: bytes, kinds: NDArray[np.uint8], value_word: int) -> TickEvents:
    words = np.frombuffer(data, dtype="<u4", count=len(data) // (4 * PAGE_WORDS) * PAGE_WORDS)

    def word(places: NDArray[np.int64]) -> NDArray[np.int64]:
        return words.take(places, mode="clip").astype(np.int64)

    page = np.arange(0, len(words), PAGE_WORDS)
    now, commit = word(page) | word(page + 1) << 32, word(page + 2)
    after_loss = commit & _MISSED_EVENTS != 0
    places, times = [page[after_loss]], [now[after_loss]]

    place = page + _HEADER_WORDS
    end = np.minimum(place + (commit & _LENGTH_MASK) // 4, page + PAGE_WORDS)
    while (going := place < end).any():
        place, end, now = place[going], end[going], now[going]
        form, delta, extra = word(place) & 31, word(place) >> 5, word(place + 1)
        wide = delta | extra << _DELTA_BITS
        now = np.select(
            [form == _TIME_EXTEND, form == _TIME_STAMP, form == _PADDING],
            [now + wide, now >> _STAMP_BITS << _STAMP_BITS | wide, now],
            now + delta,
        )
        is_record = (form > 0) & (form < _PADDING)
        places.append(place[is_record])
        times.append(now[is_record])
        place = place + np.select(
            [is_record, form > _PADDING, (form == _PADDING) & (delta == 0)],
            [1 + form, np.int64(2), np.int64(PAGE_WORDS)],
            1 + extra // 4,
        )

    order = np.argsort(np.concatenate(places), kind="stable")
    place, tsc = np.concatenate(places)[order], np.concatenate(times)[order]
    kind = np.where(place % PAGE_WORDS, kinds[word(place + 1) & 0xFFFF], np.uint8(Kind.LOST))
    jiffies = word(place + 1 + value_word) | word(place + 2 + value_word) << 32
    ours = kind != 0
    return TickEvents(tsc[ours], kind[ours], np.where(kind == Kind.JIFFIES, jiffies, -1)[ours])

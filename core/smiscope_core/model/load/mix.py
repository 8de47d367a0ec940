# SPDX-License-Identifier: MIT
"""Defines the load of several periodic sources at once, which the driver plays as one trace.

The trace lasts a whole number of every source's periods, so its loop has no seam, and each source
keeps its period for as long as the load runs.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from random import Random
from typing import Self

from smiscope_core.model.errors import SmiscopeError
from smiscope_core.model.load.periodic import BURST_REST_NS, MAX_SHARE_PERCENT, Periodic
from smiscope_core.model.load.replay import Replay
from smiscope_core.model.metrics import Notice
from smiscope_core.model.times import MAX_TIME_NS, US, time_in_words
from smiscope_core.model.trace import MAX_PAUSES, PauseTrace

MAX_SOURCES = 12
_NAME = "the mixed load"
_RANDOM_PERIODS = 1000
"""The loop holds this many periods of a random source, if there is room, before they repeat."""
_PHASES_TRIED = 200
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
"""Its multiples avoid the simple fractions of a period, at which two sources look like one."""


class Mix(Replay):
    """Plays the sources' pauses in one loop. A duration is of the whole pause, as in a trace."""

    sources: tuple[Periodic, ...]

    @classmethod
    def of(cls, loads: Sequence[Periodic | Replay]) -> Self:
        """Raises SmiscopeError, with the reason, if these loads cannot be played together."""
        sources = tuple(map(_as_source, loads))
        _validate_sources(sources)
        generator, timeout = sources[0].generator, sources[0].timeout
        mix = cls.model_validate({"generator": generator, "trace": _NAME, "sources": sources})
        return mix.model_copy(update={"timeout": timeout}).with_pauses(_build_trace(sources))

    @property
    def mixed_sources(self) -> tuple[Periodic, ...]:
        return self.sources

    def consent_text(self) -> str:
        each = " and ".join(source.consent_text() for source in self.sources)
        return f"{each} (mixed, {100 * self.share:.3g}% of the time)"

    def inject_options(self) -> list[str]:
        return [source.driver_args() for source in self.sources]


def _as_source(load: Periodic | Replay) -> Periodic:
    if isinstance(load, Replay):
        raise SmiscopeError(
            f"The trace {load.trace} has a loop of its own, and cannot be mixed. Add the other "
            "pauses to its file."
        )
    if load.generator not in ("delay", "stall"):
        raise SmiscopeError(
            f"The generator {load.generator} cannot be mixed, as the driver plays a list of pauses "
            "only with delay or stall. Use one of those for every source."
        )
    if load.timing == "gap" or load.phase is not None:
        key = "timing=gap" if load.timing == "gap" else "phase"
        raise SmiscopeError(f"A mix places its sources' pauses itself; remove {key}.")
    return load


def _validate_sources(sources: Sequence[Periodic]) -> None:
    if len(sources) > MAX_SOURCES:
        raise SmiscopeError(f"A mix takes up to {MAX_SOURCES} sources. List more in a trace.")
    if len(set(sources)) < len(sources):
        raise SmiscopeError("The same load is given twice. For twice the rate, halve its period.")
    if len({source.generator for source in sources}) > 1:
        raise SmiscopeError(
            "The driver runs one generator at a time, so delay and stall cannot be mixed. Use the "
            "same one for every source."
        )
    if len({source.timeout for source in sources}) > 1:
        raise SmiscopeError("The sources of a mix end together. Give all one timeout, or none.")
    if 100 * sum(_busy_ns(source) / source.period for source in sources) > MAX_SHARE_PERCENT:
        raise SmiscopeError(
            f"Together, and with {time_in_words(BURST_REST_NS)} of rest after each pause, the "
            f"sources take over {MAX_SHARE_PERCENT}% of the time. Lengthen their periods."
        )


def _busy_ns(source: Periodic) -> int:
    """Returns the time that one burst takes, with the rest after each of its pauses."""
    return source.longest_ns + source.burst * BURST_REST_NS


def _loop_ns(sources: Sequence[Periodic]) -> int:
    loop_ns = math.lcm(*(source.period for source in sources))
    count = sum(loop_ns // source.period * source.burst for source in sources)
    room = min(MAX_PAUSES // count, MAX_TIME_NS // loop_ns)
    if not room:
        size = f"{count:,} pauses" if count > MAX_PAUSES else "over a year"
        raise SmiscopeError(
            f"These periods come round together only after {size}, and the driver holds "
            f"{MAX_PAUSES:,} pauses and a year. Choose periods with a smaller common multiple."
        )
    rarest_ns = max((s.period for s in sources if s.timing == "random"), default=0)
    return loop_ns * min(max(math.ceil(_RANDOM_PERIODS * rarest_ns / loop_ns), 1), room)


def _overlap(one: Periodic, other: Periodic, after_ns: int) -> bool:
    """Tells whether two fixed sources ever overlap, if `other` begins so long after `one`."""
    step_ns = math.gcd(one.period, other.period)
    return not _busy_ns(one) <= after_ns % step_ns <= step_ns - _busy_ns(other)


def _phase_ns(source: Periodic, placed: Sequence[tuple[Periodic, int]]) -> int:
    """Returns a first start at which the source meets the fewest of those already placed."""
    shares = ((len(placed) + n) * _GOLDEN_RATIO % 1 for n in range(1, _PHASES_TRIED))
    return min(
        (int(share * source.period) // US * US for share in shares),
        key=lambda at_ns: sum(_overlap(other, source, at_ns - phase) for other, phase in placed),
    )


def _due_pauses(sources: Sequence[Periodic], loop_ns: int) -> Iterator[tuple[int, int]]:
    """Yields when each pause is due, and its length."""
    placed: list[tuple[Periodic, int]] = []
    for number, source in enumerate(sources):
        starts_ns: Sequence[int]
        if source.timing == "random":
            chance = Random(f"{number} {source.seed}")
            starts_ns = [chance.randrange(loop_ns) for _ in range(loop_ns // source.period)]
        else:
            placed.append((source, _phase_ns(source, placed)))
            starts_ns = range(placed[-1][1], loop_ns, source.period)
        length_ns = source.duration or 0
        for place in range(source.burst):
            after_ns = place * (length_ns + BURST_REST_NS)
            yield from (((at_ns + after_ns) % loop_ns, length_ns) for at_ns in starts_ns)


def _build_trace(sources: Sequence[Periodic]) -> PauseTrace:
    """A pause that falls due during another waits for its end, as a latched SMI does."""
    loop_ns = _loop_ns(sources)
    due = sorted(_due_pauses(sources, loop_ns))
    free_ns = 0
    for _ in range(2):  # The first round shows how far the loop's end reaches into its beginning.
        free_ns, starts_ns = free_ns - loop_ns, array("q")
        for due_ns, length_ns in due:
            starts_ns.append(max(due_ns, free_ns))
            free_ns = starts_ns[-1] + length_ns + BURST_REST_NS
    waits_ns = [at - due_ns for at, (due_ns, _) in zip(starts_ns, due, strict=True) if at > due_ns]
    notices = [_overlap_notice(waits_ns, len(due))] if waits_ns else []
    # No pause may reach past the end of the loop, so all move by the same time.
    early_ns = max(starts_ns[-1] + due[-1][1] - loop_ns, 0)
    starts_ns = array("q", (at_ns - early_ns for at_ns in starts_ns))
    return PauseTrace(starts_ns, array("q", (ns for _, ns in due)), loop_ns, _NAME, tuple(notices))


def _overlap_notice(waits_ns: Sequence[int], count: int) -> Notice:
    return Notice(
        "pauses-overlap",
        f"In {_NAME}, {len(waits_ns):,} of every {count:,} pauses fall due during another. Each "
        f"is played {time_in_words(BURST_REST_NS)} after that one ends, up to "
        f"{time_in_words(-(-max(waits_ns) // US) * US)} late, and its source then keeps its "
        "schedule.",
    )

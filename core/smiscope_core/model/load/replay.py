# SPDX-License-Identifier: MIT
"""Defines the load that replays a recorded trace."""

import math
import shlex
from collections.abc import Hashable
from pathlib import PurePath
from random import Random
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, model_validator

from smiscope_core.model.errors import SmiscopeError
from smiscope_core.model.load.periodic import (
    MAX_PAUSE_NS,
    MAX_SHARE_PERCENT,
    MIN_INTERVAL_NS,
    Lower,
    Periodic,
    describe_sham,
    imitated,
)
from smiscope_core.model.times import SECOND, US, TimeNs, format_time
from smiscope_core.model.trace import PauseTrace, TraceInfo

_OWN_TIMES = ("period", "duration", "burst", "timing", "share")


class Replay(BaseModel):
    """Plays a trace in a loop. Its figures are known only after `with_pauses`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    generator: Annotated[Literal["delay", "stall", "sham"], Lower]
    imitates: Annotated[Literal["delay", "stall"], Lower] | None = None
    trace: str = Field(min_length=1, max_length=4096)
    """This is the path as the user wrote it."""
    offset: TimeNs | None = None
    phase: TimeNs | None = None
    timeout: TimeNs | None = None
    recording: TraceInfo | None = Field(default=None, repr=False)
    pauses: InstanceOf[PauseTrace] | None = Field(default=None, exclude=True, repr=False)
    """A run keeps these beside its manifest."""

    def with_pauses(self, pauses: PauseTrace) -> Self:
        """Raises if no driver would take the whole trace. The driver validates each stretch."""
        whole = pauses.recording
        faults = {
            "has a pause of over 64 s": whole.longest_ns > MAX_PAUSE_NS,
            "has over 10,000 pauses a second": whole.count * MIN_INTERVAL_NS > whole.loop_ns,
            f"takes over {MAX_SHARE_PERCENT}% of the time": 100 * whole.share > MAX_SHARE_PERCENT,
        }
        if fault := next((text for text, present in faults.items() if present), None):
            raise SmiscopeError(f"{self.trace} {fault}. Check its units, or thin it out.")
        if max(self.offset or 0, self.phase or 0) >= whole.loop_ns:
            raise SmiscopeError(
                f"{self.trace} lasts {format_time(whole.loop_ns)}; lower offset or phase."
            )
        return self.model_copy(update={"recording": whole, "pauses": pauses})

    @property
    def recorded(self) -> TraceInfo:
        if self.recording is None:
            raise SmiscopeError(f"The trace {self.trace} has not been read.")
        return self.recording

    @property
    def mixed_sources(self) -> tuple[Periodic, ...]:
        """Returns the periodic loads that the trace was built from. A recorded trace has none."""
        return ()

    @property
    def is_smi(self) -> bool:
        return self.generator == "delay"

    @property
    def is_sham(self) -> bool:
        return self.generator == "sham"

    @property
    def share(self) -> float:
        return 0 if self.is_sham else self.recorded.share

    @property
    def pause_ns(self) -> None:
        """Each pause has its own length."""

    @property
    def burst_size(self) -> int:
        return 1

    @property
    def longest_ns(self) -> int:
        return 0 if self.is_sham else self.recorded.longest_ns

    @property
    def rate_hz(self) -> float:
        return self.recorded.count * SECOND / self.recorded.loop_ns

    @property
    def cycle_ns(self) -> float:
        return self.recorded.loop_ns

    @property
    def period_ns(self) -> None:
        """Each pause has its own start."""

    @property
    def can_be_phased(self) -> bool:
        return self.offset is None

    @property
    def risky_code(self) -> None:
        """A trace writes no command code."""

    @property
    def _timers(self) -> str:
        return imitated(self.generator, self.imitates)

    @property
    def _generator_args(self) -> str:
        imitates = f" imitates={self._timers}" if self.is_sham else ""
        return f"generator={self.generator}{imitates}"

    def as_sham(self) -> Self:
        return self.model_copy(update={"generator": "sham", "imitates": self._timers})

    def min_pauses(self, time_ns: int) -> int:
        """Returns 0, as the driver itself reports which of a trace's pauses it left out."""
        return 0

    def max_pauses(self, seconds: float) -> int:
        """Adds a whole loop to twice the mean, as a trace's pauses may all come at once."""
        return math.ceil(2 * seconds * self.rate_hz) + self.recorded.count

    def capped_at(self, pause_ns: int) -> Self:
        return self

    def centred_on_longest(self, window_ns: int) -> Self:
        """Leaves the load alone if its start is fixed, or if the window covers the whole loop."""
        is_fixed = self.offset is not None or self.phase is not None
        if is_fixed or self.pauses is None or self.cycle_ns <= window_ns:
            return self
        longest_ns, loop_ns = self.recorded.longest_ns, self.recorded.loop_ns
        start_ns = self.pauses.starts_ns[self.pauses.lengths_ns.index(longest_ns)]
        lead_ns = max(window_ns - longest_ns, window_ns // 2) // 2
        return self.model_copy(update={"offset": (start_ns - lead_ns) % loop_ns})

    def driver_args(self, timeout_ns: int | None = None, *, with_detector: bool = False) -> str:
        """A trace waits for the detector, so that its times are those of the measurement."""
        times = {"offset": self.offset, "phase": self.phase, "timeout": self.timeout or timeout_ns}
        given = [f"{key}={format_time(ns)}" for key, ns in times.items() if ns is not None]
        if with_detector and self.phase is None:
            given.append("wait=detector")
        return " ".join([f"{self._generator_args} timing=trace", *given])

    def consent_text(self) -> str:
        whole = self.recorded
        if self.is_sham:
            return f"{self._generator_args} trace={self.trace} (no pauses)"
        return (
            f"generator={self.generator} trace={self.trace} ({whole.count:,} pauses in "
            f"{whole.loop_ns / SECOND:.4g} s, up to {whole.longest_ns / US:,.0f} us, "
            f"{100 * whole.share:.3g}% of the time)"
        )

    def inject_options(self) -> list[str]:
        """Returns the values of `--inject` that give this load again."""
        keys = {"generator", "imitates", "trace", "offset", "phase", "timeout"}
        given = self.model_dump(include=keys, exclude_none=True)
        return [" ".join(f"{key}={shlex.quote(value)}" for key, value in given.items())]

    def describe_pauses(self) -> str:
        kind = "SMIs" if self.is_smi else "stalls (not SMIs)"
        kind = describe_sham(self._timers) if self.is_sham else kind
        return f"{kind} as in {PurePath(self.trace).name or self.trace}"

    def describe(self) -> str:
        rate = f"{self.rate_hz:,.0f}" if self.rate_hz >= 100 else f"{self.rate_hz:.3g}"
        return f"{self.describe_pauses()}, {rate} a second on average"

    def for_trial(self, chance: Random, *, draw_phase: bool = False, shared: bool = False) -> Self:
        """Draws where the loop starts. If that is `shared`, it is set by the wall clock."""
        if self.offset is not None or self.phase is not None:
            return self
        key = "phase" if shared else "offset"
        return self.model_copy(update={key: chance.randrange(self.recorded.loop_ns)})

    def identity(self) -> Hashable:
        return self._generator_args, self.recorded.sha256, self.offset, self.phase

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, keys: Any) -> Any:
        if given := [key for key in _OWN_TIMES if key in keys]:
            raise ValueError(f"a trace has its own times; remove {' and '.join(given)}")
        return keys

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        imitated(self.generator, self.imitates)
        if self.offset is not None and self.phase is not None:
            raise ValueError("offset and phase each fix the place in the trace; remove one")
        if self.timeout is not None and self.timeout < US:
            raise ValueError("timeout is too short; remove it or set it to 1us or more")
        return self

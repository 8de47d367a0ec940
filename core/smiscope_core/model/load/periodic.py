# SPDX-License-Identifier: MIT
"""Defines the load that repeats one kind of pause, and the driver's limits on all loads."""

import math
from collections.abc import Hashable
from random import Random
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from smiscope_core.model.times import MS, SECOND, US, TimeNs, format_time, time_in_words

# These mirror smi-driver/settings.c.
MAX_PAUSE_NS = 64 * SECOND
MAX_SHARE_PERCENT = 99
MIN_INTERVAL_NS = 100 * US
HARMLESS_CODES = (0x00, 0xFF)
BURST_REST_NS = 50 * US
CHIPSET_PERIODS_NS = (1_500 * US, 16 * MS, 32 * MS, 64 * MS, *(n * SECOND for n in (8, 16, 32, 64)))

Lower = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
RealGenerator = Literal["delay", "blackbox", "chipset", "stall", "integrity"]


def imitated(generator: str, imitates: str | None) -> str:
    """Returns the generator whose timers a load uses. Only a sham may name another."""
    if generator != "sham" and imitates:
        raise ValueError("only the generator sham takes imitates; remove it")
    return (imitates or "delay") if generator == "sham" else generator


def describe_sham(imitates: str) -> str:
    return f"no pauses, only the {imitates} generator's timer"


def parse_code(written: object) -> int:
    """Parses a command byte, in decimal or hexadecimal."""
    try:
        code = int(str(written), 0)
    except ValueError:
        code = -1
    if not 0 <= code <= 0xFF:
        raise ValueError(f"{written!r} is not a command code; write a byte from 0x00 to 0xff")
    return code


class Periodic(BaseModel):
    """This is one generator and its timing, the driver's SETTINGS. Times are in nanoseconds."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    generator: Annotated[Literal[RealGenerator, "sham"], Lower]
    imitates: Annotated[RealGenerator, Lower] | None = None
    period: TimeNs
    duration: TimeNs | None = None
    burst: int = Field(default=1, ge=1, le=1000)
    code: Annotated[int, BeforeValidator(parse_code)] | None = None
    timing: Annotated[Literal["fixed", "random", "gap"], Lower] = "fixed"
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    phase: TimeNs | None = None
    timeout: TimeNs | None = None

    @classmethod
    def from_args(cls, text: str) -> Self:
        """Parses `generator=delay period=1s ...`. Raises pydantic's ValidationError."""
        pairs = (word.partition("=") for word in text.replace(",", " ").split())
        return cls.model_validate({key.lower(): value for key, _, value in pairs})

    @property
    def is_smi(self) -> bool:
        """Tells whether an SMI, and not the kernel, stops the CPUs."""
        return self.generator not in ("stall", "sham")

    @property
    def is_sham(self) -> bool:
        """A sham has no lengths and no share. Its rates and counts are those of its firings."""
        return self.generator == "sham"

    @property
    def share(self) -> float:
        """Returns the share of time taken, from 0 to 1, as the driver computes it for its cap."""
        return 0 if self.is_sham else self._span_ns / self._cycle_ns

    @property
    def pause_ns(self) -> int | None:
        """Returns the requested length of each pause, or None if there is no single length."""
        return None if self.is_sham else self.duration

    @property
    def shortest_ns(self) -> int:
        """Returns a pause's minimum length, or 0 if `duration` is absent or only a budget."""
        return 0 if self.generator == "integrity" else self.pause_ns or 0

    @property
    def burst_size(self) -> int:
        """Returns how many pauses come back to back."""
        return self.burst

    @property
    def longest_ns(self) -> int:
        """Returns the length of the longest pause or burst, or 0 if the firmware decides."""
        return (self.pause_ns or 0) * self.burst

    @property
    def rate_hz(self) -> float:
        """Returns the mean number of pauses a second."""
        cycle_ns = self.period + (self._busy_ns if self.timing == "gap" else 0)
        return self.burst * SECOND / cycle_ns

    @property
    def cycle_ns(self) -> float:
        """Returns the mean time after which the longest pause comes again."""
        return self.burst * SECOND / self.rate_hz

    @property
    def period_ns(self) -> int | None:
        """Returns the time from one start to the next, if that is regular."""
        return self.period if self.timing == "fixed" else None

    @property
    def can_be_phased(self) -> bool:
        return self.timing == "fixed" and self._timers != "chipset"

    @property
    def risky_code(self) -> int | None:
        """Returns the command code that it writes, unless that is known to be harmless."""
        return None if self.code in HARMLESS_CODES else self.code

    @property
    def recording(self) -> None:
        """A load that plays a trace has the trace's summary here."""

    @property
    def pauses(self) -> None:
        """A load that plays a trace has the list to upload to the driver here."""

    @property
    def _timers(self) -> str:
        return imitated(self.generator, self.imitates)

    @property
    def _busy_ns(self) -> int:
        return (self.duration or 0) * self.burst

    @property
    def _span_ns(self) -> int:
        return self._busy_ns + (self.burst - 1) * BURST_REST_NS

    @property
    def _cycle_ns(self) -> int:
        return self.period + (self._span_ns if self.timing == "gap" else 0)

    def as_sham(self) -> Self:
        """Returns the load that keeps this one's schedule and pauses nothing."""
        return self.model_copy(update={"generator": "sham", "imitates": self._timers, "code": None})

    def min_pauses(self, time_ns: int) -> int:
        """Returns how many pauses any stretch of that length must hold, bar rare chance."""
        if self.timing == "gap" and self.duration is None:
            return 0  # The firmware decides how long each cycle is.
        cycles = time_ns / max(self._cycle_ns, self.cycle_ns)
        margin = 4 * math.sqrt(cycles) if self.timing == "random" else 0
        return max(math.floor(cycles - margin) - 1, 0) * self.burst

    def max_pauses(self, seconds: float) -> int:
        """Returns how many pauses to leave room for in that time, which is twice the mean."""
        return math.ceil(2 * seconds * self.rate_hz)

    def capped_at(self, pause_ns: int) -> Self:
        """Returns the load with pauses of at most that length, if their length can be chosen."""
        if self.generator not in ("delay", "stall") or not self.duration:
            return self
        return self.model_copy(update={"duration": min(self.duration, pause_ns)})

    def centred_on_longest(self, window_ns: int) -> Self:
        """Returns the load with its longest pause in the window. Here all pauses are alike."""
        return self

    def driver_args(self, timeout_ns: int | None = None, *, with_detector: bool = False) -> str:
        """Returns the driver's settings. `timeout_ns` applies if the load has no timeout.

        `with_detector` says that the driver's gap detector is about to start.
        """
        armed = self.model_copy(update={"timeout": self.timeout or timeout_ns})
        fields = armed.model_dump(exclude_defaults=True)
        if self.code is not None:
            fields["code"] = f"{self.code:#04x}"
        return " ".join(f"{key}={value}" for key, value in fields.items())

    def consent_text(self) -> str:
        """Returns its settings for the user, who may have to agree to them."""
        return f"{self.driver_args()} (no pauses)" if self.is_sham else self.driver_args()

    def describe_pauses(self) -> str:
        """Describes the pauses without their rate, as in `100 ms SMIs`."""
        if self.is_sham:
            return describe_sham(self._timers)
        length = time_in_words(self.duration) if self.duration else ""
        if self.generator == "integrity":
            return f"integrity SMIs of up to {length}"
        generator = self.generator if self.generator in ("blackbox", "chipset") else ""
        kind = "SMIs" if self.is_smi else "stalls (not SMIs)"
        code = "" if self.code is None else f"with code {self.code:#04x}"
        return " ".join(filter(None, (length, generator, kind, code)))

    def describe(self) -> str:
        """Describes the load, as in `100 ms SMIs, 1 a second`."""
        each = f"a burst of {self.burst}" if self.burst > 1 else "1"
        if self.timing == "gap":
            rate = f"{each} after each rest of {time_in_words(self.period)}"
        elif self.burst == 1 and SECOND % self.period == 0:
            rate = f"{SECOND // self.period:,} a second"
        else:
            rate = f"{each} every {time_in_words(self.period)}"
        if self.timing == "random":
            rate += " on average"
        return f"{self.describe_pauses()}, {rate}"

    def for_trial(self, chance: Random, *, draw_phase: bool = False, shared: bool = False) -> Self:
        """Returns the load with a seed or a phase drawn, if the plan leaves that to chance.

        `shared` says that several machines' pauses must keep their places against each other.
        """
        if self.timing == "random" and self.seed is None:
            return self.model_copy(update={"seed": chance.getrandbits(32)})
        if (draw_phase or shared) and self.can_be_phased and self.phase is None:
            return self.model_copy(update={"phase": chance.randrange(self.period)})
        return self

    def identity(self) -> Hashable:
        """Returns a key that is equal for loads that ask for the same pauses."""
        return self.model_copy(update={"seed": None, "timeout": None}).driver_args()

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.generator in ("delay", "stall", "integrity") and self.duration is None:
            raise ValueError(f'{self.generator} needs a duration; add one, like duration = "5ms"')
        if self.generator == "blackbox" and self.duration is not None:
            raise ValueError("the firmware decides a blackbox SMI's length; remove duration")
        if self.generator != "blackbox" and self.code is not None:
            raise ValueError("only the blackbox generator takes a code; remove it")
        if self._timers == "chipset" and self.period not in CHIPSET_PERIODS_NS:
            periods = ", ".join(map(format_time, CHIPSET_PERIODS_NS))
            raise ValueError(f"the chipset has no such timer; set period to one of {periods}")
        if self._timers == "chipset" and (self.burst > 1 or self.timing != "fixed"):
            raise ValueError("the chipset's timers are regular; remove burst and timing")
        return self

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.duration is not None and not US <= self.duration <= MAX_PAUSE_NS // self.burst:
            raise ValueError("duration is out of range; set it between 1us and 64s for a burst")
        if self.period < US or self._cycle_ns < self.burst * MIN_INTERVAL_NS:
            raise ValueError("that is over 10,000 SMIs a second; lengthen the period")
        if self.timeout is not None and self.timeout < US:
            raise ValueError("timeout is too short; remove it or set it to 1us or more")
        if self.phase is not None and (self.phase >= self.period or not self.can_be_phased):
            raise ValueError("phase must be below the period, with fixed timing and no chipset")
        if 100 * self._span_ns > MAX_SHARE_PERCENT * self._cycle_ns:
            what = "duration" if self.burst == 1 else "the burst"
            raise ValueError(
                f"{what} ({format_time(self._span_ns)}) takes over {MAX_SHARE_PERCENT}% of the "
                f"period ({format_time(self.period)}); shorten the duration or lengthen the period"
            )
        return self

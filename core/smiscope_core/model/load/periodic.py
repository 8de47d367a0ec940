# SPDX-License-Identifier: MIT
"""A load of one kind of pause, which comes again and again."""

import math
from collections.abc import Hashable
from random import Random
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from smiscope_core.model.load.settings import CLOSEST_NS, HIGHEST_PERCENT, LONGEST_NS, Lower
from smiscope_core.model.times import MS, SECOND, US, TimeNs, format_time, time_in_words

# These mirror smi-driver/settings.c.
HARMLESS_CODES = (0x00, 0xFF)
BURST_REST_NS = 50 * US
CHIPSET_PERIODS_NS = (1_500 * US, 16 * MS, 32 * MS, 64 * MS, *(n * SECOND for n in (8, 16, 32, 64)))


def parse_code(written: object) -> int:
    """A command byte, in decimal or as 0x.."""
    try:
        code = int(str(written), 0)
    except ValueError:
        code = -1
    if not 0 <= code <= 0xFF:
        raise ValueError(f"{written!r} is not a command code; write a byte from 0x00 to 0xff")
    return code


class Periodic(BaseModel):
    """One generator and its timing: the driver's SETTINGS. Times are in nanoseconds."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    generator: Annotated[Literal["delay", "blackbox", "chipset", "stall", "integrity"], Lower]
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
        """Reads `generator=delay period=1s ...`. Raises pydantic's ValidationError."""
        pairs = (word.partition("=") for word in text.replace(",", " ").split())
        return cls.model_validate({key.lower(): value for key, _, value in pairs})

    @property
    def is_smi(self) -> bool:
        """False where the kernel, and not an SMI, holds the CPUs."""
        return self.generator != "stall"

    @property
    def share(self) -> float:
        """The share of time taken, 0 to 1, as the driver reckons it for its cap."""
        return self._span_ns / self._cycle_ns

    @property
    def pause_ns(self) -> int | None:
        """The length asked of each pause; None where the firmware decides."""
        return self.duration

    @property
    def shortest_ns(self) -> int:
        """The least that each pause lasts; 0 where `duration` is absent or only a budget."""
        return 0 if self.generator == "integrity" else self.duration or 0

    @property
    def burst_size(self) -> int:
        """How many pauses come back to back."""
        return self.burst

    @property
    def longest_ns(self) -> int:
        """The most that is asked for at a time, a burst being one; 0 where the firmware decides."""
        return (self.duration or 0) * self.burst

    @property
    def rate_hz(self) -> float:
        """Pauses a second."""
        return self.burst * SECOND / (self.period + self.longest_ns * (self.timing == "gap"))

    @property
    def cycle_ns(self) -> float:
        """The mean time after which the longest pause comes again."""
        return self.burst * SECOND / self.rate_hz

    @property
    def period_ns(self) -> int | None:
        """The time from one start to the next, if that is regular."""
        return self.period if self.timing == "fixed" else None

    @property
    def can_be_phased(self) -> bool:
        return self.timing == "fixed" and self.generator != "chipset"

    @property
    def risky_code(self) -> int | None:
        """The command code that it writes, unless that is known to be harmless."""
        return None if self.code in HARMLESS_CODES else self.code

    @property
    def _span_ns(self) -> int:
        return self.longest_ns + (self.burst - 1) * BURST_REST_NS

    @property
    def _cycle_ns(self) -> int:
        return self.period + (self._span_ns if self.timing == "gap" else 0)

    def fewest_pauses(self, time_ns: int) -> int:
        """Returns how many pauses any stretch of that length must hold, bar rare chance."""
        if self.timing == "gap" and self.duration is None:
            return 0  # The firmware decides how long each cycle is.
        cycles = time_ns / max(self._cycle_ns, self.cycle_ns)
        chance = 4 * math.sqrt(cycles) if self.timing == "random" else 0
        return max(math.floor(cycles - chance) - 1, 0) * self.burst

    def driver_args(self, timeout_ns: int | None = None) -> str:
        """The load as the driver reads it. `timeout_ns` serves where it has none of its own."""
        armed = self.model_copy(update={"timeout": self.timeout or timeout_ns})
        fields = armed.model_dump(exclude_defaults=True)
        if self.code is not None:
            fields["code"] = f"{self.code:#04x}"
        return " ".join(f"{key}={value}" for key, value in fields.items())

    def consent_text(self) -> str:
        """Its settings for the user, who may have to agree to them."""
        return self.driver_args()

    def describe_pauses(self) -> str:
        """What one pause is, whatever the rate: `100 ms SMIs`."""
        length = time_in_words(self.duration) if self.duration else ""
        if self.generator == "integrity":
            return f"integrity SMIs of up to {length}"
        generator = self.generator if self.generator in ("blackbox", "chipset") else ""
        kind = "SMIs" if self.is_smi else "stalls (not SMIs)"
        code = "" if self.code is None else f"with code {self.code:#04x}"
        return " ".join(filter(None, (length, generator, kind, code)))

    def describe(self) -> str:
        """`100 ms SMIs, 1 a second`."""
        each = f"a burst of {self.burst}" if self.burst > 1 else "1"
        if self.timing == "gap":
            rate = f"{each} after each rest of {time_in_words(self.period)}"
        elif self.burst == 1 and SECOND % self.period == 0:
            rate = f"{SECOND // self.period:,} a second"
        else:
            rate = f"{each} every {time_in_words(self.period)}"
        return f"{self.describe_pauses()}, {rate}" + " on average" * (self.timing == "random")

    def for_trial(self, chance: Random, *, draw_phase: bool = False, shared: bool = False) -> Self:
        """With what the plan leaves to chance drawn: the seed of random timing, or a phase.

        `shared` says that several machines' pauses must keep their places against each other.
        """
        if self.timing == "random" and self.seed is None:
            return self.model_copy(update={"seed": chance.getrandbits(32)})
        if (draw_phase or shared) and self.can_be_phased and self.phase is None:
            return self.model_copy(update={"phase": chance.randrange(self.period)})
        return self

    def identity(self) -> Hashable:
        """Equal for loads that ask for the same pauses."""
        return self.model_copy(update={"seed": None, "timeout": None}).driver_args()

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.generator in ("delay", "stall", "integrity") and self.duration is None:
            raise ValueError(f'{self.generator} needs a duration; add one, like duration = "5ms"')
        if self.generator == "blackbox" and self.duration is not None:
            raise ValueError("the firmware decides a blackbox SMI's length; remove duration")
        if self.generator != "blackbox" and self.code is not None:
            raise ValueError("only the blackbox generator takes a code; remove it")
        if self.generator == "chipset" and self.period not in CHIPSET_PERIODS_NS:
            periods = ", ".join(map(format_time, CHIPSET_PERIODS_NS))
            raise ValueError(f"the chipset has no such timer; set period to one of {periods}")
        if self.generator == "chipset" and (self.burst > 1 or self.timing != "fixed"):
            raise ValueError("the chipset's timers are regular; remove burst and timing")
        return self

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.duration is not None and not US <= self.duration <= LONGEST_NS // self.burst:
            raise ValueError("duration is out of range; set it between 1us and 64s for a burst")
        if self.period < US or self._cycle_ns < self.burst * CLOSEST_NS:
            raise ValueError("that is over 10,000 SMIs a second; lengthen the period")
        if self.timeout is not None and self.timeout < US:
            raise ValueError("timeout is too short; remove it or set it to 1us or more")
        if self.phase is not None and (self.phase >= self.period or not self.can_be_phased):
            raise ValueError("phase must be below the period, with fixed timing and no chipset")
        if 100 * self._span_ns > HIGHEST_PERCENT * self._cycle_ns:
            what = "duration" if self.burst == 1 else "the burst"
            raise ValueError(
                f"{what} ({format_time(self._span_ns)}) takes over {HIGHEST_PERCENT}% of the "
                f"period ({format_time(self.period)}); shorten the duration or lengthen the period"
            )
        return self

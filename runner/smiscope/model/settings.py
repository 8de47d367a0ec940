# SPDX-License-Identifier: MIT
"""An SMI load: the driver's SETTINGS, checked before any machine is touched."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from smiscope.model.times import MS, SECOND, US, TimeNs, format_time

# These mirror smi-driver/settings.c.
LONGEST_NS = 64 * SECOND
HIGHEST_PERCENT = 99
HARMLESS_CODES = (0x00, 0xFF)
_CLOSEST_NS = 100 * US
_BURST_PAUSE_NS = 50 * US
CHIPSET_PERIODS_NS = (1_500 * US, 16 * MS, 32 * MS, 64 * MS, *(n * SECOND for n in (8, 16, 32, 64)))

Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


def parse_code(written: object) -> int:
    """A command byte, in decimal or as 0x.."""
    try:
        code = int(str(written), 0)
    except ValueError:
        code = -1
    if not 0 <= code <= 0xFF:
        raise ValueError(f"{written!r} is not a command code; write a byte from 0x00 to 0xff")
    return code


class Settings(BaseModel):
    """One generator and its timing. Times are in nanoseconds."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    generator: Annotated[Literal["delay", "blackbox", "chipset", "stall"], Lower]
    period: TimeNs
    duration: TimeNs | None = None
    burst: int = Field(default=1, ge=1, le=1000)
    code: Annotated[int, BeforeValidator(parse_code)] | None = None
    timing: Annotated[Literal["fixed", "random", "gap"], Lower] = "fixed"
    seed: int | None = Field(default=None, ge=0, lt=2**32)
    phase: TimeNs | None = None
    timeout: TimeNs | None = None

    @classmethod
    def from_words(cls, text: str) -> Self:
        """Reads `generator=delay period=1s ...`. Raises pydantic's ValidationError."""
        pairs = (word.partition("=") for word in text.replace(",", " ").split())
        return cls.model_validate({key.lower(): value for key, _, value in pairs})

    @property
    def busy_ns(self) -> int:
        """The SMM time that one period asks for; 0 where the firmware decides."""
        return (self.duration or 0) * self.burst

    @property
    def percent(self) -> float:
        """The share of time taken, as the driver reckons it for its cap."""
        return 100 * self._span_ns / self._cycle_ns

    @property
    def can_be_phased(self) -> bool:
        return self.timing == "fixed" and self.generator != "chipset"

    @property
    def _span_ns(self) -> int:
        return self.busy_ns + (self.burst - 1) * _BURST_PAUSE_NS

    @property
    def _cycle_ns(self) -> int:
        return self.period + (self._span_ns if self.timing == "gap" else 0)

    def words(self) -> str:
        """The settings as the driver reads them."""
        fields = self.model_dump(include=set(Settings.model_fields), exclude_defaults=True)
        if self.code is not None:
            fields["code"] = f"{self.code:#04x}"
        return " ".join(f"{key}={value}" for key, value in fields.items())

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.generator in ("delay", "stall") and self.duration is None:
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
        if self.period < US or self._cycle_ns < self.burst * _CLOSEST_NS:
            raise ValueError("that is over 10,000 SMIs a second; lengthen the period")
        if self.timeout is not None and self.timeout < US:
            raise ValueError("timeout is too short; remove it or set it to 1us or more")
        if self.phase is not None and (self.phase >= self.period or not self.can_be_phased):
            raise ValueError("phase must be below the period, with fixed timing and no chipset")
        if self.percent > HIGHEST_PERCENT:
            what = "duration" if self.burst == 1 else "the burst"
            raise ValueError(
                f"{what} ({format_time(self._span_ns)}) takes over {HIGHEST_PERCENT}% of the "
                f"period ({format_time(self.period)}); shorten the duration or lengthen the period"
            )
        return self

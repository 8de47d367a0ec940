# SPDX-License-Identifier: MIT
"""An SMI load: the driver's SETTINGS, checked before any machine is touched."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from smiscope.model.times import MS, SECOND, US, TimeNs, format_time

SHORTEST_NS = US
LONGEST_NS = 64 * SECOND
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
    burst: int = Field(default=1, ge=1)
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
    def share(self) -> float | None:
        """The share of time that the load asks for; None where the firmware decides."""
        if self.duration is None:
            return None
        busy_ns = self.duration * self.burst
        return busy_ns / (self.period + busy_ns if self.timing == "gap" else self.period)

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
        if self.duration is None:
            return self
        if not SHORTEST_NS <= self.duration <= LONGEST_NS:
            raise ValueError("duration is out of range; set it between 1us and 64s")
        busy_ns = self.duration * self.burst
        if self.timing != "gap" and busy_ns >= self.period:
            what = "duration" if self.burst == 1 else "duration x burst"
            raise ValueError(
                f"{what} ({format_time(busy_ns)}) is not below the period "
                f"({format_time(self.period)}); shorten the duration or lengthen the period"
            )
        return self

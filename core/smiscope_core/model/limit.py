# SPDX-License-Identifier: MIT
"""A `[[limits]]` table is an absolute figure that a metric must keep under every load."""

import math
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from smiscope_core.model.metrics import Unit
from smiscope_core.model.times import SECOND, US, parse_time

Side = Literal["max", "min"]

BITS_LIMIT_NS = 150 * US
"""This is the longest SMI that Intel's BIOS Implementation Test Suite passes."""

_TIME_UNITS_NS = {"us": US, "s": SECOND}


def _check_figure(written: object) -> object:
    if isinstance(written, bool) or not isinstance(written, str | int | float):
        raise ValueError('write a time such as "5ms", or a number')
    return written


Figure = Annotated[str | float, BeforeValidator(_check_figure)]


class Limit(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    workload: str | None = None
    """This is a workload's label, or None for every workload that has the metric."""
    metric: str
    max: Figure | None = None
    min: Figure | None = None

    @model_validator(mode="after")
    def _check_sides(self) -> Self:
        if self.max is None and self.min is None:
            raise ValueError('a limit needs max or min; add one, like max = "5ms"')
        return self

    def figures(self, unit: Unit) -> dict[Side, float]:
        """Returns the limits in a metric's unit. Raises ValueError if they do not suit it."""
        written: dict[Side, Figure | None] = {"max": self.max, "min": self.min}
        ends = {side: _in_unit(end, unit) for side, end in written.items() if end is not None}
        if ends.get("min", -math.inf) > ends.get("max", math.inf):
            raise ValueError("min is above max, so nothing can keep both; swap them")
        return ends


def _in_unit(written: str | float, unit: Unit) -> float:
    if unit in _TIME_UNITS_NS:
        text = written if isinstance(written, str) else f"{written:.12g}"
        return parse_time(text) / _TIME_UNITS_NS[unit]
    try:
        number = float(written.strip().removesuffix(unit) if isinstance(written, str) else written)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        what = "a count" if unit == "count" else f"in {unit}"
        raise ValueError(f"the metric is {what}, which {written!r} is not; write a bare number")
    return number

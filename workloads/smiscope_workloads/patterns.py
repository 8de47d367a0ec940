# SPDX-License-Identifier: MIT
"""Reads the number that a regular expression finds in a command's output, as a metric."""

import math
import re
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from smiscope_core.model import Metric, SmiscopeError, Unit
from smiscope_core.model.errors import suggest_choices
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Output

_LATENCY_WORDS = {"latency", "lat", "response", "rtt", "jitter", "wait", "delay", "lateness"}


def _check_pattern(pattern: str) -> str:
    try:
        if re.compile(pattern).groups != 1:
            raise ValueError(
                "pattern needs exactly one group, around the number, like 'rate: ([0-9.]+)'"
            )
    except re.error as error:
        raise ValueError(f"pattern is not a regular expression: {error}; correct it") from None
    return pattern


Expression = Annotated[str, AfterValidator(_check_pattern)]
"""Its one group is the number. Its last match counts."""
MetricName = Annotated[str, Field(pattern=r"^\S(.*\S)?$", max_length=100)]
Direction = Annotated[Literal["higher", "lower"], Lower]
Scale = Annotated[float, Field(gt=0, allow_inf_nan=False)]
"""The number is multiplied by this to be in its unit."""


class Pattern(BaseModel):
    """This is a `[[workloads.metrics]]` table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    pattern: Expression
    metric: MetricName = "value"
    unit: Unit
    better: Direction
    scale: Scale = 1
    latency: StrictBool | None = None
    """This tells whether a time is that of single events. By default its name tells."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        lowered = {key.lower(): value for key, value in table.items()}
        for key in lowered.keys() - cls.model_fields.keys():
            raise ValueError(
                f'unknown key "{key}"; {suggest_choices(key, cls.model_fields)}. '
                "The workload's own keys go above [[workloads.metrics]]"
            )
        return lowered

    def read(self, output: Output) -> Metric:
        value = _last_number(re.compile(self.pattern, re.MULTILINE), output) * self.scale
        misses = (self.unit, self.better) == ("count", "lower")
        metric = self._by_name(Metric(self.metric, value, self.unit, self.better, misses=misses))
        return metric if self.latency is None else replace(metric, latency=self.latency)

    def _by_name(self, metric: Metric) -> Metric:
        """A time called `wait`, `cycle_max` or `cycle_p99` is that of single events."""
        *words, suffix = metric.name.split("_")
        minutes = suffix == "min" and (words[-1:] in (["per"], ["in"]) or self.scale == 60)
        if metric.unit not in ("s", "us") or minutes:
            return metric
        if suffix in ("min", "max"):
            return replace(metric, statistic="min" if suffix == "min" else "max", latency=True)
        # Its samples are not at hand, so the trials' quantiles are averaged.
        named = bool(_LATENCY_WORDS & set(re.split(r"[\W_]+", metric.name.lower())))
        return replace(metric, latency=named or bool(re.fullmatch("p[0-9]{2,6}", suffix)))


def _last_number(pattern: re.Pattern[str], output: Output) -> float:
    matches = pattern.findall(output.stdout) or pattern.findall(output.stderr)
    if not matches:
        raise SmiscopeError(
            f"The pattern {pattern.pattern!r} matches nothing in the command's output. "
            "Compare it with the trial's stdout.txt and stderr.txt."
        )
    try:
        number = float(matches[-1])
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise SmiscopeError(
            f"The pattern {pattern.pattern!r} caught {matches[-1][:80]!r}, which is not a number. "
            "Put its group around a plain number such as 1234.5."
        )
    return number

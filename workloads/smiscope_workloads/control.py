# SPDX-License-Identifier: MIT
"""Runs a periodic real-time task, in which each cycle must finish its work by a deadline."""

from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from smiscope_core.model import MS, SECOND, US, Need, Reading, SmiscopeError, TimeNs, Unit
from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_workloads.base import LONG_TRIAL_S, Job, Output, Site
from smiscope_workloads.deadlines import Deadline, sample_units
from smiscope_workloads.parsers.column import MAX_SAMPLES
from smiscope_workloads.programs import (
    GCC,
    LIVE_LATENCIES,
    SCHEDULE_HEADER,
    build_from,
    scheduled_reading,
)
from smiscope_workloads.shell import between_lines
from smiscope_workloads.sizes import Timed

_MAX_UTILISATION = 0.9
"""Past 95% of a CPU the kernel throttles real-time tasks, or, with throttling off, starves."""
_WARMUP_CYCLES = 3


class Control(Timed):
    default_seconds = (3, 60)
    slides = True

    period: TimeNs = Field(default=MS)
    work: TimeNs | None = None
    """Each cycle does this much work. The default is a fifth of the period."""
    deadline: Deadline | None = None
    """The deadline counts from a cycle's release. The default is the period."""
    cpu: int | None = Field(default=None, ge=0, lt=8192, strict=True)
    priority: int = Field(default=95, ge=1, le=99, strict=True)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if not 50 * US <= self.period <= SECOND:
            raise ValueError("period is out of range; set it between 50us and 1s")
        if self._work_ns > _MAX_UTILISATION * self.period:
            raise ValueError(
                f"work takes over {_MAX_UTILISATION:.0%} of the period, which would starve the "
                "CPU; shorten the work or lengthen the period"
            )
        if self._work_ns >= self.deadline_ns:
            raise ValueError("work fills the whole deadline; shorten it or lengthen the deadline")
        if (self.seconds or 0) * SECOND // self.period > MAX_SAMPLES:
            raise ValueError(f"that is over {MAX_SAMPLES:,} cycles in a trial; lower seconds")
        return self

    @property
    def period_ns(self) -> int:
        return self.period

    @property
    def _work_ns(self) -> int:
        return self.period // 5 if self.work is None else self.work

    @property
    def deadline_ns(self) -> int:
        return self.deadline or self.period

    def units(self) -> Mapping[str, Unit]:
        return sample_units(self.deadline_ns)

    def needs(self) -> tuple[Need, ...]:
        return (GCC,)

    def job(self, site: Site) -> Job:
        seconds = self.seconds_at(site)
        program = (
            f'"$WORK/control/control" {self.period} {self._work_ns} '
            f"{self._cpu_at(site)} {self.priority}"
        )
        script = "gcc -O2 -pthread -o out/control control.c"
        command = f"{program} {seconds * SECOND // self.period}"
        if is_live := site.is_followed or seconds > LONG_TRIAL_S:
            spare = site.spare_cpus({self._cpu_at(site)})
            confined = f"taskset -c {format_cpus(spare)} " if spare else ""
            command = f"{confined}{command} live"
        return Job(
            between_lines(command, "begin", "end"),
            expected_s=seconds,
            builds=(build_from("control", "control.c", script, SCHEDULE_HEADER),),
            warmup=f"{program} {_WARMUP_CYCLES}",
            measured_cpus=frozenset({self._cpu_at(site)}),
            live=LIVE_LATENCIES if is_live else None,
        )

    def _cpu_at(self, site: Site) -> int:
        """Returns the plan's CPU, or else the last isolated one, or else the last one."""
        facts = site.facts
        online = parse_cpus(facts.online_cpus or f"0-{(facts.cpus or 1) - 1}")
        if self.cpu is None:
            isolated = parse_cpus(facts.isolated_cpus) if facts.isolated_cpus else set()
            return max(isolated & online or online)
        if facts.cpus and self.cpu not in online:
            raise SmiscopeError(
                f"The machine has no CPU {self.cpu} online. "
                f"Set cpu within {format_cpus(online)} in the workload {self.title!r}."
            )
        return self.cpu

    def parse(self, output: Output) -> Reading:
        return scheduled_reading(output, self.deadline_ns)

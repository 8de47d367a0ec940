# SPDX-License-Identifier: MIT
"""Runs the user's own program, and reads its elapsed time, printed numbers and latencies."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, field_validator, model_validator

from smiscope_core.model import SECOND, Metric, Reading, SmiscopeError, TimeNs, Unit
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Job, Live, Output, Site, Workload
from smiscope_workloads.deadlines import Deadline, sample_units, samples_of
from smiscope_workloads.parsers.column import read_column
from smiscope_workloads.patterns import Direction, Expression, MetricName, Pattern, Scale
from smiscope_workloads.shell import private_shell, steps

Script = Annotated[str, Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$", max_length=100_000)]
FileName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=4096)]
_OneOrMore = BeforeValidator(lambda written: [written] if isinstance(written, str) else written)

_MAX_DEFAULT_WARMUP_NS = 10 * SECOND

# The trial's folder is kept with the run, and a copy of the program in every trial would swell it.
_REMOVE_UNCHANGED = """find . -depth -mindepth 1 -exec sh -c '
    for path; do
        if [ "$path" = "$KEPT" ]; then :
        elif [ -d "$path" ] && [ ! -L "$path" ]; then rmdir "$0/$path" 2>/dev/null
        elif [ -L "$path" ] || cmp -s "$path" "$0/$path"; then rm -f "$0/$path"
        fi
    done; true' "$OLDPWD" {} +"""


def _in_own_shell(script: str | None) -> str:
    """Keeps the user's quotes, `exit` and `cd` from reaching the script around them."""
    return private_shell(script) if script else ""


class Command(Workload):
    run: Script
    before: Script | None = None
    after: Script | None = None
    expected: TimeNs | None = None
    """`run` takes roughly this long. It serves the estimate of a plan's length."""
    warmup: StrictBool | None = None
    """If set, `run` first runs once unrecorded. By default it does if it is known to be short."""
    files: Annotated[tuple[FileName, ...], _OneOrMore, Field(max_length=1000)] | None = None

    # One pattern may stand in the workload's own table.
    pattern: Expression | None = None
    metric: MetricName = "value"
    unit: Unit | None = None
    better: Direction | None = None
    scale: Scale = 1
    latency: StrictBool | None = None
    metrics: Annotated[tuple[Pattern, ...], Field(max_length=100)] | None = None

    samples: FileName | None = None
    """This is a file that `run` writes, with one latency a line."""
    samples_unit: Annotated[Literal["ns", "us", "ms", "s"], Lower] | None = None
    samples_column: Annotated[str, BeforeValidator(str)] | None = None
    samples_start: Annotated[str, BeforeValidator(str)] | None = None
    samples_end: Annotated[str, BeforeValidator(str)] | None = None
    """These name the column with each sample's time of day, if `start` or `end` does not."""
    deadline: Deadline | None = None
    period: Annotated[TimeNs, Field(gt=0)] | None = None
    """This is the period of the program's cycles or requests, if they come on a schedule."""

    @field_validator("samples")
    @classmethod
    def _check_samples(cls, name: str | None) -> str | None:
        if name and (name.startswith("/") or ".." in PurePosixPath(name).parts):
            raise ValueError(
                "only the folder where `run` starts is kept; write the samples there, or copy "
                'them there in `after`, and name them like "latencies.txt"'
            )
        return name

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.pattern is None:
            if (
                self.unit
                or self.better
                or self.latency
                or (self.metric, self.scale) != ("value", 1)
            ):
                raise ValueError("metric, unit, better and scale describe a pattern; add pattern")
        elif self.unit is None or self.better is None:
            raise ValueError(
                'a pattern needs a unit and a direction; add, say, unit = "op/s" and '
                'better = "higher"'
            )
        columns = self.samples_column, self.samples_start, self.samples_end
        if not self.samples and (self.samples_unit or any(columns) or self.deadline):
            raise ValueError(
                "deadline and the keys that begin with samples_ describe a file of latencies; add, "
                'say, samples = "latencies.txt"'
            )
        if self.samples_start and self.samples_end:
            raise ValueError("samples_start and samples_end each give a sample's time; keep one")
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = Counter(pattern.metric for pattern in self._patterns)
        if "elapsed" in names:
            raise ValueError("elapsed is the command's own time; give the metric another name")
        names.update(self._sample_units.keys())
        for name in (name for name, count in names.items() if count > 1):
            raise ValueError(f'two metrics are called "{name}"; give each pattern its own name')
        return self

    @property
    def _patterns(self) -> list[Pattern]:
        own = self.model_dump(include=set(Pattern.model_fields))
        return [*([Pattern.model_validate(own)] if self.pattern else []), *(self.metrics or ())]

    @property
    def _sample_units(self) -> dict[str, Unit]:
        return sample_units(self.deadline) if self.samples else {}

    @property
    def period_ns(self) -> int | None:
        return self.period

    def units(self) -> Mapping[str, Unit]:
        found = {pattern.metric: pattern.unit for pattern in self._patterns}
        return self._sample_units | found | {"elapsed": "s"}

    def user_files(self) -> tuple[str, ...]:
        return self.files or ()

    def job(self, site: Site) -> Job:
        is_short = bool(self.expected and self.expected <= _MAX_DEFAULT_WARMUP_NS)
        warms_up = is_short if self.warmup is None else self.warmup
        job = Job(
            _in_own_shell(self.run),
            expected_s=self.expected / SECOND if self.expected else None,
            before=_in_own_shell(self.before),
            after=_in_own_shell(self.after),
            warmup=None if warms_up else "",
            live=Live(str(PurePosixPath(self.samples)), self._worst_us) if self.samples else None,
        )
        if not self.files:
            return job
        copied, samples = f'"$WORK/{self.user_files_folder}"', PurePosixPath(self.samples or "")
        # A folder may hold the samples of an earlier run, which must not pass for this trial's.
        stale = f"rm -f -- {shlex.quote(str(samples))}" if len(samples.parts) > 1 else ""
        copy = steps(f"cp -a {copied}/. .", stale, "sync -f .")
        cleanup = f"export KEPT=./{shlex.quote(str(samples))}; cd {copied} && {_REMOVE_UNCHANGED}"
        return replace(
            job,
            before=f"{copy} || exit\n{job.before}",
            after=f"{job.after or ':'}\nstatus=$?\n({cleanup})\nexit $status",
        )

    def _worst_us(self, text: str) -> float | None:
        try:
            return max(read_column(text, "", self.samples_unit, self.samples_column)[0])
        except SmiscopeError:  # Only the header may be there. At its end the trial tells any error.
            return None

    def parse(self, output: Output) -> Reading:
        found = (pattern.read(output) for pattern in self._patterns)
        elapsed = Metric("elapsed", output.elapsed_s, "s", "lower")
        metrics = () if output.partial else (*found, elapsed)
        if not self.samples:
            return Reading(metrics)
        if not (text := output.file(self.samples)):
            raise SmiscopeError(
                f"The command left no samples: {self.samples} is missing or empty. It must write "
                "that file in the folder where it starts."
            )
        values_us, notices = read_column(
            text, self.samples, self.samples_unit, self.samples_column, output.assumed_unit
        )
        return Reading(metrics, tuple(notices), samples=samples_of(values_us, self.deadline))

# SPDX-License-Identifier: MIT
"""Measures integer, memory or floating-point work from stress-ng, or the NBench suite."""

import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import model_validator

from smiscope_core.model import Metric, Need, Notice, Reading, SmiscopeError, Unit
from smiscope_core.model.load import Lower
from smiscope_workloads.base import Job, Output, Site
from smiscope_workloads.parsers import nbench
from smiscope_workloads.shell import between_lines, count_of, steps
from smiscope_workloads.sizes import FullPath, Timed, Workers

_NBENCH_S = 300
_CPU_TIME = Notice(
    "cpu-time-only",
    "NBench divides by CPU time, so it sees only the SMM time that the kernel bills to it.",
    "Set its indexes beside smm_fraction, or use the other compute tests.",
)
_FEW_OPERATIONS = 200
_COARSE = Notice(
    "few-operations",
    f"stress-ng counts whole operations and finished under {_FEW_OPERATIONS} in a trial, so its "
    "rate has a rounding error of over 0.5% that the interval does not show.",
    "Raise `seconds`.",
)


class Compute(Timed):
    test: Annotated[Literal["integer", "memory", "float", "nbench"], Lower] = "integer"
    workers: Workers = 1
    folder: FullPath | None = None
    """NBench was built in this folder, which holds `nbench` and NNET.DAT."""

    @model_validator(mode="after")
    def _check_nbench(self) -> Self:
        if (self.test == "nbench") != (self.folder is not None):
            raise ValueError(
                'test = "nbench" and folder, the place where NBench was built, go together; '
                "give both or neither"
            )
        if self.test == "nbench" and (self.seconds or self.workers != 1):
            raise ValueError("NBench sets its own length, on one CPU; remove seconds and workers")
        return self

    def units(self) -> Mapping[str, Unit]:
        return nbench.UNITS if self.test == "nbench" else {"rate": "op/s"}

    def needs(self) -> tuple[Need, ...]:
        if self.folder:
            return (Need(f"{self.folder}/nbench", debian="", fedora=""),)
        return (Need("stress-ng", debian="stress-ng", fedora="stress-ng"),)

    def job(self, site: Site) -> Job:
        if self.folder:
            command = steps(f"cd {shlex.quote(self.folder)}", "./nbench")
            return Job(command, expected_s=_NBENCH_S, warmup="true", notices=(_CPU_TIME,))
        seconds = self.seconds_at(site)
        return Job(self._stress(site, seconds), expected_s=seconds, warmup=self._stress(site, 1))

    def _stress(self, site: Site, seconds: int) -> str:
        workers = count_of(self.workers)
        # Left alone, the stream stressor sizes its arrays to overflow the last cache.
        arrays = self.by_size(site, " --stream-l3-size 256K", "")
        stressor = {
            "integer": f"--cpu {workers} --cpu-method int64",
            "memory": f"--stream {workers}{arrays}",
            "float": f"--cpu {workers} --cpu-method double",
        }[self.test]
        # Its log goes to one output or the other, by version.
        stress = f"stress-ng {stressor} --timeout {seconds} --metrics-brief --yaml stress-ng.yaml"
        return between_lines(
            f"{{ {stress} >&2; }}", begin='*"dispatching hogs"*', end='*"run completed"*'
        )

    def parse(self, output: Output) -> Reading:
        if self.test == "nbench":
            return nbench.parse(output.stdout)
        rate = re.search(
            r"^\s*bogo-ops-per-second-real-time: *([0-9]+\.?[0-9]*)\s*$",
            output.file("stress-ng.yaml"),
            re.MULTILINE,
        )
        if not rate or float(rate[1]) == 0:
            raise SmiscopeError("stress-ng completed no operation; see the trial's stderr.txt.")
        coarse = float(rate[1]) * output.elapsed_s < _FEW_OPERATIONS
        return Reading(
            (Metric("rate", float(rate[1]), "op/s", "higher"),), (_COARSE,) if coarse else ()
        )

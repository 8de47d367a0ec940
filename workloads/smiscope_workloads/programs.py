# SPDX-License-Identifier: MIT
"""Builds the C benchmarks that lie beside the workloads, and reads their output."""

import re
from importlib.resources import files

from smiscope_core.model import Build, Need, Reading, SmiscopeError
from smiscope_workloads.base import Live, Output
from smiscope_workloads.deadlines import samples_of, worst_events
from smiscope_workloads.parsers.column import read_column

SCHEDULE_HEADER = "schedule.h"
_LATENCIES = "latencies.txt"

GCC = Need("gcc", debian="gcc libc6-dev", fedora="gcc")


def build_from(name: str, source: str, script: str, *headers: str) -> Build:
    """Returns a build of files of this package, which does not depend on the kernel."""
    folder = files("smiscope_workloads")
    sources = {file: folder.joinpath(file).read_bytes() for file in (source, *headers)}
    return Build(name, sources, script, for_kernel=False)


def _worst_us(text: str) -> float | None:
    return max(map(float, re.findall(r"^[0-9]+\.[0-9]+$", text, re.MULTILINE)), default=None)


LIVE_LATENCIES = Live(_LATENCIES, _worst_us)


def scheduled_reading(output: Output, deadline_ns: int | None) -> Reading:
    """Reads what `save_latencies` of schedule.h wrote."""
    count = positive_field(output.stdout, "samples")
    values_us, _ = read_column(output.file(_LATENCIES), _LATENCIES, "us")
    if len(values_us) != count and not output.partial:
        raise SmiscopeError(f"{_LATENCIES} has {len(values_us):,} of the {count:,} samples.")
    samples = samples_of(values_us, deadline_ns)
    if not output.site.lists_events:
        return Reading(samples=samples)
    first_ns, last_ns = (positive_field(output.stdout, f"{e}_due_ns") for e in ("first", "last"))
    events = worst_events(
        samples, lambda n: first_ns + n * (last_ns - first_ns) // (count - 1 or 1)
    )
    return Reading(samples=samples, late_events=events)


def positive_field(text: str, key: str) -> int:
    """Returns the number in the line `key: N`."""
    found = re.search(rf"^{key}: ([1-9][0-9]*)\r?\n", text, re.MULTILINE)
    if not found:
        raise SmiscopeError(f"The benchmark reported no {key}; see the trial's stdout.txt.")
    return int(found[1])

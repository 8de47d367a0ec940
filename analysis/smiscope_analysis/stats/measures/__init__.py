# SPDX-License-Identifier: MIT
"""A measure reads metrics from a trial, beside its workload's, for every table and `compare`."""

from collections.abc import Callable
from dataclasses import dataclass

from smiscope_analysis.readers.run import Kind, Run
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.measures import (
    accounting,
    detect,
    drift,
    imported,
    latency,
    power,
    qualify,
    rimm,
    scan,
    smis,
    ticks,
)
from smiscope_core.model import Reading
from smiscope_core.store import StoredTrial


@dataclass(frozen=True)
class Measure:
    """A measure reads one kind of raw file. A SmiscopeError about that file becomes a warning."""

    origin: str
    """This is its metrics' `origin` in trials.csv and effects.csv."""
    kinds: tuple[Kind, ...]
    """The measure applies to these kinds of run."""
    measure: Callable[[Run, StoredTrial], Reading | None]
    """This returns a trial's metrics, the main one first, or None if it has none."""
    samples: Callable[[Run, StoredTrial], dict[str, Distribution]] | None = None
    """This returns the samples behind the metrics that are a `Quantile`, by its `of`."""
    probes: tuple[str, ...] = ()
    """In a plan with one of these, a trial that has nothing for it has lost its data."""


MEASURES = (
    Measure("detect", ("detect",), detect.measure, detect.samples),
    Measure("scan", ("scan",), scan.measure),
    Measure("inspection", ("rimm",), rimm.measure),
    Measure("ticks", ("plan",), ticks.measure, ticks.samples, probes=("ticks", "ticks-ftrace")),
    Measure("latency", ("plan", "import"), latency.measure, latency.samples),
    Measure("smis", ("plan",), smis.measure, probes=("smis",)),
    Measure("qualify", ("plan",), qualify.measure),
    Measure("accounting", ("plan",), accounting.measure, probes=("accounting",)),
    Measure("drift", ("plan",), drift.measure, probes=("drift",)),
    Measure("power", ("plan", "import"), power.measure, probes=("turbostat",)),
    Measure("imported", ("import",), imported.measure),
)
"""They are in the order of effects.csv."""


def measures_of(run: Run) -> list[Measure]:
    return [measure for measure in MEASURES if run.manifest.kind in measure.kinds]

# SPDX-License-Identifier: MIT
"""Turns a run's turbostat intervals, from the probe or an imported log, into data frames."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.turbostat import intervals_of
from smiscope_analysis.stats.measures.power import measure
from smiscope_analysis.stats.residency import WITHOUT_SMM
from smiscope_analysis.stats.series import Series, all_series
from smiscope_core.model import Reading, SmiscopeError
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers.turbostat import intervals as turbostat
from smiscope_workloads.parsers.turbostat.columns import Column
from smiscope_workloads.parsers.turbostat.intervals import Intervals

_STATE_VIEWS = (r"cpu_c\d+", rf"cpuidle_\w+{WITHOUT_SMM}", r"idle_\w+")
"""Residency comes from the hardware's counters or, failing that, from the kernel's account."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A subject is an imported log, or a workload's trials on one target."""

    title: str
    source: str
    columns: Mapping[str, Column]
    intervals: pd.DataFrame
    """This has each interval's trial, condition, seconds, `smis` and columns."""
    points: pd.DataFrame
    """These are a log's intervals, or a plan's trials with `smis` as a rate."""
    point: str
    """A point is an `interval` or a `trial`."""
    smi_label: str
    series: Mapping[str, Series] = field(default_factory=dict)
    """In a plan, this has each column's trials."""
    alone: bool = False
    """This is set for a run's only log, which the page's title already names."""
    runs: Sequence[Intervals] = ()
    """These are the turbostat runs of a log that holds several."""

    def about(self, text: str) -> str:
        return text[0].upper() + text[1:] if self.alone else f"{self.title}: {text}"

    def named(self, kind: str) -> list[str]:
        """Returns the columns of a kind that have values."""
        names = (name for name, column in self.columns.items() if column.kind == kind)
        return [name for name in names if self.points[name].notna().any()]

    def mean(self, name: str) -> float:
        return turbostat.time_mean(*self.intervals[[name, "seconds"]].to_numpy(float).T)

    @property
    def main_meter(self) -> str | None:
        """Returns the column of the package's power, or else the first in watts."""
        return min(self.named("W"), key=lambda name: name != "pkg_power", default=None)

    @property
    def states(self) -> list[str]:
        """Returns the columns that account for the CPUs' time: busy, then the idle states."""
        shares = self.named("%")
        views = ([name for name in shares if re.fullmatch(view, name)] for view in _STATE_VIEWS)
        idle = sorted(next(filter(None, views), []), key=_depth)
        return [name for name in shares if name == "busy"] + idle


def _depth(state: str) -> int:
    number = re.search(r"\d+", state)
    return int(number[0]) if number else 0


def subjects(run: Run) -> list[Subject]:
    return run.cached("power subjects", lambda: list(_subjects(run)))


def _subjects(run: Run) -> Iterator[Subject]:
    groups: defaultdict[tuple[str, str], list[tuple[StoredTrial, Intervals]]] = defaultdict(list)
    for stored in run.finished:
        try:
            log = intervals_of(run, stored)
        except SmiscopeError:  # The trial's own warning says why.
            continue
        if log is not None and run.manifest.kind == "import":
            yield _imported(run, stored, log)
        elif log is not None:
            groups[stored.trial.target, stored.trial.workload].append((stored, log))
    for (target, workload), trials in groups.items():
        yield _planned(run, target, workload, trials)


def _frame(stored: StoredTrial, log: Intervals) -> pd.DataFrame:
    trial = {"trial": stored.trial.index, "condition": stored.trial.condition}
    times = {"interval": np.arange(1, len(log) + 1), "seconds": log.seconds, "smis": log.smis}
    shown = {name: log.values[name] for name, c in log.columns.items() if c.kind != "time"}
    return pd.DataFrame(trial | times | shown)


def _imported(run: Run, stored: StoredTrial, log: Intervals) -> Subject:
    frame = points = _frame(stored, log)
    label = "SMIs in the interval (count)"
    if "smis_all_cpus" in frame:
        points = frame.assign(smis=frame["smis_all_cpus"])
        label = "SMIs in the interval, summed over CPUs (count)"
    source = run.source(stored.trial.target)
    title, alone = file_name(run, stored), len(run.manifest.schedule) == 1
    runs = log.by_run()
    return Subject(title, source, log.columns, frame, points, "interval", label, {}, alone, runs)


def _planned(
    run: Run, target: str, workload: str, trials: Sequence[tuple[StoredTrial, Intervals]]
) -> Subject:
    columns: dict[str, Column] = {}
    rows = []
    for stored, log in trials:
        metrics = (measure(run, stored) or Reading()).metrics
        values = {m.name: np.nan if m.value is None else m.value for m in metrics}
        rows.append({"condition": stored.trial.condition, "smis": np.nan} | values)
        columns |= {name: column for name, column in log.columns.items() if name in values}
        for m in (m for m in metrics if m.name.startswith("cpuidle_") and m.unit == "%"):
            state = m.name.removeprefix("cpuidle_").removesuffix(WITHOUT_SMM).upper()
            heading = (
                f"{state} without SMM" if m.name.endswith(WITHOUT_SMM) else f"{state} (cpuidle)"
            )
            columns[m.name] = Column(heading, m.name, "%")
    intervals = pd.concat([_frame(stored, log) for stored, log in trials], ignore_index=True)
    title, label = run.subject(target, workload), "SMI rate (1/s)"
    points, series = pd.DataFrame(rows), all_series(run).get((target, workload), [])
    by_name = {one.metric.name: one for one in series}
    return Subject(title, run.source(target), columns, intervals, points, "trial", label, by_name)

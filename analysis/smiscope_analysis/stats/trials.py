# SPDX-License-Identifier: MIT
"""Reads each trial's metrics and dose from its raw files, for the rows of trials.csv."""

import math
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Any, Literal

import pandas as pd

from smiscope_analysis.readers import dose
from smiscope_analysis.readers.dose import Dose
from smiscope_analysis.readers.host import dosed_window
from smiscope_analysis.readers.qualification import qualifying_test
from smiscope_analysis.readers.run import OF_TRIAL, Run
from smiscope_analysis.readers.workload import workload_reading
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.measures import measures_of
from smiscope_analysis.stats.samples import late_runs, summarise_samples
from smiscope_core.model import (
    SECOND,
    Events,
    Metric,
    Notice,
    Reading,
    Result,
    SmiscopeError,
    Trial,
)
from smiscope_core.model.container import container_notices
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_core.store import StoredTrial
from smiscope_workloads.parsers.latency import QUANTILES

WORKLOAD = "workload"
"""This is the origin of a workload's own metrics. A probe's have that of its measure."""

COLUMNS = (
    *("trial", "target", "workload", "condition", "block", "status"),
    *("metric", "value", "unit", "better", "origin"),
    *("generator", "elapsed_s", "smi_count", "fired", "smm_fraction"),
    *("peer_smi_count", "peer_smm_fraction", "error", "own_smi_count"),
)


@dataclass(frozen=True)
class Measured:
    """This holds what one scheduled trial yielded."""

    stored: StoredTrial
    status: Literal["ok", "partial", "failed", "interrupted", "not run"]
    error: str | None = None
    readings: dict[str, Reading] = field(default_factory=dict)
    """The keys are origins, with the workload first."""
    dose: Dose = field(default_factory=Dose)
    peer_doses: tuple[Dose, ...] = ()
    notices: tuple[Notice, ...] = ()
    latencies: Distribution | None = None
    """This is set if the workload kept every latency."""
    late: dict[float, Events] = field(default_factory=dict)
    """For each limit on a latency quantile, in us, this counts the samples past it."""

    @property
    def trial(self) -> Trial:
        return self.stored.trial

    def metrics(self) -> list[tuple[str, Metric]]:
        """Returns each metric with its origin. A name that is taken gets its origin as a prefix."""
        named: dict[str, tuple[str, Metric]] = {}
        for origin, reading in self.readings.items():
            for metric in reading.metrics:
                name = f"{origin}_{metric.name}" if metric.name in named else metric.name
                known = metric.value is not None and math.isfinite(metric.value)
                value = metric.value if known else None
                named[name] = origin, replace(metric, name=name, value=value)
        return list(named.values())

    def metric(self, name: str) -> Metric | None:
        return next((metric for _, metric in self.metrics() if metric.name == name), None)

    def dose_columns(self) -> dict[str, float]:
        """NaN stands for unknown. The peers' figures are means over the peers."""
        own, peers = self.dose, self.peer_doses
        return {
            "elapsed_s": _mean([own.elapsed_s]),
            "smi_count": _mean([own.smi_count]),
            "fired": _mean([own.fired]),
            "smm_fraction": _mean([own.known_fraction]),
            "own_smi_count": _mean([own.own_smis]),
            "peer_smi_count": _mean([peer.smi_count for peer in peers]),
            "peer_smm_fraction": _mean([peer.known_fraction for peer in peers]),
        }


def planned_probes(run: Run) -> dict[str, str]:
    """Returns the plan's probes, by the origin of their metrics."""
    return {m.origin: probe for m in measures_of(run) for probe in run.probes if probe in m.probes}


def share_column(run: Run, condition: str) -> str:
    """Returns the column for the time in SMM: the peers', if only they were under the load."""
    return "peer_smm_fraction" if run.loaded(condition) == {"peer"} else "smm_fraction"


def _mean(values: list[float | None]) -> float:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if values and len(known) == len(values) else math.nan


def measured(run: Run) -> list[Measured]:
    """Returns every scheduled trial, in order."""

    def one(stored: StoredTrial, result: Result | None) -> Measured:
        key = (OF_TRIAL, stored.trial.index, result and result.status)
        return run.cached(key, lambda: _measure(run, stored, result))

    return run.cached("measured", lambda: [one(*outcome) for outcome in run.outcomes])


def _measure(run: Run, stored: StoredTrial, result: Result | None) -> Measured:
    if result is None:
        return Measured(stored, "interrupted" if stored.started else "not run")
    if result.status == "failed":
        return Measured(stored, "failed", result.error, notices=result.notices)
    notices = list(result.notices)
    peers: tuple[Dose, ...] = ()
    try:
        own = _dose(run, stored, result)
        reading = workload_reading(run, stored)
        _require_sham_fired(run, stored)
    except SmiscopeError as error:
        return Measured(stored, "failed", str(error), notices=result.notices)
    late = _late_by_limit(run, stored, reading) if reading else {}
    reading, latencies = summarise_samples(reading) if reading else (None, None)
    readings = {WORKLOAD: reading} if reading else {}
    if run.manifest.kind == "plan":
        peers, dose_notices = _doses(run, stored)
        notices += [*dose_notices, *container_notices(run.facts(stored.trial.target))]
    for measure in measures_of(run):
        try:
            if (reading := measure.measure(run, stored)) is not None:
                readings[measure.origin] = reading
            elif probe := planned_probes(run).get(measure.origin):
                remedy = "Restore its raw files from a copy, or measure again."
                notices.append(
                    Notice("probe-left-no-data", f"The probe {probe} left no data.", remedy)
                )
        except SmiscopeError as error:
            notices.append(Notice("raw-file-unreadable", str(error)))
    own, notices = _with_sampled(run, stored, readings.get(SMIS_PROBE), own, notices)
    notices += [notice for reading in readings.values() for notice in reading.notices]
    counts = [reading.smi_count for reading in readings.values() if reading.smi_count is not None]
    if run.manifest.kind != "plan":
        # Here the driver's account covers only what it injected, so the measure knows better.
        own = Dose(own.elapsed_s, counts[0] if counts else None)
    whole = Measured(stored, "ok", None, readings, own, peers, tuple(notices), latencies, late)
    return _as_partial(whole, result) if result.status == "partial" else whole


def _dose(run: Run, stored: StoredTrial, result: Result) -> Dose:
    if result.status == "partial" and stored.injector and not stored.raw_of("injector").window():
        window = stored.raw.window()  # A host's files come only at the end.
        return Dose(window.elapsed_ns / SECOND if window else None)
    return Dose.of(*dosed_window(run, stored))


def _with_sampled(
    run: Run, stored: StoredTrial, sampled: Reading | None, own: Dose, notices: list[Notice]
) -> tuple[Dose, list[Notice]]:
    """Adds what the probe `smis` knows to the dose, and drops the warnings that it settles."""
    if sampled is None or stored.injector:
        return own, notices
    lost = next(metric.value for metric in sampled.metrics if metric.name == "smi_time_lost")
    own = replace(own, sampled_fraction=lost and lost / 100)
    if own.smi_count is None:
        own = replace(own, smi_count=sampled.smi_count, own_smis=sampled.smi_count)
    settled = ["no-smi-counter", "foreign-smis"]
    if qualifying_test(run):  # It shows only the sampler's time in SMM.
        settled += ["smm-time-estimated", "smm-time-unknown"]
    return own, [n for n in notices if n.code not in settled or n.text.startswith("On the peer")]


def _as_partial(one: Measured, result: Result) -> Measured:
    """The rest of the trial could only have raised a count or a maximum, and lowered a minimum."""

    def bounded(metric: Metric) -> Metric:
        if metric.bound is None and (metric.statistic == "max" or metric.unit == "count"):
            return replace(metric, bound="lower")
        return replace(metric, bound="upper") if metric.statistic == "min" else metric

    readings = {
        origin: replace(reading, metrics=tuple(map(bounded, reading.metrics)))
        for origin, reading in one.readings.items()
    }
    covered_s = next((r.covered_s for r in readings.values() if r.covered_s is not None), None)
    kept = timedelta(seconds=round(covered_s or one.dose.elapsed_s or 0))
    extent = f"at most its first {kept}" if covered_s is None else f"its first {kept} only"
    notice = Notice(
        "trial-partial",
        f"The trial is partial, and its figures are of {extent}. {result.error}",
        "A partial trial can fail, but a pass needs one that runs to its end.",
        blocks_pass=True,
    )
    notices = (notice, *one.notices)
    return replace(one, status="partial", error=result.error, readings=readings, notices=notices)


def _require_sham_fired(run: Run, stored: StoredTrial) -> None:
    """Raises SmiscopeError if a sham fired too seldom to show the generator's share."""
    condition = run.condition(stored.trial.condition)
    if not (condition and condition.load.is_sham):
        return
    peers = (stored.raw_of("peer", n) for n, _ in enumerate(run.manifest.peers, 1))
    raws = [stored.raw_of("injector")] if "injector" in condition.roles else []
    for raw in [*raws, *(peers if "peer" in condition.roles else ())]:
        dose.require_sham_fired(raw.window(), condition.load)


def _late_by_limit(run: Run, stored: StoredTrial, reading: Reading) -> dict[float, Events]:
    """Counts the runs of late samples now, as their order is not kept."""
    count = partial(late_runs, reading.samples) if reading.samples else reading.late_runs
    quantiles = {f"latency_{name}" for name in QUANTILES}
    own = (
        limit.figures("us").get("max")
        for limit in run.limits
        if limit.workload == stored.trial.workload and limit.metric in quantiles
    )
    return {us: count(us) for us in own if us is not None} if count else {}


def _doses(run: Run, stored: StoredTrial) -> tuple[tuple[Dose, ...], list[Notice]]:
    """Returns the peers' doses, and the warnings about any machine's dose."""
    loaded, load = run.loaded(stored.trial.condition), run.load(stored.trial.condition)
    own = stored.raw_of("injector").window()
    notices = dose.check(own, load if "injector" in loaded else None) if own else []
    if stored.injector:
        notices = [replace(n, text=f"On the host {stored.injector}: {n.text}") for n in notices]
    peers = []
    for number, name in enumerate(run.manifest.peers, 1):
        window = stored.raw_of("peer", number).window()
        peers.append(Dose.of(window))
        for notice in dose.check(window, load if "peer" in loaded else None) if window else ():
            notices.append(replace(notice, text=f"On the peer {name}: {notice.text}"))
    return tuple(peers), notices


def trial_table(run: Run) -> pd.DataFrame:
    """Returns a row for each trial and metric, or one with no value if it has no metrics."""
    rows: list[dict[str, Any]] = []
    for one in measured(run):
        shared = one.trial.model_dump() | one.dose_columns()
        shared |= {"trial": one.trial.index, "status": one.status, "error": one.error}
        shared["generator"] = run.generator(one.trial.condition)
        own = [vars(m) | {"metric": m.name, "origin": origin} for origin, m in one.metrics()]
        rows += [shared | metric for metric in own or [{}]]
    return pd.DataFrame(rows, columns=COLUMNS).astype({"value": float})

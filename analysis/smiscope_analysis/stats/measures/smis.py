# SPDX-License-Identifier: MIT
"""These are the metrics of the probe `smis`."""

from collections.abc import Iterator

from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.smis_probe import Late, Sampled, sampled
from smiscope_core.model import SECOND, Events, Metric, Reading
from smiscope_core.store import StoredTrial
from smiscope_workloads.deadlines import LATE_BY_SMI, LATE_NOT_SMI, LATE_UNSURE


def measure(run: Run, stored: StoredTrial) -> Reading | None:
    if (seen := sampled(run, stored)) is None:
        return None
    metrics = (*_smis(seen), *(_misses(seen.late) if seen.late else ()))
    return Reading(metrics, seen.notices, seen.smm.smi_count if seen.smm else None)


def _smis(seen: Sampled) -> Iterator[Metric]:
    smm, seconds = seen.smm, seen.recorded_ns / SECOND
    yield Metric(
        "smi_rate",
        smm.smi_count / seconds if smm else None,
        "op/s",
        "lower",
        is_event_rate=True,
        events=Events.singles(smm.smi_count, seconds) if smm else None,
    )
    yield Metric("smi_count", smm.smi_count if smm else None, "count")
    interval = (100 * smm.low, 100 * smm.high) if smm else None
    lost = None if smm is None or smm.fraction is None else 100 * smm.fraction
    yield Metric("smi_time_lost", lost, "%", interval=interval)
    for name, end in zip(("low", "high"), interval or (None, None), strict=True):
        yield Metric(f"smi_time_lost_{name}", end, "%")


def _misses(late: Late) -> Iterator[Metric]:
    """Any of the unsure misses may belong to either of the other two counts."""
    for name, count in ((LATE_BY_SMI, late.by_smi), (LATE_NOT_SMI, late.not_smi)):
        yield Metric(name, count, "count", interval=(count, count + late.unsure))
    yield Metric(LATE_UNSURE, late.unsure, "count")

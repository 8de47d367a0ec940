# SPDX-License-Identifier: MIT
"""This module counts the deadline misses under each condition, over all of its trials."""

from dataclasses import dataclass

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import workload_of
from smiscope_analysis.stats.intervals import late_share_at_most
from smiscope_analysis.stats.phases import late_in_a_row, worst_response_us
from smiscope_analysis.stats.series import Series, all_series
from smiscope_core.model import US, Events
from smiscope_workloads.deadlines import LONGEST_RUN, MISSES


@dataclass(frozen=True)
class Misses:
    series: Series
    condition: str
    deadline_us: float
    late: Events
    longest_run: int | None
    worst_us: float | None
    """This is the model's time for a cycle at the worst phase."""

    @property
    def share_at_most(self) -> float:
        """Returns the 95% bound of the miss rate, which takes a run of misses as one event."""
        modelled = late_in_a_row(self.series, self.condition, self.deadline_us)
        return late_share_at_most(self.late, modelled)

    @property
    def count(self) -> int:
        return round(self.late.count)

    @property
    def cycles(self) -> int:
        return round(self.late.exposure or 0)


def deadline_us(series: Series) -> float | None:
    """Returns the deadline whose misses the series counts, if it does."""
    if series.metric.name != MISSES or series.run.manifest.kind != "plan":
        return None
    deadline_ns = workload_of(series.run, series.workload).deadline_ns
    return deadline_ns / US if deadline_ns else None


def misses_under(series: Series, condition: str) -> Misses | None:
    deadline, points = deadline_us(series), series.points.get(condition, {}).values()
    if deadline is None or not points:
        return None
    counts = [point.measured.metric(MISSES) for point in points]
    runs = [point.measured.metric(LONGEST_RUN) for point in points]
    return Misses(
        series,
        condition,
        deadline,
        Events.pooled(metric.events for metric in counts if metric and metric.events),
        max((round(run.value) for run in runs if run and run.value is not None), default=None),
        worst_response_us(series, condition),
    )


def all_misses(run: Run) -> list[Misses]:
    every = (series for group in all_series(run).values() for series in group)
    found = (misses_under(series, condition) for series in every for condition in series.points)
    return [misses for misses in found if misses]

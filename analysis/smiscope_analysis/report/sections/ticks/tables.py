# SPDX-License-Identifier: MIT
"""This module makes the tables on timer ticks."""

from collections.abc import Callable, Iterator, Mapping

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Table
from smiscope_analysis.report.page_tables import column_title
from smiscope_analysis.stats.ticks.gaps import TOLERANCE_US
from smiscope_analysis.stats.ticks.summary import TickSummary
from smiscope_analysis.stats.ticks.totals import Case, Repeats, TickTotals

_LATE = ("late", "late_smi", "late_stall", "late_other", "late_unknown")
_TOTALS = (*_LATE, "early", "missed", "catchup_max", "sleeps")
_COUNTS = ("smi_count", "smis_in_gap", "jiffies_added", "catchup_max", "smis_slept_through")


def tables(run: Run, cases: Mapping[Case, Repeats]) -> Iterator[Table]:
    rows = [
        _names(run, case) | {"tracer": tracer, "hz": repeats.worst.hz} | _row(totals)
        for case, repeats in cases.items()
        for tracer, totals in repeats.by_tracer.items()
    ]
    overview = _rounded(pd.DataFrame(rows))
    if len({case.target for case in cases}) > 1:
        yield _side_by_side(overview.drop_duplicates(list(Case._fields)))
    yield Table(
        "ticks",
        "Ticks, over all CPUs and blocks",
        overview,
        f"A tick is late or early when its interval is over {TOLERANCE_US} us from the period. "
        "Intervals and catch-ups leave out the sleeps of a tickless CPU. An empty cell is unknown.",
    )
    if any(len(repeats.worst.cpus) > 1 for repeats in cases.values()):
        yield Table("ticks-by-cpu", "Ticks of each CPU", _by_cpu(run, cases))
    sleeps = _excerpts(run, cases, lambda trial: trial.sleep_excerpt, "smis_in_gap")
    if len(sleeps):
        yield Table(
            "ticks-sleeps",
            "Sleeping through SMIs",
            sleeps,
            "Consecutive ticks around the sleep that held the most SMIs. Published for Linux "
            "3.1.4 under 500 SMIs a second: 31 SMIs in a gap of 62 ms, and 51 in 102 ms "
            "(Delgado and Karavanic 2013, table 2).",
        )
    catchups = _excerpts(run, cases, lambda trial: trial.catchup_excerpt, "jiffies_added")
    if len(catchups):
        yield Table(
            "ticks-catchups",
            "Catching up on jiffies",
            catchups,
            "Consecutive advances of jiffies around the largest catch-up. The jiffies added "
            "are the `ticks` of `do_timer`. Published at HZ=1000 under 5 ms SMIs: 5 jiffies "
            "after 5.21 ms (Delgado and Karavanic 2013, table 3).",
        )


def _names(run: Run, case: Case) -> dict[str, object]:
    return case._asdict() | {"condition": run.label(case.condition)}


def _row(totals: TickTotals) -> dict[str, object]:
    return {
        "ticks": totals.ticks,
        "gap_p50_us": totals.gaps.quantile(0.5),
        "gap_p99_us": totals.gaps.quantile(0.99),
        "gap_p999_us": totals.gaps.quantile(0.999),
        "gap_max_us": totals.gaps.max_us,
        **{name: getattr(totals, name) for name in _TOTALS},
        "smis_slept_through": totals.slept_through,
    }


def _rounded(frame: pd.DataFrame) -> pd.DataFrame:
    """Rounds the figures, and keeps counts whole even where some are unknown."""
    return frame.astype({name: "Int64" for name in _COUNTS if name in frame}).round(3)


def _side_by_side(overview: pd.DataFrame) -> Table:
    keys = ["workload", "condition"]
    figures = ["gap_p99_us", "gap_max_us", "late", "missed", "catchup_max"]
    by_target = {
        str(target): rows.set_index(keys)[figures].astype("Float64").stack(future_stack=True)
        for target, rows in overview.groupby("target", sort=False)
    }
    frame = pd.concat(by_target, axis=1).rename_axis([*keys, "figure"]).reset_index()
    titles = {name: column_title(name) + (" (us)" if "_us" in name else "") for name in figures}
    view = frame.assign(figure=frame["figure"].map(titles))
    view = view.rename(columns={key: column_title(key) for key in (*keys, "figure")})
    return Table("ticks-side-by-side", "Ticks, side by side", frame, view=view)


def _by_cpu(run: Run, cases: Mapping[Case, Repeats]) -> pd.DataFrame:
    rows = [
        _names(run, case)
        | {"cpu": cpu}
        | _row(TickTotals.of([[trial.cpus[cpu]] for trial in repeats.trials if cpu in trial.cpus]))
        for case, repeats in cases.items()
        for cpu in sorted({cpu for trial in repeats.trials for cpu in trial.cpus})
    ]
    return _rounded(pd.DataFrame(rows))


def _excerpts(
    run: Run,
    cases: Mapping[Case, Repeats],
    pick: Callable[[TickSummary], pd.DataFrame],
    column: str,
) -> pd.DataFrame:
    """Returns for each case the excerpt of the trial with the largest sum in a column."""
    rows = []
    for case, repeats in cases.items():
        excerpt = max(map(pick, repeats.trials), key=lambda frame: frame[column].sum())
        rows += [{**_names(run, case), **row} for row in excerpt.to_dict("records")]
    return _rounded(pd.DataFrame(rows))

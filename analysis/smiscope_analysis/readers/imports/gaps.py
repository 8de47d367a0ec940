# SPDX-License-Identifier: MIT
"""Reads the gaps.txt of the module or the spinner, without the run that it came from.

The list of formats must load without pandas, so its reader is imported only when it is needed.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from smiscope_analysis.text import counted
from smiscope_core.model import SECOND, US, Metric, Notice, SmiscopeError
from smiscope_core.model.detection import (
    SPINNER_ONLY,
    parse_totals,
)
from smiscope_core.model.trace import MAX_PAUSES
from smiscope_workloads.parsers.latency import (
    DatedPause,
    Log,
    ThreadLatencies,
    ToolRun,
    time_metric,
)
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import cut_short, missing_data

if TYPE_CHECKING:
    from smiscope_analysis.readers.detect.gap_log import GapLog

SIGNATURE = re.compile(r"cpu start_ns length_ns label smis nmis timed_by")


def read(text: str) -> Log:
    """Returns `gap_max` and the like over gaps of every label, and `smi_max` over the SMIs."""
    import numpy as np

    from smiscope_analysis.readers.detect.gap_log import coverage_notices

    gap_log, notices = parse_pasted(text)
    unseen = gap_log.labelled("unseen")
    lengths_us = gap_log.column("length_ns")[~unseen] / US
    # The totals also cover the gaps whose records were dropped.
    max_us = max(lengths_us.max(initial=0), gap_log.smi_max_ns / US, gap_log.other_max_ns / US)
    series = ThreadLatencies("gap", "all", len(lengths_us), max_us=float(max_us) or None)
    if gap_log.dropped or (max_us and max_us not in lengths_us):
        series = replace(series, samples=None)
        notices.append(
            Notice("gaps-not-listed", "Not every gap is listed, so there are no quantiles.")
        )
    elif max_us:
        values, counts = np.unique(lengths_us, return_counts=True)
        histogram = dict(zip(values.tolist(), counts.tolist(), strict=True))
        min_us, mean_us = float(values[0]), float(lengths_us.mean())
        series = replace(series, min_us=min_us, mean_us=mean_us, histogram=histogram, overflows=0)
    extras = [
        Metric("threshold", gap_log.threshold_ns / US, "us"),
        Metric("duration", gap_log.elapsed_ns / SECOND, "s"),
    ]
    if gap_log.smi_max_ns:
        extras.append(time_metric("smi_max", gap_log.smi_max_ns / US, "max", judged=False))
    if unseen.any():
        window_us = int(gap_log.column("length_ns")[unseen].max()) / US
        extras.append(replace(time_metric("unseen_max", window_us, "max"), bound="upper"))
        extras.append(Metric("smis_unseen", int(gap_log.column("smis")[unseen].sum()), "count"))
    events = []
    if len(lengths_us) <= MAX_PAUSES:
        starts_s = gap_log.column("start_ns")[~unseen] / SECOND
        events = list(zip(starts_s.tolist(), lengths_us.tolist(), strict=True))
    smi_count = None if gap_log.spinner_counter == SPINNER_ONLY else gap_log.smi_count
    run = ToolRun((series,), tuple(extras), smi_count, tuple(events), thresholded=True)
    run = replace(run, dated=tuple(_dated(gap_log)) if events else ())
    if unrecorded := gap_log.unrecorded_smis:
        text = f"{counted(unrecorded, 'SMI')} left no record, and may have been of any length."
        notices.append(missing_data(text, "Measure again, with a higher threshold."))
    coverage = gap_log.watched_ns / max(gap_log.elapsed_ns, 1)
    for notice in coverage_notices(coverage, (gap_log.unwatched_max_ns or 0) / US):
        notices.append(missing_data(notice.text, "Measure again on an idle CPU."))
    return Log("gap detector", (run,), tuple(notices))


def _dated(gap_log: "GapLog") -> Iterator[DatedPause]:
    if clock := gap_log.clock:
        gaps = gap_log.gaps[
            ~gap_log.labelled("unseen") & clock.is_certain(gap_log.column("start_ns"))
        ]
        gaps = gaps.assign(unix_ns=clock.unix_ns(gaps["start_ns"]), error_ns=0)
        yield from map(DatedPause._make, gaps[list(DatedPause._fields)].itertuples(index=False))


def parse_pasted(text: str) -> tuple["GapLog", list[Notice]]:
    from smiscope_analysis.readers.detect.gap_log import parse_gap_log

    text = strip_markup(text)
    header = SIGNATURE.search(text)
    whole = text[header.start() if header else 0 : text.rfind("\n") + 1]
    totals, _, after = whole[whole.rfind("\n#") + 1 :].partition("\n")
    if not totals.startswith("#"):
        raise SmiscopeError("It has no line of totals, so it is cut off. Import the whole file.")
    notices = []
    state = parse_totals(totals).get("state")
    if after.strip() or not text.endswith("\n") or state == "running":
        notices.append(cut_short("it does not end with the detector's last totals"))
    elif state == "aborted":
        text = "The spinner stopped early: its CPU went offline, or the machine was suspended."
        notices.append(missing_data(text, "Measure again."))
    elif state is None:
        text = "Its last totals do not say that the detector had stopped, so it may be cut off."
        notices.append(missing_data(text, "`smiscope report` judges the run that it came from."))
    try:
        # Records count only up to the last totals, and a later one may be the longest.
        gap_log = parse_gap_log(f"{whole}{totals}\n" if after else whole)
    except (ValueError, KeyError, OverflowError) as error:
        raise SmiscopeError(f"It is damaged ({error}). Use it as it was written.") from None
    return gap_log, notices

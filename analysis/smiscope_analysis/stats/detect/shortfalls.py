# SPDX-License-Identifier: MIT
"""What a `detect` trial was asked to do and did not. Any of it blocks a pass."""

from collections.abc import Iterator

from smiscope_analysis.readers.detect import read_injection
from smiscope_analysis.readers.dose import skipped_periods
from smiscope_analysis.readers.during import during_failure
from smiscope_analysis.readers.run import Run
from smiscope_analysis.stats.detect.summary import Summary, summarise
from smiscope_analysis.text import number
from smiscope_core.model import SECOND, Notice, parse_time
from smiscope_core.model.detection import MIN_DURATION_SHARE
from smiscope_core.store import StoredTrial


def shortfalls(run: Run, stored: StoredTrial) -> Iterator[Notice]:
    if failure := during_failure(run, stored):
        yield failure
    summary, asked = summarise(run, stored), run.manifest.plan.get("duration")
    asked_s = parse_time(asked) / SECOND if asked else 0
    if summary.elapsed_s is not None and summary.elapsed_s < MIN_DURATION_SHARE * asked_s:
        yield Notice(
            f"The measurement ended after {number(summary.elapsed_s)} s of {number(asked_s)} s.",
            "Let the whole measurement run, or ask for a shorter --duration.",
            blocks_pass=True,
        )
    if stored.result:
        yield from (notice for notice in stored.result.notices if notice.blocks_pass)
    if run.manifest.plan.get("inject"):
        yield from _of_load(run, stored, summary)


def _of_load(run: Run, stored: StoredTrial, summary: Summary) -> Iterator[Notice]:
    totals = read_injection(stored.raw)
    if stored.injector and (window := stored.raw_of("injector").window()):
        totals = {"fired": window.fired or 0, "missed": window.change("missed") or 0}
    if skipped := skipped_periods(totals.get("fired", 0), totals.get("missed", 0)):
        yield skipped
    raises_smis = not run.manifest.plan["inject"].startswith("generator=stall")
    is_unseen = summary.smi_count == 0 or (summary.smi_count is None and summary.gaps == 0)
    if totals.get("fired") == 0 or (raises_smis and is_unseen):
        yield Notice(
            "No injected pause was seen in the measurement.",
            "Measure for several of the load's periods.",
            blocks_pass=True,
        )

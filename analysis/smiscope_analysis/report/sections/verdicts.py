# SPDX-License-Identifier: MIT
"""This section judges each imported log against `--limit` or `--deadline`."""

from collections.abc import Iterator
from functools import partial

from smiscope_analysis.readers.imports.runs import file_name
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Chart, Section
from smiscope_analysis.report.limit_chart import MAX_BARS, Bar, draw_bars, height_for, worth_drawing
from smiscope_analysis.stats.import_verdict import import_verdict
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.text import bounded, span
from smiscope_core.model import US, Metric, Reading, Verdict, severity

_MAX_FINDINGS = 12


def section(run: Run) -> Section | None:
    worst_first = sorted(verdicts(run), key=lambda pair: -severity(pair[1].outcome))
    findings = tuple(f"{name}: {verdict.headline}" for name, verdict in worst_first)
    if not findings:
        return None
    return Section("Verdicts", findings[:_MAX_FINDINGS], tuple(_chart(run)))


def largest(one: Measured) -> Metric | None:
    """Returns the largest latency or gap that a log gives."""
    maxima = (m for _, m in one.metrics() if m.statistic == "max" and m.latency and m.value)
    return max(maxima, key=lambda metric: metric.value or 0, default=None)


def _chart(run: Run) -> Iterator[Chart]:
    bars = [
        Bar(file_name(run, one.stored), us, bounded(span(us), found.bound), verdict.outcome)
        for one in measured(run)
        if (verdict := _verdict(run, one)) and (found := largest(one)) and (us := found.value)
    ]
    if worth_drawing(bars) and (limit_ns := run.import_options.limit_ns):
        bars.sort(key=lambda bar: -bar.value)
        what = "Largest latency or gap"
        caption = f"These are the worst {MAX_BARS} of {len(bars):,}." if bars[MAX_BARS:] else ""
        draw = partial(draw_bars, bars, what, "us", limit_ns / US)
        yield Chart(
            "verdicts", f"{what} in each log", caption, run.source(), draw, height_for(bars)
        )


def verdicts(run: Run) -> list[tuple[str, Verdict]]:
    """Returns each file's name and verdict, or nothing if there was no limit to keep."""
    found = ((one, _verdict(run, one)) for one in measured(run))
    return [(file_name(run, one.stored), verdict) for one, verdict in found if verdict]


def _verdict(run: Run, one: Measured) -> Verdict | None:
    """Judges one log. A tool that only ran beside another in the same file gets no verdict."""
    reading = Reading(tuple(metric for _, metric in one.metrics()), one.notices)
    names, index = run.import_options.files, one.trial.index
    shares_file = len(names) >= index and names.count(names[index - 1]) > 1 < len(run.workloads)
    if shares_file and one.status == "ok" and not any(m.latency for m in reading.metrics):
        return None
    return import_verdict(reading, run.import_options.limit_ns)

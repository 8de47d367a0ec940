# SPDX-License-Identifier: MIT
"""This section shows what the probe `smis` recorded, and which late events were SMIs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import spikes
from smiscope_analysis.report.elements import Chart, Format, Row, Section, Table
from smiscope_analysis.report.formats import count
from smiscope_analysis.stats import grouped
from smiscope_analysis.stats.samples import KIND
from smiscope_analysis.stats.series import distributions
from smiscope_analysis.stats.smis_probe import Late, Sampled, sampled
from smiscope_analysis.stats.spikes.join import Label
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.text import UNKNOWN, counted, percent, span
from smiscope_core.model import BASELINE
from smiscope_workloads.deadlines import LATE_UNITS

_MAX_DRAWN = 3
_CAPTION = "All trials together. The time in SMM is an estimate, with its 99% interval."


def section(run: Run) -> Section | None:
    seen = [(one, found) for one in measured(run) if (found := sampled_in(run, one))]
    if not seen:
        return None
    findings, charts, tables = [], [], [_table(run, [one for one, _ in seen])]
    spiking = [(one, found, found.late) for one, found in seen if found.late]
    spiking = [entry for entry in spiking if len(entry[2].found.reason)]
    spiking.sort(key=lambda entry: -entry[2].found.spikes.latency_ns.max())
    by_subject = grouped(spiking, lambda entry: (entry[0].trial.target, entry[0].trial.workload))
    for (one, _, late), *_ in list(by_subject.values())[:_MAX_DRAWN]:
        trial = one.trial
        load = "the baseline" if trial.condition == BASELINE else f'"{run.label(trial.condition)}"'
        where = f"{run.subject(trial.target, trial.workload)} in its worst trial, under {load}"
        findings.append(f"{where}: {' '.join(spikes_in_words(late))}")
        own_charts, table = spike_evidence(run, one, late, where)
        charts += own_charts
        tables.append(table)
    return Section("SMIs", tuple(findings), tuple(charts), tuple(tables))


def sampled_in(run: Run, one: Measured) -> Sampled | None:
    """Returns None unless the trial gave the probe's metrics."""
    return sampled(run, one.stored) if "smis" in one.readings else None


def spike_evidence(
    run: Run, one: Measured, late: Late, where: str = ""
) -> tuple[list[Chart], Table]:
    """Returns a trial's timeline and tail, and its worst spikes. It must have a spike."""
    found, source, suffix = late.found, run.source(one.trial.target), where and f": {where}"
    # The outline may also have an SMI from just outside the timed window.
    outline = replace(found.outline, smis=one.readings["smis"].smi_count or found.outline.smis)
    charts = [spikes.timeline_chart(replace(found, outline=outline), source, late.origin_ns)]
    events = distributions(run, one).get(KIND)
    if events and found.count(Label.SMI) and not late.unlisted:
        charts.append(spikes.tail_chart(found, events, source))
    table = spikes.worst_table(found, late.origin_ns)
    titled = [replace(chart, title=chart.title + suffix) for chart in charts]
    return titled, replace(table, title=table.title + suffix)


def spikes_in_words(late: Late) -> list[str]:
    """Says how many spikes were SMIs, from which source, and what would be left without them."""
    found, listed = late.found, len(late.found.reason)
    if not listed:
        return [f"It is not known when the {counted(late.spikes, 'spike')} came."]
    sentences = [
        spikes.answer_in_words(found),
        spikes.caveat_in_words(found),
        spikes.sources_in_words(found),
    ]
    if not late.unlisted:
        return list(filter(None, [*sentences, spikes.without_in_words(found)]))
    opening = f"Of {late.spikes:,} spikes, the times of only {listed:,} are known."
    rest = f"The rest took up to {span(late.rest_max_us)}, and are unsure."
    without = f"Without SMIs, the worst would have been at most {span(late.max_without_smis_us)}."
    return list(filter(None, [opening, *sentences, rest, without]))


def misses_by_cause(run: Run, trials: Sequence[Measured]) -> str:
    """Says how many of these trials' misses were SMIs. Returns nothing if none was counted."""
    lates = [seen.late for one in trials if (seen := sampled_in(run, one)) and seen.late]
    if not (misses := sum(late.misses for late in lates)):
        return ""
    by_smi, unsure = sum(late.by_smi for late in lates), sum(late.unsure for late in lates)
    doubt = f", and {unsure:,} may have" if unsure else ""
    return (
        f"Of {misses:,} deadline {'miss' if misses == 1 else 'misses'} in the trials that broke "
        f"it, {by_smi:,} came from SMIs{doubt}."
    )


def smm_in_words(lost: float | None, low: float | None, high: float | None) -> str:
    """Returns a text like `0.31% (0.28% to 0.35%)`, from figures in percent."""
    if low is None or high is None or pd.isna(high):
        return UNKNOWN
    if lost is None or pd.isna(lost):
        return f"at most {percent(high / 100)}"
    interval = f" ({percent(low / 100)} to {percent(high / 100)})" if high > low else ""
    return percent(lost / 100) + interval


def _table(run: Run, trials: Sequence[Measured]) -> Table:
    cells = grouped(trials, lambda one: (one.trial.target, one.trial.workload, one.trial.condition))
    order = (run.targets, run.workloads, run.conditions)
    keys = sorted(cells, key=lambda key: list(map(list.index, order, key)))
    frame = pd.DataFrame(_row(run, cells[key]) for key in keys)
    formats: dict[str, Format | None] = {
        "Workload": None,
        "Condition": None,
        "SMIs": count("smi_count"),
        "Time in SMM": _time_in_smm,
    }
    if frame[list(LATE_UNITS)].notna().any(axis=None):
        headings = ("Misses by an SMI", "By something else", "Unsure")
        formats |= dict(zip(headings, map(count, LATE_UNITS), strict=True))
    return Table("smis", "SMIs during the workload", frame, _CAPTION, formats=formats)


def _row(run: Run, trials: Sequence[Measured]) -> dict[str, Any]:
    trial = trials[0].trial
    values = pd.DataFrame(
        {metric.name: metric.value for metric in one.readings["smis"].metrics} for one in trials
    ).astype(float)
    sums = values.reindex(columns=["smi_count", *LATE_UNITS]).sum(skipna=False)
    return {
        "Workload": run.subject(trial.target, trial.workload),
        "Condition": run.label(trial.condition),
        **{str(name): value for name, value in sums.items()},
        **{name: values[name].mean(skipna=False) for name in values.columns if "lost" in name},
    }


def _time_in_smm(row: Row) -> str:
    return smm_in_words(*(row[f"smi_time_lost{end}"] for end in ("", "_low", "_high")))

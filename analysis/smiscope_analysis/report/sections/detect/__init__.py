# SPDX-License-Identifier: MIT
"""This section shows which pauses `detect` found to be SMIs, how long, and how regular."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from smiscope_analysis.readers.detect.gap_log import UNSEEN
from smiscope_analysis.readers.detect.trial import gap_log_of, read_counts, sample_log_of
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.elements import Chart, Section, Table
from smiscope_analysis.report.sections.detect import charts, ticket, wording
from smiscope_analysis.report.sections.detect.hosts import HostAnswer, answers, ranking
from smiscope_analysis.stats.detect.summary import calls_of, lengths, split_of
from smiscope_analysis.stats.distribution import Distribution
from smiscope_core.model import Notice

__all__ = ["HostAnswer", "answers", "ranking", "section", "tails"]

_HOSTS_SHOWN = 3
"""This many machines, the worst ones, get findings and charts. The table has all."""
_COLUMNS = [
    *("target", "verdict", "smi_count", "rate_per_s", "p50_us", "p99_us", "max_us"),
    *("smm_fraction", "period_us", "burst", "unseen", "other_max_us", "coverage"),
]


def section(run: Run) -> Section:
    ranked = answers(run)
    shown = ranked[:_HOSTS_SHOWN]
    frame = pd.DataFrame([answer.fields() for answer in ranked])[_COLUMNS]
    frame = frame.astype(dict.fromkeys(("smi_count", "burst", "unseen"), "Int64"))
    tables = [ticket.table(run, answer) for answer in shown]
    tables.append(Table("detect", "Machines, the worst first", frame))
    for key, title in (("sources", "Sources"), ("causes", "Causes")):
        rows = [{"target": a.summary.target} | row for a in ranked for row in a.fields()[key] or ()]
        tables += [Table(key, title, pd.DataFrame(rows), folded=True)] if rows else []
    if tips := dict.fromkeys(tip for answer in shown for tip in answer.suggestions):
        caption = "Suggestions only: none of these has been tried."
        tables.append(Table("detect-next", "What to try", pd.DataFrame({"try": [*tips]}), caption))
    return Section(
        title="Detected SMIs",
        findings=tuple(_findings(run, shown)),
        charts=tuple(chart for answer in shown for chart in _charts(run, answer)),
        tables=tuple(tables),
        notices=tuple(
            Notice(notice.code, f"{answer.summary.target}: {notice.text}", notice.remedy)
            for answer in shown
            for notice in wording.notices(answer.summary)
        ),
    )


def tails(run: Run) -> dict[str, Distribution]:
    watches = [watch for stored in run.finished if (watch := gap_log_of(run, stored))]
    found = {
        "SMI length": Distribution.pooled(lengths(watch, watch.is_smi) for watch in watches),
        "Other gaps": Distribution.pooled(lengths(watch, watch.is_other) for watch in watches),
    }
    return {name: tail for name, tail in found.items() if tail.total}


def _findings(run: Run, shown: list[HostAnswer]) -> Iterator[str]:
    if injected := run.detect_options.inject:
        yield f"Injected meanwhile: {injected}."
    for answer in shown:
        where = f"{answer.summary.target}: " if len(run.targets) > 1 else ""
        *rows, (_, verdict) = wording.describe(answer.summary, answer.verdict)
        yield f"{where}Verdict: {verdict}"
        if answer.summary.elapsed_s is not None:
            joined = " ".join(f"{head}: {text.removesuffix('.')}." for head, text in rows)
            yield where + joined.replace("\n", "; ")


def _charts(run: Run, answer: HostAnswer) -> Iterator[Chart]:
    stored, summary = answer.stored, answer.summary
    name, source = f"detect-{stored.trial.index}", run.source(summary.target)
    watch = gap_log_of(run, stored)
    if (log := sample_log_of(run, stored)) and log.smi_count:
        caption = (
            "Each point is an SMI that delayed a sample, which shows only its last part. So the "
            "upper edge of the points is the true length. The marks below zero are the other SMIs."
        )
        draw = partial(charts.draw_samples, log=log, limit_us=summary.limit_us)
        yield Chart(f"{name}-samples", f"SMIs over time on {summary.target}", caption, source, draw)
    if watch is None:
        if summary.smi_count is not None and (counts := read_counts(stored.raw)) is not None:
            title, caption = f"SMIs counted on {summary.target}", "Lengths were not measured."
            draw = partial(charts.draw_counts, counts=counts)
            yield Chart(f"{name}-count", title, caption, source, draw)
        return
    if watch.elapsed_ns:
        split, calls = split_of(run, stored, watch), calls_of(run, stored, watch)
        caption = "Each point is a time when the watched CPU stood still."
        if watch.labelled(UNSEEN).any():
            caption += (
                " An SMI that fell where nothing watched is drawn at the most that it can have "
                "lasted: the length of its traced call, or else of that whole unwatched time. The "
                "legend counts those SMIs, of which one mark may hold several."
            )
        if summary.cpus_take_turns:
            caption += " The emulated CPUs take turns, so every length is only an upper bound."
        draw = partial(charts.draw_timeline, watch, summary.limit_us, split, calls and calls[0])
        title = f"Gaps over time on {summary.target}"
        yield Chart(f"{name}-timeline", title, caption, source, draw)
    if not watch.labelled(UNSEEN).all():
        yield Chart(
            f"{name}-histogram",
            f"Lengths of gaps on {summary.target}",
            f"Every SMI that was timed, and other gaps from {watch.threshold_ns / 1000:g} us.",
            source,
            partial(charts.draw_histogram, watch=watch, limit_us=summary.limit_us),
        )

# SPDX-License-Identifier: MIT
"""Notebooks and scripts call these. A `source` is a run, a comparison or an explanation."""

import os
from importlib import import_module
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.models.cluster import cluster_speed as cluster_speed
from smiscope_analysis.readers.events import EventOptions
from smiscope_analysis.readers.events.timestamps import parse_time_zone
from smiscope_analysis.readers.imports.pauses import has_dated_pauses
from smiscope_analysis.readers.run import Run, load
from smiscope_analysis.readers.tables import published as published
from smiscope_analysis.readers.ticks import systemtap
from smiscope_analysis.readers.ticks.trace import TickTrace
from smiscope_analysis.report import figures, notebook, style
from smiscope_analysis.report.comparison import comparison_sections
from smiscope_analysis.report.elements import Chart, Section
from smiscope_analysis.report.run_report import report_notices, report_sections
from smiscope_analysis.report.run_report import write_report as write_report
from smiscope_analysis.report.sections import TOPICS
from smiscope_analysis.report.sections.explain import explanation_section
from smiscope_analysis.stats.comparison import Comparison as Comparison
from smiscope_analysis.stats.comparison import compare as compare
from smiscope_analysis.stats.detect.traces import pause_table
from smiscope_analysis.stats.effects import effect_table
from smiscope_analysis.stats.latency import sample_table
from smiscope_analysis.stats.limits import limit_table
from smiscope_analysis.stats.speed import speed_table
from smiscope_analysis.stats.spikes.explanation import Explanation as Explanation
from smiscope_analysis.stats.spikes.explanation import explain_file
from smiscope_analysis.stats.spikes.stored import explanation_of, save_explanation
from smiscope_analysis.stats.ticks.totals import interval_table
from smiscope_analysis.stats.trials import trial_table
from smiscope_core.assets import asset
from smiscope_core.model import Notice, SmiscopeError, parse_time
from smiscope_core.model.times import parse_signed_time

Source = Run | Comparison | Explanation


def trials(run: Run) -> pd.DataFrame:
    """Returns trials.csv, which has a row for each trial and metric, with the trial's dose."""
    return trial_table(run)


def effects(run: Run) -> pd.DataFrame:
    """Returns effects.csv, which has a row for each target, workload, metric and condition."""
    return effect_table(run)


def limits(run: Run) -> pd.DataFrame:
    """Returns limits.csv, with a row for each target, workload, condition and limited metric."""
    return limit_table(run)


def samples(run: Run | str | os.PathLike[str]) -> pd.DataFrame:
    """Returns a row for each latency of each finished trial: `latency_us` and the trial's names."""
    return sample_table(run if isinstance(run, Run) else load(run))


def speeds(run: Run) -> pd.DataFrame:
    """Returns a row for each trial under load, with its dose and its speed over the baseline's."""
    return speed_table(run)


def tick_intervals(run: Run) -> pd.DataFrame:
    """Returns a row for each tick interval. A long trace gives only those that a plot shows."""
    return interval_table(run)


def pauses(run: Run) -> pd.DataFrame:
    """Returns the pauses.csv of a `detect` run, or of imported logs that have times of day."""
    if run.kind != "detect" and not has_dated_pauses(run):
        raise SmiscopeError(f"{run.store.folder} lists no pauses. Give a run of `smiscope detect`.")
    heading, *pieces = pause_table(run)
    return pd.concat(pieces or [heading], ignore_index=True)


def explain(
    file: str | os.PathLike[str],
    *,
    over: str,
    smis: str | os.PathLike[str] | None = None,
    target: str | None = None,
    offset: str | None = None,
    clock_error: str = "0s",
    interval: str | None = None,
    out: str | os.PathLike[str] | None = None,
    **layout: str,
) -> Explanation:
    """Says which spikes were SMIs. The arguments are the options of `smiscope explain`."""
    try:
        options = EventOptions(**layout, interval_ns=parse_time(interval) if interval else None)
        over_ns, error_ns = parse_time(over), parse_time(clock_error)
        offset_ns = None if offset is None else parse_signed_time(offset)
        parse_time_zone(options.time_zone or "UTC")
    except ValueError as error:
        raise SmiscopeError(f"{error}.") from None
    found = explain_file(
        Path(file).expanduser(),
        over_ns,
        options,
        smis=Path(smis).expanduser() if smis else None,
        target=target,
        offset_ns=offset_ns,
        clock_error_ns=error_ns,
    )
    if out:
        save_explanation(found, Path(out).expanduser())
    return found


def explanation(run: Run) -> Explanation:
    """Returns what a run of `smiscope explain` holds."""
    return explanation_of(run)


def findings(source: Source, *topics: str) -> list[str]:
    """Returns the sentences that open the page, or only those of `topics`."""
    return [text for section in _sections(source, topics) for text in section.findings]


def notices(source: Source) -> list[Notice]:
    """Returns the warnings, each with `text` and `remedy`."""
    return report_notices(source) if isinstance(source, Run) else list(source.notices)


def tables(source: Source, *topics: str) -> dict[str, pd.DataFrame]:
    """Returns the page's tables, by the names of their CSV files."""
    return {t.name: t.saved() for section in _sections(source, topics) for t in section.tables}


def charts(source: Source, *topics: str) -> dict[str, Chart]:
    """Returns the page's figures by their file names. Each has a `title` and a `caption`."""
    return {chart.name: chart for section in _sections(source, topics) for chart in section.charts}


def draw(source: Source, name: str, ax: Axes | None = None) -> Axes:
    """Draws a figure, with its title and source, on `ax` or in a new pyplot figure."""
    known = charts(source)
    if name not in known:
        choice = f"choose from {', '.join(known)}" if known else "it has none"
        raise SmiscopeError(f"This has no figure called {name!r}; {choice}.")
    if ax is not None:
        figures.draw_on(known[name], ax)
        return ax
    from matplotlib import pyplot  # It picks a window system, which a report does not need.

    # Outside the style: Jupyter's backend changes settings as it starts, which must outlast this.
    figure = pyplot.figure(figsize=figures.SIZE_INCHES, layout="constrained")
    with style.applied():
        ax = figure.add_subplot()
        figures.draw_on(known[name], ax)
        figures.make_room(figure, ax)
    return ax


def show(source: Source, *topics: str) -> None:
    """Displays the warnings in a notebook, and the findings, figures and tables of `topics`."""
    display = import_module("IPython.display").display  # Only notebooks have it installed.
    found = _sections(source, topics)
    if not any(section.findings or section.charts or section.tables for section in found):
        found = [Section("", (f"This run has nothing on: {', '.join(topics)}.",))]
    for output in notebook.outputs(found, notices(source)):
        display(output, raw=True)


def reference(name: str) -> Path:
    """Returns the folder of one of the reference runs that come with smiscope."""
    folder = asset("results/reference")
    names = sorted(path.name for path in folder.glob("*") if path.is_dir())
    if name not in names:
        raise SmiscopeError(f"No reference run is called {name!r}; use {', '.join(names)}.")
    return folder / name


def read_ticks(path: str | os.PathLike[str]) -> TickTrace:
    """Reads a ticks.bin, whose `cpus` has each CPU's arrays `tsc`, `kind` and `value`."""
    try:
        trace = systemtap.read(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise SmiscopeError(f"{path}: {error.strerror}. Name a file that you can read.") from None
    if not trace.cpus:
        raise SmiscopeError(f"{path} holds no tick records. Name a file that ticks.stp wrote.")
    return trace


def _sections(source: Source, topics: tuple[str, ...]) -> list[Section]:
    if isinstance(source, Explanation):
        found = {"spikes": explanation_section(source)}
    else:
        found = report_sections(source) if isinstance(source, Run) else comparison_sections(source)
    known = [topic.name for topic in TOPICS] if isinstance(source, Run) else list(found)
    if unknown := [topic for topic in topics if topic not in known]:
        raise SmiscopeError(f"There is no topic {unknown[0]!r}; use {', '.join(known)}.")
    return [section for topic, section in found.items() if topic in topics or not topics]

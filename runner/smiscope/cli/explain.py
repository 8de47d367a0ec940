# SPDX-License-Identifier: MIT
"""This is the command `smiscope explain`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich.table import Table as Grid

from smiscope.cli import values
from smiscope.cli.terminal import STYLES, exit_with, out, print_json, print_page_path
from smiscope_core.model import SECOND
from smiscope_core.model.errors import printable
from smiscope_core.model.times import parse_signed_time
from smiscope_core.store import require_free
from smiscope_workloads.parsers.table import US_IN

if TYPE_CHECKING:
    from smiscope_analysis.report.elements import Table
    from smiscope_analysis.stats.spikes.explanation import Explanation


def _time_zone(name: str) -> str:
    from smiscope_analysis.readers.events.timestamps import parse_time_zone  # It loads pandas.

    parse_time_zone(name)
    return name


@click.command("explain")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--smis",
    metavar="RUN_OR_JOURNAL",
    type=click.Path(path_type=Path),
    help="The SMIs of the same machine and time, from `monitor --journal` or `detect`.",
)
@click.option(
    "--over",
    "over_ns",
    type=values.positive_time,
    metavar="TIME",
    required=True,
    help="An event that takes longer is a spike.",
)
@click.option("--target", metavar="NAME", help="The machine, if the recording has several.")
@click.option("--start", metavar="COLUMN", help="The column with each event's start.")
@click.option("--end", metavar="COLUMN", help="The column with each event's end.")
@click.option("--column", metavar="COLUMN", help="The column with the latencies.")
@click.option(
    "--unit",
    type=click.Choice(list(US_IN), case_sensitive=False),
    help="The latencies' unit, unless the header or the cells name it.",
)
@click.option(
    "--time-zone",
    type=_time_zone,
    metavar="ZONE",
    help="The zone of times that name none, such as UTC, Europe/Berlin or +02:00.",
)
@values.time_option("--offset", "Add this to every event's time.", parse_signed_time)
@click.option(
    "--clock-error",
    "clock_error_ns",
    type=values.time_between(0, 3600 * SECOND),
    metavar="TIME",
    default="0s",
    help="How far each event's time may be off, either way.",
)
@values.time_option("--interval", "For cyclictest: the value of its -i.", values.positive_time)
@click.option(
    "--out",
    "folder",
    metavar="RUN",
    type=click.Path(path_type=Path),
    help="Keep the result as a run in this new folder, and write its report.",
)
@values.json_option()
def command(
    file: Path,
    smis: Path | None,
    over_ns: int,
    target: str | None,
    offset_ns: int | None,
    clock_error_ns: int,
    folder: Path | None,
    as_json: bool,
    **layout: Any,
) -> None:
    """Say which of the latency spikes in FILE were SMIs.

    FILE is a table with each event's latency and its start or end, as ISO 8601 or as a time since
    1970. A COLUMN is a header, or a number from 1. FILE may instead be the output of
    `cyclictest -v --smi`, which needs no --smis. Exit status 4 means that no spike could be
    labelled.
    """
    if layout["start"] and layout["end"]:
        raise click.UsageError("Give only one of --start and --end; the latency gives the other.")
    if folder:
        require_free(folder)
    from smiscope.cli.tables import print_notices
    from smiscope_analysis.readers.events import EventOptions
    from smiscope_analysis.report.run_report import write_report
    from smiscope_analysis.stats.spikes.explanation import explain_file
    from smiscope_analysis.stats.spikes.stored import save_explanation

    explanation = explain_file(
        file,
        over_ns,
        EventOptions(**layout),
        smis=smis,
        target=target,
        offset_ns=offset_ns,
        clock_error_ns=clock_error_ns,
    )
    page, verdict = None, explanation.verdict
    if folder:
        save_explanation(explanation, folder)
        page = write_report(folder)
    if as_json:
        print_json(
            explanation.summary() | {"run": folder and str(folder), "report": page and str(page)}
        )
    else:
        print_explanation(explanation)
    said = verdict.reason if verdict and not as_json else None
    print_notices([notice for notice in explanation.notices if notice.text != said])
    if page and not as_json:
        print_page_path(page)
    exit_with(verdict.outcome if verdict else None)


def _brief(table: "Table") -> "Table":
    """Leaves out what would not fit a terminal."""
    formats = {heading: text for heading, text in table.formats.items() if heading != "Why"}
    return replace(
        table, frame=table.frame.groupby("label", observed=True).head(3), formats=formats
    )


def print_explanation(explanation: "Explanation") -> None:
    from smiscope.cli.tables import print_tables
    from smiscope_analysis.report.sections.explain import explanation_section

    section = explanation_section(explanation)
    answer, *findings = section.findings
    out.print(printable(answer), style="bold")
    grid = Grid.grid(padding=(0, 2))
    if headline := section.headline:
        for name in ("Events", "SMIs from"):
            grid.add_row(name, printable(headline.facts[name]))
        for figure in headline.figures:
            grid.add_row(
                figure.label, f"{figure.value} ({figure.note})" if figure.note else figure.value
            )
    grid.add_row("Source", explanation.source)
    out.print(grid)
    out.print()
    if verdict := explanation.verdict:
        out.print(printable(verdict.message), style=STYLES[verdict.outcome], soft_wrap=True)
    else:
        print_tables([_brief(table) for table in section.tables])
    for finding in findings:
        out.print(printable(finding))

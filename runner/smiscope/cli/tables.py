# SPDX-License-Identifier: MIT
"""This module prints the analysis' tables and warnings."""

from collections.abc import Sequence

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from smiscope.cli.terminal import err, out, warn
from smiscope_analysis.report.elements import Section, Table
from smiscope_analysis.report.page_tables import cell_text, numeric_columns
from smiscope_core.model import Notice
from smiscope_core.model.errors import printable

_MAX_WARNINGS = 8


def print_tables(tables: Sequence[Table]) -> None:
    """Prints each table under its title, without blank columns. Long names fold."""
    for table in tables:
        shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        shown.pad_edge = False
        frame = table.shown()
        frame = frame.loc[:, [any(map(str, column)) for _, column in frame.items()]]
        for name, numeric in zip(frame, numeric_columns(frame), strict=True):
            header = Text(printable(str(name)))
            shown.add_column(header, justify="right" if numeric else "left", overflow="fold")
        for row in frame.itertuples(index=False):
            shown.add_row(*(Text(printable(cell_text(cell))) for cell in row))
        out.print(printable(table.title), style="bold")
        out.print(shown)
        if table.caption:
            out.print(printable(table.caption), style="dim")
        out.print()


def print_notices(notices: Sequence[Notice]) -> None:
    warn(Notice(n.code, printable(n.text), printable(n.remedy)) for n in notices[:_MAX_WARNINGS])
    if len(notices) > _MAX_WARNINGS:
        err.print(f"The page has {len(notices) - _MAX_WARNINGS} more warnings.", style="yellow")


def print_section(section: Section) -> None:
    print_tables(section.tables)
    for finding in section.findings:
        out.print(printable(finding))
    print_notices(section.notices)

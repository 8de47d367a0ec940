# SPDX-License-Identifier: MIT
"""This module prints and exits. Markup is off, so that names and tools' output stay text."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn

from smiscope_core.model import Notice, Outcome, Verdict
from smiscope_core.model.errors import printable

ERROR = 1
_STATUSES: dict[Outcome, int] = {"pass": 0, "fail": 3, "unsure": 4}
STYLES: dict[Outcome, str] = {"pass": "green", "fail": "red", "unsure": "yellow"}
out = Console(markup=False, emoji=False, highlight=False)
"""Results go here."""
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
"""Progress, warnings and questions go here."""


def say(text: str) -> None:
    """Tells the user what is going on."""
    err.print(printable(text), style="dim", soft_wrap=True)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=1))


def print_page_path(page: Path) -> None:
    out.print(printable(f"Report: {page}"), soft_wrap=True)


def print_verdict(verdict: Verdict, console: Console = err) -> None:
    console.print(printable(verdict.message), style=STYLES[verdict.outcome], soft_wrap=True)


def progress_bar(*columns: ProgressColumn) -> Progress:
    """Returns a bar that is drawn only on a terminal, and only when it is refreshed."""
    columns, hidden = (BarColumn(20), *columns), not err.is_terminal
    return Progress(*columns, console=err, auto_refresh=False, transient=True, disable=hidden)


def warn(notices: Iterable[Notice]) -> None:
    for notice in dict.fromkeys(notices):
        # After a tool's own lines, the remedy would read as one more of its words.
        between = "\n" if "\n" in notice.text else " "
        text = f"Warning: {notice.text}{between}{notice.remedy}"
        err.print(text.strip(), style="yellow", soft_wrap=True)


def exit_with(outcome: Outcome | None, *, error: bool = False) -> NoReturn:
    """Ends the command. `outcome` is None if there was nothing to judge.

    A limit that was exceeded stays exceeded whatever else went wrong, so it outranks an error.
    """
    if error and outcome != "fail":
        raise click.exceptions.Exit(ERROR)
    raise click.exceptions.Exit(_STATUSES[outcome] if outcome else 0)

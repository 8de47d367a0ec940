# SPDX-License-Identifier: MIT
"""Turns a verdict into the exit status that every command shares."""

from typing import NoReturn

import click

from smiscope_core.model import Outcome

ERROR = 1
_STATUSES: dict[Outcome, int] = {"pass": 0, "fail": 3, "unsure": 4}
STYLES: dict[Outcome, str] = {"pass": "green", "fail": "red", "unsure": "yellow"}


def exit_with(outcome: Outcome | None, *, error: bool = False) -> NoReturn:
    """Ends the command. `outcome` is None if there was nothing to judge.

    A limit that was exceeded stays exceeded whatever else went wrong, so it outranks an error.
    """
    if error and outcome != "fail":
        raise click.exceptions.Exit(ERROR)
    raise click.exceptions.Exit(_STATUSES[outcome] if outcome else 0)

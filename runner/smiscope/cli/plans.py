# SPDX-License-Identifier: MIT
"""This is the command `smiscope plans`."""

import click

from smiscope.plan import builtin_plans
from smiscope_core.model import SmiscopeError
from smiscope_core.model.errors import suggest_choices


@click.command()
@click.argument("name", required=False)
def command(name: str | None) -> None:
    """Lists the built-in plans, or prints NAME as TOML to start from."""
    plans = {key: path.read_text(encoding="utf-8") for key, path in builtin_plans().items()}
    if name is None:
        for key, text in plans.items():
            click.echo(f"{key:<12}{text.splitlines()[0].removeprefix('# ')}")
    elif name.lower() in plans:
        click.echo(plans[name.lower()], nl=False)
    else:
        raise SmiscopeError(f'There is no built-in plan "{name}"; {suggest_choices(name, plans)}')

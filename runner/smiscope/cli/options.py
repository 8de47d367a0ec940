# SPDX-License-Identifier: MIT
"""Options that several commands share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from smiscope.targets import Target, parse_targets
from smiscope_core.model import SmiscopeError
from smiscope_core.model.load import parse_code

F = TypeVar("F", bound=Callable[..., Any])


def read_targets(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[Target]:
    """Leaves the words as they were typed in `ctx.meta`, under the option's name."""
    ctx.meta[f"typed {param.name}"] = texts
    try:
        return parse_targets(texts)
    except SmiscopeError as error:
        raise click.BadParameter(str(error)) from None


def target_option(default: str) -> Callable[[F], F]:
    """`--target`, given to the command as `targets: list[Target]`."""
    return click.option(
        "--target",
        "targets",
        multiple=True,
        default=[default],
        show_default=True,
        metavar="TARGET",
        callback=read_targets,
        help="vm, vm:OPTIONS, local, ssh://[user@]host[:port] or ssh://node[01-64].",
    )


def _read_injector(ctx: click.Context, param: click.Parameter, text: str | None) -> Target | None:
    injector, *others = [None] if text is None else read_targets(ctx, param, [text])
    if others:
        raise click.BadParameter("a guest has one host; name one machine")
    return injector


injector_option = click.option(
    "--injector",
    metavar="HOST",
    callback=_read_injector,
    help="The host of a target that is a guest. It raises and counts the SMIs.",
)
yes_option = click.option(
    "--yes", is_flag=True, help="Agree to what a real machine is asked about."
)
allow_chipset_option = click.option(
    "--allow-chipset",
    is_flag=True,
    help="Allow the chipset's timers on a real machine. They can hang it; see docs/hardware.md.",
)
allow_heavy_option = click.option(
    "--allow-heavy",
    is_flag=True,
    help="Allow SMIs of over 2 s, or over 90% of the time, on a real machine.",
)
allow_code_option = click.option(
    "--allow-code",
    "allow_codes",
    multiple=True,
    type=parse_code,
    metavar="BYTE",
    help="Allow a blackbox command code that you know your firmware to take safely.",
)

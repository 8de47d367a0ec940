# SPDX-License-Identifier: MIT
"""These options are shared by the commands that reach a machine."""

import functools
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from smiscope.cli.consent import Consent
from smiscope.cli.values import Command, Decorator, was_given
from smiscope.session import Permits
from smiscope.targets import Target, parse_targets
from smiscope.targets.names import ExecTarget
from smiscope_core.model import SmiscopeError
from smiscope_core.model.load import parse_code


def read_targets(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[Target]:
    """Parses targets, and leaves the texts as typed in `ctx.meta`, under the option's name."""
    ctx.meta[f"typed {param.name}"] = texts
    try:
        return parse_targets(texts, typed=True)
    except SmiscopeError as error:
        raise click.BadParameter(str(error)) from None


def target_option(default: str) -> Decorator:
    """Returns `--target`, which the command gets as `targets: list[Target]`."""
    return click.option(
        "--target",
        "targets",
        multiple=True,
        default=[default],
        show_default=True,
        metavar="TARGET",
        callback=read_targets,
        help="vm, vm:OPTIONS, local, ssh://[user@]host[:port], ssh://node[01-64], slurm:, "
        "slurm://node[01-64] or exec:COMMAND.",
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
_PERMIT_OPTIONS = {
    "yes": click.option("--yes", is_flag=True, help="Agree to what a real machine is asked about."),
    "allow_chipset": click.option(
        "--allow-chipset",
        is_flag=True,
        help="Allow the chipset's timers on a real machine. They can hang it; see "
        "docs/hardware.md.",
    ),
    "allow_codes": click.option(
        "--allow-code",
        "allow_codes",
        multiple=True,
        type=parse_code,
        metavar="BYTE",
        help="Allow a blackbox command code that you know your firmware to take safely.",
    ),
    "allow_heavy": click.option(
        "--allow-heavy",
        is_flag=True,
        help="Allow SMIs of over 2 s, or over 90% of the time, on a real machine.",
    ),
}


@dataclass(frozen=True)
class PermitFlags:
    """These are the values of `--yes` and the `--allow` options."""

    yes: bool
    allow_chipset: bool = False
    allow_codes: tuple[int, ...] = ()
    allow_heavy: bool = False

    def permits(self, consent: Consent | None = None) -> Permits:
        confirm = consent or Consent(self.yes)
        return Permits(confirm, self.allow_chipset, self.allow_codes, self.allow_heavy)


def permit_options(*only: str) -> Decorator:
    """Returns all of those options, or `only` some. The command gets them together as `flags`."""
    names = only or tuple(_PERMIT_OPTIONS)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(*args: Any, **params: Any) -> Any:
            flags = PermitFlags(**{name: params.pop(name) for name in names})
            return command(*args, flags=flags, **params)

        for name in reversed(names):
            _PERMIT_OPTIONS[name](with_flags)
        return with_flags

    return decorate


def resume_command(name: str, folder: Path) -> str:
    """Returns the command line that goes on with the current `run` or `budget`.

    It has the user's flags except --skip-cut, because giving up a trial is decided each time.
    """
    ctx = click.get_current_context()
    args = ["smiscope", name, ctx.params["plan_name"], "--out", str(folder), "--resume"]
    # A run does not keep a command, so it is given again. Its secrets stay out of the log.
    for option, param in (("--target", "targets"), ("--peer", "peers"), ("--injector", "injector")):
        given = ctx.params.get(param) or []
        machines = given if isinstance(given, list) else [given]
        if any(isinstance(machine, ExecTarget) for machine in machines):
            args += [arg for machine in machines for arg in (option, machine.name)]
        elif param == "targets" and ctx.params["resume"] and was_given(param):
            args += [arg for text in ctx.meta["typed targets"] for arg in (option, text)]
    kept = ("no_report", "as_json", "yes", "allow_chipset", "allow_heavy")
    args += [p.opts[0] for p in ctx.command.params if p.name in kept and ctx.params[p.name]]
    for code in ctx.params.get("allow_codes", ()):
        args += ["--allow-code", f"{code:#04x}"]
    return shlex.join(args)

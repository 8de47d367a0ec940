# SPDX-License-Identifier: MIT
"""This is the command `smiscope monitor`."""

import sys
from pathlib import Path

import click

from smiscope.cli import options, values
from smiscope.cli.injection import inject_option
from smiscope.cli.terminal import say, warn
from smiscope.monitor.examples import EXAMPLES, example
from smiscope.monitor.export import registry_of, serving, textfile_writer
from smiscope.monitor.watcher import Account, Monitor
from smiscope.targets import Target
from smiscope.targets.fan_out import raise_open_file_limit
from smiscope_core.model import MS, SECOND, Load

_DEFAULT_ADDRESS = ("127.0.0.1", 9946)
_MAX_TARGETS = 1024
_INTERVAL = values.time_between(100 * MS, 600 * SECOND)


def _print_example(ctx: click.Context, param: click.Parameter, name: str | None) -> None:
    if name:
        text, notices = example(name)
        click.echo(text, nl=False)
        warn(notices)
        ctx.exit()


@click.command("monitor")
@options.target_option("local")
@click.option(
    "--listen",
    type=values.address,
    metavar="HOST:PORT",
    help="Serve the metrics here.  [default: 127.0.0.1:9946, unless --textfile is given]",
)
@click.option(
    "--textfile",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Keep the metrics in this file, for node_exporter.",
)
@values.time_option("--interval", "Between two readings.", _INTERVAL, "5s")
@values.time_option("--duration", "End after so long.  [default: never]", values.positive_time)
@inject_option
@click.option(
    "--example",
    type=click.Choice(list(EXAMPLES), case_sensitive=False),
    callback=_print_example,
    expose_value=False,
    is_eager=True,
    help="Print a systemd unit, its drop-in for the msr device, or alert rules, and exit.",
)
@options.permit_options()
def command(
    targets: list[Target],
    listen: tuple[str, int] | None,
    textfile: Path | None,
    interval_ns: int,
    duration_ns: int | None,
    inject: Load | None,
    flags: options.PermitFlags,
) -> None:
    """Counts SMIs for Prometheus, for as long as it runs. It loads no module and does not spin."""
    if len(targets) > _MAX_TARGETS:
        raise click.UsageError(f"One monitor takes {_MAX_TARGETS:,} hosts. Start several.")
    raise_open_file_limit(len(targets))
    accounts = {target.name: Account() for target in targets}
    registry = registry_of(accounts)
    monitor = Monitor(
        accounts,
        interval_ns / SECOND,
        lambda target, text: say(f"{target}: {text}"),
        inject=inject,
        permits=flags.permits(),
        duration_ns=duration_ns,
    )
    with serving(registry, listen or (None if textfile else _DEFAULT_ADDRESS), say):
        save = textfile_writer(registry, textfile, say)
        try:
            monitor.run(targets, save)
        finally:
            save()
    sys.exit(0 if all(account.read_at_s for account in accounts.values()) else 1)

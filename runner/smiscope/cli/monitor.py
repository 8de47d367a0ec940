# SPDX-License-Identifier: MIT
"""This is the command `smiscope monitor`."""

import sys
from contextlib import closing, nullcontext
from pathlib import Path

import click

from smiscope.cli import options, values
from smiscope.cli.injection import inject_option
from smiscope.cli.terminal import say, warn
from smiscope.monitor.examples import EXAMPLES, example
from smiscope.monitor.export import registry_of, serving, textfile_writer
from smiscope.monitor.journal import MIN_SIZE, Journal
from smiscope.monitor.watcher import Account, Monitor
from smiscope.targets import Target
from smiscope.targets.fan_out import raise_open_file_limit
from smiscope_core.journal import DEFAULT_CAP
from smiscope_core.model import MS, SECOND, Load
from smiscope_core.model.sampling import PERIOD_NS

_DEFAULT_ADDRESS = ("127.0.0.1", 9946)
_MAX_TARGETS = 1024
_INTERVAL = values.time_between(100 * MS, 600 * SECOND)


def _period(text: str) -> int | None:
    try:
        return None if text.strip().lower() == "off" else values.time_between(*PERIOD_NS)(text)
    except ValueError as error:
        raise ValueError(f"{str(error).rstrip('.')}, or off") from None


def _journal_size(text: str) -> int:
    if (size_bytes := values.byte_size(text)) < MIN_SIZE:
        raise ValueError(f"{text} is too small; write a size from 1MB, such as 500MB")
    return size_bytes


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
@click.option(
    "--sample",
    "sample_ns",
    type=_period,
    default="10ms",
    show_default=True,
    metavar="TIME",
    help="Between two samples, which time the SMIs. `off` only counts them.",
)
@click.option(
    "--journal",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Record each SMI with its time of day here, for `smiscope explain`.",
)
@click.option(
    "--journal-size",
    type=_journal_size,
    default=f"{DEFAULT_CAP // 10**9}GB",
    show_default=True,
    metavar="SIZE",
    help="The most that the journal keeps for each target. The oldest goes first.",
)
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
    sample_ns: int | None,
    folder: Path | None,
    journal_size: int,
    duration_ns: int | None,
    inject: Load | None,
    flags: options.PermitFlags,
) -> None:
    """Counts and times SMIs for Prometheus, for months. It loads no module and does not spin."""
    if len(targets) > _MAX_TARGETS:
        raise click.UsageError(f"One monitor takes {_MAX_TARGETS:,} hosts. Start several.")
    if folder and not sample_ns:
        raise click.UsageError("--journal records the samples, so leave out --sample off.")
    if values.was_given("journal_size") and not folder:
        raise click.UsageError("--journal-size is the cap of a journal. Add --journal DIR.")
    raise_open_file_limit(len(targets))
    journal = Journal(folder, journal_size) if folder else None
    accounts = {target.name: Account() for target in targets}
    monitor = Monitor(
        accounts,
        interval_ns / SECOND,
        lambda target, text: say(f"{target}: {text}"),
        inject=inject,
        permits=flags.permits(),
        duration_ns=duration_ns,
        sample_ns=sample_ns,
        journal=journal,
    )
    registry = registry_of(accounts, monitor.sampled)
    address = listen or (None if textfile else _DEFAULT_ADDRESS)
    with closing(journal) if journal else nullcontext(), serving(registry, address, say):
        save = textfile_writer(registry, textfile, say)
        try:
            monitor.run(targets, save)
        finally:
            save()
    counted = all(account.read_at_s for account in accounts.values())
    recorded = not journal or all(sampled.has_journaled for sampled in monitor.sampled.values())
    sys.exit(0 if counted and recorded else 1)

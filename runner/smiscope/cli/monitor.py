# SPDX-License-Identifier: MIT
"""`smiscope monitor`."""

import re
import sys
from pathlib import Path

import click

from smiscope.cli import options
from smiscope.cli.consent import Consent
from smiscope.cli.injection import inject_option
from smiscope.cli.terminal import say, warn
from smiscope.cli.values import positive_time
from smiscope.monitor.examples import EXAMPLES, example
from smiscope.monitor.export import registry_of, serving, textfile_writer
from smiscope.monitor.watcher import Account, Monitor
from smiscope.session import Permits
from smiscope.targets import Target
from smiscope.targets.open_files import allow_hosts
from smiscope_core.model import MS, SECOND, Load

_USUAL_ADDRESS = ("127.0.0.1", 9946)
_MAX_TARGETS = 1024


def _address(written: str) -> tuple[str, int]:
    found = re.fullmatch(r"\s*(?:(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):)?([0-9]{1,5})\s*", written)
    if not found or int(found[3]) > 65_535:
        raise ValueError(f"{written!r} is no address; write one like 127.0.0.1:9946 or [::1]:9946")
    if found[2] == "":  # To other exporters that means every interface.
        raise ValueError(
            f"{written!r} names no host; write 127.0.0.1:{found[3]} for this machine alone, or "
            f"0.0.0.0:{found[3]} for every interface"
        )
    return found[1] or found[2] or _USUAL_ADDRESS[0], int(found[3])


def _interval(written: str) -> int:
    if not 100 * MS <= (time_ns := positive_time(written)) <= 600 * SECOND:
        raise ValueError(f"{written} is out of range; write a time from 100ms to 10min")
    return time_ns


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
    type=_address,
    metavar="HOST:PORT",
    help="Serve the metrics here.  [default: 127.0.0.1:9946, unless --textfile is given]",
)
@click.option(
    "--textfile",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Keep the metrics in this file, for node_exporter.",
)
@click.option(
    "--interval",
    "interval_ns",
    type=_interval,
    default="5s",
    show_default=True,
    metavar="TIME",
    help="Between two readings.",
)
@click.option(
    "--duration",
    "duration_ns",
    type=positive_time,
    metavar="TIME",
    help="End after so long.  [default: never]",
)
@inject_option
@click.option(
    "--example",
    type=click.Choice(list(EXAMPLES), case_sensitive=False),
    callback=_print_example,
    expose_value=False,
    is_eager=True,
    help="Print a systemd unit, its drop-in for the msr device, or alert rules, and exit.",
)
@options.yes_option
@options.allow_chipset_option
@options.allow_code_option
@options.allow_heavy_option
def command(
    targets: list[Target],
    listen: tuple[str, int] | None,
    textfile: Path | None,
    interval_ns: int,
    duration_ns: int | None,
    inject: Load | None,
    yes: bool,
    allow_chipset: bool,
    allow_codes: tuple[int, ...],
    allow_heavy: bool,
) -> None:
    """Counts SMIs for Prometheus, for as long as it runs. It loads no module and does not spin."""
    if len(targets) > _MAX_TARGETS:
        raise click.UsageError(f"One monitor takes {_MAX_TARGETS:,} hosts. Start several.")
    allow_hosts(len(targets))
    accounts = {target.name: Account() for target in targets}
    registry = registry_of(accounts)
    permits = Permits(Consent(yes), allow_chipset, allow_codes, allow_heavy)
    monitor = Monitor(
        accounts,
        interval_ns / SECOND,
        lambda target, text: say(f"{target}: {text}"),
        inject=inject,
        permits=permits,
        duration_ns=duration_ns,
    )
    with serving(registry, listen or (None if textfile else _USUAL_ADDRESS), say):
        save = textfile_writer(registry, textfile, say)
        try:
            monitor.run(targets, save)
        finally:
            save()
    sys.exit(0 if all(account.read_at_s for account in accounts.values()) else 1)

# SPDX-License-Identifier: MIT
"""This is the command `smiscope scan`."""

import shlex
from importlib import import_module
from pathlib import Path

import click

from smiscope.cli import options, values
from smiscope.cli.consent import Consent
from smiscope.cli.terminal import say
from smiscope.scan.scan import open_scan, parse_codes, scan
from smiscope.targets import Target, connect
from smiscope_core.model import MachineLost, SmiscopeError
from smiscope_core.store import default_folder


@click.command()
@click.option("--codes", required=True, type=parse_codes, metavar="LIST", help="0x00,0x10-0x1f")
@options.target_option("vm")
@click.option("--repeats", default=5, show_default=True, type=click.IntRange(1, 1000))
@values.out_option("results/scan-...")
@click.option("--retry", is_flag=True, help="Also try codes that an earlier scan died on.")
@options.permit_options("yes")
def command(
    codes: tuple[int, ...],
    targets: list[Target],
    repeats: int,
    out: Path | None,
    retry: bool,
    flags: options.PermitFlags,
) -> None:
    """Writes each code to the SMI command port and times the firmware's answer.

    Each code is recorded on disk before it is tried. After a hang, the same command names the
    culprit and skips it.
    """
    target, *others = targets
    if others:
        raise click.UsageError("A scan can hang its machine; give one --target at a time.")
    store = open_scan(out or default_folder("scan"), target.name, codes, repeats)
    try:
        with store.writing(), connect(target, say) as machine:
            scan(store, machine, Consent(flags.yes), say, retry=retry)
    except (KeyboardInterrupt, MachineLost) as error:
        cause = str(error) or "Interrupted."
        if not store.discard_if_unused():
            folder = shlex.quote(str(store.folder))
            cause += f"\nFinished codes are kept; to go on, repeat this command with --out {folder}"
        raise SmiscopeError(cause) from None
    finally:
        store.discard_if_unused()
    # Imported only now, so that pandas does not sit in a measured machine's memory.
    import_module("smiscope.cli.report").show_scan(store.folder)

# SPDX-License-Identifier: MIT
"""This is the command `smiscope collector`."""

import sys

import click


@click.command()
def command() -> None:
    """Prints the collector: detect as one shell file, for a machine that you cannot reach.

    It needs no Python, compiler, module or network, and its output survives mail and pod logs.

    \b
        smiscope collector > collect.sh
        sudo sh collect.sh --duration 60s > node7.txt     (on the machine)
        smiscope import node7.txt --out results/node7
    """
    from smiscope.detect.collector.script import collector_script

    if sys.stdout.isatty():
        raise click.UsageError("It prints a file. Run `smiscope collector > collect.sh`.")
    click.echo(collector_script(), nl=False)

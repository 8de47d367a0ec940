# SPDX-License-Identifier: MIT
"""This is the command `smiscope rimm`."""

import click

from smiscope.cli.rimm import inspect, simulate

command = click.Group(
    "rimm",
    [inspect.check, inspect.bench, simulate.command],
    help="EPA-RIMM: integrity checks in SMM, cut into pieces that fit a pause budget.",
)

# SPDX-License-Identifier: MIT
"""`smiscope rimm`."""

import click

from smiscope.cli.rimm import simulate

command = click.Group(
    "rimm",
    [simulate.command],
    help="EPA-RIMM: integrity checks in SMM, cut into pieces that fit a pause budget.",
)

# SPDX-License-Identifier: MIT
"""Runs the command line for `python -m smiscope`."""

from smiscope.cli import main

main(prog_name="smiscope")

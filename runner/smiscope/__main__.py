# SPDX-License-Identifier: MIT
"""`python -m smiscope`."""

from smiscope.cli import main

main(prog_name="smiscope")

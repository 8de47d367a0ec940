# SPDX-License-Identifier: MIT
"""Parses turbostat from 2013 to today, read by column name."""

import re

from smiscope_core.model import Reading

SIGNATURE = re.compile(
    r"^turbostat v|Busy%|%Busy|(?:Avg|Bzy|TSC)_MHz|%c0\s|CPU%c\d|Pkg%pc\d|PkgWatt|Pkg_J"
    r"|\b(?:CPU|Core|IRQ|Seconds)\s+SMI\b(?!#| cycles)|^\s*SMI\s*$",
    re.M | re.I,
)


def parse(text: str) -> Reading:
    """Returns the intervals' means: `busy`, `cpu_c6`, `pkg_pc6`, `pkg_power` and so on."""
    # The runner imports every parser, and is not to wait for numpy.
    from smiscope_workloads.parsers.turbostat import intervals

    return intervals.summarise(intervals.read(text))

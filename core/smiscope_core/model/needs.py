# SPDX-License-Identifier: MIT
"""These types say what a workload or probe needs on a machine: programs, and things to compile."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Need:
    """This is a program on the machine, with the packages that bring it."""

    program: str
    """This is a name on PATH, or a path; `*` and `$(uname -r)` are expanded."""
    debian: str
    fedora: str


@dataclass(frozen=True)
class Build:
    """A Build is compiled for a machine once, and then kept in the cache.

    `script` runs under `sh -e` in a folder that holds `sources`, with $RELEASE and $KDIR naming
    the machine's kernel and its headers. What it leaves in `out/` is the result.
    """

    name: str
    sources: Mapping[str, bytes]
    script: str
    for_kernel: bool = True
    """This tells whether another kernel needs another build."""

# SPDX-License-Identifier: MIT
"""A machine that has been reached."""

from dataclasses import dataclass
from functools import cached_property

from smiscope.targets.builder import Builder, builder_on
from smiscope.targets.shell import Shell


@dataclass(frozen=True)
class Machine:
    name: str
    """The target as the user wrote it."""
    shell: Shell
    address: str
    """How the other machines of a run reach it."""

    @cached_property
    def builder(self) -> Builder:
        return builder_on(self.shell)

    def console(self) -> str:
        """What it has printed on its console, if we can see that."""
        return ""

# SPDX-License-Identifier: MIT
"""A machine that has been reached."""

import re
from dataclasses import dataclass
from functools import cached_property

from smiscope.model import last_lines
from smiscope.targets.builder import Builder, builder_on
from smiscope.targets.shell import Shell

_CRASH = re.compile(r"Kernel panic|Oops|BUG:")


def console_end(console: str) -> str:
    """A console's last lines. They reach back to a crash's reason, however long its trace is."""
    lines = last_lines(console, 150).splitlines()
    crash = next((number for number, line in enumerate(lines) if _CRASH.search(line)), len(lines))
    return "\n".join(lines[max(0, min(crash - 3, len(lines) - 20)) :])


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

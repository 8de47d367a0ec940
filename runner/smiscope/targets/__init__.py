# SPDX-License-Identifier: MIT
"""This package reaches machines: the local one, emulated ones, and remote ones.

Those are reached by SSH, by Slurm, or by a command such as `kubectl exec`.
"""

from smiscope.targets.connection import connect, connect_group
from smiscope.targets.fan_out import fan_out
from smiscope.targets.machine import Machine
from smiscope.targets.names import Target, parse_targets
from smiscope.targets.shell import ScriptResult, Shell

__all__ = [
    "Machine",
    "ScriptResult",
    "Shell",
    "Target",
    "connect",
    "connect_group",
    "fan_out",
    "parse_targets",
]

# SPDX-License-Identifier: MIT
"""Fits the example systemd unit to this installation."""

import shlex
import stat
import sys
from pathlib import Path

import smiscope
from smiscope.monitor import EXAMPLES
from smiscope_core.model import Notice

_DOCUMENTED_PYTHON = "/opt/smiscope/bin/python"
_HIDDEN = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))
"""ProtectHome and DynamicUser hide these folders from the unit."""


def systemd_unit() -> tuple[str, list[Notice]]:
    """Returns a unit that runs this Python or, with a warning, the one that the manual installs."""
    unit = EXAMPLES["systemd"].read_text("utf-8")
    for path in map(Path, (sys.executable, sys.base_prefix, smiscope.__file__)):
        if closed := next(filter(_is_closed, (*path.parents, *path.resolve().parents)), None):
            warning = Notice(
                "unit-path-unreachable",
                f"The unit's user cannot enter {closed}, where this smiscope or its Python is, so "
                f"the unit runs {_DOCUMENTED_PYTHON}.",
                "Install smiscope there, from its source folder: sudo sh -c 'umask 022 && "
                "python3 -m venv /opt/smiscope && /opt/smiscope/bin/pip install .'",
            )
            return unit, [warning]
    return unit.replace(_DOCUMENTED_PYTHON, shlex.quote(sys.executable).replace("%", "%%")), []


def _is_closed(folder: Path) -> bool:
    return folder in _HIDDEN or (folder.exists() and not folder.stat().st_mode & stat.S_IXOTH)

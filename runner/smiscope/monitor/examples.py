# SPDX-License-Identifier: MIT
"""Provides the example files, with the systemd unit fitted to this installation."""

import shlex
import stat
import sys
from pathlib import Path

import smiscope
from smiscope_core.model import Notice

EXAMPLES = {
    "systemd": Path(__file__).with_name("smiscope-monitor.service"),
    "systemd-msr": Path(__file__).with_name("msr.conf"),
    "alerts": Path(__file__).with_name("alerts.yml"),
}
_DOCUMENTED_PYTHON = "/opt/smiscope/bin/python"
_HIDDEN = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))
"""ProtectHome and DynamicUser hide these folders from the unit."""


def example(name: str) -> tuple[str, list[Notice]]:
    """The unit runs this Python or, with a warning, the one that the manual installs."""
    text = EXAMPLES[name].read_text("utf-8")
    if name != "systemd":
        return text, []
    for path in map(Path, (sys.executable, sys.base_prefix, smiscope.__file__)):
        if closed := next(filter(_is_closed, (*path.parents, *path.resolve().parents)), None):
            warning = Notice(
                "service-path-unreachable",
                f"The unit's user cannot enter {closed}, where this smiscope or its Python is, so "
                f"the unit runs {_DOCUMENTED_PYTHON}.",
                "Install smiscope there, from its source folder: sudo sh -c 'umask 022 && "
                "python3 -m venv /opt/smiscope && /opt/smiscope/bin/pip install .'",
            )
            return text, [warning]
    return text.replace(_DOCUMENTED_PYTHON, shlex.quote(sys.executable).replace("%", "%%")), []


def _is_closed(folder: Path) -> bool:
    return folder in _HIDDEN or (folder.exists() and not folder.stat().st_mode & stat.S_IXOTH)

# SPDX-License-Identifier: MIT
"""Keeps a late script from changing a machine that is cleaning up, or has done so.

A script can arrive after its client has given up: over a slow link, or on a machine that hung.
Each script takes a shared lock on the session's guard file. To clean up, lock.sh deletes that
file, which rejects later scripts, and waits for those that hold the lock.
"""

import subprocess
from collections.abc import Callable, Sequence

from smiscope.targets.shell import QUIET_S, Shell, Stream
from smiscope_core.model import MachineLost

GUARD_FILE = "/run/smiscope.pass-"
"""The session's mark completes this path. A restart empties /run, and so ends the session too."""
RELEASE_GUARD = "flock -u 6; exec 6<&-"
"""A long script runs this as soon as an undo step would end it, or the cleanup would wait for it.

A shell that has no child may just close the descriptor, as detect.sh and trace.sh do.
"""
_REJECTED = 75


class GuardedShell(Shell):
    """Runs a script before the machine begins to clean up, or not at all."""

    def __init__(self, shell: Shell, mark: int) -> None:
        super().__init__(shell.name)
        self._shell = shell
        self._file = f"{GUARD_FILE}{mark}"

    def argv(self, script: str) -> list[str]:
        enter = f"command exec 6< {self._file} && flock -s 6 && [ -e {self._file} ]"
        return self._shell.argv(f"{enter} || exit {_REJECTED}\n{script}")

    def start(
        self, argv: Sequence[str], stdin: Stream, stdout: Stream, stderr: Stream
    ) -> subprocess.Popen[bytes]:
        return self._shell.start(argv, stdin, stdout, stderr)

    def loss(self, status: int | None) -> str | None:
        return self._shell.loss(status)

    def is_alive(self) -> bool:
        return self._shell.is_alive()

    def is_connected(self) -> bool:
        return self._shell.is_connected()

    def wait(
        self,
        process: subprocess.Popen[bytes],
        timeout_s: float | None = None,
        quiet_s: float = QUIET_S,
        watch: Callable[[], None] = lambda: None,
    ) -> int:
        """Raises MachineLost if the script was rejected."""
        status = super().wait(process, timeout_s, quiet_s, watch)
        if status == _REJECTED and self._shell.run(f"[ -e {self._file} ]", check=False).status:
            raise MachineLost(f"The connection to {self.name} was lost.")
        return status

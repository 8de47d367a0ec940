# SPDX-License-Identifier: MIT
"""The machine that smiscope itself runs on."""

import os
import shutil
import subprocess

from smiscope.targets.shell import NeedsRoot, Shell

# Fedora keeps Open MPI off the PATH.
ROOT_ENVIRONMENT = (
    "export LC_ALL=C PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/lib64/openmpi/bin\n"
)


class LocalShell(Shell):
    def __init__(self, name: str, *, as_root: bool) -> None:
        super().__init__(name)
        self._sudo = as_root and os.geteuid() != 0

    def argv(self, script: str) -> list[str]:
        argv = ["sh", "-c", ROOT_ENVIRONMENT + script]
        if not self._sudo:
            return argv
        # Scripts run outside the terminal's foreground, where sudo cannot ask for a password.
        if not shutil.which("sudo") or subprocess.run(["sudo", "true"], check=False).returncode:
            raise NeedsRoot("Measuring this machine needs root. Run as root, or set up sudo.")
        return ["sudo", "-n", *argv]

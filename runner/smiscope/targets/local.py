# SPDX-License-Identifier: MIT
"""Runs scripts on the machine that smiscope itself runs on."""

import os
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

from smiscope.targets import root_helper
from smiscope.targets.scratch import scratch_folder
from smiscope.targets.shell import NeedsRoot, Shell

# Fedora keeps Open MPI off the PATH.
ROOT_ENVIRONMENT = (
    "export LC_ALL=C PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin:/usr/lib64/openmpi/bin\n"
)
SUDO_NEVER_ASKS = "sudo -n -k true"
"""This succeeds if sudo needs no password. -k disregards a cached one, which would expire."""
_NEEDS_ROOT = "Measuring this machine needs root. Run as root, or set up sudo."
_PYTHON = (os.path.realpath(sys.executable), "-I", "-S")


class LocalShell(Shell):
    """With `as_root`, sudo may ask for a password when the first of these is made."""

    def __init__(self, name: str, *, as_root: bool) -> None:
        super().__init__(name)
        self._start = ["sh", "-c"]
        self._pass_fds: tuple[int, ...] = ()
        if not as_root or os.geteuid() == 0:
            return
        if not shutil.which("sudo"):
            raise NeedsRoot(_NEEDS_ROOT)
        if self.run(SUDO_NEVER_ASKS, check=False).status:
            self._pass_fds = (_start_helper().fileno(),)
            self._start = [*_PYTHON, root_helper.__file__, "request", str(*self._pass_fds)]
        else:
            self._start = ["sudo", "-n", *self._start]

    def argv(self, script: str) -> list[str]:
        return [*self._start, ROOT_ENVIRONMENT + script]

    def pass_fds(self) -> tuple[int, ...]:
        return self._pass_fds


@cache
def _start_helper() -> socket.socket:
    """Returns the connection to the root helper, which lasts until this process ends."""
    # A Python from a cluster's environment modules needs this variable, which sudo removes.
    libraries = f"LD_LIBRARY_PATH={os.environ.get('LD_LIBRARY_PATH', '')}"
    with scratch_folder() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := str(folder / "root-helper"))
        listener.listen()
        # The source goes by standard input, as root may not read a home folder on NFS.
        source = Path(root_helper.__file__).read_bytes()
        argv = ["sudo", "env", libraries, *_PYTHON, "-", "serve", address]
        if subprocess.run(argv, input=source, stdout=subprocess.DEVNULL, check=False).returncode:
            raise NeedsRoot(_NEEDS_ROOT)
        listener.setblocking(False)
        return listener.accept()[0]

# SPDX-License-Identifier: MIT
"""Adds Debian packages to a running guest."""

import subprocess

from smiscope.targets.files import send_archive
from smiscope.targets.vm.tree import unpack_packages


def install_packages(guest, names):
    """Copies in the packages' programs and libraries, unless they are there."""
    marker = f"/var/lib/installed-{names.split()[0]}"
    if guest.shell.run(f"[ -e {marker} ]", check=False).status:
        unused = [f"--exclude={pattern}" for pattern in ("usr/share", "*.a", "data_parser_*")]
        pack = ["tar", "-c", *unused, "-C", unpack_packages(names, print), "usr"]
        send_archive(guest.shell, subprocess.check_output(pack), "/")
        guest.shell.run(f": > {marker}")

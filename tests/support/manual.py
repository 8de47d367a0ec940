# SPDX-License-Identifier: MIT
"""Takes commands from the pages under docs/, and types them in a guest as its administrator."""

import io
import re
import shlex
import subprocess
import tarfile
import textwrap
import time
from pathlib import Path

from smiscope.targets.files import send, send_archive
from smiscope.targets.vm.tree import unpack_packages

CHECKOUT = Path(__file__).parents[2]
SOURCES = "/home/admin/smiscope"
_ADD_ADMINISTRATOR = """set -e
useradd --create-home --shell /bin/bash admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/admin
rm -f /etc/modprobe.d/smidriver.conf"""


def blocks(page, heading):
    """Returns the blocks of shell under that heading of a page."""
    text = (CHECKOUT / "docs" / page).read_text()
    _, section = text.split(f"\n## {heading}\n")
    found = re.findall(r"```sh\n(.*?)^ *```", section.partition("\n## ")[0], re.DOTALL | re.M)
    return [textwrap.dedent(block) for block in found]


def install_packages(guest, names):
    """Lays the files of those Debian packages over the guest's disk."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for folder in unpack_packages(names, print).iterdir():
            tar.add(folder, folder.name)
    send_archive(guest.shell, archive.getvalue(), "/")


class Administrator:
    """This ordinary user has sudo, Debian's login environment and a copy of smiscope's sources.

    The guest loses the rule by which its `modprobe` finds the module that smiscope built for it.
    """

    def __init__(self, guest, *paths):
        self.guest = guest
        guest.shell.run(_ADD_ADMINISTRATOR)
        tracked = subprocess.check_output(["git", "ls-files", *paths], cwd=CHECKOUT, text=True)
        files = {name: (CHECKOUT / name).read_bytes() for name in tracked.splitlines()}
        send(guest.shell, files, SOURCES)
        guest.shell.run(f"chown -R admin: {SOURCES}")

    def types(self, commands, answers=b"", status=0):
        """Runs the commands in the source folder, until one fails, and returns what they print."""
        script = f"exec 2>&1; set -e -o pipefail; cd {SOURCES}\n{commands}"
        login = f"runuser --login admin --command {shlex.quote(script)}"
        begun = time.monotonic()
        done = self.guest.shell.run(login, answers, check=False, timeout_s=1200)
        print(f"$ {commands}{done.text}({time.monotonic() - begun:.0f} s)")
        assert done.status == status, done.text + done.stderr
        return done.text

# SPDX-License-Identifier: MIT
"""Installs smiscope inside a guest, without the libraries of the analysis."""

import subprocess
import sys
import zipfile

from smiscope.targets.files import send, send_archive
from smiscope_core.cache import cached

NEEDS = ["click", "ClusterShell", "filelock", "prometheus-client", "pydantic", "rich"]
UNUSED = ("smiscope_core/_assets/results/", "smiscope_core/_assets/notebooks/")
PYTHON = "/opt/venv/bin/python"


def install(guest, wheel):
    """Makes the virtual environment of `PYTHON`, unless it is there."""
    if not guest.shell.run(f"[ -e {PYTHON} ]", check=False).status:
        return
    version = guest.shell.run("python3 -V").text.split()[1]

    def download(entry):
        pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:"]
        for_guest = ["--python-version", version, "--platform", "manylinux2014_x86_64"]
        subprocess.run([*pip, *for_guest, "--target", entry / "lib", *NEEDS], check=True)
        subprocess.run(["tar", "-cf", "lib.tar", "-C", "lib", "."], cwd=entry, check=True)

    libraries = cached("vm/test-python", (version, NEEDS), download, print) / "lib.tar"
    packages = f"/opt/venv/lib/python{version.rpartition('.')[0]}/site-packages"
    send_archive(guest.shell, libraries.read_bytes(), packages)
    # Unzipping in an emulated guest takes seconds, and so would sending the reference runs.
    with zipfile.ZipFile(wheel) as packed:
        names = [name for name in packed.namelist() if not name.startswith(UNUSED)]
        send(guest.shell, {name: packed.read(name) for name in names}, packages)
    guest.shell.run("python3 -m venv --without-pip /opt/venv")

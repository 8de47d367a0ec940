# SPDX-License-Identifier: MIT
"""Installs smiscope inside a guest, or lets the guest's own pip do so."""

import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from smiscope.targets.files import send, send_archive
from smiscope_core.cache import cached

NEEDS = ["click", "ClusterShell", "filelock", "prometheus-client", "pydantic", "rich"]
UNUSED = ("smiscope_core/_assets/results/", "smiscope_core/_assets/notebooks/")
PYTHON = "/opt/venv/bin/python"


def install(guest, wheel):
    """Makes the virtual environment of `PYTHON`, unless it is there. It cannot run the analysis."""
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


def offer_wheels(guest):
    """Lets the guest's pip install smiscope's sources, although it can reach no package index."""
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    needs = project["build-system"]["requires"] + project["project"]["dependencies"]
    version = guest.shell.run("python3 -V").text.split()[1]

    def download(entry):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:", "-d", entry]
        platforms = ["--platform=manylinux2014_x86_64", "--platform=manylinux_2_28_x86_64"]
        subprocess.run([*pip, "--python-version", version, *platforms, *needs], check=True)

    wheels = cached("vm/test-wheels", (version, needs), download, print)
    send(guest.shell, {path.name: path.read_bytes() for path in wheels.iterdir()}, "/opt/wheels")
    # Compiling every library to bytecode would take an emulated CPU many minutes.
    settings = b"[global]\nno-index = yes\nfind-links = /opt/wheels\n[install]\ncompile = no\n"
    send(guest.shell, {"pip.conf": settings}, "/etc")

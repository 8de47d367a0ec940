# SPDX-License-Identifier: MIT
"""What the VM needs from the machine that it runs on."""

import os
import shutil
import subprocess

from smiscope_core.model import Say, SmiscopeError


def require_host_packages(say: Say, *, bootstrap: bool = False) -> None:
    """Raises unless the packages are there. `bootstrap` adds what building the tree takes.

    Under `run.sh`, which sets a variable to allow that, it installs them after saying so.
    """
    present = {"bubblewrap": shutil.which("bwrap"), "openssh-client": shutil.which("ssh")}
    if bootstrap:
        present["mmdebstrap"] = shutil.which("mmdebstrap")
        present["uidmap"] = shutil.which("newuidmap")
    missing = [package for package, found in present.items() if not found]
    if not missing:
        return
    packages = " ".join(missing)
    sudo = ["sudo"] if os.geteuid() else []
    has_apt = all(map(shutil.which, [*sudo, "apt-get"]))
    if has_apt and os.environ.get("SMISCOPE_INSTALL_PACKAGES") == "yes":
        say(f"The VM needs {packages}. Installing with {' '.join([*sudo, 'apt-get'])}.")
        install = (
            f"apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get -qy install {packages}"
        )
        if not subprocess.call([*sudo, "sh", "-c", install], stdin=subprocess.DEVNULL, stdout=2):
            return
    command = " ".join([*sudo, "apt-get install "]) if has_apt else ""
    raise SmiscopeError(f"The VM needs these packages; have root install them: {command}{packages}")

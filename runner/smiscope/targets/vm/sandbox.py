# SPDX-License-Identifier: MIT
"""Runs the Debian tree's programs on this machine, without root, through bubblewrap."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from smiscope.targets.shell import Shell
from smiscope_core.model import Say, SmiscopeError, last_lines

SCRIPTS = Path(__file__).parent / "scripts"

USER_NAMESPACE_FIX = (
    "bubblewrap needs user namespaces. On Ubuntu 24.04, allow them to it alone:\n"
    "  sudo apt-get install apparmor-profiles\n"
    "  sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/\n"
    "  sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict\n"
    "Elsewhere, check `sysctl user.max_user_namespaces`, or your container's settings."
)
_NAMESPACES = "--die-with-parent --unshare-user --unshare-pid --uid 0 --gid 0"


def require_user_namespaces() -> None:
    """Raises unless bubblewrap can make the sandbox's namespaces. It needs no tree to find out."""
    argv = shlex.split(f"bwrap {_NAMESPACES} --dev /dev --proc /proc")
    for folder in ("/usr", "/bin", "/lib", "/lib64"):
        argv += ["--ro-bind-try", folder, folder]
    done = subprocess.run([*argv, "/bin/true"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SmiscopeError(
            f"The VM cannot run here:\n{last_lines(done.stderr)}\n{USER_NAMESPACE_FIX}"
        )


class Sandbox(Shell):
    """This shell's root is the tree. Everything in it dies with the thread that started it."""

    def __init__(
        self,
        name: str,
        tree: Path,
        readable: Mapping[str, Path] | None = None,
        writable: Mapping[str, Path] | None = None,
    ) -> None:
        super().__init__(name)
        # bubblewrap has --clearenv only from 0.5 on.
        self._argv = ["env", "-i", shutil.which("bwrap") or "bwrap"]
        self._argv += shlex.split(
            f"{_NAMESPACES} --setenv PATH /usr/sbin:/usr/bin:/kernel/usr/bin --setenv HOME /tmp"
        )
        for folder in ("usr", "etc", "var"):
            self._argv += ["--ro-bind", str(tree / folder), f"/{folder}"]
        for folder in ("bin", "sbin", "lib", "lib64"):
            self._argv += ["--symlink", f"usr/{folder}", f"/{folder}"]
        self._argv += shlex.split(
            "--symlink kernel/boot /boot --dev /dev --proc /proc --tmpfs /tmp --tmpfs /var/tmp"
            " --ro-bind-try /etc/resolv.conf /etc/resolv.conf --ro-bind-try /etc/hosts /etc/hosts"
        )
        for variable in ("http_proxy", "https_proxy", "no_proxy"):
            if variable in os.environ:
                self._argv += ["--setenv", variable, os.environ[variable]]
        for flag, binds in (("--ro-bind", readable), ("--bind", writable)):
            for inside, outside in (binds or {}).items():
                self._argv += [flag, str(outside), inside]

    def argv(self, script: str) -> list[str]:
        return [*self._argv, "--chdir", "/tmp", "sh", "-c", script]

    def step(self, what: str, script: str) -> None:
        """Runs one step of the VM's build."""
        done = self.run(f"set -e\n{script}", check=False)
        if done.status:
            fix = USER_NAMESPACE_FIX if done.stderr.startswith("bwrap:") else ""
            output = last_lines(f"{done.text}\n{done.stderr}")
            raise SmiscopeError(f"{what} failed:\n{output}\n{fix}".rstrip())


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

# SPDX-License-Identifier: MIT
"""The VM's build, on a host whose keyring has never heard of Debian 13."""

import re
import subprocess
from pathlib import Path

import pytest

from smiscope.targets.vm.kernels import DEBIAN_KERNELS
from smiscope.targets.vm.sandbox import Sandbox, require_host_packages
from smiscope.targets.vm.tree import KEYRING, debian_keyring_options, tree

pytestmark = pytest.mark.vm("own")


def test_the_shipped_keys_are_those_listed_and_those_of_debians_package():
    listed = re.findall(r"`(\S+\.pgp)` \| `(\w{40})`", KEYRING.with_name("README.md").read_text())
    assert len(listed) == 3
    keyrings = tree(print) / "usr/share/keyrings"
    for name, fingerprint in listed:
        # A key's self-signature names it by its fingerprint.
        assert bytes.fromhex(fingerprint) in (keyrings / name).read_bytes()
        assert bytes.fromhex(fingerprint) in KEYRING.read_bytes()


def test_the_tree_trusts_every_debian_that_kernels_come_from():
    trusted = Sandbox("vm", tree(print)).run("ls /etc/apt/trusted.gpg.d").text.split()
    for source in DEBIAN_KERNELS.values():
        assert f"debian-archive-{re.split('[ -]', source)[0]}-automatic.asc" in trusted


@pytest.mark.full
def test_debian_13_is_fetched_despite_an_old_keyring(tmp_path):
    require_host_packages(print, bootstrap=True)
    old = tmp_path / "keyrings"
    old.mkdir()
    debian_11 = tree(print) / "usr/share/keyrings/debian-archive-bullseye-automatic.pgp"
    (old / "debian-archive-keyring.gpg").write_bytes(debian_11.read_bytes())
    host = ["bwrap", "--dev-bind", "/", "/", "--bind", old, "/usr/share/keyrings"]
    host += ["--tmpfs", "/etc/apt/trusted.gpg.d"]
    one_package = ["--mode=chrootless", "--variant=extract", "--include=base-files", "trixie"]

    def fetch(name, options):
        argv = [*host, "mmdebstrap", *options, *one_package, tmp_path / name]
        return subprocess.run(argv, input="", capture_output=True, text=True, check=False)

    assert "is not signed" in fetch("refused", []).stderr
    with debian_keyring_options() as options:
        assert Path(options[0].partition("=")[2], KEYRING.name).stat().st_mode & 0o004
        done = fetch("fetched", options)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "fetched/etc/debian_version").read_text().startswith("13")

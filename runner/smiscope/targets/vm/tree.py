# SPDX-License-Identifier: MIT
"""Fetches the Debian 13 tree, which holds QEMU and the compilers and is the guest's root."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smiscope.targets.shell import terminating
from smiscope.targets.vm.sandbox import Sandbox, require_host_packages, require_user_namespaces
from smiscope_core.cache import cached
from smiscope_core.model import Say, SmiscopeError, last_lines

_PACKAGES = {
    "emulator": "qemu-system-x86 qemu-utils ovmf busybox-static cpio e2fsprogs",
    "guest": "kmod openssh-server openssh-client iproute2 procps util-linux sudo netbase pciutils",
    "compilers": "gcc g++ make libc6-dev patch xz-utils zstd bc flex bison libelf-dev libssl-dev "
    "pahole sparse systemtap ca-certificates",
    "firmware": "nasm acpica-tools uuid-dev python3",
    "instruments": "msr-tools rt-tests rtla linux-cpupower linux-perf",
    "workloads": "openssl stress-ng netperf lmbench fio nginx-light apache2-utils openmpi-bin "
    "libopenmpi-dev alsa-utils",
}

_BOOTSTRAP = (
    "mmdebstrap",
    "--mode=unshare",
    "--variant=apt",
    "--architectures=amd64",
    "--components=main,non-free",  # netperf and lmbench are in non-free
    '--aptopt=Acquire::Retries "3"',
    '--aptopt=APT::Sandbox::User "root"',  # our namespace has one user, so there is no _apt
    "--skip=cleanup/apt/lists",
    *(f"--dpkgopt=path-exclude=/usr/share/{part}/*" for part in ("doc", "locale", "man")),
    f"--include={','.join(' '.join(_PACKAGES.values()).split())}",
    "trixie",
    "-",
)

KEYRING = Path(__file__).parent / "keys/debian-13.gpg"

_FETCH_PACKAGES = """mkdir -p /tmp/apt/lists/partial /tmp/debs/partial
apt() {{
    apt-get -q -y -o Debug::NoLocking=1 -o Dir::State::Lists=/tmp/apt/lists \
        -o Dir::Cache=/tmp/apt -o Dir::Cache::Archives=/tmp/debs "$@"
}}
apt update
apt install --download-only --no-install-recommends {names}
rm -f /tmp/debs/{leave_out}_*
for package in /tmp/debs/*.deb; do dpkg-deb -x "$package" /out; done
"""


def tree(say: Say) -> Path:
    def make(entry: Path) -> None:
        require_host_packages(say, bootstrap=True)
        require_user_namespaces()
        say("Fetching Debian 13 for the VM; this happens once and takes about two minutes")
        with debian_keyring_options() as options:
            _bootstrap(entry, options, say)
        _make_room_for_a_kernel(entry)

    require_host_packages(say)
    return cached("vm/tree", _BOOTSTRAP, make, say)


@contextmanager
def debian_keyring_options() -> Iterator[list[str]]:
    """Yields options that have mmdebstrap use our keys, as the host's may be too old."""
    # A copy, as mmdebstrap reads it under a subordinate id, which a home folder may shut out.
    with tempfile.TemporaryDirectory(prefix="smiscope-keys-", dir="/var/tmp") as folder:
        Path(shutil.copy(KEYRING, folder)).chmod(0o644)
        Path(folder).chmod(0o755)
        yield [
            f"--keyring={folder}",
            # mmdebstrap ties the sources to the host's Debian keyring if that has a key that ours
            # lacks. Only from 1.3 on can it be told not to; Ubuntu 22.04 has 0.8.4.
            r"""--setup-hook=sed -i 's/ \[signed-by=[^]]*\]//' "$1/etc/apt/sources.list" """,
        ]


def _bootstrap(root: Path, options: list[str], say: Say) -> None:
    # By way of tar, so that the files belong to this user and not to subordinate ids.
    unpack = ["tar", "-x", "-p", "-f", "-", "--exclude=./dev/*", "--no-same-owner", f"-C{root}"]
    bootstrap = subprocess.Popen(
        ["setpriv", "--pdeathsig", "TERM", _BOOTSTRAP[0], *options, *_BOOTSTRAP[1:]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd="/",
        env=os.environ | {"TMPDIR": "/var/tmp"},
    )
    with (
        terminating(bootstrap),
        terminating(subprocess.Popen(unpack, stdin=bootstrap.stdout)) as tar,
    ):
        assert bootstrap.stdout
        assert bootstrap.stderr
        bootstrap.stdout.close()
        log = ""
        for line in (raw.decode(errors="replace") for raw in bootstrap.stderr):
            log += line
            if line.startswith("I: ") and line.endswith("...\n") and "/" not in line:
                say(f"  {line[3:-4]}")
        if bootstrap.wait() or tar.wait():
            raise SmiscopeError(
                f"Fetching Debian 13 failed:\n{last_lines(log)}\nCheck the network, and that "
                "/var/tmp and the cache have 5 GB free. For mmdebstrap's user namespace, an "
                "ordinary user needs a line in /etc/subuid and /etc/subgid."
            )


def _make_room_for_a_kernel(root: Path) -> None:
    """Each kernel is mounted at /kernel, in the sandbox as in the guest."""
    (root / "kernel").mkdir()
    for folder in ("boot", "usr/src", "usr/lib/modules"):
        if (root / folder).exists():
            shutil.rmtree(root / folder)
        (root / folder).symlink_to(f"/kernel/{folder}")
    for mount_point in ("etc/hosts", "etc/resolv.conf"):
        (root / mount_point).unlink(missing_ok=True)
        (root / mount_point).touch()


def root_disk(root: Path, say: Say) -> Path:
    # Sparse, with room for the workloads' files.
    script = "mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d /tree /out/disk.img 8G"

    def make(entry: Path) -> None:
        say("Making the VM's disk")
        Sandbox("vm", root, {"/tree": root}, {"/out": entry}).step("Making the disk", script)

    return cached("vm/disk", (root.name, script), make, say) / "disk.img"


def unpack_packages(names: str, say: Say, leave_out: str = "") -> Path:
    """Returns a folder with those Debian packages and their dependencies, except `leave_out`."""
    root, script = tree(say), _FETCH_PACKAGES.format(names=names, leave_out=leave_out)

    def fetch(entry: Path) -> None:
        say(f"Fetching {names} from Debian; this happens once")
        Sandbox(names, root, writable={"/out": entry}).step(f"Fetching {names}", script)

    return cached("vm/packages", (root.name, script), fetch, say)

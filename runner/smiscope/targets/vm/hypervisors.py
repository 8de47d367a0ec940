# SPDX-License-Identifier: MIT
"""Builds a patched QEMU and fetches Xen, for guests inside the emulated machine."""

import os
import shutil
from pathlib import Path

from smiscope.targets.vm.sandbox import SCRIPTS, Sandbox
from smiscope.targets.vm.tree import unpack_packages
from smiscope_core.cache import cached
from smiscope_core.model import Say

_BUILD_NEEDS = (
    "meson pkgconf libglib2.0-dev libslirp-dev zlib1g-dev python3-venv python3-distlib "
    "python3-pycotap"
)
_XEN = "xen-hypervisor-amd64 xen-utils-4.20 qemu-system-xen seabios"
_PACK_XEN = """cp /xen/boot/xen-*.efi /out/xen.efi
mke2fs -q -t ext4 -O ^has_journal -d /xen /out/disk.img "$(($(du -sm /xen | cut -f1) * 2))M"
"""


def patched_qemu(tree: Path, say: Say) -> Path:
    """Returns a folder with qemu-system-x86_64. build-qemu.sh explains the patch."""
    script = (SCRIPTS / "build-qemu.sh").read_text()

    def make(entry: Path) -> None:
        needs, root = unpack_packages(_BUILD_NEEDS, say), entry / "root"
        say("Building a QEMU that can hold a guest; this happens once and takes some minutes")
        for folder in ("usr", "etc", "var"):
            shutil.copytree(tree / folder, root / folder, symlinks=True, copy_function=os.link)
        Sandbox("vm", tree, {"/needs": needs}, {"/root": root}).step(
            "Building QEMU", "cp -a --remove-destination /needs/usr /root"
        )
        Sandbox("vm", root, writable={"/out": entry}).step("Building QEMU", script)
        shutil.rmtree(root)

    return cached("vm/qemu", (tree.name, script), make, say)


def xen(tree: Path, say: Say) -> Path:
    """Returns a folder with xen.efi and with disk.img, which has the tools for dom0."""

    def make(entry: Path) -> None:
        files = unpack_packages(_XEN, say)
        Sandbox("vm", tree, {"/xen": files}, {"/out": entry}).step("Packing Xen", _PACK_XEN)

    return cached("vm/xen", (tree.name, _XEN, _PACK_XEN), make, say)

# SPDX-License-Identifier: MIT
"""Builds the images that a boot needs, unless they are in the cache."""

from dataclasses import dataclass
from pathlib import Path

from smiscope.targets.builder import driver_build
from smiscope.targets.vm import secure_boot
from smiscope.targets.vm.hypervisors import patched_qemu, xen
from smiscope.targets.vm.kernels import Kernel, kernel
from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.sandbox import Sandbox
from smiscope.targets.vm.tree import root_disk, tree
from smiscope_core.assets import asset, read_sources
from smiscope_core.cache import cached
from smiscope_core.model import Say

_DEBIAN_IMAGES = {"stock": "OVMF_CODE_4M.secboot.fd", "nosmm": "OVMF_CODE_4M.fd"}
_FIRMWARE_BUILDS = {
    "handler": ("build-ovmf.sh", "the delay handler"),
    "rimm": ("build-rimm.sh", "the Inspector; this happens once and takes some minutes"),
}


@dataclass(frozen=True)
class Images:
    tree: Path
    root_disk: Path
    kernel: Kernel
    firmware: tuple[Path, Path]
    driver: Path
    qemu: Path | None = None
    xen: Path | None = None
    loaders: Path | None = None

    def mounts(self) -> dict[str, Path]:
        """Maps each path in QEMU's sandbox to its image."""
        extras = {
            "/images/qemu": self.qemu,
            "/images/xen": self.xen,
            "/images/loaders": self.loaders,
        }
        return {
            "/images/code.fd": self.firmware[0],
            "/images/vars.fd": self.firmware[1],
            "/images/root.img": self.root_disk,
            "/images/kernel": self.kernel.folder,
            **{inside: folder for inside, folder in extras.items() if folder},
        }


def build_images(options: VmOptions, say: Say) -> Images:
    root = tree(say)
    linux = kernel(options.kernel, root, say)
    code, variables = firmware(options.firmware, root, say)
    loaders = None
    if options.secure_boot == "on":
        secure_boot.require_signature(linux.folder / "vmlinuz", options.kernel)
        variables, loaders = root / secure_boot.VARIABLE_STORE, secure_boot.boot_loaders(say)
    return Images(
        tree=root,
        root_disk=root_disk(root, say),
        kernel=linux,
        firmware=(code, variables),
        driver=linux.builder.archive(driver_build(), say),
        qemu=patched_qemu(root, say) if options.nested else None,
        xen=xen(root, say) if options.under_xen else None,
        loaders=loaders,
    )


def firmware(kind: str, tree: Path, say: Say) -> tuple[Path, Path]:
    """Returns the flash images of the firmware's code and of its variables."""
    if kind in _DEBIAN_IMAGES:
        folder = tree / "usr/share/OVMF"
        return folder / _DEBIAN_IMAGES[kind], folder / "OVMF_VARS_4M.fd"

    script, what = _FIRMWARE_BUILDS[kind]

    def make(entry: Path) -> None:
        say(f"Building the firmware with {what}")
        sandbox = Sandbox("vm", tree, {"/firmware": asset("firmware")}, {"/out": entry})
        sandbox.step("Building the firmware", f"bash /firmware/{script} /out")

    sources = read_sources("firmware", "**/*")
    inputs = {n: text for n, text in sources.items() if kind == "rimm" or "rimm" not in n.lower()}
    entry = cached("vm/firmware", (tree.name, script, inputs), make, say)
    return entry / "OVMF_CODE.fd", entry / "OVMF_VARS.fd"

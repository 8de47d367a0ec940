# SPDX-License-Identifier: MIT
"""Everything that one boot takes, built where it is missing."""

from dataclasses import dataclass
from pathlib import Path

from smiscope.targets.builder import driver_build
from smiscope.targets.vm.firmware import firmware
from smiscope.targets.vm.hypervisors import patched_qemu, xen
from smiscope.targets.vm.kernels import Kernel, kernel
from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.tree import root_disk, tree
from smiscope_core.model import Say


@dataclass(frozen=True)
class Images:
    tree: Path
    root_disk: Path
    kernel: Kernel
    firmware: tuple[Path, Path]
    driver: Path
    qemu: Path | None = None
    xen: Path | None = None

    def mounts(self) -> dict[str, Path]:
        """Where QEMU's sandbox has them."""
        extras = {"/images/qemu": self.qemu, "/images/xen": self.xen}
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
    return Images(
        tree=root,
        root_disk=root_disk(root, say),
        kernel=linux,
        firmware=firmware(options.firmware, root, say),
        driver=linux.builder.archive(driver_build(), say),
        qemu=patched_qemu(root, say) if options.nested else None,
        xen=xen(root, say) if options.under_xen else None,
    )

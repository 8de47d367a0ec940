# SPDX-License-Identifier: MIT
"""Prepares the guest's kernel, which is one of Debian's or the user's own."""

import hashlib
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from smiscope.targets.builder import Builder
from smiscope.targets.vm.sandbox import SCRIPTS, Sandbox
from smiscope_core.cache import cached
from smiscope_core.model import Say

DEBIAN_KERNELS = {
    "stable": "trixie amd64",
    "rt": "trixie rt-amd64",
    "old": "bookworm amd64",
    "oldest": "bullseye amd64",
    "new": "trixie-backports amd64",
}
_IMAGE_IN_TREE = "arch/x86/boot/bzImage"


@dataclass(frozen=True)
class Kernel:
    folder: Path
    """This holds vmlinuz, initrd, disk.img and, under root/, the files of that disk."""
    builder: Builder


@dataclass(frozen=True)
class _Source:
    script: str
    """This script fills /kernel."""
    files: tuple[Path, ...] = ()
    """These files of the user's tell one build from the next."""
    folders: tuple[Path, ...] = ()
    """The script reads these folders of the user's, under /host."""
    build_tree: Path | None = None
    """Modules are built against this tree, unless theirs is under /kernel."""


def check_kernel(written: str) -> str:
    """Raises ValueError unless `written` names a kernel."""
    name = written.lower() if written.lower() in DEBIAN_KERNELS else written
    _source(name)
    return name


def _source(name: str) -> _Source:
    if name in DEBIAN_KERNELS:
        return _Source(
            f"sh /scripts/fetch-kernel.sh {DEBIAN_KERNELS[name]}\n"
            f"{_unpack('packages')} /tmp/debs/*.deb"
        )
    path = Path(name).expanduser().resolve()
    built = path.parents[3] if path.match(_IMAGE_IN_TREE) else path
    if name and (built / _IMAGE_IN_TREE).is_file():
        return _Source(_unpack("built", built), (built / _IMAGE_IN_TREE,), build_tree=built)
    if name and (debs := tuple(sorted(set(path.glob("*.deb")) - set(path.glob("*-dbg_*"))))):
        return _Source(_unpack("packages", *(f"/host{deb}" for deb in debs)), debs, (path,))
    if path.is_file() and (release := _release_of(path)):
        return _installed(path, release)
    raise ValueError(
        f"{name!r} is not a kernel. Give {', '.join(DEBIAN_KERNELS)}, or the path of a built "
        "source tree, of a vmlinuz, or of a folder with its image and headers packages"
    )


def _release_of(image: Path) -> str | None:
    """Reads the release from the setup header, as Documentation/arch/x86/boot.rst lays it out."""
    with image.open("rb") as file:
        start = file.read(0x10400)
    if start[0x202:0x206] != b"HdrS":
        return None
    version = start[0x200 + int.from_bytes(start[0x20E:0x210], "little") :]
    release = re.match(rb"\d[\w.+~-]*", version)
    return release[0].decode() if release else None


def _installed(image: Path, release: str) -> _Source:
    """Finds an image's modules under a folder above it, such as / or an unpacked package."""
    for root in image.parents:
        for modules in (root / "usr/lib/modules" / release, root / "lib/modules" / release):
            if modules.is_dir():
                headers = (modules / "build").resolve()
                copied = any(headers.is_relative_to(top / "usr/src") for top in (root, Path("/")))
                script = _unpack("installed", *(f"/host{p}" for p in (image, modules, root)))
                return _Source(script, (image,), (root,), None if copied else headers)
    raise ValueError(
        f"{image} is Linux {release}, and no folder above it holds lib/modules/{release}. Install "
        "its modules and headers, or give its built source tree or a folder with its packages"
    )


def _unpack(*arguments: object) -> str:
    return shlex.join(["sh", "/scripts/unpack-kernel.sh", *map(str, arguments)])


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def kernel(name: str, tree: Path, say: Say) -> Kernel:
    source = _source(name)
    # A kernel's build folder refers to itself, and to its sources, by absolute path.
    trees = [source.build_tree, source.build_tree / "source"] if source.build_tree else []
    in_place = {str(path.resolve()): path.resolve() for path in trees if path.exists()}

    def make(entry: Path) -> None:
        say(f"Preparing the kernel '{name}'")
        (entry / "root").mkdir()
        readable = {"/scripts": SCRIPTS} | {f"/host{path}": path for path in source.folders}
        writable = {"/out": entry, "/kernel": entry / "root"}
        Sandbox("vm", tree, readable | in_place, writable).step(
            f"Preparing the kernel '{name}'", f"{source.script}\nsh /scripts/pack-kernel.sh"
        )

    files = [*source.files, *sorted(SCRIPTS.glob("*-kernel.sh"))]
    folder = cached("vm/kernel", (tree.name, source.script, [*map(_digest, files)]), make, say)
    release = (folder / "release").read_text().strip()
    sandbox = Sandbox("vm", tree, {"/kernel": folder / "root"} | in_place)
    return Kernel(folder, Builder(sandbox, release, toolchain=tree.name, kernel=folder.name))

# SPDX-License-Identifier: MIT
"""The guest's firmware: OVMF with our SMM drivers, or as Debian ships it."""

from pathlib import Path

from smiscope.targets.vm.sandbox import Sandbox
from smiscope_core.assets import asset, read_sources
from smiscope_core.cache import cached
from smiscope_core.model import Say

_DEBIAN_IMAGES = {"stock": "OVMF_CODE_4M.secboot.fd", "nosmm": "OVMF_CODE_4M.fd"}
_OURS = {
    "handler": ("build-ovmf.sh", "the delay handler"),
    "rimm": ("build-rimm.sh", "the Inspector; this happens once and takes some minutes"),
}


def firmware(kind: str, tree: Path, say: Say) -> tuple[Path, Path]:
    """The flash images: code, and variables."""
    if kind in _DEBIAN_IMAGES:
        folder = tree / "usr/share/OVMF"
        return folder / _DEBIAN_IMAGES[kind], folder / "OVMF_VARS_4M.fd"

    script, what = _OURS[kind]

    def make(entry: Path) -> None:
        say(f"Building the firmware with {what}")
        sandbox = Sandbox("vm", tree, {"/firmware": asset("firmware")}, {"/out": entry})
        sandbox.step("Building the firmware", f"bash /firmware/{script} /out")

    sources = read_sources("firmware", "**/*")
    inputs = {n: text for n, text in sources.items() if kind == "rimm" or "rimm" not in n.lower()}
    entry = cached("vm/firmware", (tree.name, script, inputs), make, say)
    return entry / "OVMF_CODE.fd", entry / "OVMF_VARS.fd"

# SPDX-License-Identifier: MIT
"""QEMU's command line. Paths are the sandbox's: /vm is this boot's folder, /images the cache."""

from dataclasses import dataclass
from pathlib import Path

from smiscope.targets.vm.options import VmOptions
from smiscope_core.model.records import VM_PRODUCT

# A panic or an oops ends QEMU, and the console keeps the reason.
_CMDLINE = "console=ttyS0 loglevel=5 panic=-1 oops=panic net.ifnames=0"

_CLOCKS = {
    # One instruction is 4 ns and an idle guest skips to its next timer: no host noise enters.
    "exact": ["-accel", "tcg", "-icount", "shift=2,sleep=off", "-rtc", "clock=vm"],
    "real": ["-accel", "tcg,thread=multi"],
}

DISKS = {"/images/root.img": "/state/root.qcow2", "/images/kernel/disk.img": "/state/kernel.qcow2"}
"""Each disk, and where a saved guest keeps its changes to it."""
MEMORY = "/state/memory"
AUDIO_DEVICE = {"driver": "usb-audio", "audiodev": "silence"}
"""Plugged in after the boot: QEMU cannot save a guest that has it."""


@dataclass(frozen=True)
class State:
    """A booted guest's files, which the sandbox has at /state."""

    folder: Path
    saved: bool
    """False while they are being made."""


@dataclass(frozen=True)
class LinkEnd:
    """One of the two ends of the private link; the first listens."""

    number: int

    @property
    def address(self) -> str:
        return f"192.168.76.{self.number}"


def initrd_path(state: State | None) -> str:
    """A saved guest keeps the one that it booted from."""
    return "/state/initrd" if state else "/vm/initrd"


def qemu_argv(options: VmOptions, link: LinkEnd | None, state: State | None) -> list[str]:
    smm = "off" if options.firmware == "nosmm" else "on"
    arguments = [
        ("-machine", f"q35,smm={smm},sata=off"),
        ("-cpu", options.cpu),
        ("-smp", str(options.cpus)),
        ("-m", str(options.memory)),
        ("-smbios", f"type=1,product={VM_PRODUCT},version={options.clock}"),
        ("-global", f"driver=cfi.pflash01,property=secure,value={smm}"),
        ("-drive", "if=pflash,format=raw,unit=0,readonly=on,file=/images/code.fd"),
        ("-drive", "if=pflash,format=raw,unit=1,snapshot=on,file=/images/vars.fd"),
        *(("-drive", f"if=virtio,{disk}") for disk in _disks(state)),
        ("-kernel", "/images/kernel/vmlinuz"),
        ("-initrd", initrd_path(state)),
        ("-append", f"{_CMDLINE} {options.cmdline}".strip()),
        ("-display", "none"),
        ("-serial", "file:/vm/console"),
        ("-qmp", "unix:/vm/qmp,server=on,wait=off"),
        # Port 0 is any free one. One that we chose could be taken before QEMU binds it.
        ("-netdev", "user,id=ssh,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:0-:22"),
        ("-device", "virtio-net-pci,netdev=ssh,romfile="),
        ("-device", "virtio-rng-pci"),
        ("-audiodev", "none,id=silence"),
        ("-device", "qemu-xhci"),
    ]
    if state and state.saved:
        arguments += [("-incoming", f"exec:zstdcat {MEMORY}.zst")]
    if link:
        role = "server=on" if link.number == 1 else "server=off,reconnect-ms=500"
        arguments += [
            ("-netdev", f"stream,id=link,{role},addr.type=unix,addr.path=/shared/link"),
            ("-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:76:00:0{link.number}"),
        ]
    words = [word for pair in arguments for word in pair]
    return ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *_CLOCKS[options.clock], *words]


def _disks(state: State | None) -> list[str]:
    if state is None:
        return [f"format=raw,snapshot=on,file={disk}" for disk in DISKS]
    discard_writes = "on" if state.saved else "off"
    return [f"format=qcow2,snapshot={discard_writes},file={changes}" for changes in DISKS.values()]

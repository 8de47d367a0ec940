# SPDX-License-Identifier: MIT
"""Builds QEMU's command line. In its sandbox, /vm is this boot's folder and /images the cache."""

from dataclasses import dataclass
from pathlib import Path

from smiscope.targets.vm.options import VmOptions
from smiscope_core.model.records import VM_PRODUCT

# A panic or an oops ends QEMU, and the console keeps the reason.
_CMDLINE = "loglevel=5 panic=-1 oops=panic net.ifnames=0"

_CLOCKS = {
    # One instruction is 4 ns and an idle guest skips to its next timer: no host noise enters.
    "exact": ["-accel", "tcg", "-icount", "shift=2,sleep=off", "-rtc", "clock=vm"],
    "real": ["-accel", "tcg,thread=multi"],
}

_LINUX_DISKS = ["/images/root.img", "/images/kernel/disk.img"]
HOST_MEMORY = 768
"""A host has this many MiB in addition to its guest's."""
_XEN_MEMORY = 192
OWN_SSH = "10.0.2.15:22"
GUEST_SSH = {"kvm": "10.0.2.15:2222", "xen": "10.0.2.16:22"}
"""These are the addresses of the machine's sshd, and of that of a guest inside it."""
MEMORY = "/state/memory"
AUDIO_DEVICE = {"driver": "usb-audio", "audiodev": "silence"}
"""This is plugged in after the boot, because QEMU cannot save a guest that has it."""


@dataclass(frozen=True)
class State:
    """These are a booted guest's files, which the sandbox has at /state."""

    folder: Path
    saved: bool
    """This is false while they are being made."""


@dataclass(frozen=True)
class LinkEnd:
    """This is one of the two ends of the private link. The first end listens."""

    number: int

    @property
    def address(self) -> str:
        return f"192.168.76.{self.number}"


def boot_folder(state: State | None) -> str:
    """Returns the folder of the initrd and any boot loader. A saved guest keeps its own."""
    return "/state/boot" if state else "/vm/boot"


def cmdline(options: VmOptions, *, measured: bool) -> str:
    """Returns the kernel's command line. Only the measured machine gets the user's part."""
    console = "hvc0" if options.under_xen else "ttyS0"
    return f"console={console} {_CMDLINE} {options.cmdline if measured else ''}".strip()


def disks(options: VmOptions) -> dict[str, str]:
    """Maps each file in which a saved guest keeps its changes to the disk that they belong to."""
    images = _LINUX_DISKS * (2 if options.nested else 1)
    if options.guest == "xen":
        images.append("/images/xen/disk.img")
    return {f"/state/disk{number}.qcow2": image for number, image in enumerate(images)}


def qemu_argv(options: VmOptions, link: LinkEnd | None, state: State | None) -> list[str]:
    smm = "off" if options.firmware == "nosmm" else "on"
    program, cpu = "qemu-system-x86_64", options.cpu
    memory = options.memory + (_XEN_MEMORY if options.under_xen else 0)
    if options.nested:
        program, memory = f"/images/qemu/{program}", memory + HOST_MEMORY
        # QEMU emulates AMD's virtualisation, and not Intel's.
        cpu += ",+svm,+npt,vendor=AuthenticAMD"
    # Port 0 is any free one. One that we chose could be taken before QEMU binds it.
    servers = filter(None, (OWN_SSH, GUEST_SSH.get(options.guest)))
    forwards = ",".join(f"hostfwd=tcp:127.0.0.1:0-{server}" for server in servers)
    arguments = [
        ("-machine", f"q35,smm={smm},sata=off"),
        ("-cpu", cpu),
        ("-smp", str(options.cpus)),
        ("-m", str(memory)),
        ("-smbios", f"type=1,product={VM_PRODUCT},version={options.clock}"),
        ("-global", f"driver=cfi.pflash01,property=secure,value={smm}"),
        ("-drive", "if=pflash,format=raw,unit=0,readonly=on,file=/images/code.fd"),
        ("-drive", "if=pflash,format=raw,unit=1,snapshot=on,file=/images/vars.fd"),
        *(("-drive", f"if=virtio,{disk}") for disk in _drives(options, state)),
        *_boot(options, boot_folder(state)),
        ("-display", "none"),
        ("-serial", "file:/vm/console"),
        ("-qmp", "unix:/vm/qmp,server=on,wait=off"),
        ("-netdev", f"user,id=ssh,restrict=on,ipv6=off,{forwards}"),
        ("-device", "virtio-net-pci,netdev=ssh,romfile="),
        ("-device", "virtio-rng-pci"),
        ("-audiodev", "none,id=silence"),
        ("-device", "qemu-xhci"),
    ]
    if options.cstates == "on":
        arguments += [("-acpitable", f"file={boot_folder(state)}/cstates.aml")]
    if state and state.saved:
        arguments += [("-incoming", f"exec:zstdcat {MEMORY}.zst")]
    if link:
        role = "server=on" if link.number == 1 else "server=off,reconnect-ms=500"
        arguments += [
            ("-netdev", f"stream,id=link,{role},addr.type=unix,addr.path=/shared/link"),
            ("-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:76:00:0{link.number}"),
        ]
    args = [arg for pair in arguments for arg in pair]
    return [program, "-nodefaults", "-no-reboot", *_CLOCKS[options.clock], *args]


def _drives(options: VmOptions, state: State | None) -> list[str]:
    if state is None:
        return [f"format=raw,snapshot=on,file={disk}" for disk in disks(options).values()]
    discard_writes = "on" if state.saved else "off"
    return [f"format=qcow2,snapshot={discard_writes},file={changes}" for changes in disks(options)]


def _boot(options: VmOptions, folder: str) -> list[tuple[str, str]]:
    if options.under_xen or options.secure_boot == "on":
        return [("-drive", f"if=virtio,format=raw,readonly=on,file=fat:{folder}")]
    return [
        ("-kernel", "/images/kernel/vmlinuz"),
        ("-initrd", f"{folder}/initrd"),
        ("-append", cmdline(options, measured=not options.nested)),
    ]

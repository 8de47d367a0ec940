# SPDX-License-Identifier: MIT
"""QEMU's command line. Paths are the sandbox's: /vm is this boot's folder, /parts the cache."""

from dataclasses import dataclass

from smiscope.model.records import VM_PRODUCT
from smiscope.targets.vm.options import VmOptions

# A panic or an oops ends QEMU, and the console keeps the reason.
_CMDLINE = "console=ttyS0 loglevel=5 panic=-1 oops=panic net.ifnames=0"

_CLOCKS = {
    # One instruction is 4 ns and an idle guest skips to its next timer: no host noise enters.
    "exact": ["-accel", "tcg", "-icount", "shift=2,sleep=off", "-rtc", "clock=vm"],
    "real": ["-accel", "tcg,thread=multi"],
}


@dataclass(frozen=True)
class LinkEnd:
    """One of the two ends of the private link; the first listens."""

    number: int

    @property
    def address(self) -> str:
        return f"192.168.76.{self.number}"


def qemu_argv(options: VmOptions, ssh_port: int, link: LinkEnd | None) -> list[str]:
    smm = "off" if options.firmware == "nosmm" else "on"
    arguments = [
        ("-machine", f"q35,smm={smm},sata=off"),
        ("-cpu", options.cpu),
        ("-smp", str(options.cpus)),
        ("-m", str(options.memory)),
        ("-smbios", f"type=1,product={VM_PRODUCT},version={options.clock}"),
        ("-global", f"driver=cfi.pflash01,property=secure,value={smm}"),
        ("-drive", "if=pflash,format=raw,unit=0,readonly=on,file=/parts/code.fd"),
        ("-drive", "if=pflash,format=raw,unit=1,snapshot=on,file=/parts/vars.fd"),
        ("-drive", "if=virtio,format=raw,snapshot=on,file=/parts/root.img"),
        ("-drive", "if=virtio,format=raw,snapshot=on,file=/parts/kernel/disk.img"),
        ("-kernel", "/parts/kernel/vmlinuz"),
        ("-initrd", "/vm/initrd"),
        ("-append", f"{_CMDLINE} {options.cmdline}".strip()),
        ("-display", "none"),
        ("-serial", "file:/vm/console"),
        ("-monitor", "unix:/vm/monitor,server=on,wait=off"),
        ("-netdev", f"user,id=ssh,restrict=on,ipv6=off,hostfwd=tcp:127.0.0.1:{ssh_port}-:22"),
        ("-device", "virtio-net-pci,netdev=ssh,romfile="),
        ("-device", "virtio-rng-pci"),
        ("-audiodev", "none,id=silence"),
        ("-device", "qemu-xhci"),
        ("-device", "usb-audio,audiodev=silence"),
    ]
    if link:
        role = "server=on" if link.number == 1 else "server=off,reconnect-ms=500"
        arguments += [
            ("-netdev", f"stream,id=link,{role},addr.type=unix,addr.path=/shared/link"),
            ("-device", f"virtio-net-pci,netdev=link,romfile=,mac=52:54:00:76:00:0{link.number}"),
        ]
    words = [word for pair in arguments for word in pair]
    return ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *_CLOCKS[options.clock], *words]

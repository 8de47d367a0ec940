# SPDX-License-Identifier: MIT
"""The files that differ from boot to boot: keys, names and addresses."""

import shutil
import subprocess
from pathlib import Path

from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.qemu import GUEST_SSH, HOST_MEMORY, LinkEnd, cmdline
from smiscope.targets.vm.sandbox import SCRIPTS
from smiscope_core.model.records import VM_PRODUCT

HOST_KEY_ALIAS = "smiscope-vm"
_SCRIPTS = {
    "init": SCRIPTS / "init.sh",
    "overlay/start.sh": SCRIPTS / "start.sh",
    "overlay/etc/ssh/guest_config": SCRIPTS / "sshd_config",
}
_PACK = """pack() (
    cd "$1"; chmod 755 overlay overlay/etc overlay/etc/ssh
    cat /images/kernel/initrd; find . | cpio --quiet -o -H newc
)
if [ -d /vm/guest ]; then
    pack /vm/guest > /vm/initramfs/overlay/guest/initrd
    cp /images/kernel/vmlinuz /vm/initramfs/overlay/guest
fi
mkdir "$boot"
pack /vm/initramfs > "$boot/initrd"
if [ -e /vm/xen.cfg ]; then
    cd "$boot"; mkdir -p EFI/BOOT; mv initrd EFI/BOOT; cd EFI/BOOT
    cp /images/kernel/vmlinuz .; cp /images/xen/xen.efi BOOTX64.EFI; cp /vm/xen.cfg BOOTX64.cfg
fi
"""
_XEN_CONFIG = """[global]
default=dom0
[dom0]
options=console=com1 com1=115200,8n1 loglvl=warning dom0_mem={memory}M,max:{memory}M
kernel=vmlinuz {cmdline}
ramdisk=initrd
"""


def scripts_for(options: VmOptions) -> list[Path]:
    return [*_SCRIPTS.values(), *[SCRIPTS / f"{options.guest}-guest.sh"] * options.nested]


def make_keys(folder: Path) -> None:
    """A login key, a host key and known_hosts, shared by the guests of one group."""
    for name in ("login", "host"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]
        subprocess.run([*keygen, folder / name], check=True)
    (folder / "known_hosts").write_text(f"{HOST_KEY_ALIAS} {(folder / 'host.pub').read_text()}")


def write_boot_files(folder: Path, keys: Path, options: VmOptions, link: LinkEnd | None) -> str:
    """Fills /vm, which is `folder`. Returns shell that packs it all into the folder `$boot`."""
    _write_initramfs(folder / "initramfs", keys, link)
    if options.under_xen:
        memory = HOST_MEMORY if options.nested else options.memory
        words = cmdline(options, measured=not options.nested)
        (folder / "xen.cfg").write_text(_XEN_CONFIG.format(memory=memory, cmdline=words))
    if options.nested:
        _write_initramfs(folder / "guest", keys, None, "guest")
        (folder / "initramfs/overlay/guest").mkdir()
        texts = {
            "initramfs/overlay/guest/start.sh": scripts_for(options)[-1].read_text(),
            "initramfs/overlay/guest/size": f"{options.cpus} {options.memory}",
            "initramfs/overlay/guest/cmdline": cmdline(options, measured=True),
            "guest/overlay/etc/ssh-address": GUEST_SSH[options.guest].partition(":")[0],
            # Its DMI tables are its hypervisor's.
            "guest/overlay/etc/smiscope-product": f"{VM_PRODUCT} {options.clock}",
        }
        for name, text in texts.items():
            (folder / name).write_text(text + "\n")
    return _PACK


def _write_initramfs(folder: Path, keys: Path, link: LinkEnd | None, host: str = "vm") -> None:
    """Fills the part of the initramfs that init.sh copies onto the guest's root."""
    copies = _SCRIPTS | {
        "overlay/etc/ssh/guest_key": keys / "host",
        "overlay/etc/ssh/authorized_keys": keys / "login.pub",
        "overlay/etc/ssh/ssh_known_hosts": keys / "known_hosts",
        "overlay/root/.ssh/id_ed25519": keys / "login",
    }
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    (folder / "init").chmod(0o755)

    hostname = f"vm{link.number}" if link else host
    texts = {"hostname": hostname, "ssh/ssh_config": f"HostKeyAlias {HOST_KEY_ALIAS}"}
    if link:
        texts["link-address"] = link.address
        others = [f"{LinkEnd(number).address} vm{number}" for number in (1, 2)]
    else:
        others = [f"127.0.1.1 {host}"]
    texts["hosts"] = "\n".join(["127.0.0.1 localhost", *others])
    for name, text in texts.items():
        (folder / "overlay/etc" / name).write_text(text + "\n")

# SPDX-License-Identifier: MIT
"""The files that differ from boot to boot: keys, names and addresses."""

import shutil
import subprocess
from pathlib import Path

from smiscope.targets.vm.qemu import LinkEnd
from smiscope.targets.vm.sandbox import SCRIPTS

HOST_KEY_ALIAS = "smiscope-vm"
GUEST_SCRIPTS = {
    "init": SCRIPTS / "init.sh",
    "overlay/start.sh": SCRIPTS / "start.sh",
    "overlay/etc/ssh/guest_config": SCRIPTS / "sshd_config",
}


def make_keys(folder: Path) -> None:
    """A login key, a host key and known_hosts, shared by the guests of one group."""
    for name in ("login", "host"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]
        subprocess.run([*keygen, folder / name], check=True)
    (folder / "known_hosts").write_text(f"{HOST_KEY_ALIAS} {(folder / 'host.pub').read_text()}")


def write_initramfs(folder: Path, keys: Path, link: LinkEnd | None) -> None:
    """Fills the part of the initramfs that init.sh copies onto the guest's root."""
    copies = GUEST_SCRIPTS | {
        "overlay/etc/ssh/guest_key": keys / "host",
        "overlay/etc/ssh/authorized_keys": keys / "login.pub",
        "overlay/etc/ssh/ssh_known_hosts": keys / "known_hosts",
        "overlay/root/.ssh/id_ed25519": keys / "login",
    }
    for name, source in copies.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, folder / name)
    (folder / "init").chmod(0o755)

    hostname = f"vm{link.number}" if link else "vm"
    texts = {"hostname": hostname, "ssh/ssh_config": f"HostKeyAlias {HOST_KEY_ALIAS}"}
    if link:
        texts["link-address"] = link.address
        others = [f"{LinkEnd(number).address} vm{number}" for number in (1, 2)]
    else:
        others = ["127.0.1.1 vm"]
    texts["hosts"] = "\n".join(["127.0.0.1 localhost", *others])
    for name, text in texts.items():
        (folder / "overlay/etc" / name).write_text(text + "\n")

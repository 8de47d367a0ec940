# SPDX-License-Identifier: MIT
"""Boots one guest, or two on a private link, and ends them afterwards."""

import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from smiscope.model import SECOND, Say, SmiscopeError
from smiscope.targets.builder import Builder
from smiscope.targets.machine import Machine, console_end
from smiscope.targets.shell import ending, raise_if_interrupted
from smiscope.targets.ssh import SshShell, open_ssh
from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.overlay import HOST_KEY_ALIAS, make_keys, write_initramfs
from smiscope.targets.vm.parts import Parts, build_parts
from smiscope.targets.vm.qemu import LinkEnd, qemu_argv
from smiscope.targets.vm.sandbox import USER_NAMESPACE_FIX, Sandbox

BOOT_WITHIN_S = 300
_ESCAPES = re.compile(r"\x1b\[[0-9;=?]*[A-Za-z]")


@dataclass(frozen=True)
class _Emulator:
    name: str
    parts: Parts
    folder: Path
    address: str
    process: subprocess.Popen[bytes]

    def console(self) -> str:
        """The serial console, then whatever QEMU itself said."""
        paths = (self.folder / "console", self.folder / "qemu.log")
        text = "\n".join(path.read_text(errors="replace") for path in paths if path.exists())
        return _ESCAPES.sub("", text)


@dataclass(frozen=True)
class Guest(Machine):
    shell: SshShell
    emulator: _Emulator

    @cached_property
    def builder(self) -> Builder:
        return self.emulator.parts.kernel.builder

    @property
    def ssh_config(self) -> Path:
        """An OpenSSH configuration under which every host name is this guest."""
        return self.emulator.folder / "ssh_config"

    def console(self) -> str:
        return self.emulator.console()

    def monitor(self, command: str) -> str:
        """Gives a command to QEMU's monitor, such as `nmi` or `stop`, and returns its answer."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(60)
            monitor.connect(str(self.emulator.folder / "monitor"))
            monitor.sendall(f"{command}\n".encode())
            answer = b""
            while answer.count(b"(qemu) ") < 2 and (more := monitor.recv(65536)):
                answer += more
        return _ESCAPES.sub("", answer.decode(errors="replace"))


@contextmanager
def boot(guests: Mapping[str, VmOptions], say: Say) -> Iterator[list[Guest]]:
    """The guests, by name. They die with the calling thread, and at their time limit."""
    parts = {name: build_parts(options, say) for name, options in guests.items()}
    with ExitStack() as stack:
        # Not $TMPDIR: a socket's path is limited to 108 bytes.
        shared = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="smiscope-vm-", dir="/tmp"))
        )
        make_keys(shared)
        say(f"Booting {' and '.join(guests)}")
        emulators = []
        for number, (name, options) in enumerate(guests.items(), start=1):
            link = LinkEnd(number) if len(guests) > 1 else None
            emulators.append(_start(name, options, parts[name], shared / str(number), link))
            stack.enter_context(ending(emulators[-1].process))
        booted = []
        for emulator in emulators:
            _wait_until_ready(emulator)
            shell = _log_in(stack, emulator)
            booted.append(Guest(emulator.name, shell, emulator.address, emulator))
        if len(booted) > 1:
            for guest in booted:
                _set_wall_clock(guest)
        yield booted


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def _start(
    name: str, options: VmOptions, parts: Parts, folder: Path, link: LinkEnd | None
) -> _Emulator:
    shared, port = folder.parent, _free_port()
    write_initramfs(folder / "initramfs", shared, parts.driver, link)
    (folder / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser root\nHostKeyAlias {HOST_KEY_ALIAS}\n"
        f"IdentityFile {shared}/login\nIdentitiesOnly yes\n"
        f"UserKnownHostsFile {shared}/known_hosts\n"
    )
    readable = {
        "/parts/code.fd": parts.firmware[0],
        "/parts/vars.fd": parts.firmware[1],
        "/parts/root.img": parts.root_disk,
        "/parts/kernel": parts.kernel.folder,
    }
    sandbox = Sandbox(name, parts.tree, readable, {"/vm": folder, "/shared": shared})
    limit = ["timeout", "--verbose", "--kill-after=5", str(options.limit // SECOND)]
    script = (
        "set -e; cd /vm/initramfs; chmod 755 overlay overlay/etc overlay/etc/ssh\n"
        "{ cat /parts/kernel/initrd; find . | cpio --quiet -o -H newc; } > /vm/initrd\n"
        f"exec {shlex.join([*limit, *qemu_argv(options, port, link)])}"
    )
    with (folder / "qemu.log").open("wb") as log:
        process = sandbox.spawn(script, subprocess.DEVNULL, log, log)
    return _Emulator(name, parts, folder, link.address if link else "127.0.0.1", process)


def _wait_until_ready(emulator: _Emulator) -> None:
    deadline = time.monotonic() + BOOT_WITHIN_S
    while "smiscope: ready" not in emulator.console():
        raise_if_interrupted()
        if emulator.process.poll() is not None or time.monotonic() > deadline:
            console = emulator.console()
            fix = USER_NAMESPACE_FIX if "bwrap:" in console else ""
            raise SmiscopeError(
                f"{emulator.name} did not boot. Its console ends:\n{console_end(console)}\n{fix}"
            )
        time.sleep(0.2)


def _log_in(stack: ExitStack, emulator: _Emulator, tries: int = 3) -> SshShell:
    """An idle guest's exact clock can race through a TCP timeout, which resets the first try."""
    config = ["-F", str(emulator.folder / "ssh_config")]
    for _ in range(tries - 1):
        with suppress(SmiscopeError):
            return stack.enter_context(open_ssh(emulator.name, "vm", config))
        time.sleep(1)
    return stack.enter_context(open_ssh(emulator.name, "vm", config))


def _set_wall_clock(guest: Guest) -> None:
    """The RTC gives only whole seconds, too coarse for SMIs that are to fall in step."""
    with guest.shell.spawn("date > /dev/null; echo; read -r now; exec date -s @$now") as setter:
        assert setter.stdout
        setter.stdout.readline()
        setter.communicate(f"{time.time():.6f}\n".encode())

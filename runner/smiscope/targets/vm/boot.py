# SPDX-License-Identifier: MIT
"""Starts one guest, or two on a private link, logs in, and ends them afterwards."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from smiscope.targets.builder import Builder
from smiscope.targets.files import send_archive
from smiscope.targets.machine import HOST_SUFFIX, Machine
from smiscope.targets.scratch import scratch_folder
from smiscope.targets.ssh import SshShell, open_ssh
from smiscope.targets.vm.emulator import Emulator, emulate, wait_until_booted
from smiscope.targets.vm.images import build_images
from smiscope.targets.vm.link import model_link
from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.overlay import HOST_KEY_ALIAS, make_keys
from smiscope.targets.vm.qemu import AUDIO_DEVICE, GUEST_SSH, OWN_SSH, LinkEnd
from smiscope.targets.vm.snapshot import lend_keys, resume, saved_guest
from smiscope_core.model import Say, SmiscopeError


@dataclass(frozen=True)
class Guest(Machine):
    shell: SshShell
    emulator: Emulator
    ssh_port: int
    """On loopback."""
    ssh_config: Path
    """An OpenSSH configuration under which every host name is this guest."""

    @cached_property
    def builder(self) -> Builder:
        return self.emulator.images.kernel.builder

    def console(self) -> str:
        return self.emulator.console()

    def monitor(self, command: str) -> str:
        return self.emulator.monitor(command)


@contextmanager
def boot(guests: Mapping[str, VmOptions], say: Say) -> Iterator[list[Guest]]:
    """The guests, by name. They die with the calling thread, and at their time limit."""
    with ExitStack() as stack:
        booted = []
        for emulator, address in _start(stack, guests, say):
            emulator.qmp("device_add", AUDIO_DEVICE)
            if server := GUEST_SSH.get(guests[emulator.name].guest):
                host = _log_in(stack, emulator, emulator.name + HOST_SUFFIX, OWN_SSH, address)
                _set_wall_clock(host)
                guest = replace(_log_in(stack, emulator, emulator.name, server, address), host=host)
            else:
                guest = _log_in(stack, emulator, emulator.name, OWN_SSH, address)
            if len(guests) > 1 and guests[guest.name].link == "modelled":
                model_link(guest.shell, say)
            booted.append(guest)
        for guest in booted:
            _set_wall_clock(guest)
        yield booted


def _start(
    stack: ExitStack, guests: Mapping[str, VmOptions], say: Say
) -> list[tuple[Emulator, str]]:
    """Each running guest and its address. A lone one is resumed if its kind can be saved."""
    images = {name: build_images(options, say) for name, options in guests.items()}
    shared = stack.enter_context(scratch_folder())
    (name, options), *others = guests.items()
    if not others and (state := saved_guest(name, options, images[name], say)):
        say(f"Starting {name}")
        lend_keys(state, shared)
        emulator = stack.enter_context(emulate(name, options, images[name], shared, state=state))
        resume(emulator)
        return [(emulator, "127.0.0.1")]

    make_keys(shared)
    say(f"Booting {' and '.join(guests)}")
    started = []
    for number, (name, options) in enumerate(guests.items(), start=1):
        link = LinkEnd(number) if others else None
        emulator = stack.enter_context(emulate(name, options, images[name], shared, link))
        started.append((emulator, link.address if link else "127.0.0.1"))
    wait_until_booted([emulator for emulator, _ in started])
    return started


def _log_in(stack: ExitStack, emulator: Emulator, name: str, server: str, address: str) -> Guest:
    port = emulator.port_to(server)
    config = _write_ssh_config(emulator, port)
    shell = _open(stack, name, ["-F", str(config)])
    send_archive(shell, emulator.images.driver.read_bytes(), "/opt/smiscope")
    shell.run("sync")  # or the write-back would disturb what comes first
    return Guest(name, shell, address, emulator, port, config)


def _open(stack: ExitStack, name: str, options: list[str], tries: int = 3) -> SshShell:
    """An idle guest's exact clock can race through a TCP timeout, which resets the first try."""
    for _ in range(tries - 1):
        with suppress(SmiscopeError):
            return stack.enter_context(open_ssh(name, "vm", options))
        time.sleep(1)
    return stack.enter_context(open_ssh(name, "vm", options))


def _write_ssh_config(emulator: Emulator, port: int) -> Path:
    path, keys = emulator.folder / f"ssh_config{port}", emulator.folder.parent
    path.write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser root\n"
        f"HostKeyAlias {HOST_KEY_ALIAS}\nUserKnownHostsFile {keys}/known_hosts\n"
        f"IdentityFile {keys}/login\nIdentitiesOnly yes\n"
    )
    return path


def _set_wall_clock(guest: Guest) -> None:
    """The RTC is too coarse for SMIs that are to fall in step, and stale in a resumed guest."""
    with guest.shell.spawn("date > /dev/null; echo; read -r now; exec date -s @$now") as setter:
        assert setter.stdout
        setter.stdout.readline()
        setter.communicate(f"{time.time():.6f}\n".encode())

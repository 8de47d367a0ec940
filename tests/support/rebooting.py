# SPDX-License-Identifier: MIT
"""Reboots a guest with its disk and UEFI variables kept, and works MokManager's menus."""

import time
from contextlib import contextmanager
from dataclasses import replace

from smiscope.targets.ssh import open_ssh
from support.cli import wait_for

_KEY_PRESS_S = 0.15
"""QEMU holds each key down for 100 ms."""


class Console:
    """Follows the serial console from now on."""

    def __init__(self, guest):
        self._guest = guest
        self._seen = len(self._text())

    def _text(self):
        return (self._guest.emulator.folder / "console").read_bytes()

    def expect(self, text):
        def shown():
            assert self._guest.emulator.process.poll() is None, self._guest.console()[-3000:]
            return text.encode() in self._text()[self._seen :]

        wait_for(shown, within_s=300)
        self._seen = self._text().index(text.encode(), self._seen) + len(text)

    def press(self, *keys):
        for key in keys:
            self._guest.emulator.qmp("send-key", {"keys": [{"type": "qcode", "data": key}]})
            time.sleep(_KEY_PRESS_S)


def enrol_keys(console, count, password):
    """Chooses *Enroll MOK* and gives the password, of lower-case letters, for so many keys."""
    for prompt, keys in [
        ("Press any key to perform MOK management", ["spc"]),
        ("Enroll MOK", ["down", "ret"]),
        ("View key 0", ["down"] * count + ["ret"]),
        ("Enroll the key(s)?", ["down", "ret"]),
        ("Password", [*password, "ret"]),
        ("Reboot", ["ret"]),
    ]:
        console.expect(prompt)
        console.press(*keys)


@contextmanager
def rebooted(guest, at_console=lambda console: None):
    """Yields the guest with a new login. QEMU would otherwise end at a reset."""
    guest.shell.run("sync; echo u > /proc/sysrq-trigger; sync")
    console = Console(guest)
    guest.emulator.qmp("set-action", {"reboot": "reset"})
    guest.emulator.qmp("system_reset")
    at_console(console)
    console.expect("smiscope: ready")
    with open_ssh(guest.name, "vm", ["-F", str(guest.ssh_config)]) as shell:
        yield replace(guest, shell=shell)

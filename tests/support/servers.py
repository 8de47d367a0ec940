# SPDX-License-Identifier: MIT
"""Guests that stand in for somebody's servers, behind links that can be cut."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager, suppress

LEFTOVERS = "ls -d /proc/smidriver /var/lib/smiscope* /var/tmp/smiscope* /run/smiscope.pass*"
SUDOERS = "/etc/sudoers.d/guest"


class Relay:
    """A link on loopback."""

    def __init__(self, port):
        self.server_port, self.up = port, True
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.clients, self.servers, self.dead = [], [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while client := self.listener.accept()[0]:
                if not self.up:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self.server_port))
                self.clients.append(client)
                self.servers.append(server)
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and source not in self.dead:
                sink.sendall(data)
        if source not in self.dead:
            _hang_up(sink)

    def cut(self, *, tell_client=True, tell_server=False, stays_down=True):
        """Ends the present connections. An end that is not told just hears no more."""
        self.up = not stays_down
        self.dead.update(self.clients, self.servers)
        for end in self.clients * tell_client + self.servers * tell_server:
            _hang_up(end)

    def close(self):
        for end in (self.listener, *self.clients, *self.servers):
            _hang_up(end)
            end.close()


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def keep_busy(guest):
    """Keeps an exact clock from racing through timeouts, until `calm_down`."""
    spin = "sh -c 'echo $$ > /run/spinner; while :; do :; done'"
    guest.shell.run(f"setsid chrt --idle 0 {spin} < /dev/null > /dev/null 2>&1 &")


def calm_down(guest):
    guest.shell.run("kill $(cat /run/spinner)")


def add_user(guest, *, sudo=True):
    guest.shell.run(
        f"id guest || useradd -m -p '*' guest; chmod 644 /etc/ssh/authorized_keys; rm -f {SUDOERS}"
        + f"; echo 'guest ALL=NOPASSWD: ALL' > {SUDOERS}; chmod 440 {SUDOERS}" * sudo
    )


def leftovers(guest):
    return guest.shell.run(LEFTOVERS, check=False).text


def wait_until_tidy(guest):
    guest.shell.run("while [ -e /var/lib/smiscope-work ]; do sleep 0.2; done", timeout_s=120)
    assert leftovers(guest) == ""


@contextmanager
def as_servers(guests, folder, monkeypatch):
    """`ssh://node1` and so on are the guests, as a user with sudo; `ssh://dead` answers nothing.

    Gives their links.
    """
    relays = [Relay(guest.ssh_port) for guest in guests]
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        config = f"User guest\nHost dead\nHostName 127.0.0.1\nPort {dead.getsockname()[1]}\n"
        for number, (guest, relay) in enumerate(zip(guests, relays, strict=True), start=1):
            add_user(guest)
            config += f"Host node{number}\nPort {relay.port}\n{guest.ssh_config.read_text()}"
        (folder / "config").write_text(config)
        # OpenSSH takes the home folder from the password file, so $HOME cannot redirect it.
        (folder / "ssh").write_text(
            f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n'
        )
        (folder / "ssh").chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        try:
            yield relays
        finally:
            for relay in relays:
                relay.close()

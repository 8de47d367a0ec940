# SPDX-License-Identifier: MIT
"""Reaches a machine through the user's own OpenSSH, over one shared connection."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from threading import Semaphore

from smiscope.targets.local import ROOT_ENVIRONMENT, SUDO_NEVER_ASKS
from smiscope.targets.scratch import scratch_folder
from smiscope.targets.shell import (
    MAX_ARGUMENT_BYTES,
    NeedsRoot,
    Shell,
    raise_if_interrupted,
    terminating,
)
from smiscope_core.model import SmiscopeError, last_lines

ANSWER_WITHIN_S = 75
"""This timeout is longer than the longest SMI that smiscope raises."""

_logins = Semaphore(8)
"""A jump host's sshd drops connections once 10 have yet to authenticate (MaxStartups)."""
_LOGIN_SLOT_S = 15
"""A login that takes longer is waiting for a dead host, and must not hold up the rest."""

_ESCAPES = str.maketrans({"\n": r"\n", "!": r"\0041", "'": r"\0047", "\\": r"\0134"})
"""These printf escapes replace what csh, tcsh or fish would interpret between single quotes."""
_WORD_CHARACTERS = 500
"""BSD's csh refuses a word of some kilobytes."""


class SshShell(Shell):
    def __init__(self, name: str, options: Sequence[str], destination: str, sudo: bool) -> None:
        super().__init__(name)
        self._options = options
        self._destination = destination
        self._sudo = sudo

    def ssh(self, *options: str) -> list[str]:
        """Returns the ssh command, up to and including the destination."""
        return ["ssh", *options, *self._options, "--", self._destination]

    def argv(self, script: str) -> list[str]:
        return [*self.ssh("-T"), login_line(ROOT_ENVIRONMENT + script, self._sudo)]

    def is_alive(self) -> bool:
        # A new shared connection would hide the loss of the old one, as after a reboot.
        return _succeeds([*self.ssh("-T", "-oControlMaster=no"), "true"], ANSWER_WITHIN_S)

    def is_connected(self) -> bool:
        return _succeeds(self.ssh("-O", "check"), 10)


def login_line(script: str, sudo: bool) -> str:
    """Returns a command that runs `script` in sh, whichever login shell sshd gives it to."""
    start = "sudo -n sh -c" if sudo else "sh -c"
    pieces = (script[at : at + _WORD_CHARACTERS] for at in range(0, len(script), _WORD_CHARACTERS))
    words = " ".join(f"'{piece.translate(_ESCAPES)}'" for piece in pieces)
    line = f"""{start} 'exec sh -c "$(printf %b "$@")"' sh {words}"""
    if len(os.fsencode(line)) <= MAX_ARGUMENT_BYTES:
        return line
    return f"{start} {shlex.quote(script)}"  # shorter, but for POSIX shells only


def _succeeds(argv: Sequence[str], timeout_s: float) -> bool:
    none = subprocess.DEVNULL
    try:
        return not subprocess.call(argv, stdin=none, stdout=none, stderr=none, timeout=timeout_s)
    except subprocess.TimeoutExpired:
        return False


@contextmanager
def open_ssh(
    name: str, destination: str, options: Sequence[str] = (), *, as_root: bool = True
) -> Iterator[SshShell]:
    """Logs in. Unless the user is root there, `as_root` puts sudo before every script."""
    with scratch_folder() as folder:
        settings = {
            "BatchMode": "yes",
            "ClearAllForwardings": "yes",
            "ConnectTimeout": "60",
            "ControlMaster": "auto",
            "ControlPath": f"{folder}/ssh",
            "ControlPersist": "60",
            "RemoteCommand": "none",
        }
        options = [*options, *(f"-o{key}={value}" for key, value in settings.items())]
        shell = SshShell(name, options, destination, sudo=False)
        try:
            if _user_id(shell) != "0" and as_root:
                _check_sudo(shell)
                shell = SshShell(name, options, destination, sudo=True)
            yield shell
        finally:
            _succeeds(shell.ssh("-O", "exit"), 10)


def _user_id(shell: SshShell) -> str:
    """Opens the connection that all later commands share."""
    with TemporaryFile() as stdout, TemporaryFile() as stderr, ExitStack() as stack:
        with _logins:
            raise_if_interrupted()
            login = subprocess.Popen(
                shell.argv("id -u"), stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )
            stack.enter_context(terminating(login))
            with suppress(subprocess.TimeoutExpired):
                login.wait(_LOGIN_SLOT_S)
        login.wait()
        stdout.seek(0)
        stderr.seek(0)
        answer, output = (file.read().decode(errors="replace") for file in (stdout, stderr))
    if login.returncode:
        raise SmiscopeError(
            f"Cannot log in to {shell.name}:\n{last_lines(output, 5)}\n"
            "Make plain `ssh` to it work without questions: a key or an agent, and a known "
            "host key."
        )
    answer = answer.strip()
    if not answer.isdecimal():
        raise SmiscopeError(
            f"The login shell on {shell.name} prints text of its own:\n{last_lines(answer, 5)}\n"
            "Keep its start-up files silent when there is no terminal, as scp needs too."
        )
    return answer


def _check_sudo(shell: SshShell) -> None:
    done = shell.run(SUDO_NEVER_ASKS, check=False)
    if done.status:
        raise NeedsRoot(
            f"Measuring {shell.name} needs root:\n{last_lines(done.stderr, 3)}\n"
            "Log in as root, or allow this user sudo without a password."
        )


def real_host(shell: SshShell) -> str:
    """Returns the host name behind an alias in the user's configuration."""
    settings = subprocess.run(shell.ssh("-G"), capture_output=True, text=True, check=True).stdout
    return next(line.split()[1] for line in settings.splitlines() if line.startswith("hostname "))

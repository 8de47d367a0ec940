# SPDX-License-Identifier: MIT
"""Takes a machine's lock, and gives it a folder and a list of things to undo."""

import os
import secrets
import shlex
import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path

from smiscope.session.guard import GUARD_FILE, GuardedShell
from smiscope.session.needs import gather_facts, install_advice, missing
from smiscope.targets import Machine
from smiscope.targets.files import send_archive
from smiscope.targets.shell import terminating
from smiscope_core.model import Build, MachineLost, Need, Say, SmiscopeError, TraceInfo, last_lines

WORK = "/var/lib/smiscope-work"
LEFT_BEHIND = f"{WORK}/left-behind"
"""An undo step adds a line here for the user, if it could not do its work."""
_RELEASE_WITHIN_S = 45
_ANSWER_WITHIN_S = 20
_WRITE_TEST = f"trap 'rm -f {WORK}/room' EXIT; head -c 256K /dev/urandom > {WORK}/room"
"""Free blocks would not tell of quotas, spent inodes or a disk that has gone read-only."""
_WITHOUT_LOCK = 'echo "locked $(cat /proc/sys/kernel/random/boot_id)"; read -r _'


class Fate(Enum):
    """This is what became of a machine, in words for the user."""

    SAME_BOOT = "answers again and has not restarted, so the link broke"
    RESTARTED = "has restarted"
    UNREACHABLE = "does not answer: it is down or restarting, or the link to it is broken"


class CutOff(MachineLost):
    """The connection that locked a machine has closed."""

    def __init__(self, text: str, fate: Fate) -> None:
        super().__init__(text)
        self.fate = fate


class Session:
    """This is a machine that smiscope has locked, or, without root, only connected to."""

    work = WORK

    def __init__(
        self,
        machine: Machine,
        holder: subprocess.Popen[bytes],
        say: Say,
        boot_id: str = "",
        mark: int = 0,
        *,
        locked: bool = True,
    ) -> None:
        self.machine = machine
        self.shell = GuardedShell(machine.shell, mark) if locked else machine.shell
        """This raises MachineLost, and runs nothing, once the machine has begun to clean up."""
        self.unguarded = machine.shell
        """This is only for reading: for a long time, or after the lock is lost."""
        self.say = say
        self.facts = gather_facts(machine.shell)
        self.mark = mark
        """This number tells the session's processes from all others."""
        self.trace: TraceInfo | None = None
        """This is the trace that was last uploaded to the driver."""
        self._holder = holder
        self.boot_id = boot_id
        self._delivered: dict[str, Build] = {}
        self._undo_steps: dict[str, int] = {}

    def require_lock(self) -> None:
        if self._holder.poll() is not None:
            raise MachineLost(f"The connection to {self.machine.name} was lost.")

    def run_keeping_daemons(self, script: str) -> None:
        """Runs a private script. What it leaves running stays until the machine is released."""
        if not self.machine.shell.kills_daemons:
            self.shell.run(script, private=True)
            return
        # The daemons last as long as the script, so it waits for the shell to close its input.
        log = f"{WORK}/output-{secrets.token_hex(4)}"
        process = self.shell.spawn_private(
            f"(\n{script}\n) < /dev/null > {log} 2>&1\necho $?\nexec 6<&-\nread -r _",
            subprocess.DEVNULL,
        )
        if not (status := self.shell.read_line(process).strip()):
            status = str(self.shell.wait(process))
        if status != "0":
            tail = last_lines(self.shell.run(f"tail -c 20000 {log}", check=False).text)
            raise SmiscopeError(
                f"A command on {self.machine.name} failed with status {status}:\n{tail}"
            )

    def require_room(self) -> None:
        done = self.shell.run(_WRITE_TEST, check=False)
        self.require_lock()
        if done.status:
            raise SmiscopeError(
                f"{self.machine.name} cannot write to {WORK}:\n{last_lines(done.stderr, 1)}\n"
                "Make room on that disk; smiscope deletes its own files there as it ends."
            )

    def is_cut_off(self) -> bool:
        """Tells whether the connection that took the lock has closed."""
        return self._holder.poll() is not None or not self.shell.is_connected()

    def find_fate(self) -> Fate:
        """Asks the machine, over a new connection if need be."""
        try:
            now = self.unguarded.run(
                "cat /proc/sys/kernel/random/boot_id", timeout_s=_ANSWER_WITHIN_S
            )
        except SmiscopeError:
            return Fate.UNREACHABLE
        return Fate.SAME_BOOT if now.text.strip() == self.boot_id else Fate.RESTARTED

    def undo_later(self, script: str) -> str:
        """Returns shell that registers `script` to run once at cleanup, newest first.

        Run it in one script with the change that it undoes, before that change.
        """
        number = self._undo_steps.setdefault(script, len(self._undo_steps) + 1)
        return f"printf %s {shlex.quote(script)} > {WORK}/undo/{number:06d}"

    def deliver(self, build: Build) -> str:
        """Compiles the build unless it is cached, and returns its folder on the machine."""
        folder = f"{WORK}/{build.name}"
        if self._delivered.get(build.name) != build:
            archive = self.machine.builder.archive(build, self.say)
            send_archive(self.shell, archive.read_bytes(), folder)
            self._delivered[build.name] = build
        return folder

    def require(self, needs: Iterable[Need]) -> None:
        if absent := missing(self.shell, needs):
            raise SmiscopeError(f"{self.machine.name} {install_advice(absent)}")


@contextmanager
def open_session(
    machine: Machine, say: Say, owner: str | None = None, *, lock: bool = True
) -> Iterator[Session]:
    """Locks the machine. An earlier lock with the same `owner` is taken over.

    Without `lock` it needs no root, and has no folder, no guard and nothing to undo.
    """
    script = Path(__file__).with_name("lock.sh").read_text() if lock else _WITHOUT_LOCK
    owner = shlex.quote(owner or uuid.uuid4().hex)
    mark = 2**30 + secrets.randbits(30)
    holder = machine.shell.spawn(
        f"OWNER={owner} WORK={WORK} GUARD_FILE={GUARD_FILE} MARK={mark}\n{script}"
    )
    with holder, terminating(holder):
        assert holder.stdin
        answer = machine.shell.read_line(holder)
        if not answer.startswith("locked "):
            errors = holder.communicate()[1].decode(errors="replace")
            raise _lock_error(machine, answer + (errors or machine.shell.loss(holder.poll()) or ""))
        session = None
        try:
            session = Session(machine, holder, say, answer.split()[1], mark, locked=lock)
            yield session
        except MachineLost as error:
            fate = session.find_fate() if session and session.is_cut_off() else None
            holder.terminate()
            if fate:
                raise CutOff(f"{error} {machine.name} {fate.value}.", fate) from None
            raise
        finally:
            holder.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                holder.wait(_RELEASE_WITHIN_S)
                _say_what_was_left(holder, say)


def _say_what_was_left(holder: subprocess.Popen[bytes], say: Say) -> None:
    assert holder.stdout
    # Over a broken link, ssh's master may keep the pipe open.
    os.set_blocking(holder.stdout.fileno(), False)
    for line in (holder.stdout.read() or b"").decode(errors="replace").splitlines():
        say(line)


def _lock_error(machine: Machine, output: str) -> SmiscopeError:
    if output.startswith("busy "):
        return SmiscopeError(
            f"Another smiscope holds {machine.name}. Wait for it to finish. If its client is "
            f"gone, `kill {output.split()[1]}` on that machine cleans up and frees it."
        )
    return SmiscopeError(f"Cannot lock {machine.name}:\n{last_lines(output)}")


def mark_processes(mark: int) -> str:
    """Returns shell that marks the shell that runs it, and so all of its later children.

    The mark is their limit on file locks, which every child inherits and Linux ignores. An
    environment variable would not do, as servers write their titles over their environment.
    """
    return f"prlimit --pid $$ --locks={mark}: 2> /dev/null"


def end_processes(mark: int) -> str:
    """Returns shell that asks the marked processes to end, and kills those left after 5 s."""
    return f"""for signal in TERM {"0 " * 10}KILL KILL KILL; do
    pids=$(printf '%s\\n' /proc/[0-9]*/limits | xargs grep -ls '^Max file locks  *{mark} ' |
        cut -d / -f 3)
    [ -n "$pids" ] || break
    kill -$signal $pids 2> /dev/null
    sleep 0.5
done
"""

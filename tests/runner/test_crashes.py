# SPDX-License-Identifier: MIT
"""One run that is killed, interrupted, crashed, and still finished."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from smiscope.store import Store
from support.cli import finish, start, wait_for

PLAN = """
blocks = 3
[[workloads]]
name = "openssl"
seconds = 1
[[workloads]]
name = "command"
# Panics on its fourth pass in one boot: the warm-up and two trials come first.
run = "echo >> $WORK/passes; [ $(wc -l < $WORK/passes) -lt 4 ] || echo c > /proc/sysrq-trigger"
[[conditions]]
name = "long"
generator = "delay"
period = "1s"
duration = "100ms"
"""


def descendants(pid):
    children = []
    with suppress(OSError):
        children = " ".join(p.read_text() for p in Path(f"/proc/{pid}/task").glob("*/children"))
        children = children.split()
    return [found for child in children for found in (child, *descendants(child))]


def is_qemu(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"qemu")
    return False


@pytest.mark.vm("own")
def test_nothing_is_lost_and_no_qemu_stays(tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    folder = tmp_path / "run"
    command = ("run", tmp_path / "plan.toml", "--out", folder, "--no-report")
    finished = {}

    def check_finished():
        now = {path: path.stat().st_mtime_ns for path in folder.glob("trials/*/result.json")}
        assert finished.items() <= now.items()
        finished.update(now)

    def stop_in_trial(number, how, *more):
        process = start(*command, *more)
        wait_for((folder / f"trials/{number:04d}/started.json").exists, process)
        (qemu,) = filter(is_qemu, descendants(process.pid))
        how(process.pid)
        ended = finish(process)
        wait_for(lambda: not is_qemu(qemu), within_s=10)
        check_finished()
        assert len(finished) >= number - 1
        return ended

    assert stop_in_trial(2, lambda pid: os.kill(pid, signal.SIGKILL))[0] == -signal.SIGKILL

    status, printed = stop_in_trial(5, lambda pid: os.killpg(pid, signal.SIGINT), "--resume")
    assert status == 1
    assert "trial 2 (openssl" in printed
    assert "Interrupted" in printed

    status, printed = finish(start(*command, "--resume"))
    check_finished()
    assert status == 1
    assert "During trial 11 (command" in printed
    assert "Kernel panic" in printed

    assert finish(start(*command, "--resume"))[0] == 0
    check_finished()
    assert [stored.result.status for stored in Store.open(folder).trials()] == ["ok"] * 12

# SPDX-License-Identifier: MIT
"""The monitor's estimates and its journal, against the injector's record and the guest's `date`."""

import threading
from contextlib import closing, contextmanager, nullcontext
from decimal import Decimal

import numpy as np
import pytest

from smiscope.monitor import watcher
from smiscope.monitor.journal import Journal
from smiscope.targets import connect, parse_targets
from smiscope.targets.names import LocalTarget
from smiscope_analysis.readers.journal import read_journal
from smiscope_core.model import MS, SECOND
from support.cli import wait_for

ONCE = """date +%s.%N; echo once generator=delay duration=30ms > /proc/smidriver/control
date +%s.%N; sleep 3"""
SMIS = "modprobe smidriver; echo start generator=blackbox period=50ms > /proc/smidriver/control"
POLL = "setsid taskset -c 1 chrt -f 50 sh -c 'while :; do :; done' <&- >&- 2>&- &"


@contextmanager
def watching(guest, tmp_path, monkeypatch):
    """Yields a function that returns the state of the guest's sampler, once that is up."""
    monkeypatch.setattr(watcher, "connect_preferring_root", lambda *_, **__: nullcontext(guest))
    with closing(Journal(tmp_path, 10**9)) as journal:
        accounts = {guest.name: watcher.Account()}
        monitor = watcher.Monitor(accounts, 0.2, print, sample_ns=10 * MS, journal=journal)
        thread = threading.Thread(target=monitor.watch, args=[LocalTarget(guest.name)])
        thread.start()
        try:
            wait_for(lambda: any(one.is_up for one in monitor.sampled.values()), within_s=60)
            yield lambda: monitor.sampled[guest.name]
        finally:
            monitor.stop.set()
            thread.join()


@pytest.fixture
def watched(vm, tmp_path, monkeypatch):
    guest = vm()
    guest.shell.run("modprobe smidriver; modprobe msr")
    with watching(guest, tmp_path, monkeypatch) as sampled:
        yield guest, sampled
    guest.shell.run("rmmod smidriver")


@pytest.mark.vm
@pytest.mark.full
def test_the_time_in_smm_and_the_longest_smi_are_the_injectors(watched):
    guest, sampled = watched
    status = guest.shell.run("""cd /proc/smidriver
        echo start generator=delay period=64ms duration=1ms timeout=400s > control
        sleep 300; echo stop > control; sleep 3; cat status""").text
    truth = dict(line.split(": ", 1) for line in status.splitlines())
    wait_for(lambda: sampled().smis == int(truth["fired"]), within_s=20)
    assert sampled().smm_s == pytest.approx(int(truth["fired"]) * 1e-3, rel=0.15)
    assert 0.9e-3 < sampled().longest_s < 1.01e-3


@pytest.mark.vm
@pytest.mark.full
def test_the_journal_agrees_with_date_across_steps_of_the_clock(watched, tmp_path):
    guest, sampled = watched
    steps = (f"date -s '{step}' > /dev/null; sleep 3; {ONCE}" for step in ("-1 day", "+1 day"))
    dates = guest.shell.run("\n".join((ONCE, *steps))).text.split()
    wait_for(lambda: sampled().smis == 3, within_s=20)
    logs = [piece.read() for piece in read_journal(tmp_path)[0].pieces]
    assert [log.smi_count for log in logs] == [1, 1, 1]
    around_ns = np.reshape([int(Decimal(date) * SECOND) for date in dates], (3, 2))
    for log, (before_ns, after_ns) in zip(logs, around_ns, strict=True):
        start_ns, end_ns = log.clock.unix_ns(log.windows.loc[0, ["start_ns", "end_ns"]])
        assert before_ns - 10 * MS < start_ns < end_ns - 30 * MS < after_ns - 20 * MS


@pytest.mark.vm("own")
@pytest.mark.full
def test_it_passes_over_an_isolated_cpu_and_one_that_a_task_polls_on(tmp_path, monkeypatch):
    (target,) = parse_targets(["vm:kernel=old,cpus=3,clock=real,limit=90s,cmdline=isolcpus=0"])
    with connect(target, print) as guest:
        guest.shell.run(f"{SMIS}\necho -1 > /proc/sys/kernel/sched_rt_runtime_us\n{POLL}")
        with watching(guest, tmp_path, monkeypatch) as sampled:
            wait_for(lambda: sampled().smis > 40, within_s=60)
        wait_for(lambda: guest.shell.run("pgrep smiscope-agent", check=False).status, within_s=20)
        guest.emulator.process.kill()  # Its kernel has been starved, and may not shut down.
    assert read_journal(tmp_path)[0].pieces[-1].header.cpu == 2

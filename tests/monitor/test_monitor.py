# SPDX-License-Identifier: MIT
"""The agent and the monitor, with a plain file in place of the msr device."""

import threading
from contextlib import nullcontext

import pytest
from click.testing import CliRunner
from prometheus_client import generate_latest

from smiscope.agent.counter import CounterReading
from smiscope.cli import main
from smiscope.monitor import watcher
from smiscope.monitor.export import registry_of
from smiscope.monitor.watcher import Account
from smiscope.targets import Machine
from smiscope.targets.local import LocalShell
from smiscope.targets.names import LocalTarget
from smiscope_core.model import SmiscopeError
from support.cli import wait_for


class FakeHost(LocalShell):
    """It has a boot id that the test sets."""

    def __init__(self, folder):
        super().__init__("node1", as_root=False)
        self.folder, self.processes, self.is_up = folder, [], True
        (folder / "0").mkdir()
        (folder / "boot").write_text("first\n")

    def argv(self, script):
        script = script.replace("/proc/sys/kernel/random/boot_id", f"{self.folder}/boot")
        return super().argv(script)

    def spawn(self, *arguments):
        if not self.is_up:
            raise SmiscopeError("No route to it.")
        self.processes.append(super().spawn(*arguments))
        return self.processes[-1]

    def set_counter(self, value):
        (self.folder / "0/msr").touch()
        with (self.folder / "0/msr").open("r+b") as device:
            device.seek(0x34)
            device.write(value.to_bytes(8, "little"))


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """A host, and a function that waits until its metrics have the given values."""
    host, accounts = FakeHost(tmp_path), {"node1": Account()}
    reached = nullcontext(Machine("node1", host, ""))
    monkeypatch.setattr(watcher, "connect_preferring_root", lambda *_, **__: reached)
    monkeypatch.setattr(watcher, "_RETRY_S", (0.01,))
    monitor = watcher.Monitor(accounts, 0.01, print, agent_options=(f"--msr-folder={tmp_path}",))
    registry = registry_of(accounts)

    def until(**wanted):
        def values():
            return {
                k: registry.get_sample_value(f"smiscope_{k}", {"target": "node1"}) for k in wanted
            }

        wait_for(lambda: values() == wanted, within_s=20)

    thread = threading.Thread(target=monitor.watch, args=[LocalTarget("node1")])
    thread.start()
    yield host, until
    monitor.stop.set()
    thread.join()


def test_the_count_is_absent_until_known_and_outlasts_a_wrap_an_outage_and_a_reboot(watched):
    host, until = watched
    until(target_up=1, counter_readable=0, smi_total=None)
    host.set_counter(2**32 - 5)
    until(counter_readable=1, smi_total=0)
    host.set_counter(7)
    until(smi_total=12)

    host.is_up = False
    host.processes[-1].kill()
    until(target_up=0, counter_readable=0, smi_total=None)
    host.set_counter(10)
    host.is_up = True
    until(target_up=1, smi_total=15, target_reboots_total=0)

    host.is_up = False
    host.processes[-1].kill()
    until(target_up=0)
    (host.folder / "boot").write_text("second\n")
    host.set_counter(3)
    host.is_up = True
    until(target_up=1, smi_total=15, target_reboots_total=1)
    host.set_counter(4)
    until(smi_total=16)


@pytest.mark.parametrize(
    ("lines", "smis"),
    [
        (["msr 0 0 0", "msr 0 0 1000000000"], None),
        (["msr 0 0 0", "msr 1 2 1000000000"], 2),
        (["msr 1 900 0", "msr 1 20 1000000000", "msr 1 23 2000000000"], 3),
        (["perf 1 0 0", "perf 1 0 1000000000"], 0),
    ],
    ids=["stuck at 0", "moves at last", "reset by a suspend", "a true 0"],
)
def test_readings(lines, smis):
    account = Account()
    for line in lines:
        account = account.with_reading(CounterReading.parse(f"0 {line} 0", "boot"))
    registry = registry_of({'a"b': account})
    assert registry.get_sample_value("smiscope_smi_total", {"target": 'a"b'}) == smis
    assert rb'target="a\"b"' in generate_latest(registry)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--listen", "nonsense"], 2, "like 127.0.0.1:9946"),
        (["--interval", "1ms"], 2, "from 100ms"),
        (["--textfile", "no/such/smi.prom"], 1, "Check its folder"),
        (["--textfile", "notes.txt"], 1, "holds something else"),
    ],
)
def test_bad_options_are_refused_before_anything_boots(
    tmp_path, monkeypatch, words, status, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    result = CliRunner().invoke(main, ["monitor", "--target", "vm", *words])
    assert (result.exit_code, message in result.output) == (status, True)
    assert (tmp_path / "notes.txt").read_text() == "mine"

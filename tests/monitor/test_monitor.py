# SPDX-License-Identifier: MIT
"""The agent and the monitor, with a plain file in place of the msr device."""

import threading
import time
from contextlib import nullcontext

import pytest
from click.testing import CliRunner
from prometheus_client import generate_latest

from smiscope.agent.counter import CounterReading
from smiscope.cli import main
from smiscope.monitor import sampling, watcher
from smiscope.monitor.export import registry_of
from smiscope.monitor.journal import Journal
from smiscope.monitor.samples import batches
from smiscope.monitor.watcher import Account
from smiscope.targets import Machine
from smiscope.targets.local import LocalShell
from smiscope.targets.names import LocalTarget
from smiscope_analysis.readers.journal import read_journal
from smiscope_core.model import MS, SmiscopeError
from support.cli import wait_for
from support.sampler_output import output, totals


class FakeHost(LocalShell):
    """It has a boot id that the test sets."""

    def __init__(self, folder):
        super().__init__("node1", as_root=False)
        self.folder, self.processes, self.is_up = folder, [], True
        self.said, self.sample_command = [], '"$agent" sample'
        (folder / "0").mkdir()
        (folder / "boot").write_text("first\n")

    def argv(self, script):
        script = script.replace("/proc/sys/kernel/random/boot_id", f"{self.folder}/boot")
        return super().argv(script.replace('"$agent" sample', self.sample_command))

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
def watched(tmp_path, monkeypatch, request):
    """A host, and a function that waits until its metrics have the given values."""
    host, accounts = FakeHost(tmp_path), {"node1": Account()}
    reached = nullcontext(Machine("node1", host, ""))
    monkeypatch.setattr(watcher, "connect_preferring_root", lambda *_, **__: reached)
    monkeypatch.setattr(watcher, "_RETRY_S", (0.01,))
    monkeypatch.setattr(watcher, "_TOTALS_EVERY_S", (0.01, 0.01))
    monkeypatch.setattr(sampling, "_RETRY_S", (0.01,))
    sample_ns = getattr(request, "param", None)
    monitor = watcher.Monitor(
        accounts,
        0.01,
        lambda _, text: host.said.append(text),
        agent_options=(f"--msr-folder={tmp_path}",),
        sample_ns=sample_ns,
        journal=(journal := Journal(tmp_path / "journal", 10**9)),
    )
    registry = registry_of(accounts, monitor.sampled)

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
    journal.close()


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


def journaled(host):
    pieces = (piece for target in read_journal(host.folder / "journal") for piece in target.pieces)
    return [(piece.header.boot_id, piece.read()) for piece in pieces]


@pytest.mark.parametrize("watched", [MS], indirect=True)
def test_the_journal_has_the_time_of_day_and_lacks_an_outage(watched):
    host, until = watched
    until(target_up=1, sampler_up=0, journal_up=0, smm_seconds_total=None)
    host.set_counter(5)
    until(sampler_up=1, journal_up=1, smm_seconds_total=0, longest_smi_seconds=0)
    before_ns = time.time_ns()
    host.set_counter(6)
    after_ns = time.time_ns()
    wait_for(lambda: journaled(host)[0][1].smi_count, within_s=20)

    host.is_up = False
    for process in host.processes:
        process.kill()
    until(target_up=0, sampler_up=0, journal_up=0, smm_seconds_total=None)
    (host.folder / "boot").write_text("second\n")
    host.set_counter(2)
    back_ns, host.is_up = time.monotonic_ns(), True
    until(target_up=1, sampler_up=1, journal_up=1)

    (first_boot, first), *_, (last_boot, last) = journaled(host)
    assert (first_boot, first.smi_count, last_boot, last.smi_count) == ("first", 1, "second", 0)
    start_ns, end_ns = first.clock.unix_ns(first.windows.loc[0, ["start_ns", "end_ns"]])
    assert start_ns < after_ns
    assert end_ns > before_ns - MS
    assert first.started_ns + first.elapsed_ns < back_ns < last.started_ns


@pytest.mark.parametrize("watched", [MS], indirect=True)
def test_the_sampler_begins_anew_when_a_suspend_resets_the_counter(watched):
    host, until = watched
    host.set_counter(900_000)
    until(sampler_up=1)
    host.set_counter(3)
    wait_for(lambda: len(journaled(host)) == 2, within_s=20)
    host.set_counter(5)
    wait_for(lambda: [log.smi_count for _, log in journaled(host)] == [0, 2], within_s=20)
    until(sampler_up=1, smi_total=2)


@pytest.mark.parametrize("watched", [MS], indirect=True)
@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("sh -c 'echo No timer. >&2; exit 1'", "No timer."),
        ("echo", "garbled"),
        (f"sh -c 'echo \"{totals(0)}\n{totals(1, state='aborted')}\"'", "as soon as it starts"),
    ],
    ids=["fails", "garbled", "kept off its CPU"],
)
def test_it_counts_on_if_the_sampler_cannot_run_and_says_why_once(watched, command, why):
    host, until = watched
    usual, host.sample_command = host.sample_command, command
    host.set_counter(5)
    wait_for(lambda: len(host.processes) > 6, within_s=20)
    host.set_counter(9)
    until(smi_total=4, sampler_up=0, smm_seconds_total=None, longest_smi_seconds=None)
    assert sum(why in text for text in host.said) == 1
    host.sample_command = usual
    until(sampler_up=1)


def exported(sampled, name):
    return registry_of({}, {"a": sampled}).get_sample_value(f"smiscope_{name}", {"target": "a"})


def test_the_time_in_smm_never_falls_and_never_counts_a_recovery_twice():
    sampled, seen = sampling.Sampled(), []
    for estimates_ms in ([0, 30, 20, 25, 40, 10], [0, 5]):
        for batch in batches(totals(n, smm_ns=ms * MS) for n, ms in enumerate(estimates_ms)):
            sampled = sampled.with_batch(batch)
            seen.append(exported(sampled, "smm_seconds_total"))
        sampled = sampled.stopped()
    assert seen == [0.03, 0.03, 0.03, 0.04, 0.04, 0.045]


@pytest.mark.parametrize("by_chance_ns", [0, 10 * MS])
def test_smis_that_no_sample_has_timed_are_of_unknown_length(by_chance_ns):
    (batch,) = batches([totals(0), "1 2 1 0 0", totals(1, smm_ns=by_chance_ns, smi_max_ns=0)])
    sampled = sampling.Sampled().with_batch(batch)
    assert (
        exported(sampled, "smm_seconds_total") is exported(sampled, "longest_smi_seconds") is None
    )
    assert exported(sampled, "smm_hidden_seconds_total") == 20e-6


def test_the_longest_smi_is_forgotten_after_ten_minutes(monkeypatch):
    sampled, seen = sampling.Sampled(), {}
    longest = {0: ["1 2 1 900000 900000"], 5: ["1 2 1 300000 300000"]}
    for minute in range(17):
        monkeypatch.setattr(time, "monotonic", lambda now_s=60 * minute: now_s)
        end = totals(minute + 1, smi_max_ns=900_000)
        (batch,) = batches([totals(minute), *longest.get(minute, []), end])
        sampled = sampled.with_batch(batch)
        seen.setdefault(exported(sampled, "longest_smi_seconds"), minute)
    assert seen == {900e-6: 0, 300e-6: 10, 0: 15}


def test_only_the_sampler_that_gave_a_length_can_take_it_back():
    long, back = batches([totals(0), "1 2 1 900000 900000", totals(1, smi_max_ns=MS), totals(2)])
    sampled = sampling.Sampled().with_batch(long)
    assert sampled.with_batch(back).longest_s == 150e-6
    assert sampled.stopped().with_batch(back).longest_s == 900e-6


def test_a_sampler_that_is_held_up_does_not_look_like_a_quiet_machine(monkeypatch):
    (batch,) = batches(output(1))
    sampled, later_s = sampling.Sampled().with_batch(batch), time.monotonic() + 100
    monkeypatch.setattr(time, "monotonic", lambda: later_s)
    assert (exported(sampled, "sampler_up"), exported(sampled, "smm_seconds_total")) == (0, None)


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
    registry = registry_of({'a"b': account}, {})
    assert registry.get_sample_value("smiscope_smi_total", {"target": 'a"b'}) == smis
    assert rb'target="a\"b"' in generate_latest(registry)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["--listen", "nonsense"], 2, "like 127.0.0.1:9946"),
        (["--interval", "1ms"], 2, "from 100ms"),
        (["--textfile", "no/such/smi.prom"], 1, "Check its folder"),
        (["--textfile", "notes.txt"], 1, "holds something else"),
        (["--journal", "."], 1, "holds something else"),
        (["--journal", "notes.txt/journal"], 1, "Name another folder"),
        (["--journal", "new", "--sample", "OFF"], 2, "leave out --sample off"),
        (["--journal", "new", "--journal-size", "5"], 2, "from 1MB"),
        (["--journal-size", "1GB"], 2, "Add --journal"),
        (["--sample", "1s"], 2, "to 100ms, or off"),
    ],
)
def test_bad_options_are_refused_before_anything_boots(
    tmp_path, monkeypatch, words, status, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    result = CliRunner().invoke(main, ["monitor", "--target", "vm", *words])
    assert (result.exit_code, message in result.output) == (status, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]

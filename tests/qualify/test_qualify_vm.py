# SPDX-License-Identifier: MIT
"""`qualify` and the probe `smis` in the emulated machine, against the injector's own record."""

import json
import re
import shlex
import signal
from xml.etree import ElementTree

import numpy as np
import pytest

import smiscope_analysis as sa
from smiscope_analysis.readers.injected import read_events
from smiscope_analysis.stats.smis_probe import sampled
from smiscope_analysis.stats.spikes.join import Label
from smiscope_analysis.stats.trials import measured
from smiscope_core.store import Store
from support.cli import finish, start, wait_for
from support.servers import as_servers, calm_down, keep_busy, leftovers

RT = "vm:kernel=rt"
FULL = pytest.mark.full
PAUSES = "period=64ms duration=200us"


@pytest.fixture
def qualify(vm, tmp_path, monkeypatch):
    """Runs the command on the guest as `ssh://node1`, and returns its status and its JSON."""
    guest = vm(RT)
    keep_busy(guest)

    def begin(*options, target="ssh://node1"):
        words = ("--target", target, "--out", tmp_path / "run", "--junit", tmp_path / "junit.xml")
        return start("qualify", "--limit", "100us", "--json", *words, *options)

    with as_servers([guest], tmp_path, monkeypatch):
        yield begin
    calm_down(guest)


def result(process):
    status, printed = finish(process)
    opening = re.search(r"^[\[{]$", printed, re.MULTILINE).start()
    return status, json.JSONDecoder().raw_decode(printed[opening:].strip())[0]


@pytest.mark.vm(RT)
@FULL
def test_a_quiet_guest_passes_without_a_module(vm, qualify):
    loads = "dmesg | grep -c smidriver"
    before = vm(RT).shell.run(loads, check=False).text
    status, found = result(qualify("--duration", "3s"))
    assert (status, found["verdict"], found["deadline_misses"]) == (0, "pass", 0)
    assert vm(RT).shell.run(loads, check=False).text == before
    assert leftovers(vm(RT)) == ""


@pytest.mark.vm(RT)
@FULL
def test_chipset_smis_fail_it_and_are_blamed(qualify):
    status, found = result(qualify("--duration", "8s", "--inject", f"generator=chipset {PAUSES}"))
    assert (status, found["smi_count"]) == (3, pytest.approx(found["elapsed_s"] / 0.064, abs=2))
    assert found["late_by_smi"] >= 0.95 * found["deadline_misses"] > 30
    assert found["late_not_smi"] == 0
    assert found["sources"][0]["period_us"] == pytest.approx(64_000, rel=0.01)
    assert "firmware" in found["suggestions"][0]


@pytest.mark.vm(RT)
@FULL
def test_stalls_of_the_same_length_fail_it_and_rtla_takes_the_command(vm, qualify):
    status, found = result(qualify("--duration", "4s", "--inject", f"generator=stall {PAUSES}"))
    assert (status, found["smi_count"], found["late_by_smi"]) == (3, 0, 0)
    assert found["late_not_smi"] == found["deadline_misses"] > 10
    assert "firmware" not in " ".join(found["suggestions"])
    traced = vm(RT).shell.run(
        f"""cd /tmp; modprobe smidriver
        echo start generator=stall {PAUSES} > /proc/smidriver/control
        {found["next_command"]}; rmmod smidriver"""
    )
    assert "hit stop tracing" in traced.text


@pytest.mark.vm(RT)
@FULL
def test_a_missing_tool_is_reported_before_anything_runs(vm, qualify, tmp_path):
    vm(RT).shell.run("mv /usr/bin/stress-ng /root/")
    status, found = result(qualify("--duration", "12h"))
    vm(RT).shell.run("mv /root/stress-ng /usr/bin/")
    assert (status, "apt-get install stress-ng" in found["error"]) == (1, True)
    assert not (tmp_path / "run").exists()


@pytest.mark.vm(RT)
@FULL
def test_a_load_that_ends_early_gives_no_pass(qualify):
    status, found = result(qualify("--duration", "4s", "--stress", "--cpu 1 --timeout 3"))
    assert (status, found["verdict"]) == (1, None)
    assert "stress-ng ended" in found["error"]


@pytest.mark.vm(RT)
@FULL
def test_ctrl_c_keeps_the_part_and_a_lost_host_keeps_its_error(qualify, tmp_path):
    process = qualify("--duration", "1min", target="ssh://node1,dead")
    wait_for(lambda: any(tmp_path.glob("run/trials/*/raw/wakeups.txt")), process)
    process.send_signal(signal.SIGINT)
    status, (dead, kept) = result(process)
    assert (status, kept["verdict"], kept["error"]) == (1, None, None)
    assert 0 < kept["elapsed_s"] < 60
    assert 0 < kept["latency_max_us"] < 100
    assert "Cannot log in" in dead["error"]
    errors = ElementTree.parse(tmp_path / "junit.xml").iter("error")
    assert [error.get("type") for error in errors] == ["error", "no verdict"]


TIMESTAMPS = """echo start,latency_us; for ((n = 0; n < 1500; n++)); do a=$EPOCHREALTIME
    for ((i = 0; i < 5; i++)); do :; done; b=$EPOCHREALTIME
    echo "$a,$((${b/./} - ${a/./}))"; done"""
WORKLOADS = {
    "cyclictest": 'seconds = 2\ndeadline = "1ms"',
    "control": 'seconds = 2\ndeadline = "1ms"',
    "http": 'seconds = 2\nrate = 300\ndeadline = "2ms"',
    "command": 'samples = "out.csv"\ndeadline = "2500us"\nrun = '
    + json.dumps(f"bash -c {shlex.quote(TIMESTAMPS)} > out.csv"),
}
PLAN = """
blocks = 1
probes = ["smis"]
[[workloads]]
name = "{name}"
{keys}
[[conditions]]
name = "smis"
generator = "delay"
period = "70ms"
duration = "4ms"
timing = "random"
[[conditions]]
name = "stalls"
generator = "stall"
period = "70ms"
duration = "4ms"
timing = "random"
"""


@pytest.mark.vm
@FULL
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_labels_agree_with_the_injectors_record(vm, run_plan, name):
    run = sa.load(run_plan(PLAN.format(name=name, keys=WORKLOADS[name]), vm()))
    for one in (one for one in measured(run) if one.trial.condition != "baseline"):
        late, pauses = sampled(run, one.stored).late, read_events(one.stored.raw)
        window, spikes = one.stored.raw.window(), late.found.spikes
        # Both are set against the start of the window, each on its own clock.
        starts_ns = pauses["start_ns"].to_numpy(np.int64) - int(window.begin["now_ns"])
        since_ns = spikes.start_ns - late.origin_ns
        before = np.searchsorted(starts_ns, spikes.end_ns - late.origin_ns) - 1
        # A backlog may outlast its pause by as long again.
        caused = (before >= 0) & (since_ns - starts_ns[before] < 8_000_000)
        is_smi = caused & (one.trial.condition == "smis")
        right = late.found.label == np.where(is_smi, Label.SMI, Label.NOT_SMI)
        print(name, one.trial.condition, right.sum(), "of", len(right), late.unsure, "unsure")
        assert caused.sum() >= 5
        assert right.mean() >= 0.99
        assert late.by_smi + late.not_smi + late.unsure == one.metric("deadline_misses").value
        assert late.unsure <= 0.01 * late.misses
        if one.trial.condition == "smis":
            low, high = one.metric("smi_time_lost").interval
            assert low <= 100 * window.smm_fraction <= high
            assert one.metric("smi_count").value == pytest.approx(window.smi_count, abs=1)


OWN_SMIS = """
blocks = 1
probes = ["smis"]
[[workloads]]
name = "cyclictest"
cpus = "{cpu}"
seconds = 2
deadline = "1s"
"""


@pytest.mark.vm("vm:kernel=old,cpus=2,clock=real")
@FULL
def test_it_records_under_lockdown_beside_a_real_time_task_that_polls(vm, run_plan):
    guest = vm("vm:kernel=old,cpus=2,clock=real")
    guest.shell.run("""set -e; modprobe smidriver
        echo start generator=blackbox period=50ms > /proc/smidriver/control
        echo -1 > /proc/sys/kernel/sched_rt_runtime_us""")
    try:
        spare = Store.open(run_plan(OWN_SMIS.format(cpu=0), guest)).trials()[0]
        assert " cpus=1 " in spare.raw.text("smis.txt")
        guest.shell.run("""echo integrity > /sys/kernel/security/lockdown
            setsid taskset -c 1 chrt -f 50 sh -c 'while :; do :; done' <&- >&- 2>&- &""")
        run = sa.load(run_plan(OWN_SMIS.format(cpu=0), guest))
        assert " cpus=0 " in run.finished[0].raw.text("smis.txt")
        assert 10 < measured(run)[0].metric("smi_rate").value < 22
    finally:
        # Its kernel has been starved, and is no use to another test.
        guest.emulator.process.kill()
        guest.emulator.process.wait()

# SPDX-License-Identifier: MIT
"""`detect --passive` and the agent's sampler in the VM, against the injector's own record."""

import numpy as np
import pytest

from smiscope import agent
from smiscope_analysis.readers.sample_log import parse_sample_log
from smiscope_analysis.stats.sampled import sampled_timeline, time_in_smm
from smiscope_core.model import MS, SECOND, US, SmiscopeError
from support.detections import detect_on

FULL = pytest.mark.full
TIMER = "generator=chipset period=64ms duration=200us"
TRUE_US = 204.3
"""This includes the emulated entry to SMM and the exit, as the module's detector measures it."""
BUSY = "while :; do :; done"
ISOLATED = "vm:cpus=2,cmdline=isolcpus=0"


def run_agent(guest, script):
    return guest.shell.run(f"{agent.prelude()}\nunpack_agent\n{script}", private=True).stdout


@pytest.mark.vm
@pytest.mark.parametrize(
    ("target", "during"),
    [
        ("vm", None),
        pytest.param("vm", BUSY, marks=FULL),
        pytest.param("vm:cstates=on", None, marks=FULL),
        pytest.param("vm:cstates=on", BUSY, marks=FULL),
        *(pytest.param(f"vm:kernel={k}", None, marks=FULL) for k in ("rt", "oldest", "new")),
    ],
)
def test_the_time_in_smm_and_the_longest_smi(vm, tmp_path, target, during):
    found, _ = detect_on(vm(target), tmp_path, "30s", TIMER, passive=True, during=during)
    truth = found["smi_count"] * TRUE_US / 1e6 / found["elapsed_s"]
    print(found["smm_fraction"] / truth, found["max_us"], found["coverage"], found["reason"])
    assert found["smi_count"] == pytest.approx(30 / 0.064, abs=1.5)
    assert found["smm_fraction"] == pytest.approx(truth, rel=0.15)
    assert found["smm_fraction_low"] <= truth <= found["smm_fraction_high"]
    assert found["max_us"] == pytest.approx(TRUE_US, rel=0.1)
    assert found["period_us"] == pytest.approx(64_000, rel=0.001)
    assert found["coverage"] > 0.99, "perf has throttled the timer"
    assert (found["method"], found["verdict"]) == ("sampler", "fail")


@pytest.mark.vm
@pytest.mark.parametrize("options", ["", pytest.param("--msr-folder /dev/cpu", marks=FULL)])
def test_each_smi_lies_in_its_window(vm, options):
    script = f"""modprobe smidriver
        $agent sample --duration 6s {options} &
        sleep 0.5
        echo start generator=delay period=50ms duration=400us timeout=5s > /proc/smidriver/control
        wait; echo ===; cat /proc/smidriver/events; rmmod smidriver"""
    output, events = run_agent(vm(), script).split(b"===\n")
    log = parse_sample_log(output)
    header, *rows = (line.split() for line in events.decode().splitlines() if line[0] != "#")
    starts_ns, lengths_ns = (
        np.array([int(row[header.index(name)]) for row in rows])
        for name in ("start_ns", "length_ns")
    )
    timeline = sampled_timeline(log)
    assert (log.timer, log.smi_count) == ("thread" if options else "perf", len(rows))
    # The driver's clock has another zero, and one offset must put every SMI in its window.
    assert (timeline.start_ns - starts_ns).max() <= (timeline.end_ns - starts_ns - lengths_ns).min()
    assert np.quantile(log.column("end_ns") - timeline.start_ns - lengths_ns, 0.9) <= MS
    assert (timeline.end_ns - log.column("end_ns")).max() < 1.25 * lengths_ns.max()
    assert time_in_smm(log).high >= lengths_ns.sum() / log.elapsed_ns


@pytest.mark.vm
def test_a_quiet_machine_passes_and_stalls_are_no_smis(vm, tmp_path):
    stalls = "generator=stall period=16ms duration=400us"
    found, _ = detect_on(vm(), tmp_path, "2s", stalls, passive=True)
    assert (found["verdict"], found["smi_count"], found["smm_fraction"]) == ("pass", 0, 0)
    assert 300 < found["other_max_us"] < 450
    assert vm().shell.run("pgrep smiscope-", check=False).text == ""


@pytest.mark.vm
def test_a_throttled_timer_leaves_a_hole_and_no_long_smi(vm):
    """The limit on samples falls to one for each tick, after the sampler has read it."""
    rate = "/proc/sys/kernel/perf_event_max_sample_rate"
    script = f"""modprobe smidriver allow_chipset=1; before=$(cat {rate})
        echo start {TIMER} timeout=3s > /proc/smidriver/control
        $agent sample --duration 3s --interval 9s &
        sleep 1; echo 1 > {rate}; wait; echo $before > {rate}; rmmod smidriver"""
    log = parse_sample_log(run_agent(vm(), script))
    assert log.watched_ns < 0.7 * log.elapsed_ns
    assert log.smi_count == pytest.approx(3 / 0.064, abs=2)
    assert log.smi_max_ns < 1.1 * TRUE_US * US
    assert time_in_smm(log).high >= log.smi_count * TRUE_US * US / log.elapsed_ns


@pytest.mark.vm
@FULL
def test_a_step_of_the_clock_is_followed(vm):
    script = """$agent sample --duration 3s &
        sleep 1.5; date -s '+1 hour' > /dev/null; wait; date -s '-1 hour' > /dev/null"""
    before, after = parse_sample_log(run_agent(vm(), script)).clock.stretches
    assert after.unix_offset_ns - before.unix_offset_ns == pytest.approx(3600 * SECOND, abs=SECOND)
    assert after.first_ns - before.last_ns < SECOND


@pytest.mark.vm("vm:cmdline=lockdown=confidentiality")
@FULL
def test_it_works_under_lockdown(vm, tmp_path):
    guest = vm("vm:cmdline=lockdown=confidentiality")
    reads = "while :; do cat /sys/firmware/efi/efivars/* > /dev/null; sleep 0.1; done"
    during = f"mount -t efivarfs none /sys/firmware/efi/efivars; {reads}"
    assert "[confidentiality]" in guest.shell.run("cat /sys/kernel/security/lockdown").text
    found, _ = detect_on(guest, tmp_path, "2s", passive=True, during=during)
    assert found["smi_count"] > 100
    assert found["coverage"] > 0.95


@pytest.mark.vm(ISOLATED)
@FULL
def test_an_isolated_cpu_is_never_touched(vm, tmp_path):
    guest = vm(ISOLATED)
    with pytest.raises(SmiscopeError, match="isolated"):
        detect_on(guest, tmp_path / "refused", "1s", passive=True, cpus="0")
    assert detect_on(guest, tmp_path, "1s", passive=True)[0]["cpus"] == "1"
    interrupts = "awk '/^ *(LOC|CAL|RES):/ { n += $2 } END { print n }' /proc/interrupts"
    script = f"""{interrupts}; sleep 5; {interrupts}
        $agent sample --cpus 0-1 --duration 5s > /dev/null; {interrupts}"""
    at_rest, sampling = np.diff([int(count) for count in run_agent(guest, script).split()])
    assert sampling <= at_rest + 20, "there are 5,000 samples"


@pytest.mark.vm("vm:cpus=2")
@FULL
def test_an_idle_cpu_is_not_throttled_while_another_is_busy(vm):
    """From Linux 6.10, a busy CPU may serve the timeouts of an idle one, and spare it a tick."""
    script = f"timeout 9 taskset -c 1 sh -c '{BUSY}' & $agent sample --cpus 0 --duration 8s; wait"
    log = parse_sample_log(run_agent(vm("vm:cpus=2"), script))
    assert log.watched_ns > 0.98 * log.elapsed_ns

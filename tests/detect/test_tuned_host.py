# SPDX-License-Identifier: MIT
"""A host as TuneD's realtime profile leaves it, with a real-time task that polls on one CPU."""

import pytest

from smiscope import agent
from smiscope_core.model import Facts, SmiscopeError
from smiscope_workloads import WORKLOADS
from smiscope_workloads.base import Site
from support.cli import wait_for
from support.collecting import collect_on
from support.detections import detect_on

# From Linux 6.12 on, ordinary threads get some time even with throttling off.
TUNED = "vm:kernel=old,cpus=2,clock=real"
SPIN = "setsid taskset -c 1 chrt -f 50 sh -c 'while :; do :; done' <&- >&- 2>&- &"
RT = "vm:kernel=rt,cpus=2"
BLOCKED = "ps -N --ppid 2 -o stat=,comm= | grep '^D'"
"""The processes that are blocked in the kernel, without its own threads."""
pytestmark = pytest.mark.vm(TUNED)


@pytest.fixture(scope="module")
def tuned(vm):
    """It takes an SMI every 50 ms, and has a spinner on CPU 1."""
    guest = vm(TUNED)
    guest.shell.run(f"""
        set -e
        modprobe -r msr
        modprobe smidriver
        echo start generator=blackbox period=50ms > /proc/smidriver/control
        echo -1 > /proc/sys/kernel/sched_rt_runtime_us
        {SPIN}
    """)
    yield guest
    # Its kernel has been starved, and is no use to another test.
    guest.emulator.process.kill()
    guest.emulator.process.wait()


@pytest.mark.parametrize("cpus", [None, "1", "all"])
def test_counting_ends(tuned, tmp_path, cpus):
    found, _ = detect_on(tuned, tmp_path, "1s", count_only=True, cpus=cpus)
    assert found["elapsed_s"] >= 1
    assert found["counter"] == "perf's SMI event"
    # On the real clock, a busy host makes the driver miss periods.
    assert 10 < found["rate_per_s"] < 22
    assert not [text for text in found["warnings"] if "CPU 1" in text]
    assert tuned.shell.run("ls -d /sys/class/msr", check=False).status


@pytest.mark.parametrize("cpus", [pytest.param(None, marks=pytest.mark.full), "1"])
def test_the_spinner_ends_and_no_probe_is_set(tuned, tmp_path, cpus):
    found, _ = detect_on(tuned, tmp_path, "1s", without_module=True, cpus=cpus, causes=True)
    assert (found["method"], found["cpus"]) == ("spinner", "0")
    # An SMI in a pass in which the spinner lost its CPU is counted, and not timed.
    assert found["smi_count"] > 10
    assert found["elapsed_s"] >= 1
    assert "real-time task" in found["no_causes"]
    assert tuned.shell.run("pgrep smiscope-agent; ls -d /sys/class/msr", check=False).text == ""


def test_the_sampler_keeps_off_the_tasks_cpu(tuned, tmp_path):
    found, _ = detect_on(tuned, tmp_path, "1s", passive=True)
    assert (found["method"], found["cpus"]) == ("sampler", "0")
    assert found["smi_count"] > 10
    assert tuned.shell.run("pgrep smiscope-agent; ls -d /sys/class/msr", check=False).text == ""


@pytest.mark.parametrize("options", ["--cpus 1", pytest.param("--passive", marks=pytest.mark.full)])
def test_the_collector_keeps_off_the_tasks_cpu(tuned, tmp_path, options):
    found, _ = collect_on(tuned, tmp_path, f"--duration 1s {options}")
    assert (found["cpus"], found["smi_count"] > 10) == ("0", True)
    assert ("cpus-left-out" in found["warning_codes"]) == (options == "--cpus 1")
    assert tuned.shell.run("pgrep smiscope-agent; ls -d /sys/class/msr", check=False).text == ""


def test_probes_are_refused(tuned, run_plan):
    with pytest.raises(SmiscopeError, match="never leaves CPU 1"):
        run_plan('probes = ["ticks-ftrace"]\n[[workloads]]\nname = "idle"', tuned)


def test_the_workload_gaps_does_not_load_msr(tuned):
    job = WORKLOADS["gaps"](name="gaps").job(Site(Facts()))
    tuned.shell.run(job.before, timeout_s=60)
    assert tuned.shell.run("ls -d /sys/class/msr", check=False).status


def test_loading_msr_would_have_hung(tuned):
    """Shows that this guest is as hard a case as the tests above take it for."""
    script = "timeout -s KILL 5 modprobe msr <&- >&- 2>&- & sleep 8; ps -o stat= -C modprobe"
    assert tuned.shell.run(script).text.startswith("D")


@pytest.fixture
def without_fair_server(boots, vm):
    """Linux 6.12-rt with CPU 1's fair server off, and sched_rt_runtime_us as it comes."""
    guest = vm(RT)
    guest.shell.run("""
        rmmod smidriver msr
        echo 0 > /sys/kernel/debug/sched/fair_server/cpu1/runtime""")
    assert guest.shell.run("cat /proc/sys/kernel/sched_rt_runtime_us").text == "950000\n"
    yield guest
    guest.emulator.process.kill()
    boots.release()


@pytest.mark.vm(RT)
def test_with_only_the_fair_server_off_nothing_is_left_blocked(without_fair_server, tmp_path):
    """On this kernel, unloading a module or closing a perf event waits until the task stops."""
    guest, said = without_fair_server, []
    guest.shell.run(f"{SPIN} echo $! > /run/poller")
    counted, _ = detect_on(guest, tmp_path / "count", "100ms", count_only=True)
    assert counted["counter"] == "perf's SMI event"
    assert guest.shell.run("ls -d /sys/class/msr", check=False).status
    spun, _ = detect_on(guest, tmp_path / "spin", "100ms", without_module=True)
    assert (spun["counter"], spun["cpus"]) == ("perf's SMI event", "0")
    assert detect_on(guest, tmp_path / "sample", "100ms", passive=True)[0]["cpus"] == "0"
    found, _ = detect_on(
        guest, tmp_path / "time", "100ms", say=lambda _, text: said.append(text), causes=True
    )
    assert (found["method"], found["cpus"], found["verdict"]) == ("module", "0", "pass")
    assert "real-time task" in found["no_causes"]
    assert any("smidriver will stay loaded" in text for text in said)
    assert "state: stopped" in guest.shell.run("cat /proc/smidriver/detector").text
    assert guest.shell.run(BLOCKED, check=False).text == ""
    assert guest.shell.run("pgrep -c smiscope-holder").text == "3\n"
    guest.shell.run("kill $(cat /run/poller)")
    wait_for(lambda: guest.shell.run("pgrep smiscope-", check=False).text == "", within_s=120)


@pytest.mark.vm(RT)
def test_a_task_that_begins_to_poll_meanwhile_is_seen(without_fair_server, tmp_path):
    guest, said = without_fair_server, []

    # A tuned host keeps its services off the application's CPU.
    guest.shell.run("for pid in $(pgrep sshd); do taskset -p 1 $pid; done")

    def poll_from_now_on(_, stop):
        if not stop.is_set():
            guest.shell.run(f"{SPIN} echo $! > /run/poller; sleep 0.1")
            stop.set()

    def say(_, text):
        said.append(text)

    found, _ = detect_on(
        guest, tmp_path, "1h", progress=poll_from_now_on, say=say, causes=True, cpus="0"
    )
    assert found["causes"] is not None
    assert "kprobes-left" in found["warning_codes"]
    assert any("smidriver will stay loaded" in text for text in said)
    assert guest.shell.run(BLOCKED, check=False).text == ""
    guest.shell.run("kill $(cat /run/poller)")
    left = "cat /sys/kernel/tracing/kprobe_events; pgrep smiscope-agent"
    wait_for(lambda: guest.shell.run(left, check=False).text == "", within_s=120)


@pytest.mark.vm(RT)
def test_the_sampler_ends_though_a_task_has_taken_its_cpu(without_fair_server):
    script = f"""{agent.prelude()}
        unpack_agent; taskset -p 1 $$ > /dev/null
        $agent sample --cpus 1,0 --period 10ms --duration 1h & sampler=$!
        sleep 0.1; {SPIN} sleep 0.1; kill $sampler; wait $sampler"""
    totals = without_fair_server.shell.run(script, private=True).text.splitlines()[-1]
    assert "state=stopped cpus=1" in totals
    assert without_fair_server.shell.run(BLOCKED, check=False).text == ""


@pytest.mark.full
@pytest.mark.vm("vm:kernel=new")
def test_a_stock_machine_whose_runtime_equals_its_period_gets_the_msr_device(vm, tmp_path):
    guest = vm("vm:kernel=new")
    guest.shell.run("modprobe -r msr")
    try:
        found, _ = detect_on(
            guest, tmp_path, "1s", "generator=blackbox period=50ms", count_only=True
        )
        assert guest.shell.run("ls -d /sys/class/msr", check=False).status
    finally:
        guest.shell.run("modprobe msr")
    assert found["counter"] == "the msr device"

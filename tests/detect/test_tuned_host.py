# SPDX-License-Identifier: MIT
"""A host as TuneD's realtime profile leaves it, with a real-time task that polls on one CPU."""

import pytest

from smiscope_core.model import SmiscopeError
from support.detections import detect_on

# From Linux 6.12 on, ordinary threads get some time even with throttling off.
TUNED = "vm:kernel=old,cpus=2,clock=real"
SPIN = "setsid taskset -c 1 chrt -f 50 sh -c 'while :; do :; done' <&- >&- 2>&- &"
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
    assert "msr/smi" in found["counter"]
    # On the real clock, a busy host makes the driver miss periods.
    assert 10 < found["rate_per_s"] < 22
    assert any("never leaves CPU 1" in text for text in found["warnings"]) == (cpus is not None)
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


def test_probes_are_refused(tuned, run_plan):
    with pytest.raises(SmiscopeError, match="never leaves CPU 1"):
        run_plan('probes = ["ticks-ftrace"]\n[[workloads]]\nname = "idle"', tuned)


def test_loading_msr_would_have_hung(tuned):
    """Shows that this guest is as hard a case as the tests above take it for."""
    script = "timeout -s KILL 5 modprobe msr <&- >&- 2>&- & sleep 8; ps -o stat= -C modprobe"
    assert tuned.shell.run(script).text.startswith("D")


@pytest.mark.full
@pytest.mark.vm("vm:kernel=rt,cpus=2")
def test_the_detector_ends_and_its_module_stays(boots, vm, tmp_path):
    """On this kernel, unloading a module waits until the spinner stops."""
    guest = vm("vm:kernel=rt,cpus=2")
    guest.shell.run(f"""
        rmmod smidriver
        echo -1 > /proc/sys/kernel/sched_rt_runtime_us
        echo 0 > /sys/kernel/debug/sched/fair_server/cpu1/runtime
        {SPIN}""")
    said = []
    try:
        found, _ = detect_on(guest, tmp_path, "200ms", say=lambda _, text: said.append(text))
        assert found["no_lengths"] is None
        assert any("smidriver will stay loaded" in text for text in said)
        assert "state: stopped" in guest.shell.run("cat /proc/smidriver/detector").text
    finally:
        guest.emulator.process.kill()
        boots.release()

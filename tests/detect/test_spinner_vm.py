# SPDX-License-Identifier: MIT
"""`detect` without the module."""

import shlex

import pytest

from smiscope.targets import Machine, Shell
from smiscope_core.model import SmiscopeError
from support.detections import detect_on

LOCKED = "vm:cmdline=lockdown=integrity"
TIMER = "start generator=chipset period=16ms duration=226us"
FULL = pytest.mark.full
CAPABLE = "--inh-caps=+{0} --ambient-caps=+{0}"


class AsNobody(Shell):
    def __init__(self, root, options=""):
        super().__init__(root.name)
        self._root, self._options = root, options

    def argv(self, script):
        user = f"setpriv --reuid=65534 --regid=65534 --clear-groups {self._options}"
        return self._root.argv(f"cd /; exec {user} sh -c {shlex.quote(script)}")


@pytest.mark.vm
@pytest.mark.full
def test_chipset_smis_are_timed_and_labelled(vm, tmp_path):
    inject = "generator=chipset period=16ms duration=226us"
    found, gaps = detect_on(vm(), tmp_path, "2s", inject, without_module=True)
    lengths_us = gaps["length_ns"][gaps["label"] == "smi"] / 1000
    print(found, (abs(lengths_us - 230) < 5).sum())
    assert found["smi_count"] == pytest.approx(found["elapsed_s"] / 0.016, abs=1.5)
    assert len(lengths_us) >= 0.95 * found["smi_count"]
    # This timer keeps step with the tick, and so meets it every time or never.
    assert 228 < found["p50_us"] < 232 + found["other_max_us"]
    assert (found["method"], found["verdict"], found["nmi_gaps"]) == ("spinner", "fail", None)
    assert found["period_us"] == pytest.approx(16_000, rel=0.001)


@pytest.mark.vm
def test_time_that_another_task_took_is_no_smis_length(vm, tmp_path):
    inject, hog = "generator=chipset period=1.5ms duration=20us", "while :; do :; done"
    found, _ = detect_on(vm(), tmp_path, "1s", inject, without_module=True, during=hog)
    assert found["coverage"] == pytest.approx(0.5, abs=0.1)
    assert found["max_us"] < 150
    assert found["verdict"] is None
    assert "during-stopped" in found["warning_codes"]
    assert vm().shell.run("ps -eo stat= | grep -c ^R").text.strip() in ("1", "2")


@pytest.mark.vm
@pytest.mark.parametrize(
    ("paranoid", "options", "counter"),
    [
        pytest.param(0, "", "whole", marks=pytest.mark.full),
        (1, "", "partial"),
        (3, "", None),
        pytest.param(2, CAPABLE.format("perfmon"), "whole", id="perfmon", marks=pytest.mark.full),
        pytest.param(3, CAPABLE.format("sys_admin"), "whole", id="admin", marks=pytest.mark.full),
    ],
)
def test_without_root(vm, tmp_path, paranoid, options, counter):
    root = vm().shell
    root.run(
        f"sysctl kernel.perf_event_paranoid={paranoid}; modprobe smidriver allow_chipset=1\n"
        f"echo {TIMER} > /proc/smidriver/control"
    )
    try:
        found, _ = detect_on(Machine("vm", AsNobody(root, options), ""), tmp_path, "500ms")
    finally:
        root.run("rmmod smidriver; sysctl kernel.perf_event_paranoid=3")
    assert (found["method"], found["partial_count"]) == ("spinner", counter == "partial")
    if counter:
        assert found["rate_per_s"] == pytest.approx(62.5, rel=0.06)
        assert 228 < found["p50_us"] < 232 + found["other_max_us"]
        assert found["verdict"] == "fail"
    else:
        assert (found["smi_count"], found["verdict"]) == (None, None)
        assert "perf_event_paranoid" in found["no_count"]
        assert found["other_max_us"] >= 228


@pytest.mark.vm
def test_where_no_folder_lets_a_program_run_it_says_so(vm, tmp_path):
    root = vm().shell
    noexec = (
        "for f in /tmp /dev/shm /var/tmp /run /root /var/lib; do mount -o bind,noexec $f $f; done"
    )

    class Hardened(Shell):
        def argv(self, script):
            return root.argv(f"exec unshare -m sh -c {shlex.quote(f'{noexec}; {script}')}")

    for asked in ({"without_module": True}, {"count_only": True}):
        with pytest.raises(SmiscopeError, match="Set TMPDIR to one that is not mounted noexec"):
            detect_on(Machine("vm", Hardened("vm"), ""), tmp_path / str(*asked), "1s", **asked)


@pytest.mark.vm("vm:cpus=2")
@pytest.mark.parametrize(
    "asked",
    [
        {"without_module": True, "limit_ns": 100_000_000},
        pytest.param({"without_module": True, "limit_ns": 100_000_000, "cpus": "all"}, marks=FULL),
        pytest.param({"count_only": True, "max_rate": 100.0, "cpus": "1"}, marks=FULL),
    ],
    ids=["spinner", "two spinners", "counting"],
)
def test_a_cpu_that_goes_offline_gives_no_pass(vm, tmp_path, asked):
    """perf goes on giving the last count of a CPU that has gone, even once it is back."""
    guest, online = vm("vm:cpus=2"), "/sys/devices/system/cpu/cpu1/online"
    guest.shell.run("modprobe msr; mount -t tmpfs none /dev/cpu; modprobe smidriver")
    load = "start generator=blackbox period=20ms"
    during = f"echo {load} > /proc/smidriver/control; sleep 0.2; echo 0 > {online}"
    try:
        found, _ = detect_on(guest, tmp_path, "2s", during=f"{during}; echo 1 > {online}", **asked)
    finally:
        guest.shell.run(f"echo 1 > {online}; rmmod smidriver; umount /dev/cpu")
    print(found)
    assert found["verdict"] is None
    assert any("went offline" in text for text in found["warnings"])


@pytest.mark.vm(LOCKED)
def test_a_locked_down_machine_gets_lengths_causes_and_a_verdict(vm, tmp_path):
    guest = vm(LOCKED)
    found, _ = detect_on(guest, tmp_path / "quiet", "1s")
    assert (found["method"], found["smi_count"], found["verdict"]) == ("spinner", 0, "pass")
    assert "locked down" in found["no_module"]
    guest.shell.run("modprobe efivarfs; mount -t efivarfs efivarfs /sys/firmware/efi/efivars")
    during = "od /sys/firmware/efi/efivars/BootOrder-*"
    found, _ = detect_on(guest, tmp_path / "busy", "1s", during=during, causes=True)
    assert found["causes"][0]["count"] == found["smi_count"] > 0

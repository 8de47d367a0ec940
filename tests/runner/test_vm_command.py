# SPDX-License-Identifier: MIT
"""Starting guests, and `smiscope vm exec`."""

import subprocess
import sys

import pytest

from smiscope.targets.shell import terminating
from smiscope.targets.vm.boot import boot
from smiscope.targets.vm.emulator import BootStalled, Emulator, wait_until_booted
from smiscope.targets.vm.images import build_images
from smiscope.targets.vm.options import VmOptions
from smiscope.targets.vm.qemu import LinkEnd, qemu_argv
from smiscope_core.model import SmiscopeError


@pytest.mark.vm("own")
@pytest.mark.parametrize("name", ["stable", pytest.param("rt", marks=pytest.mark.full)])
def test_exec_on_a_kernel_given_by_name_or_by_path(name):
    kernel = build_images(VmOptions(kernel=name), print).kernel
    (image,) = kernel.folder.glob("root/boot/vmlinuz-*")
    target = f"vm:kernel={name if name == 'stable' else image}"
    script = "uname -r; cat; modprobe smidriver; grep can_delay /proc/smidriver/status; exit 42"
    smiscope = [sys.executable, "-m", "smiscope"]
    done = subprocess.run(
        [*smiscope, "vm", "exec", "--target", target, "--", "sh", "-c", script],
        input=b"passed on\n",
        stdout=subprocess.PIPE,
        check=False,
    )
    assert done.stdout.decode() == f"{kernel.builder.release}\npassed on\ncan_delay: yes\n"
    assert done.returncode == 42


@pytest.mark.parametrize("link", [None, LinkEnd(1), LinkEnd(2)])
def test_no_port_is_chosen_before_qemu_binds_it(link):
    argv = qemu_argv(VmOptions(), link, None)
    login, *others = (argv[at + 1] for at, word in enumerate(argv) if word == "-netdev")
    assert login.endswith(",hostfwd=tcp:127.0.0.1:0-10.0.2.15:22")
    assert ["addr.type=unix" in device for device in others] == [True] * bool(link)


def test_the_first_guest_to_fail_ends_the_wait_for_a_pair(tmp_path):
    (tmp_path / "qemu.log").write_text("Could not set up host forwarding rule")
    with (
        terminating(subprocess.Popen(["sleep", "60"])) as slow,
        subprocess.Popen(["false"]) as failed,
    ):
        pair = [
            Emulator("one", None, tmp_path / "1", slow),
            Emulator("two", None, tmp_path, failed),
        ]
        with pytest.raises(SmiscopeError, match=r"(?s)^two did not boot.*forwarding rule"):
            wait_until_booted(pair)
        assert slow.poll() is None


STALLS = [
    "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:",
    "rcu: INFO: rcu_sched self-detected stall on CPU",
]


@pytest.mark.parametrize("stall", STALLS)
def test_a_stall_ends_the_wait_only_for_a_guest_that_is_not_ready(tmp_path, stall):
    (tmp_path / "console").write_text(f"[   22.1] {stall}\n")
    with terminating(subprocess.Popen(["sleep", "60"])) as process:
        guest = Emulator("one", None, tmp_path, process)
        with pytest.raises(BootStalled, match="A CPU of one stalled"):
            wait_until_booted([guest], stop_at_stall=True)
        (tmp_path / "qemu.log").write_text("smiscope: ready")
        wait_until_booted([guest], stop_at_stall=True)


@pytest.mark.full
@pytest.mark.vm("own")
def test_a_boot_that_stalls_is_ended_and_made_once_more(monkeypatch):
    real_console, seen, said = Emulator.console, [], []

    def console(emulator):
        if emulator not in seen:
            seen.append(emulator)
        return f"{STALLS[0]}\n{real_console(emulator)}"

    monkeypatch.setattr(Emulator, "console", console)
    with boot({"vm": VmOptions(clock="real")}, said.append) as (guest,):
        first, second = seen
        assert first.process.poll() is not None
        assert not first.folder.exists()
        assert guest.emulator is second
        assert guest.shell.run("echo here").text == "here\n"
    assert said[-1] == "A CPU of vm stalled during the boot. Booting once more"

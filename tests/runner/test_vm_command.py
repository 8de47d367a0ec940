# SPDX-License-Identifier: MIT
"""Starting guests, and `smiscope vm exec`."""

import subprocess
import sys

import pytest

from smiscope.targets.shell import terminating
from smiscope.targets.vm.emulator import Emulator, wait_until_booted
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

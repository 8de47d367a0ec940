# SPDX-License-Identifier: MIT
"""The manual's steps to install and sign the module, typed in a guest under Secure Boot.

The guest makes both keys, and they end with it. One reboot enrols the two.
"""

import errno

import pytest

from smiscope.doctor import run_checks, survey
from smiscope.targets import connect, parse_targets
from smiscope.targets.builder import Builder
from smiscope.targets.vm.secure_boot import prepare_guest
from smiscope_core import __version__
from smiscope_core.model import parse_status
from support.compiler_cache import prime_compiler_cache
from support.detections import detect_on
from support.manual import SOURCES, Administrator, blocks, install_packages
from support.rebooting import enrol_keys, rebooted

PASSWORD = "once"
TWICE = f"{PASSWORD}\n".encode() * 2
# Each depmod would spend half a minute unpacking modules that this guest never loads.
FEWER_MODULES = """cd /lib/modules/*/kernel && rm -r drivers net sound &&
find fs -mindepth 1 -maxdepth 1 ! -name efivarfs -exec rm -r {} +"""
SMI_LOADS = [
    "generator=delay period=1s duration=1ms",
    "generator=blackbox period=1s",
    "generator=chipset period=16ms",
]


def test_the_manual_names_this_version():
    installing, removing = blocks("driver.md", "DKMS")
    for commands in (installing, removing):
        assert f"smidriver/{__version__}" in commands
        assert f"/usr/src/smidriver-{__version__}" in commands


def check_smiscope_uses_the_installed_module(guest, folder):
    """The kernel marks a module whose signature it has not verified with E, besides O."""
    stalls, taint = "generator=stall period=100ms duration=20ms", "cat /sys/module/smidriver/taint"
    found, gaps = detect_on(guest, folder, "1s", stalls, during=taint)
    assert (found["method"], found["no_module"]) == ("module", None)
    assert (gaps["length_ns"] >= 20_000_000).sum() >= 5
    assert next(folder.rglob("during.txt")).read_text() == "O\n"


def check_only_stalls_are_allowed(guest):
    run = guest.shell.run
    run("modprobe smidriver allow_chipset=1")
    smis = run("rdmsr 0x34").text
    for load in SMI_LOADS:
        write = f"""perl -e 'syswrite STDOUT, "start {load}" or die' > /proc/smidriver/control"""
        assert run(write, check=False).status == errno.EPERM
        assert "lockdown" in parse_status(run("cat /proc/smidriver/status").text)["error"]
    assert run("rdmsr 0x34").text == smis
    run("echo once generator=stall duration=1ms > /proc/smidriver/control")
    assert parse_status(run("cat /proc/smidriver/status").text)["fired"] == "1"
    run("rmmod smidriver")
    works = {check.name: check.works for check in run_checks(survey(guest))}
    names = ("smidriver", "stall", "delay", "blackbox", "chipset", "systemtap")
    assert [works[name] for name in names] == [True, True, False, False, False, False]


@pytest.mark.full
@pytest.mark.vm("own")
def test_the_module_is_signed_by_dkms_and_by_hand(tmp_path, monkeypatch):
    installing, removing = blocks("driver.md", "DKMS")
    importing, checking = blocks("secure-boot.md", "Sign with DKMS")
    making_key, signing = blocks("secure-boot.md", "Sign by hand")
    (target,) = parse_targets(["vm:secure-boot=on,clock=real,limit=20min"])
    with connect(target, print) as first:
        first.shell.run(FEWER_MODULES)
        install_packages(first, "dkms mokutil")
        prime_compiler_cache(
            first, f"/var/lib/dkms/smidriver/{__version__}/build", f"{SOURCES}/smi-driver"
        )
        monkeypatch.setattr(Builder, "archive", lambda *_: pytest.fail("smiscope built something"))
        admin = Administrator(first, "smi-driver")

        printed = admin.types(installing, status=1)
        assert "Public certificate (MOK): /var/lib/dkms/mok.pub" in printed
        assert printed.endswith("could not insert 'smidriver': Key was rejected by service\n")
        found, _ = detect_on(first, tmp_path / "refused", "200ms")
        assert found["method"] == "spinner"
        assert "secure-boot.md" in found["no_module"]
        admin.types(importing, TWICE)
        admin.types(making_key, TWICE)

        with rebooted(first, lambda console: enrol_keys(console, 2, PASSWORD)) as guest:
            prepare_guest(guest.shell)
            admin.guest = guest
            printed = admin.types(checking)
            assert printed.startswith("DKMS module signing key\n")
            assert "state: stopped" in printed
            guest.shell.run("rmmod smidriver")
            check_smiscope_uses_the_installed_module(guest, tmp_path / "dkms")
            check_only_stalls_are_allowed(guest)

            guest.shell.run("modprobe smidriver")
            admin.types(removing)
            left = "dkms status; lsmod | grep smidriver; find /kernel/usr -name 'smidriver*'"
            assert guest.shell.run(left).text == ""
            assert "not found" in guest.shell.run("modprobe smidriver", check=False).stderr

            admin.types(signing)
            assert admin.types(checking).startswith("smidriver\n")
            guest.shell.run("rmmod smidriver")
            check_smiscope_uses_the_installed_module(guest, tmp_path / "by hand")
            refused = guest.shell.run("insmod /opt/smiscope/smidriver.ko", check=False)
            assert "Key was rejected by service" in refused.stderr

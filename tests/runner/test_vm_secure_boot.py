# SPDX-License-Identifier: MIT
"""`vm:secure-boot=on`, and what smiscope can do there without a signed module."""

import json
import struct
import subprocess

import pytest

from smiscope.doctor import run_checks, survey
from smiscope.targets import parse_targets
from smiscope.targets.vm.boot import boot
from smiscope.targets.vm.images import Images, build_images
from smiscope.targets.vm.options import parse_options
from smiscope.targets.vm.secure_boot import partition_script, require_signature
from smiscope_core.model import US, SmiscopeError
from support.cli import finish, start
from support.detections import detect_on

SECURE = "vm:secure-boot=on"
VARIABLES = "/sys/firmware/efi/efivars"
WRITES = 20
# The first four bytes are the attributes, which make the variable non-volatile.
WRITE_VARIABLES = (
    f"for n in $(seq {WRITES}); do printf '\\7\\0\\0\\0data' > "
    f"{VARIABLES}/Test$$x$n-3f1c9a52-7be4-4d08-9c6a-51e2b7d04a86; done"
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("secure-boot=on,firmware=nosmm", "needs SMM.*remove secure-boot or firmware=nosmm"),
        ("secure-boot=on,guest=kvm", "remove secure-boot or guest"),
        ("secure-boot=on,guest=xen-dom0", "remove secure-boot or guest"),
        ("secure-boot=yes", "secure-boot: should be 'off' or 'on', not 'yes'"),
        ("secureboot=on", 'unknown key "secureboot".*secure-boot'),
        ("secure-boot=on,Secure-Boot=off", "twice"),
        ("init=systemd,guest=xen", "remove init or guest"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(SmiscopeError, match=message):
        parse_targets([f"vm:{options}"])


def certificate_table(image):
    """Returns where a PE32+ image has the fifth of its data directories."""
    (header,) = struct.unpack_from("<I", image, 0x3C)
    return header + 24 + 112 + 4 * 8


@pytest.mark.parametrize("length", [0, 100, 8192])
def test_a_kernel_without_a_signature_is_refused_before_the_boot(tmp_path, length):
    image, path = bytearray(8192), tmp_path / "vmlinuz"
    image[0x3C] = 0x40
    path.write_bytes(image[:length])
    with pytest.raises(SmiscopeError, match=r"mine is not signed.*kernel=stable"):
        require_signature(path, "mine")
    struct.pack_into("<II", image, certificate_table(image), 4096, 1472)
    path.write_bytes(image)
    require_signature(path, "mine")


def test_grub_takes_nothing_in_the_command_line_for_a_command(tmp_path):
    options = parse_options('secure-boot=on,cmdline=a=$b;halt c="d e"')
    script = f"cp() {{ :; }}; boot={tmp_path}\n{partition_script(options)}"
    subprocess.run(["sh", "-ec", script], check=True)
    linux, *rest = (tmp_path / "EFI/debian/grub.cfg").read_text().splitlines()
    assert linux.endswith(" 'a=$b;halt' 'c=d e'")
    assert rest == ["initrd /initrd", "boot"]


@pytest.mark.full
@pytest.mark.vm("own")
@pytest.mark.parametrize("damage", ["unsigned", "altered"])
def test_the_boot_chain_refuses_a_kernel(tmp_path, monkeypatch, damage):
    """The kernel is swapped after smiscope's own check, so only the guest can refuse it."""
    options = parse_options("secure-boot=on,clock=real,limit=2min")
    image = bytearray((build_images(options, print).kernel.folder / "vmlinuz").read_bytes())
    if damage == "unsigned":
        (signature,) = struct.unpack_from("<I", image, certificate_table(image))
        struct.pack_into("<II", image, certificate_table(image), 0, 0)
        del image[signature:]
    else:
        image[image.index(b"debian-kernel@")] ^= 0x20  # This text is only for display.
    (tmp_path / "vmlinuz").write_bytes(image)
    mounts, swapped = Images.mounts, {"/images/kernel/vmlinuz": tmp_path / "vmlinuz"}
    monkeypatch.setattr(Images, "mounts", lambda images: mounts(images) | swapped)
    refusal = r"(?s)Secure Boot refused to start vm.*bad shim.*kernel=stable"
    with pytest.raises(SmiscopeError, match=refusal), boot({"vm": options}, print):
        pass


@pytest.mark.full
@pytest.mark.vm(SECURE)
def test_the_kernel_locks_itself_down_and_refuses_the_unsigned_module(vm):
    run = vm(SECURE).shell.run
    assert run(f"cat {VARIABLES}/SecureBoot-* {VARIABLES}/SetupMode-*").stdout[4::5] == b"\1\0"
    assert "lockdown" not in run("cat /proc/cmdline").text
    assert "Kernel is locked down from EFI Secure Boot" in run("dmesg").text
    assert "[integrity]" in run("cat /sys/kernel/security/lockdown").text
    assert "snakeoil" not in run(f"strings {VARIABLES}/PK-* {VARIABLES}/db-*").text.lower()
    refused = run("insmod /opt/smiscope/smidriver.ko", check=False)
    assert "Key was rejected by service" in refused.stderr


@pytest.mark.full
@pytest.mark.vm(SECURE)
def test_doctor_says_what_secure_boot_rules_out(vm):
    machine = survey(vm(SECURE))
    checks = {check.name: check for check in run_checks(machine)}
    assert machine.facts.lockdown == "integrity"
    assert "handler" in machine.found
    assert (checks["smidriver"].works, checks["smidriver"].detail) == (False, "must be signed")
    assert "docs/secure-boot.md" in checks["smidriver"].fix
    assert [checks[name].works for name in ("stall", "delay", "systemtap")] == [False] * 3
    assert [checks[name].works for name in ("SMI count", "ftrace")] == [True] * 2


@pytest.mark.full
@pytest.mark.vm(SECURE)
def test_detect_judges_the_smis_of_variable_writes(vm, tmp_path):
    guest = vm(SECURE)

    def detect(name, **asked):
        before = int(guest.shell.run("rdmsr -d 0x34").text)
        found, _ = detect_on(guest, tmp_path / name, "1s", during=WRITE_VARIABLES, **asked)
        print(found)
        assert found["smi_count"] == int(guest.shell.run("rdmsr -d 0x34").text) - before >= WRITES
        return found

    lenient = detect("lenient", causes=True, limit_ns=100_000 * US)
    assert (lenient["method"], lenient["verdict"]) == ("spinner", "pass")
    assert "locked down" in lenient["no_module"]
    counts = {cause["what"]: cause["count"] for cause in lenient["causes"]}
    assert counts["EFI SetVariable"] == WRITES
    assert detect("counted", count_only=True, max_rate=1.0)["verdict"] == "fail"


@pytest.mark.full
@pytest.mark.vm("own")
def test_the_command_fails_a_machine_whose_variable_writes_are_long(tmp_path):
    """One CPU times the SMIs that the other raises."""
    count = "rdmsr -d 0x34"
    status, printed = finish(
        start(
            *("detect", "--target", f"{SECURE},cpus=2,clock=real", "--cpus", "1", "--json"),
            *("--duration", "12s", "--no-causes", "--out", tmp_path / "run"),
            *("--during", f"taskset -pc 0 $$ > /dev/null; {count}; {WRITE_VARIABLES}; {count}"),
        )
    )
    found, _ = json.JSONDecoder().raw_decode(printed[printed.index("{") :])
    before, after = map(int, next(tmp_path.rglob("during.txt")).read_text().split())
    assert (status, found["verdict"], found["method"]) == (3, "fail", "spinner")
    assert found["smi_count"] == after - before >= WRITES
    assert found["max_us"] > found["limit_us"]


@pytest.mark.full
@pytest.mark.vm("own")
def test_the_monitor_counts(tmp_path):
    metrics = tmp_path / "smi.prom"
    status, _ = finish(
        start(
            "monitor",
            "--target",
            SECURE,
            "--textfile",
            metrics,
            "--interval",
            "1s",
            "--duration",
            "3s",
        )
    )
    assert status == 0
    for metric in ("counter_readable", "sampler_up"):
        assert f'smiscope_{metric}{{target="{SECURE}"}} 1' in metrics.read_text()

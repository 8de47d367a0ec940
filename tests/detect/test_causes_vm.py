# SPDX-License-Identifier: MIT
"""SMIs that the kernel asks for, on the firmware as Debian ships it."""

import pytest

from smiscope.detect.causes import tracer
from smiscope.detect.causes.points import POINTS, TracePoint
from smiscope.targets.files import send_archive
from smiscope_core.model import Build
from support.detections import detect_on
from support.driver_vm import OTHER_KERNELS

STOCK = "vm:firmware=stock"
VARIABLES = "/sys/firmware/efi/efivars"
MOUNT = f"grep -q efivarfs /proc/mounts || mount -t efivarfs efivarfs {VARIABLES}"
READ = f"for _ in $(seq 20); do od {VARIABLES}/BootOrder-*; done"
LEFT = "cat /sys/kernel/tracing/kprobe_events; pgrep smiscope-agent; ls /tmp/smiscope-agent*"
TABLE = rb"""DefinitionBlock ("", "SSDT", 2, "SMISCP", "TEST", 1) {
    OperationRegion (\TCMD, SystemIO, 0xb2, 1)
    Field (\TCMD, ByteAcc, NoLock, Preserve) { TBYT, 8 }
    Method (\SMI) { TBYT = 0 }
    Device (\_SB.FAN9) { Name (_ADR, 0) Method (POLL) { \SMI () } }
}"""
MODULE = rb"""#include <linux/acpi.h>
#include <linux/module.h>
#include "table.hex"
MODULE_LICENSE("GPL");
static int __init start(void)
{
	u32 index;

	if (acpi_load_table((void *)table_aml_code, &index))
		return -EIO;
	for (int n = 0; n < 10; n++)
		acpi_evaluate_object(NULL, "\\_SB.FAN9.POLL", NULL, NULL);
	acpi_unload_table(index);
	return 0;
}
module_init(start);
"""
ACPI = Build(
    "poll",
    {"table.asl": TABLE, "poll.c": MODULE, "Kbuild": b"obj-m := poll.o\n"},
    'iasl -tc table.asl; make -C "$KDIR" M="$PWD" modules; mv poll.ko out/',
)
# Its magic number, two registers, the port 0xb2 and the code 0.
DCDBAS = r"""cd /sys/devices/platform/dcdbas; echo 32 > smi_data_buf_size
printf '1IMS\0\0\0\0\0\0\0\0\262\0\0\0\0' > smi_data
for _ in 1 2 3; do echo 2 | tee smi_request; done"""


def causes(found):
    return [(c["kind"], c["what"], c["process"], c["count"]) for c in found["causes"]]


# PREEMPT_RT turns EFI's runtime services off unless it is asked for them.
WITH_EFI = [name.replace("=rt", "=rt,cmdline=efi=runtime") for name in OTHER_KERNELS]


@pytest.mark.vm
@pytest.mark.parametrize(
    "target", [STOCK, *(pytest.param(k, marks=pytest.mark.full) for k in WITH_EFI)]
)
def test_reading_an_efi_variable(vm, tmp_path, target):
    shell = vm(target).shell
    shell.run(f"modprobe efivarfs; {MOUNT}")
    found, _ = detect_on(vm(target), tmp_path, "3s", during=READ, causes=True)
    print(found["causes"], found["warnings"])
    ((kind, what, process, count),) = causes(found)
    assert (kind, what, process) == ("efi", "EFI GetVariable", "od")
    assert found["smi_count"] >= count >= 0.95 * found["smi_count"] >= 19
    assert 5 < found["causes"][0]["max_us"] < 2000
    assert not [text for text in found["warnings"] if "probed" in text or "--during" in text]
    assert shell.run(LEFT, check=False).text == ""


@pytest.mark.full
@pytest.mark.vm(STOCK)
def test_an_acpi_method_and_a_driver_are_named_from_user_space(vm, tmp_path):
    guest = vm(STOCK)
    send_archive(guest.shell, guest.builder.archive(ACPI, print).read_bytes(), "/opt/poll")
    guest.shell.run("modprobe dcdbas")
    during = f"set -e; insmod /opt/poll/poll.ko; {DCDBAS}"
    found, _ = detect_on(guest, tmp_path, "2s", during=during, without_module=True, causes=True)
    print(found["warnings"])
    assert causes(found) == [
        ("acpi", r"ACPI method \_SB.FAN9.POLL via \SMI, port 0xb2", "insmod", 10),
        ("driver", "dcdbas", "tee", 3),
    ]
    assert found["smi_count"] == 13


@pytest.mark.vm(STOCK)
def test_a_timers_smis_get_no_cause_and_a_missing_point_costs_only_its_own(
    vm, tmp_path, monkeypatch
):
    gone = TracePoint("call", "acpi", ("no_such_function",), "a lost cause")
    monkeypatch.setattr(tracer, "POINTS", (*POINTS, gone))
    vm(STOCK).shell.run(f"modprobe efivarfs; {MOUNT}")
    inject, during = "generator=chipset period=16ms", f"{READ}; echo so sorry; exit 7"
    found, _ = detect_on(vm(STOCK), tmp_path, "2s", inject, during=during, causes=True)
    ((_, _, _, count),) = causes(found)
    assert found["smi_count"] - count == pytest.approx(found["elapsed_s"] / 0.016, abs=3)
    said = " ".join(found["warnings"])
    assert 'no_such_function cannot be probed, so the cause "a lost cause" is not' in said
    assert "failed with status 7" in said
    assert "so sorry" not in said
    assert "so sorry" in next(tmp_path.rglob("during.txt")).read_text()


UNLISTED = "vm:cpu=SierraForest,firmware=stock"


@pytest.mark.full
@pytest.mark.vm
@pytest.mark.parametrize("target", [UNLISTED, f"{UNLISTED},cpus=2"])
def test_causes_are_named_on_a_processor_that_perf_does_not_know(vm, tmp_path, target):
    """With one CPU the calls' SMIs go untimed, and with two the detector times them."""
    guest = vm(target)
    assert guest.shell.run("ls /sys/bus/event_source/devices/msr/events/smi", check=False).status
    guest.shell.run(f"modprobe efivarfs; {MOUNT}")
    before = int(guest.shell.run("rdmsr -u 0x34").text)
    found, _ = detect_on(guest, tmp_path, "3s", during=f"taskset 1 sh -c '{READ}'", causes=True)
    raised = int(guest.shell.run("rdmsr -u 0x34").text) - before
    print(found, raised)
    ((kind, what, process, count),) = causes(found)
    assert (kind, what, process) == ("efi", "EFI GetVariable", "od")
    assert raised >= count >= 0.95 * found["smi_count"] > 19
    assert found["causes"][0]["matched_by_time"] == count
    assert guest.shell.run(LEFT, check=False).text == ""


@pytest.mark.full
@pytest.mark.vm(UNLISTED)
def test_there_the_spinner_gets_the_msr_device_if_modules_are_agreed(vm, tmp_path):
    guest = vm(UNLISTED)
    guest.shell.run(f"modprobe efivarfs; {MOUNT}; modprobe -r msr")
    guest.shell.run("cd /usr/sbin; mv insmod insmod.real; ln -s /bin/false insmod")
    try:
        found, _ = detect_on(guest, tmp_path / "agreed", "1s", during=READ)
        refused, _ = detect_on(guest, tmp_path / "refused", "1s", without_module=True)
    finally:
        guest.shell.run("cd /usr/sbin; mv insmod.real insmod; modprobe msr")
    assert (found["method"], found["counter"]) == ("spinner", "the msr device")
    assert (refused["smi_count"], "Linux 7.1" in refused["no_count"]) == (None, True)

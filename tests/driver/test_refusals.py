# SPDX-License-Identifier: MIT
"""What the driver must not do, and how it says so."""

import errno
import re
import time

import pytest

from support.driver_fuzz import bad_writes
from support.driver_vm import EACH_KERNEL, ONE_CPU, TWO_CPUS, drive, target

NO_SMM = target("firmware=nosmm")
STOCK_AMD = target("firmware=stock", "cpu=EPYC-Rome")
RUNNING = "generator=delay period=10ms duration=100us"
SMI_LOADS = {
    "delay": "generator=delay period=1s duration=1ms",
    "blackbox": "generator=blackbox period=1s",
    "chipset": "generator=chipset period=16ms",
}

# Reads "FILE HEX" lines, and prints the errno of each write.
WRITER = r"""perl -ne '($name, $hex) = split; $file{$name} or open $file{$name}, ">",
    "/proc/smidriver/$name"; $! = 0; syswrite $file{$name}, pack "H*", $hex; print $! + 0, "\n";
    close delete $file{$name} if $name eq "trace"'"""


def attempts(loads):
    return "".join(
        f"part {name} errno; put control 'start {words}'; status {name}\n"
        for name, words in loads.items()
    )


def assert_refused(out, name, code, reason):
    error = out.status(name)["error"]
    assert out.numbers(f"{name} errno") == [code]
    assert reason in error
    assert f"smidriver: refused: {error}" in out["log"]


def assert_undisturbed(status):
    assert (status["state"], status["settings"], status["missed"]) == ("running", RUNNING, 0)
    assert status["fired"] == pytest.approx(status["elapsed_ns"] / 10_000_000, abs=1)


@pytest.mark.vm
@pytest.mark.parametrize("target", EACH_KERNEL)
def test_refusals_leave_the_generator_running(vm, target):
    cases = {
        "generator=blackbox period=1s code=0x13": (errno.EPERM, "allow_codes=0x13"),
        "generator=blackbox period=1s code=2": (errno.EPERM, "FADT's ACPI_ENABLE"),
        "generator=blackbox period=1s code=0xa0": (errno.EPERM, "powers off"),
        "generator=chipset period=16ms": (errno.EPERM, "allow_chipset=1"),
        "generator=delay period=9s duration=3s": (errno.ERANGE, "max_duration"),
        "generator=stall period=1s duration=950ms": (errno.ERANGE, "max_share"),
    }
    script = f"control start {RUNNING}\n{attempts({words: words for words in cases})}"
    script += "control once generator=blackbox code=0x12; status allowed"
    out = drive(vm(target), script, "allow_codes=0x12,0x02,0xa0")
    for words, (code, reason) in cases.items():
        assert_refused(out, words, code, reason)
        assert_undisturbed(out.status(words))
    assert (out.status("allowed")["fired"], out.status("allowed")["error"]) == (1, "none")


@pytest.mark.vm
@pytest.mark.parametrize("target", [TWO_CPUS, *EACH_KERNEL[1:]])
def test_malformed_writes(vm, target):
    count = 10_000 if target == TWO_CPUS else 500
    lines = "".join(f"{name} {data.hex()}\n" for name, data in bad_writes(count, seed=3))
    script = f"""printf '1ms 1ms\\nloop 1s\\n' > $D/trace
    control start {RUNNING}; part errnos; {WRITER}; status end"""
    out = drive(vm(target), script, stdin=lines.encode())
    errnos, end = out.numbers("errnos"), out.status("end")
    assert len(errnos) == count
    assert set(errnos) == {errno.EINVAL, errno.ERANGE, errno.E2BIG}
    assert (end["state"], end["settings"]) == ("running", RUNNING)
    assert (end["trace_pauses"], end["trace_loop_ns"]) == (1, 1_000_000_000)
    assert end["fired"] + end["missed"] == pytest.approx(end["elapsed_ns"] / 10_000_000, abs=2)


@pytest.mark.vm(ONE_CPU)
def test_only_root_with_raw_io_may_write(vm):
    script = """part errors
    for who in '--reuid=65534 --regid=65534 --clear-groups' --bounding-set=-sys_rawio; do
        for write in "once generator=blackbox > $D/control" "10 > $D/rate" "1s 1ms > $D/trace"
        do setpriv $who bash -c "echo $write" 2>&1 || true; done
    done; status end"""
    out = drive(vm(ONE_CPU), script)
    reasons = [line.rpartition(": ")[2] for line in out["errors"].splitlines()]
    assert reasons == ["Permission denied"] * 3 + ["Operation not permitted"] * 3
    assert out.status("end")["fired"] == 0
    assert "CAP_SYS_RAWIO" in out.status("end")["error"]


@pytest.mark.vm(ONE_CPU)
def test_a_bad_parameter_fails_the_load_and_leaves_nothing(vm):
    bad = ["max_duration=65s", "max_duration=5", "max_share=100", "max_events=0", "counter=x"]
    script = f"""rmmod smidriver; part loaded
    for p in {" ".join(bad)}; do ! modprobe smidriver $p 2> /dev/null || echo $p
    [ ! -e $D ] || echo $p; done"""
    out = drive(vm(ONE_CPU), script)
    assert not out["loaded"]
    assert re.findall(r"smidriver: (max_\w+|counter)", out["log"]) == [p.split("=")[0] for p in bad]


@pytest.mark.vm(ONE_CPU)
def test_a_timer_that_is_already_enabled_is_not_taken(vm):
    flip = "flip_smi_en 0x4000"
    script = f"""{flip}; registers before; {attempts({"owned": "generator=chipset period=8s"})}
    control start generator=chipset period=16ms; control stop; registers after; {flip}"""
    out = drive(vm(ONE_CPU), script, "allow_chipset=1")
    assert_refused(out, "owned", errno.EBUSY, "already uses PERIODIC_SMI")
    assert out["after"] == out["before"]


@pytest.mark.vm(TWO_CPUS)
def test_chipset_timers_are_refused_where_they_would_hang_qemu(vm):
    out = drive(vm(TWO_CPUS), attempts({"two": SMI_LOADS["chipset"]}), "allow_chipset=1")
    assert_refused(out, "two", errno.ENODEV, "one CPU")


@pytest.mark.vm(NO_SMM)
def test_a_machine_without_smm_has_only_stall(vm):
    script = attempts(SMI_LOADS) + "control once generator=stall duration=1ms; status stall"
    out = drive(vm(NO_SMM), script, "allow_chipset=1")
    stall = out.status("stall")
    for name in SMI_LOADS:
        assert_refused(out, name, errno.ENODEV, "no SMM")
        assert stall[f"can_{name}"] == f"no: {out.status(name)['error']}"
    assert (stall["fired"], stall["smi_count"], stall["can_stall"]) == (1, "unknown", "yes")


@pytest.mark.vm(STOCK_AMD)
def test_firmware_without_the_handler_is_not_probed(vm):
    loads = {"delay": SMI_LOADS["delay"], "held": "generator=chipset period=16ms duration=1ms"}
    script = f"""rmmod smidriver; part msr; rdmsr -u 0x34; modprobe smidriver allow_chipset=1
    {attempts(loads)} control once generator=blackbox; status blackbox"""
    out = drive(vm(STOCK_AMD), script)
    for name in loads:
        assert_refused(out, name, errno.ENODEV, "no delay handler")
    assert out.status("blackbox")["smi_count"] == out.numbers("msr")[0] + 1


def read_port(guest, port):
    return int(re.findall(r"= (0x\w+)", guest.monitor(f"i /w {port:#x}"))[-1], 16)


def timer_registers(guest):
    """SMI_EN and the dword with SWSMI_RATE_SEL, by way of QEMU's monitor."""
    guest.monitor("stop")
    guest.monitor("o /w 0xcf8 0x8000f8a4")
    registers = read_port(guest, 0x630), read_port(guest, 0xCFC)
    guest.monitor("cont")
    return registers


@pytest.mark.vm(STOCK_AMD)
def test_lockdown_refuses_smis_and_shutdown_restores_the_chipset(vm):
    """Neither can be undone, so they share the end of one boot."""
    guest = vm(STOCK_AMD)
    try:
        before = timer_registers(guest)
        script = f"""trap 'part log; dmesg' EXIT; control start generator=chipset period=64ms
        echo integrity > /sys/kernel/security/lockdown; {attempts(SMI_LOADS)}"""
        out = drive(guest, script, "allow_chipset=1")
        for name in SMI_LOADS:
            assert_refused(out, name, errno.EPERM, "lockdown")
        assert timer_registers(guest) != before

        guest.shell.run("(sleep 1; busybox halt -nf) > /dev/null 2>&1 &", check=False, timeout_s=30)
        deadline = time.monotonic() + 60
        while "System halted" not in guest.console():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert timer_registers(guest) == before
    finally:
        guest.emulator.process.kill()
        guest.emulator.process.wait()

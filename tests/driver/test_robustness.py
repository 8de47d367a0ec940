# SPDX-License-Identifier: MIT
"""Several CPUs, several users, and a machine that changes under the driver."""

import pytest

from smiscope.targets.files import send_archive
from smiscope_core.model import MS, Build
from support.driver_vm import EACH_KERNEL, TWO_CPUS, drive, target

PARALLEL = target("cpus=2", "clock=real")
OPEN_MEMORY = target("cmdline=iomem=relaxed")

HOLD_SOURCE = b"""#include <linux/delay.h>
#include <linux/module.h>
MODULE_LICENSE("GPL");
int init_module(void) { local_irq_disable(); mdelay(200); local_irq_enable(); return 0; }
void cleanup_module(void) {}
"""
HOLD = Build(
    "hold",
    {"hold.c": HOLD_SOURCE, "Kbuild": b"obj-m := hold.o\n"},
    'make -C "$KDIR" M="$PWD" modules; mv hold.ko out/',
)
"""A module that keeps the loading CPU's interrupts off for 200 ms."""
GAP_SOURCE = b"""#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    unsigned long long last = __builtin_ia32_rdtsc(), now, longest = 0;
    for (int alive = 1; alive; last = now) {
        alive = !kill(atoi(argv[1]), 0);
        now = __builtin_ia32_rdtsc();
        longest = now - last > longest ? now - last : longest;
    }
    printf("%llu\\n", longest);
}
"""
LONGEST_GAP = Build("gap", {"gap.c": GAP_SOURCE}, "gcc -O2 -o out/gap gap.c", for_kernel=False)
"""A program that prints the most TSC ticks for which it stood still while a process lived."""


@pytest.mark.vm(TWO_CPUS)
@pytest.mark.parametrize("load", ["generator=delay duration=1ms", "generator=blackbox"])
def test_every_cpu_takes_every_smi(vm, load):
    script = f"""part before; rdmsr -p 0 -u 0x34; rdmsr -p 1 -u 0x34
    taskset -c 1 sh -c 'echo start {load} period=20ms timeout=1s > /proc/smidriver/control'
    sleep 1.2; part after; rdmsr -p 0 -u 0x34; rdmsr -p 1 -u 0x34; status end"""
    out = drive(vm(TWO_CPUS), script)
    rises = [b - a for a, b in zip(out.numbers("before"), out.numbers("after"), strict=True)]
    assert rises == [out.status("end")["fired"]] * 2 == [50, 50]


@pytest.mark.vm(PARALLEL)
def test_a_stall_holds_the_other_cpu_too(vm):
    # A stall is timed by the TSC, and so is the gap here. A guest that booted on a busy host may
    # keep time by the HPET instead, and that clock can lose milliseconds in such a stall.
    guest = vm(PARALLEL)
    send_archive(guest.shell, guest.builder.archive(LONGEST_GAP, print).read_bytes(), "/opt/gap")
    script = """part longest; taskset -c 0 sh -c \
        'sleep 0.5; echo once generator=stall duration=700ms > /proc/smidriver/control' &
    taskset -c 1 /opt/gap/gap $! &
    wait; status after"""
    out = drive(guest, script)
    assert out.numbers("longest")[0] * MS / out.status("after")["tsc_khz"] >= 700 * MS


@pytest.mark.vm
@pytest.mark.parametrize(
    "target", [TWO_CPUS, pytest.param("vm:kernel=oldest,cpus=2", marks=pytest.mark.full)]
)
def test_stalls_that_a_cpu_cannot_take_are_counted(vm, target):
    guest = vm(target)
    send_archive(guest.shell, guest.builder.archive(HOLD, print).read_bytes(), "/opt/hold")
    script = """control start generator=stall period=20ms duration=100us
    taskset -c 1 insmod /opt/hold/hold.ko; control stop; rmmod hold; status held
    control once generator=blackbox; status next"""
    out = drive(guest, script)
    held, following = out.status("held"), out.status("next")
    # Of the ten stalls in that time, the first waits in the queue.
    assert held["stall_declined"] == pytest.approx(9, abs=1)
    assert 0 < held["stall_spread_max_ns"] < 20 * MS
    assert following["stall_declined"] == following["stall_spread_max_ns"] == 0


@pytest.mark.vm(PARALLEL)
def test_concurrent_writers_and_readers(vm):
    script = """writer() {
        for i in $(seq 150); do
            control start generator=$1 period=5ms; control once generator=$2 burst=2
            echo 100 > $D/rate; ! control nonsense 2> /dev/null; control stop
        done; echo wrote
    }
    reader() { perl -e 'until (-e "/tmp/written") { open F, "/proc/smidriver/$ARGV[0]" or die;
        @lines = <F>; $lines[0] =~ /^$ARGV[1]/ or die } print "read\\n"' "$@"; }
    rm -f /tmp/written; part done
    reader status state: & reader events seq & reader rate '\\d' &
    (writer 'delay duration=100us' blackbox & writer blackbox 'stall duration=100us' &
        writer 'stall duration=100us' 'delay duration=50us' & wait; touch /tmp/written)
    wait; status end"""
    out = drive(vm(PARALLEL), script)
    assert sorted(out["done"].split()) == ["read"] * 3 + ["wrote"] * 3
    assert out.status("end")["state"] == "stopped"


@pytest.mark.vm
@pytest.mark.parametrize("target", [PARALLEL, *EACH_KERNEL[1:]])
def test_load_start_unload_rounds(vm, target):
    rounds = 100 if target == PARALLEL else 4
    script = f"""set -- 'blackbox period=2ms' 'delay period=2ms duration=200us' \
        'delay timing=trace' 'stall period=2ms duration=200us'
    for i in $(seq {rounds}); do
        printf '0s 200us\\nloop 2ms\\n' > $D/trace
        control start generator=$1; set -- "$2" "$3" "$4" "$1"
        exec 3< $D/events 4> $D/trace; echo 1ms 1ms >&4
        rmmod smidriver; exec 3<&- 4>&-; insmod /opt/smiscope/smidriver.ko
    done; rmmod smidriver; part msr; rdmsr -u 0x34; sleep 0.1; rdmsr -u 0x34"""
    before, after = drive(vm(target), script).numbers("msr")
    assert before == after


@pytest.mark.vm(PARALLEL)
def test_cpu_hotplug_stops_the_generator(vm):
    script = "".join(
        f"""control start generator=delay period=5ms duration=100us
        echo {online} > /sys/devices/system/cpu/cpu1/online; status {online}
        control once generator=stall duration=1ms; control once generator=blackbox; status {online}+
        """
        for online in (0, 1)
    )
    out = drive(vm(PARALLEL), script)
    for online in "01":
        assert out.status(online)["stopped_by"] == "hotplug"
        assert out.status(f"{online}+")["fired"] == 1


@pytest.mark.vm
@pytest.mark.parametrize("target", EACH_KERNEL)
def test_suspend_stops_the_generator_and_restores_the_chipset(vm, target):
    script = """registers before; control start generator=chipset period=64ms duration=1ms
    echo freezer > /sys/power/pm_test; echo 0 > /sys/module/suspend/parameters/pm_test_delay
    echo freeze > /sys/power/state; echo none > /sys/power/pm_test
    status resumed; registers after; control once generator=delay duration=1ms; status again"""
    out = drive(vm(target), script, "allow_chipset=1")
    assert out.status("resumed")["stopped_by"] == "suspend"
    assert out["after"] == out["before"]
    assert out.status("again")["smi_count"] == out.status("resumed")["smi_count"] + 1


@pytest.mark.vm(OPEN_MEMORY)
def test_a_mailbox_from_before_hibernation_does_not_hang_the_cpu(vm):
    """Its count of lengthened SMIs is then ahead of the firmware's."""
    script = """table=$(grep -l SMIDELAY /sys/firmware/acpi/tables/UEFI*)
    printf '\\377\\377' | dd of=/dev/mem bs=2 oflag=seek_bytes conv=notrunc status=none \
        seek=$(($(od -An -j 56 -N 8 -tu8 "$table") + 36))
    control start generator=chipset period=16ms duration=1ms timeout=200ms; sleep 0.3; status end"""
    end = drive(vm(OPEN_MEMORY), script, "allow_chipset=1").status("end")
    assert (end["fired"], end["smm_ns"]) == (12, 12 * MS)


# Sets the length and version of the handler's ACPI table, in the guest's memory.
REWRITE_TABLE = r"""rewrite() {
    table=$(grep -l SMIDELAY /sys/firmware/acpi/tables/UEFI*)
    perl -e 'open M, "+<", "/dev/mem" or die; open I, "/proc/iomem";
    for (grep /ACPI Non-volatile/, <I>) {
        ($from, $to) = map hex, /(\w+)-(\w+)/; sysseek M, $from, 0; sysread M, $all, $to - $from;
        ($at = index $all, "SMISCPSMIDELAY") < 0 and next;
        sysseek M, $from + $at - 6, 0; syswrite M, pack "V", $ARGV[0];
        sysseek M, $from + $at + 44, 0; syswrite M, pack "v", $ARGV[1];
    }' "$@"
    [ $(od -An -j 4 -N 4 -tu4 "$table")/$(($(od -An -j 54 -N 2 -tu2 "$table"))) = $1/$2 ]
    rmmod smidriver; modprobe smidriver
}
"""


@pytest.mark.vm(OPEN_MEMORY)
def test_a_later_handler_is_served_and_a_table_short_of_version_1_is_not(vm):
    script = f"""{REWRITE_TABLE}
    rewrite 80 2; put control 'once generator=delay duration=1ms' > /dev/null; status later
    rewrite 71 1; status short; rewrite 72 0; status zero; rewrite 72 1; status restored"""
    out = drive(vm(OPEN_MEMORY), script)
    assert out.status("later")["smm_ns"] == pytest.approx(MS, rel=0.01)
    for name in "short", "zero":
        assert "table is damaged" in out.status(name)["can_delay"]
    assert out.status("restored")["can_delay"] == "yes"

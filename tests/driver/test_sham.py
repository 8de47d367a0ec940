# SPDX-License-Identifier: MIT
"""The generator `sham`: the timers of the generator that it imitates, and no pause."""

import errno
import itertools

import pytest

from smiscope.cli.injection import parse_settings
from smiscope_core.model import MS, SECOND, US
from support.driver_vm import AMD_WITHOUT_SMM, EACH_KERNEL, ONE_CPU, drive
from support.fake_chipset import LPC, PM_BASE, Board, FakeChipset

LOADS = [
    "generator=delay period=2ms duration=110us",
    "generator=delay period=3ms duration=2ms timing=gap",
    "generator=delay period=20ms duration=1ms burst=4",
    "generator=delay period=4ms duration=1ms timing=random seed=7",
    "generator=stall period=5ms duration=1ms burst=2 timing=gap",
    "generator=blackbox period=3ms code=0xff",
    "generator=chipset period=1.5ms duration=110us",
    "generator=chipset period=64ms duration=30ms",
]


def sham_of(settings):
    return parse_settings(settings).as_sham().driver_args()


@pytest.mark.parametrize("real", [*LOADS, "generator=integrity period=15ms duration=1.5ms"])
def test_the_driver_reads_each_loads_sham_as_the_runner_writes_it(logic, real):
    assert logic.read(sham_of(real)) == 0, logic.last_error()
    assert logic.formatted() == sham_of(real)
    assert logic.formatted().startswith(f"generator=sham imitates={real.split()[0][10:]} ")


def test_a_sham_imitates_delay_by_default_and_needs_no_duration(logic):
    assert logic.read("generator=sham period=2ms") == 0
    assert logic.formatted() == "generator=sham imitates=delay period=2ms"


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ("generator=delay imitates=stall period=1s duration=1ms", "takes imitates; remove it"),
        ("generator=sham imitates=sham period=1s", "integrity"),
        ("generator=sham imitates=blackbox period=1s code=0x12", "takes a code; remove it"),
        ("generator=sham imitates=chipset period=2ms", "1.5ms, 16ms"),
        ("generator=sham imitates=chipset period=16ms burst=2", "remove burst"),
    ],
)
def test_the_driver_and_the_runner_refuse_the_same_shams(logic, settings, fix):
    assert logic.read(settings) == errno.EINVAL
    assert fix in logic.last_error()
    with pytest.raises(ValueError, match=fix):
        parse_settings(settings)


@pytest.mark.parametrize(
    ("period_ns", "length_ns"),
    [
        (1500 * US, 0),
        (1500 * US, 110 * US),
        (1500 * US, MS),
        (64 * MS, 50 * MS),
        (8 * SECOND, 0),
        (8 * SECOND, 1500 * MS),
    ],
)
def test_on_silicon_a_chipset_sham_wakes_when_the_real_generator_does(logic, period_ns, length_ns):
    fake = FakeChipset(Board(0x1D41))
    fake.smi_length_ns = length_ns
    assert logic.identify(*fake.io, PM_BASE, PM_BASE + 4) == logic.arm(period_ns, fake.count) == 0
    real_ns = []
    for _ in range(200):
        fake.run_until(logic.next_poll_ns())
        real_ns.append(fake.now_ns)
        assert logic.poll_timer(fake.now_ns, fake.count) is None
    logic.disarm()

    # Any access to a register would now be recorded as a fault.
    fake.board, fake.spaces, writes = Board(0, smi_en=0x70), {LPC: bytearray(256)}, fake.writes
    logic.start_sham(period_ns, length_ns)
    sham_ns = [logic.poll_sham(0)]
    for _ in real_ns:
        sham_ns.append(logic.poll_sham(sham_ns[-1]))
    assert sham_ns[:-1] == real_ns
    assert logic.sham_fired() == fake.timer_smis > 20
    assert (fake.writes, fake.faults) == (writes, [])


def timer_expiries_ns(trace):
    """Returns when the driver's timer ran, from the first time on."""
    times_ns = [int(line.partition("now=")[2]) for line in trace.splitlines() if "now=" in line]
    return [at_ns - times_ns[0] for at_ns in times_ns]


@pytest.mark.vm
@pytest.mark.parametrize("target", EACH_KERNEL)
def test_a_sham_has_the_real_timers_and_no_dose(vm, target):
    pairs = {real: sham_of(real) for real in LOADS}
    pairs["generator=delay timing=trace"] = "generator=sham timing=trace"
    script = """printf '1ms 2ms\\n3.01ms 150us\\n7ms 1ms\\nloop 10ms\\n' > $D/trace
    T=/sys/kernel/tracing; E=$T/events/timer/hrtimer_expire_entry
    awk '$3 == "on_timer" && $4 == "[smidriver]" { print "function == 0x" $1 }' /proc/kallsyms \\
        > $E/filter
    echo 1 > $E/enable; registers before
    """
    for settings in itertools.chain(*pairs.items()):
        script += f"""part {settings} msr; : > $T/trace; rdmsr -u 0x34
        control start {settings} timeout=301ms; sleep 0.35; rdmsr -u 0x34
        status {settings}; events {settings} events; part {settings} timers; cat $T/trace
        """
    script += """echo 0 > $E/enable; echo 0 > $E/filter
    control start generator=sham imitates=chipset period=16ms; registers during"""
    out = drive(vm(target), script, "allow_chipset=1")
    assert out["during"] == out["before"]
    for real, sham in pairs.items():
        status, (before, after) = out.status(sham), out.numbers(f"{sham} msr")
        assert (status["fired"], status["smm_ns"], after - before) == (0, 0, 0), sham
        assert (out.events(f"{sham} events"), status["stopped_by"]) == ([], "timeout")
        assert status["sham_fired"] == pytest.approx(out.status(real)["fired"], abs=1), sham
        real_ns, sham_ns = (timer_expiries_ns(out[f"{each} timers"]) for each in (real, sham))
        assert len(sham_ns) == pytest.approx(len(real_ns), abs=1), sham
        assert len(sham_ns) > 4
        # A sham does not know the few microseconds that entering and leaving SMM add to a gap.
        for real_at_ns, sham_at_ns in zip(real_ns[:-1], sham_ns[:-1], strict=False):
            assert sham_at_ns == pytest.approx(real_at_ns, rel=0.002, abs=200 * US), sham


@pytest.mark.vm(AMD_WITHOUT_SMM)
def test_a_sham_needs_no_smm_and_interrupts_other_cpus_only_for_a_stall(vm):
    # Output wakes sshd, which may take a call on CPU 1, so nothing is printed while counting.
    script = "calls() { awk '/CAL:/ { print $3 }' /proc/interrupts; }\n"
    for real in ("delay", "stall", "integrity", "chipset"):
        script += f"""sleep 0.5; before=$(calls)
        control start generator=sham imitates={real} period=16ms timeout=1600ms; sleep 1.7
        after=$(calls); part {real} calls; echo $before $after; status {real}
        """
    out = drive(vm(AMD_WITHOUT_SMM), "taskset -pc 0 $$ > /dev/null\n" + script)
    for real in ("delay", "stall", "integrity", "chipset"):
        before, after = out.numbers(f"{real} calls")
        assert out.status(real)["sham_fired"] == pytest.approx(100, abs=1)
        assert after - before == pytest.approx(100 if real == "stall" else 0, abs=10)


@pytest.mark.vm(ONE_CPU)
def test_a_rate_written_after_a_sham_raises_no_smi(vm):
    script = """status before; control start generator=sham imitates=blackbox period=1s
    echo 1000 > $D/rate; sleep 0.1; status after
    control once generator=delay duration=1ms; status real; events real events"""
    out = drive(vm(ONE_CPU), script)
    assert out.status("after")["smi_count"] == out.status("before")["smi_count"]
    assert out.status("after")["sham_fired"] >= 100
    assert out.status("real")["fired"] == len(out.events("real events")) == 1

# SPDX-License-Identifier: MIT
"""The probes ticks, accounting and drift, and the scripts by hand, under real SMIs in the VM."""

import pytest

from smiscope.session import open_session
from smiscope_analysis import load
from smiscope_analysis.readers.ticks.recording import read_recording
from smiscope_analysis.report.sections import drift
from smiscope_analysis.stats.ticks.totals import cases_of, summaries_of
from smiscope_analysis.stats.trials import measured
from smiscope_core.assets import read_sources
from smiscope_core.model import MS, Build
from support.cli import finish, start

PERIODIC = "vm:cmdline=nohz=off highres=off clocksource=jiffies"
"""The tick of an old kernel: it never stops, calls do_timer, and is what keeps the time."""
LONG = """
[[conditions]]
name = "long"
generator = "delay"
period = "400ms"
duration = "104ms"
"""
LEFTOVERS = """
ls /sys/module /sys/kernel/tracing/instances /sys/kernel/tracing/events 2>&1 | grep smiscope
pgrep -af '^([^ ]*/stapio|sleep [0-9])'
"""


def plan(probes, *workloads, blocks=1):
    tables = "".join(f'[[workloads]]\nname = "{name}"\nseconds = 1\n' for name in workloads)
    return f"blocks = {blocks}\nprobes = {probes!r}\n{tables}{LONG}"


def results(folder):
    """The run, and each trial's metrics by workload and condition."""
    run = load(folder)
    assert [one.error for one in measured(run) if one.status != "ok"] == []
    return run, {
        (one.trial.workload, one.trial.condition): {m.name: m.value for _, m in one.metrics()}
        | {"fired": one.dose.fired, "notices": " ".join(notice.text for notice in one.notices)}
        for one in measured(run)
    }


def assert_long_smis_show(found):
    assert 104_000 <= found["tick_gap_max"] <= 110_000
    assert found["jiffies_catchup_max"] in (26, 27)
    assert found["ticks_late_smi"] == found["fired"] >= 2
    assert 25 * found["fired"] <= found["ticks_missed"] <= 26 * found["fired"]


@pytest.mark.full
@pytest.mark.vm
def test_both_tracers_agree_and_tell_sleep_from_jitter(vm, run_plan):
    run, found = results(run_plan(plan(["ticks", "ticks-ftrace"], "openssl", "idle"), vm()))
    assert_long_smis_show(found["openssl", "long"])
    assert found["openssl", "baseline"]["tick_gap_max"] < 4_500
    assert found["idle", "baseline"]["ticks_late"] == 0
    assert found["idle", "baseline"]["ticks"] < 100
    asleep = found["idle", "long"]
    assert asleep["smis_slept_through"] + asleep["ticks_late_smi"] == asleep["fired"]
    assert not any(one["notices"] for one in found.values())
    for repeats in cases_of(run).values():
        first, second = repeats.by_tracer["SystemTap"], repeats.by_tracer["ftrace"]
        assert first.gaps.max_us == pytest.approx(second.gaps.max_us, rel=0.01)
        for count in "ticks", "late_smi", "missed", "catchup_max", "sleeps", "slept_through":
            assert getattr(first, count) == getattr(second, count)
    for stored in run.finished:
        traces = [read_recording(stored.raw, name, 250).trace for name in ("SystemTap", "ftrace")]
        # The exact clock's TSC counts nanoseconds.
        offsets_ns = [s.tsc - s.monotonic_ns for trace in traces for s in (trace.begin, trace.end)]
        assert max(offsets_ns) - min(offsets_ns) < MS
    assert vm().shell.run(LEFTOVERS, check=False).text == ""


@pytest.mark.vm
@pytest.mark.full
@pytest.mark.parametrize(
    ("target", "tracer"),
    [("vm:kernel=old", "SystemTap"), ("vm:kernel=rt", "SystemTap"), ("vm:kernel=new", "ftrace")],
)
def test_ticks_are_traced_on_every_kernel(vm, run_plan, target, tracer):
    run, found = results(run_plan(plan(["ticks"], "openssl"), vm(target)))
    assert {repeats.worst.tracer for repeats in cases_of(run).values()} == {tracer}
    assert_long_smis_show(found["openssl", "long"])
    assert found["openssl", "baseline"]["tick_gap_max"] < 4_500
    assert ("traced by ftrace" in found["openssl", "long"]["notices"]) == (tracer == "ftrace")


@pytest.mark.vm("vm:cpus=2")
@pytest.mark.full
def test_each_cpu_has_its_own_ticks(vm, run_plan):
    text = plan(["ticks", "ticks-ftrace"], "compute")
    text = text.replace("seconds = 1", 'seconds = 1\nworkers = "all"')
    run, _ = results(run_plan(text, vm("vm:cpus=2")))
    (stored,) = (one for one in run.finished if one.trial.condition == "long")
    systemtap, ftrace = summaries_of(run, stored)
    assert systemtap.notices == ftrace.notices == ()
    for cpu in 0, 1:
        assert systemtap.cpus[cpu].gaps.max_us >= 104_000
        assert systemtap.cpus[cpu].ticks == pytest.approx(ftrace.cpus[cpu].ticks, abs=1)


@pytest.mark.vm
@pytest.mark.full
def test_a_repeat_passes_the_comparison_and_longer_smis_fail_it(vm, run_plan):
    longer = plan(["ticks"], "openssl", blocks=2)
    shorter = longer.replace("104ms", "60ms")
    first, again, worse = (run_plan(text, vm()) for text in (shorter, shorter, longer))
    limit = ("--fail-above", "10%")
    assert finish(start("compare", first, again, *limit))[0] == 0
    assert finish(start("compare", first, worse, *limit, "--metric", "tick_gap_max"))[0] == 3


@pytest.mark.vm
@pytest.mark.full
def test_time_in_smm_is_billed_and_the_clock_keeps_it(vm, run_plan):
    run, found = results(run_plan(plan(["accounting", "drift"], "openssl"), vm()))
    calm, long = found["openssl", "baseline"], found["openssl", "long"]
    for name in "cpu_time_billed", "cpu_time_by_ticks", "cpu_time_ran":
        assert calm[name] == pytest.approx(calm["cpu_time_by_tsc"], rel=0.04)
    assert long["cpu_time_billed"] == pytest.approx(long["cpu_time_by_tsc"], rel=0.01)
    assert long["cpu_time_by_ticks"] == pytest.approx(long["cpu_time_ran"], rel=0.05)
    assert long["cpu_time_billed"] - long["cpu_time_ran"] > 0.2
    assert abs(long["clock_drift"]) <= long["clock_drift_uncertainty"] + 500 < 5_000
    assert "kept time" in drift.section(run).findings[0]


@pytest.mark.vm(PERIODIC)
@pytest.mark.full
def test_a_clock_that_counts_ticks_loses_each_smi(vm, run_plan):
    run, found = results(run_plan(plan(["drift"], "idle"), vm(PERIODIC)))
    long = found["idle", "long"]
    assert long["clock_drift"] == pytest.approx(-100_000 * long["fired"], rel=0.1)
    assert " lost " in drift.section(run).findings[0]


def hand_build():
    names = "sched_tick do_timer calc_global_load calc_load_nohz_start calc_load_nohz_stop"
    sources = read_sources("stap-scripts", "smistap", "scheduler_tick.stp", "do_timer.stp", "*/*")
    sources["symbols"] = "".join(f"0 T {name}\n" for name in names.split()).encode()
    compile_both = """
        export KALLSYMS=symbols SYSTEMTAP_DIR=$PWD/cache
        for name in scheduler_tick do_timer; do sh smistap -p4 -m "hand_$name" $name.stp; done
        mv *.ko out/
    """
    return Build("by-hand", sources, compile_both)


def by_hand(machine, script, option):
    """What the script prints around one SMI of 104 ms on a busy CPU."""
    with open_session(machine, print) as session:
        folder = session.deliver(hand_build())
        text = session.shell.run(f"""
            cd {folder}
            cat >load <<'END'
            spin() {{ i=0; while [ $((i += 1)) -lt 1000 ]; do :; done; }}
            spin; echo once generator=delay duration=104ms >/proc/smidriver/control; spin
END
            modprobe smidriver
            staprun hand_{script}.ko {option} -c 'sh load'
            rmmod smidriver
        """).text
    header, *rows = (line.split() for line in text.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.mark.vm
def test_scheduler_tick_by_hand(vm):
    (row,) = (r for r in by_hand(vm(), "scheduler_tick", "above_us=5000") if r["smis"] == "1")
    assert int(row["gap_us"]) >= 104_000


@pytest.mark.vm
@pytest.mark.parametrize(
    ("target", "ticks", "source"),
    [
        ("vm", ("26", "27"), "jiffies"),
        pytest.param(PERIODIC, ("1",), "do_timer", marks=pytest.mark.full),
    ],
)
def test_do_timer_by_hand(vm, target, ticks, source):
    rows = by_hand(vm(target), "do_timer", "min_ticks=1")
    after = next(row for row in rows if row["smi_count"] != rows[0]["smi_count"])
    assert after["ticks"] in ticks
    assert after["source"] == source
    assert int(after["delta_us"]) >= 104_000

# SPDX-License-Identifier: MIT
"""`detect` on real SMM, against SMIs whose length and timing are known."""

import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

from smiscope_core.model import MS, MachineLost
from smiscope_core.model.detection import GAPS, parse_totals
from support.cli import wait_for
from support.detections import detect_on

TWO_CPUS = "vm:cpus=2,clock=real"
TICKLESS = "vm:cpus=2,clock=real,cmdline=nohz_full=1"


def until_seen(folder, disturb, longer_than_ns):
    """Disturbs the machine until the detector reports it; one try may fall between windows."""
    reports_ns = {0}

    def progress(so_far, stop):
        if so_far.elapsed_ns not in reports_ns and not stop.is_set():
            reports_ns.add(so_far.elapsed_ns)
            (gaps,) = folder.rglob(GAPS)
            totals = parse_totals(gaps.read_text().rpartition("#")[2])
            if int(totals["other_max_ns"]) > longer_than_ns:
                stop.set()
            else:
                disturb()

    return progress


def wait_until_watching(guest):
    """Waits until a CPU has interrupts off, as it has in the detector's window."""

    def interrupts_off():
        flags = re.findall(r"RFL=(\w+)", guest.monitor("info registers -a"))
        return any(not int(value, 16) & 0x200 for value in flags)

    wait_for(interrupts_off, within_s=60)


@pytest.fixture
def loaded(vm):
    """Loads the module by hand, with parameters, for one test."""
    shell = vm().shell
    yield lambda parameters: shell.run(f"modprobe smidriver {parameters}")
    shell.run("rmmod smidriver")


@pytest.mark.vm
@pytest.mark.parametrize(
    ("period_ms", "length_us", "duration"),
    [(1.5, 20, "1s"), (16, 100, "5s"), (32, 5000, "10s"), (64, 20, "20s")],
)
def test_timer_smis_are_recorded_one_by_one(vm, tmp_path, period_ms, length_us, duration):
    inject = f"generator=chipset period={period_ms}ms duration={length_us}us"
    found, gaps = detect_on(vm(), tmp_path, duration, inject)
    assert found["smi_count"] == pytest.approx(found["elapsed_s"] * 1000 / period_ms, abs=1.5)
    assert found["smi_gaps"] >= 0.99 * found["smi_count"]
    assert found["gaps"] == found["smi_gaps"] == found["smi_count"] - found["unseen"]
    lengths_us = gaps["length_ns"][gaps["label"] == "smi"].to_numpy() / 1000
    assert lengths_us == pytest.approx(length_us, rel=0.02, abs=5)
    assert (found["period_us"], found["burst"]) == (pytest.approx(period_ms * 1000, rel=0.01), 1)
    assert found["verdict"] == ("pass" if length_us < 150 else "fail")


@pytest.mark.vm
def test_smis_under_the_threshold_count_and_short_windows_lose_none(vm, tmp_path):
    inject = "generator=chipset period=1.5ms"
    found, gaps = detect_on(vm(), tmp_path, "500ms", inject, window_ns=200_000)
    assert found["unseen"] > 0
    assert gaps["smis"].sum() == found["smi_count"]
    assert found["gaps"] == found["smi_gaps"]
    assert found["max_us"] < 10
    assert found["period_us"] == pytest.approx(1500, rel=0.01)


@pytest.mark.vm
def test_bursts_raised_on_the_watched_cpu_are_timed_and_on_time(vm, tmp_path):
    found, _ = detect_on(
        vm(), tmp_path, "1.05s", "generator=delay period=100ms duration=1ms burst=3"
    )
    assert found["smi_gaps"] == found["smi_count"] >= 30
    assert (found["p50_us"], found["verdict"]) == (pytest.approx(1000, rel=0.02), "fail")
    assert (found["period_us"], found["burst"]) == (pytest.approx(100_000, rel=0.01), 3)


@pytest.mark.vm
def test_a_replayed_mix_comes_out_as_three_sources(vm, tmp_path):
    rng = random.Random(1)
    pauses = [(1000 + 64_000 * n, 180) for n in range(125)]
    pauses += [(30_000 + 250_000 * n, 200) for n in range(32)]
    pauses += [(rng.randrange(7_990_000), 2500) for _ in range(20)]
    rows = "".join(f"{start},{length},8000000\n" for start, length in pauses)
    (tmp_path / "mix.csv").write_text(f"start_us,length_us,recorded_us\n{rows}")
    found, _ = detect_on(vm(), tmp_path, "7.99s", f"generator=delay trace={tmp_path / 'mix.csv'}")
    print(found["sources"])
    periods_us, lengths_us, counts = (
        [source[key] for source in found["sources"]] for key in ("period_us", "p50_us", "count")
    )
    assert periods_us == [pytest.approx(64_000, rel=0.001), pytest.approx(250_000, rel=0.001), None]
    assert lengths_us == pytest.approx([180, 200, 2500], abs=2)
    assert counts == pytest.approx([125, 32, 20], abs=2)


@pytest.mark.vm
def test_random_arrivals_are_irregular(vm, tmp_path):
    found, _ = detect_on(
        vm(), tmp_path, "1s", "generator=blackbox period=10ms timing=random seed=1"
    )
    assert found["smi_gaps"] == found["smi_count"] > 50
    assert (found["period_us"], found["regularity"]) == (None, "irregular")


@pytest.mark.vm
def test_stalls_are_not_smis(vm, tmp_path):
    found, _ = detect_on(vm(), tmp_path, "500ms", "generator=stall period=50ms duration=1ms")
    assert (found["smi_count"], found["smi_gaps"]) == (0, 0)
    assert found["other_period_us"] == pytest.approx(50_000, rel=0.01)


@pytest.mark.vm
def test_nmis_are_not_smis_and_an_early_stop_keeps_them(vm, tmp_path):
    def send_nmi():
        wait_until_watching(vm())
        vm().monitor("nmi")

    progress = until_seen(tmp_path, send_nmi, longer_than_ns=0)
    found, _ = detect_on(vm(), tmp_path, "600s", progress=progress, threshold_ns=2000)
    assert found["nmi_gaps"] >= 1
    assert (found["smi_count"], found["smi_gaps"], found["other_gaps"]) == (0, 0, 0)
    assert 3 <= found["elapsed_s"] < 600
    assert found["warning_codes"][0] == "interrupted"


@pytest.mark.vm
def test_without_a_counter_the_count_is_unknown(vm, loaded, tmp_path):
    loaded("counter=none")
    found, _ = detect_on(vm(), tmp_path, "500ms", "generator=delay period=50ms duration=1ms")
    assert (found["smi_count"], found["smi_gaps"], found["verdict"]) == (None, 0, "fail")
    assert found["unknown_gaps"] >= 9


@pytest.mark.vm
@pytest.mark.parametrize(
    ("before", "counter"), [("modprobe -r msr", "msr device"), ("rm /dev/cpu/0/msr", "perf")]
)
def test_counting_alone(vm, tmp_path, before, counter):
    vm().shell.run(before)
    try:
        found, _ = detect_on(
            vm(), tmp_path, "5s", "generator=blackbox period=50ms", count_only=True
        )
    finally:
        vm().shell.run("modprobe -r msr; modprobe msr")
    assert counter in found["counter"]
    assert found["elapsed_s"] == pytest.approx(5, rel=0.1)
    assert found["rate_per_s"] == pytest.approx(20, rel=0.03)
    assert (found["verdict"], found["max_us"]) == (None, None)


@pytest.mark.vm
def test_a_module_that_cannot_be_loaded_leaves_the_spinner(vm, tmp_path):
    vm().shell.run("cd /usr/sbin; mv insmod insmod.real; ln -s /bin/false insmod")
    try:
        found, _ = detect_on(vm(), tmp_path, "1s")
    finally:
        vm().shell.run("cd /usr/sbin; mv insmod.real insmod")
    assert (found["smi_count"], found["verdict"]) == (0, "pass")
    assert "Cannot load smidriver" in found["no_module"]


@pytest.mark.vm
def test_a_crash_keeps_the_gaps_and_shows_the_console(vm, tmp_path):
    guest = vm()

    def crash(so_far, _):
        if so_far.elapsed_ns and guest.emulator.process.poll() is None:
            guest.shell.spawn("echo c > /proc/sysrq-trigger").communicate()
            guest.emulator.process.wait(60)

    with pytest.raises(MachineLost, match="Kernel panic"):
        detect_on(guest, tmp_path, "600s", "generator=chipset period=64ms", progress=crash)
    kept = next(tmp_path.rglob(GAPS)).read_text()
    elapsed_ms = int(parse_totals(kept.rpartition("#")[2])["elapsed_ns"]) / MS
    assert elapsed_ms >= 3000
    assert kept.count(" smi ") == pytest.approx(elapsed_ms / 64, abs=2)


@pytest.mark.vm(TWO_CPUS)
@pytest.mark.parametrize("cpus", ["all", None])
@pytest.mark.full
def test_a_broadcast_smi_is_one_smi(vm, tmp_path, cpus):
    shell = vm(TWO_CPUS).shell

    def raise_twenty_then_stop(so_far, stop):
        if not stop.is_set():
            once = "echo once generator=delay duration=2ms > /proc/smidriver/control; sleep 0.02"
            shell.run(f"for _ in $(seq 20); do {once}; done")
            stop.set()

    found, _ = detect_on(vm(TWO_CPUS), tmp_path, "60s", cpus=cpus, progress=raise_twenty_then_stop)
    assert found["cpus"] == ("0-1" if cpus else "1")
    assert found["smi_count"] == found["smi_gaps"] + found["unseen"] == 20
    assert found["smi_gaps"] == 20 if cpus else found["smi_gaps"] >= 15
    assert found["p50_us"] >= 2000


@pytest.mark.vm(TWO_CPUS)
def test_a_paused_cpu_is_not_an_smi(vm, tmp_path):
    guest = vm(TWO_CPUS)
    progress = until_seen(tmp_path, lambda: pause_emulator(guest, 0.3), longer_than_ns=300 * MS)
    found, _ = detect_on(guest, tmp_path, "120s", progress=progress)
    assert (found["smi_count"], found["smi_gaps"]) == (0, 0)
    assert found["other_max_us"] >= 300_000


@pytest.mark.full
@pytest.mark.vm(TICKLESS)
@pytest.mark.parametrize(("asked", "watched"), [(None, "0"), ("1", "1")])
def test_a_tickless_cpu_is_watched_only_on_request(vm, tmp_path, asked, watched):
    inject = "generator=delay period=50ms duration=1ms"
    found, _ = detect_on(vm(TICKLESS), tmp_path, "2s", inject, cpus=asked)
    assert found["cpus"] == watched
    assert found["smi_gaps"] > found["smi_count"] / 2 > 0


def pause_emulator(guest, seconds):
    """Uses a signal, as the monitor's `stop` would stop the guest's clock too."""
    pids = [guest.emulator.process.pid]
    for pid in pids:
        pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
    (qemu,) = (pid for pid in pids if Path(f"/proc/{pid}/comm").read_text().startswith("qemu"))
    wait_until_watching(guest)
    os.kill(qemu, signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        os.kill(qemu, signal.SIGCONT)

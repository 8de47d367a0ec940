# SPDX-License-Identifier: MIT
"""Traces, played by the real module."""

import errno
import random

import numpy as np
import pandas as pd
import pytest

import smiscope_analysis as sa
from smiscope_analysis.report.run_report import write_report
from smiscope_core.model import SECOND, SmiscopeError
from support.detections import detect_on
from support.driver_vm import EACH_KERNEL, drive

PLAN = """blocks = 2
[[workloads]]
name = "openssl"
seconds = 1
[[conditions]]
name = "replayed"
generator = "delay"
trace = "{}"
sham = false
"""
PERIODIC = """[[conditions]]
name = "itself"
generator = "delay"
period = "4ms"
duration = "300us"
sham = false
"""


def save(path, pauses):
    path.write_text("start_us,length_us\n" + "".join(f"{at},{us}\n" for at, us in pauses))
    return path


@pytest.mark.vm
@pytest.mark.parametrize("generator", ["delay", pytest.param("stall", marks=pytest.mark.full)])
def test_an_irregular_trace_comes_back_under_detect(vm, tmp_path, generator):
    rng, at, pauses = random.Random(1), 0, []
    while at < 3e6:
        at += 200 + round(rng.expovariate(1 / 6000))
        pauses.append((at, round(30 * 100 ** rng.random())))
        at += pauses[-1][1]
    inject = f"generator={generator} trace={save(tmp_path / 'trace.csv', pauses)}"
    found, _ = detect_on(vm(), tmp_path, f"{at + 100}us", inject)
    seen = pd.read_csv(write_report(sa.load(tmp_path / "run")).with_name("pauses.csv"))
    starts_us, lengths_us = np.array(pauses).T
    nearest = seen.iloc[abs(seen["start_us"].to_numpy() - starts_us[:, None]).argmin(axis=1)]
    off_us, wrong_us = abs(nearest["start_us"] - starts_us), abs(nearest["length_us"] - lengths_us)
    back = (off_us <= 100) & (wrong_us <= np.maximum(2, lengths_us / 100))
    print(len(pauses), back.mean(), off_us.max(), wrong_us.max())
    assert back.mean() >= 0.99
    assert found["smi_count"] == len(pauses) * (generator == "delay")


@pytest.mark.vm
@pytest.mark.full
def test_a_recording_costs_what_the_load_itself_does(vm, tmp_path, run_plan):
    detect_on(vm(), tmp_path, "1s", "generator=delay period=4ms duration=300us")
    run = sa.load(run_plan(PLAN.format(tmp_path / "run") + PERIODIC, vm()))
    effects = sa.effects(run).query("metric == 'throughput'").set_index("condition")
    print(effects[["ratio", "smm_fraction"]])
    assert effects["ratio"]["itself"] == pytest.approx(1 - 305 / 4000, abs=0.005)
    assert effects["ratio"]["replayed"] == pytest.approx(effects["ratio"]["itself"], abs=0.005)
    replayed = [t for t in run.finished if t.trial.condition == "replayed"]
    assert len({stored.raw.window().begin["settings"] for stored in replayed}) == 2
    table = pd.read_csv(write_report(run).with_name("replay.csv"))
    assert table["per_s"].tolist() == pytest.approx([250, 250], rel=0.01)
    assert table["p50_us"][1] == pytest.approx(table["p50_us"][0], abs=1)


@pytest.mark.vm
@pytest.mark.full
def test_the_report_tells_of_pauses_that_the_trials_never_met(vm, tmp_path, run_plan):
    pauses = [(n * 10_000, 200 if n % 2 else 2) for n in range(1000)] + [(9_995_000, 4000)]
    plan = PLAN.format(save(tmp_path / "rare.csv", pauses)).replace("blocks = 2", "blocks = 1")
    folder = run_plan(plan + 'offset = "0s"', vm())
    (tmp_path / "rare.csv").unlink()
    page = write_report(sa.load(folder)).read_text()
    assert "longest pauses were missed: 1 of them, up to 4 ms" in page
    assert "too short to be played" in page


@pytest.mark.vm
def test_a_heavy_stretch_is_refused_before_any_pause(vm, tmp_path):
    trace = save(tmp_path / "heavy.csv", [(0, 1.9e6), (1.91e6, 1.9e6), (600e6, 100)])
    shell = vm().shell
    before = shell.run("modprobe smidriver; rdmsr -u 0x34").text
    try:
        with pytest.raises(SmiscopeError, match=r"refuses the trace .* over the cap of 90%"):
            detect_on(vm(), tmp_path, "1s", f"generator=delay trace={trace}")
    finally:
        after = shell.run("rmmod smidriver; rdmsr -u 0x34").text
    assert after == before


@pytest.mark.vm
@pytest.mark.parametrize("target", EACH_KERNEL)
def test_by_hand(vm, target):
    script = r"""part errors; put control 'start generator=delay timing=trace'
    printf '# rack 7\r\n 10MS  150us\r\n\r\n30ms 2ms\r\nLoop 100ms\r\n' > $D/trace
    control start generator=delay timing=trace offset=20ms timeout=300ms; cat $D/rate
    put trace "$(printf '1ms 1ms\nloop 1s\n ')"; sleep 0.4; put rate 10
    status played; events played-events
    echo 1ms 1ms > $D/trace; status cut"""
    out = drive(vm(target), script)
    assert out.numbers("errors") == [errno.EINVAL, 20, errno.EBUSY, errno.EINVAL]
    assert (out.status("played")["fired"], out.status("played")["missed"]) == (6, 0)
    events = out.events("played-events")
    assert [e["length_ns"] for e in events] == pytest.approx([2e6, 150e3] * 3, abs=1000)
    waits_ns = np.diff([e["start_ns"] for e in events])
    assert waits_ns == pytest.approx([80e6, 20e6, 80e6, 20e6, 80e6], abs=100_000)
    assert "broke off" in out.status("cut")["error"]
    assert out.status("cut")["trace_pauses"] == 2


@pytest.mark.vm
@pytest.mark.full
def test_a_million_pauses(vm):
    script = """cat > /tmp/list; { cat /tmp/list; echo loop 1000s; } > $D/trace
    control start generator=delay timing=trace offset=999.9005s timeout=200ms; sleep 0.3
    status played; { cat /tmp/list; echo 1000s 50us; } > $D/trace || status refused; rm /tmp/list"""
    lines = "".join(f"{n}ms 50us\n" for n in range(1_000_000))
    out = drive(vm(), script, stdin=lines.encode())
    assert (out.status("played")["fired"], out.status("played")["missed"]) == (200, 0)
    refused = out.status("refused")
    assert "line 1000001: a trace holds 1000000" in refused["error"]
    assert (refused["trace_pauses"], refused["trace_loop_ns"]) == (1_000_000, 1000 * SECOND)

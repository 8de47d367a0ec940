# SPDX-License-Identifier: MIT
"""The driver's account of the dose against the workload `gaps` and against lost throughput."""

import math

import pytest

from smiscope.plan import read_plan
from smiscope_analysis import effects, load
from smiscope_analysis.report.sections import validation
from smiscope_core.raw_files import STDOUT
from support.driver_vm import ONE_CPU
from support.runs import LONG, plan_run

PLAN = """
blocks = 1
workloads = [{name = "openssl", seconds = 1}, {name = "gaps", seconds = 1}]
conditions = [
    {name = "delay", generator = "delay", period = "100ms", duration = "10ms"},
    {name = "stall", generator = "stall", period = "100ms", duration = "10ms"},
    {name = "chipset", generator = "chipset", period = "1.5ms", duration = "110us", sham = false},
]
"""
BLACKBOX = {"name": "blackbox", "generator": "blackbox", "period": "1s"}


def doses(run):
    section = validation.section(run)
    return section, section.tables[0].frame.set_index("condition")


def seen(tmp_path, rows, counter, condition=LONG):
    text = f"length_ns smis\n{rows}counter: {counter}\nelapsed_ns: 2000000000\n"
    folder = plan_run(
        tmp_path / "run",
        lambda trial: {STDOUT: text},
        workloads=({"name": "gaps"},),
        conditions=(condition,),
        blocks=1,
        noise=0,
    )
    section, frame = doses(load(folder))
    return section, frame.iloc[0]


def test_the_plan_has_every_generator():
    plan, _ = read_plan("validate")
    assert {c.load.generator for c in plan.conditions} == {"delay", "blackbox", "chipset", "stall"}


def test_only_gaps_with_an_smi_count(tmp_path):
    section, row = seen(tmp_path, "100010000 1\n900000000 0\n100010000 1\n", "msr")
    assert (row["driver_us"], row["gap_us"], row["counter_per_s"]) == (100_000, 100_010, 1)
    assert "1 of 1 load" in section.findings[0]
    assert not section.notices


def test_a_driver_that_is_wrong_is_named(tmp_path):
    section, _ = seen(tmp_path, "110000000 1\n110000000 1\n", "msr")
    assert "0 of 1 load" in section.findings[0]
    assert "100 ms but a process saw 110 ms" in section.notices[0].text


def test_without_a_counter_the_longest_gaps_stand_in_for_a_known_length(tmp_path):
    rows = "30000 unknown\n" * 5 + "100010000 unknown\n" * 2
    _, row = seen(tmp_path / "known", rows, "none")
    assert row["gap_us"] == 100_010
    assert math.isnan(row["counter_per_s"])
    section, row = seen(tmp_path / "unknown", rows, "none", BLACKBOX)
    assert math.isnan(row["gap_us"])
    assert not section.findings


@pytest.mark.full
@pytest.mark.vm(ONE_CPU)
def test_every_instrument_gives_the_same_dose(vm, run_plan):
    run = load(run_plan(PLAN, vm(ONE_CPU)))
    section, frame = doses(run)
    assert "2 of 2 loads" in section.findings[0]
    assert [*frame["driver_us"]] == pytest.approx([10_000, 10_000, math.nan], rel=0.02, nan_ok=True)
    shares = effects(run).query("condition == 'chipset'")["smm_fraction"]
    assert shares.mean() == pytest.approx(110 / 1500, rel=0.02)
    for column in ("gap_us", "lost_work_us"):
        assert [*frame[column]] == pytest.approx([10_000, 10_000, 110], rel=0.02, abs=20)
    assert [*frame["counter_per_s"]] == pytest.approx([10, 0, 666.7], abs=1.5)
    ratios = effects(run).query("metric == 'throughput'").set_index("condition")["ratio"]
    assert ratios["stall"] == pytest.approx(ratios["delay"], abs=0.01)

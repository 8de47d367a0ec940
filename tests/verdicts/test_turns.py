# SPDX-License-Identifier: MIT
"""No verdict rests on the turns that emulated CPUs take on the exact clock."""

import random

import pytest

from smiscope_core.model import Facts
from smiscope_core.model.detection import GAPS, INJECTION
from support.detections import detect_on, gap, stream, train
from support.truths import LOOP, column, delivered, injection, plan

TURNS = Facts(platform="emulated", clock="exact", cpus=2)
AT_ONCE = TURNS.model_copy(update={"clock": "real"})
OTHERS = [gap(10_000 + 100_000 * n, 1500, "other") for n in range(100)]


def measured(length_us, injected=None):
    files = {GAPS: stream(sorted([*train(100, 100_000, length_us), *OTHERS], key=lambda g: g[1]))}
    if injected:
        files[INJECTION] = f"{injection(100)[INJECTION]}settings: {injected} period=100ms\n"
    return files


@pytest.mark.parametrize(
    ("length_us", "injected", "status"),
    [
        (140, None, 0),
        (3000, None, 4),
        (3000, "generator=delay duration=50us", 4),
        (3000, "generator=blackbox", 4),
        (3000, "generator=integrity duration=1ms", 4),
        (3000, "generator=delay duration=1ms", 3),
    ],
)
def test_detect_fails_only_on_a_length_that_is_known(smiscope, length_us, injected, status):
    done = smiscope.detect(measured(length_us, injected), facts=TURNS)
    assert done.status == status
    assert "take turns" in done.text
    assert "hypervisor," not in done.text
    assert "other causes" not in done.text


def test_cpus_that_run_at_once_are_judged_as_measured(smiscope):
    done = smiscope.detect(measured(3000), facts=AT_ONCE)
    assert done.status == 3
    assert "take turns" not in done.text


def test_without_a_counter_a_turn_is_no_failure(smiscope):
    files = {GAPS: stream([gap(5000, 1500, "unknown")], smi_count="unknown")}
    assert [smiscope.detect(files, facts=f).status for f in (TURNS, AT_ONCE)] == [4, 3]


@pytest.mark.parametrize("seed", range(8))
def test_turns_do_not_split_a_source(smiscope, seed):
    chance = random.Random(seed)
    records = [
        gap(50_000 + 100_000 * n - early_us, 1000 + early_us)
        for n in range(20)
        for early_us in [chance.choice([10, chance.uniform(500, 3000)])]
    ]
    (source,) = smiscope.detect({GAPS: stream(records)}, facts=TURNS).json["sources"]
    assert (source["count"], source["period_us"]) == (20, pytest.approx(100_000, rel=0.002))


@pytest.mark.parametrize(("pause", "status"), [("100us", 4), ("2ms", 3)])
@pytest.mark.parametrize("limits", [(), (("latency_max", "1ms"), ("deadline_misses", "99"))])
def test_a_limit_is_broken_only_by_a_pause_that_is_itself_too_long(smiscope, limits, pause, status):
    text = plan(LOOP + 'deadline = "1ms"', *limits, load=f'period = "100ms"\nduration = "{pause}"')

    def files(_, load):
        return column([20] * 999 + [3000 if load else 30]) | delivered(load)

    assert smiscope.run(text, files, facts=TURNS).status == status
    assert smiscope.run(text, files, facts=AT_ONCE).status == 3


@pytest.mark.parametrize(("before_us", "after_us"), [(100, 3000), (3000, 2900)])
def test_compare_does_not_judge_lengths(smiscope, before_us, after_us):
    a, b = (smiscope.detect(measured(us), facts=TURNS).run for us in (before_us, after_us))
    done = smiscope.compare(a, b)
    assert done.status == 4
    assert "take turns" in done.text


@pytest.mark.vm("vm:cpus=2")
@pytest.mark.full
@pytest.mark.parametrize(
    ("load", "verdict"),
    [
        ("period=100ms duration=140us", None),
        ("period=100ms duration=1ms", "fail"),
        ("trace={folder}/late.csv", None),
        ("trace={folder}/late.csv offset=4.5s", "fail"),
    ],
)
def test_on_two_emulated_cpus(vm, tmp_path, load, verdict):
    rows = "".join(f"{100_000 * n},{1000 if n == 50 else 140}\n" for n in range(1, 60))
    (tmp_path / "late.csv").write_text(f"start_us,length_us\n{rows}")
    inject = f"generator=delay {load.format(folder=tmp_path)}"
    found, _ = detect_on(vm("vm:cpus=2"), tmp_path, "1s", inject, cpus="all")
    assert found["max_us"] > 150
    assert found["verdict"] == verdict
    assert "gaps-without-smi" not in found["warning_codes"]

# SPDX-License-Identifier: MIT
"""`predict`, against figures that are worked out in other ways."""

import json
import random

import numpy as np
import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope_analysis.models.cluster import cluster_speed
from smiscope_analysis.models.cluster_traces import Timeline
from smiscope_core.model import MS, PauseTrace

CLOSED = ("--model", "closed-form")
# SimGrid runs from the VM's Debian tree.
on_simgrid = pytest.mark.slow


@pytest.fixture
def periodic(tmp_path):
    def periodic(length_us, period_us=1_000_000, name="trace.csv"):
        rows = "".join(f"{n * period_us},{length_us}\n" for n in range(20))
        (tmp_path / name).write_text(f"start_us,length_us\n{rows}")
        return tmp_path / name

    return periodic


def predict(*words):
    result = CliRunner().invoke(main, ["predict", *map(str, words), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def speeds(*words):
    return [row["speed"] for row in predict(*words)["predictions"]]


def test_work_takes_as_long_as_counting_free_milliseconds_gives():
    rng = random.Random(1)
    for _ in range(200):
        pauses = [(rng.randrange(90), rng.randrange(1, 10)) for _ in range(rng.randrange(1, 8))]
        line = Timeline.of(PauseTrace.of("", [(at * MS, ms * MS) for at, ms in pauses], 100 * MS))
        free = [not any(at <= ms % 100 < at + n for at, n in pauses) for ms in range(2000)]
        start, work = rng.randrange(200), rng.randrange(250)
        end = start + np.flatnonzero(free[start:])[work] + 0.5
        taken = line.time_for(np.array([start / 1000]), (work + 0.5) / 1000)
        assert 1000 * taken[0] == pytest.approx(end - start)


@pytest.mark.parametrize("model", ["closed-form", pytest.param("simgrid", marks=on_simgrid)])
def test_a_periodic_trace_agrees_with_the_periodic_model(periodic, model):
    found = predict(periodic(105_000), "--nodes", "1,2,8,64", "--model", model)
    assert found["source"] == "model"
    for row in found["predictions"]:
        assert row["model"] == model
        assert row["speed"] == pytest.approx(cluster_speed(row["nodes"], 0.105, 1, 0.01), abs=0.025)
        assert row["speed_low"] <= row["speed"] <= row["speed_high"] < row["speed_low"] + 0.06
        assert row["speed_in_step"] == pytest.approx(0.895)


@on_simgrid
@pytest.mark.parametrize("test", ["ring", "barrier", "allreduce", "alltoall"])
def test_short_steps_run_only_while_no_node_is_paused(periodic, test):
    (speed,) = speeds(periodic(50_000), "--nodes", 4, "--step", "500us", "--test", test)
    assert speed == pytest.approx(0.95**4, abs=0.02)


@on_simgrid
def test_the_network_sets_the_length_of_a_step(periodic):
    network = ("--message-bytes", "1MB", "--bandwidth", "1Gbit/s", "--latency", "50us")
    (row,) = predict(periodic(1000), "--nodes", 4, "--test", "ring", *network)["predictions"]
    # The next step's work on rank 0 waits for all four hops, of 8 ms and 50 us each.
    assert row["unpaused_step_us"] == pytest.approx(10_000 + 4 * 8050, rel=0.01)


def test_a_mixed_fleet(periodic):
    slow, fast = periodic(100_000, name="slow.csv"), periodic(20_000, name="fast.csv")
    found = predict(slow, fast, "--nodes", "1,2,4", "--step", "100us", *CLOSED)
    expected = [0.9, 0.9 * 0.98, (0.9 * 0.98) ** 2]
    assert [row["speed"] for row in found["predictions"]] == pytest.approx(expected, abs=0.005)
    assert found["predictions"][2]["speed_in_step"] == pytest.approx(expected[1], abs=0.005)
    assert "only the first" in found["warnings"][0]


def test_past_simgrids_limit_the_closed_form_answers_and_says_so(periodic):
    found = predict(periodic(200, 64_000), "--nodes", 20_000)
    (row,) = found["predictions"]
    # Some node is paused in every step.
    assert (row["speed"], row["model"]) == (pytest.approx(10 / 10.2, abs=1e-4), "closed-form")
    assert "20,000 nodes are the closed-form model's" in found["warnings"][0]


@pytest.mark.full
def test_the_interval_covers_the_mean_over_phases(periodic):
    trace, covered = periodic(100_000), 0
    for seed in range(12):
        (row,) = predict(trace, "--nodes", 3, "--step", "10us", "--seed", seed, *CLOSED)[
            "predictions"
        ]
        covered += row["speed_low"] <= 0.9**3 <= row["speed_high"]
    assert covered >= 10


def test_the_page_is_labelled_a_model_and_names_stay_text(periodic, tmp_path):
    words = [periodic(1000, name="<b>$x$.csv"), "--nodes", "2,8", "--phases", "in-step", *CLOSED]
    result = CliRunner().invoke(main, ["predict", *map(str, words), "--out", str(tmp_path / "out")])
    assert "Model, not measured" in result.stdout
    page = (tmp_path / "out/index.html").read_text()
    assert "(model)</title>" in page
    assert "&lt;b&gt;$x$.csv" in page
    assert (tmp_path / "out/figures/prediction.png").exists()
    assert speeds(*words) == pytest.approx([0.999, 0.999])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--nodes", "0"), "range"),
        (("--nodes", "2000000"), "range"),
        (("--step", "10"), "unit"),
        (("--step", "1ns"), "from 1us"),
        (("--bandwidth", "10GB/s"), "in bits"),
        (("--message-bytes", "2GiB"), "1 GiB"),
    ],
)
def test_wrong_usage(periodic, words, message):
    result = CliRunner().invoke(main, ["predict", str(periodic(100)), *words])
    assert result.exit_code == 2
    assert message in result.output

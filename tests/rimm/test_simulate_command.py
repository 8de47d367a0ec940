# SPDX-License-Identifier: MIT
"""`smiscope rimm simulate`, as it is typed."""

import json
import shlex

import pandas as pd
import pytest
from click.testing import CliRunner

from smiscope.cli import main


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulate(options):
    result = CliRunner().invoke(main, ["rimm", "simulate", *shlex.split(options)])
    assert isinstance(result.exception, SystemExit | None), result.exception
    return result


def fields(options):
    return json.loads(simulate(f"{options} --json").stdout, parse_constant=pytest.fail)


def test_json_has_the_means_and_their_intervals(tmp_path):
    found = fields(
        "--policy Priority --backfill --aging --bin 100us --bins-per-second 12 "
        "--checks-per-second 10 --tasks-per-check 5 --sizes UNIFORM --duration 60s --seeds 10"
    )
    published = {"tasks_per_bin": 2.2, "work_per_bin_us": 96.7, "waiting_tasks": 1416}
    published |= {"oldest_age_s": 1.013e11 / 3e9, "cumulative_age_s": 6.703e13 / 3e9}
    for name, value in published.items():
        assert found[f"{name}_low"] < found[name] < found[f"{name}_high"]
        assert found[name] == pytest.approx(value, rel=0.05)
    assert (found["queue"], found["source"], found["report"]) == ("grows", "model", None)
    assert not list(tmp_path.iterdir())


def test_what_one_short_run_cannot_tell_is_null():
    found = fields("--seeds 1 --duration 100ms --sizes fixed --cpu-frequency '1.5 ghz'")
    assert (found["tasks_per_bin"], found["tasks_per_bin_low"]) == (1, None)
    assert (found["check_time_s"], found["oldest_age_cycles"]) == (None, pytest.approx(1.5e8))


def test_lists_make_every_combination_once():
    options = "--policy fcfs,priority --max-priority '3, 9' --bins-per-second 12,96,12.0"
    rows = fields(f"{options} --seeds 2 --duration 5s")["results"]
    assert {(r["policy"], r["max_priority"], r["bins_per_second"], r["queue"]) for r in rows} == {
        (*policy, *rate)
        for policy in (("fcfs", None), ("priority", 3), ("priority", 9))
        for rate in ((12, "grows"), (96, "steady"))
    }
    assert len(rows) == 6


def test_a_seed_repeats_a_random_run():
    first = fields("--seed random --seeds 2 --duration 5s")
    assert fields(f"--seed {first['seed']} --seeds 2 --duration 5s") == first


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--task-size 101us", "Lower --task-size or raise --bin"),
        ("--bin 100us,50us --task-size 60us", "No Bin of 50 us can hold a Task of 60 us"),
        ("--bin 500ns", "Raise --bin"),
        ("--bin 0us", "'--bin'"),
        ("--bin 100", "100 has no unit"),
        ("--bins-per-second 0", "'--bins-per-second': nothing happens at a rate of zero"),
        ("--checks-per-second 10,0.0", "'--checks-per-second'"),
        ("--checks-per-second nan", "is not a rate"),
        ("--tasks-per-check 0", "'--tasks-per-check'"),
        ("--duration 300d", "Lower --duration or --checks-per-second"),
        ("--check text=1h", "raise --task-size"),
        ("--bins-per-second 1000000", "Lower --duration or --bins-per-second"),
        ("--duration 1ms", "before its first Bin"),
        ("--duration 1h --seeds 10000", "Lower --seeds"),
        ("--policy fcfs --aging", "--aging needs --policy priority"),
        ("--check text", "like text=416ms"),
        ("--check a=1ms --sizes normal", "--sizes is for random Checks"),
        ("--budget 1ms", "--budget goes with --watch"),
        ("--watch 1MiB --backfill", "--backfill is for the simulated queue"),
        ("--watch 0", "'--watch'"),
        ("--watch 1MiB --share 0%", "'--share'"),
        ("--watch 1MiB --budget 150us", "Raise --budget to 263 us or more"),
    ],
)
def test_bad_input_names_its_option(options, named, tmp_path):
    result = simulate(options)
    assert result.exit_code in (1, 2)
    assert named in result.stderr
    assert not list(tmp_path.iterdir())


def test_a_pass_by_round_numbers():
    # 1,000 us are left for 10 KiB, so 1,000 KiB take 100 SMIs of 1.25 ms, at 8 a second.
    options = "--watch 1000KiB --share 1% --hash-cost 100us --overhead 250us --change 5s"
    unfit, row = fields(f"{options} --budget 150us,1250us --checks-per-second 1/10")["results"]
    assert (row["pass_s"], row["chance_seen"]) == pytest.approx((12.5, 0.4))
    assert (row["detection_mean_s"], row["queue"]) == (6.25, "grows")
    assert (unfit["pass_s"], unfit["chance_seen"]) == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "figures"),
    [
        (
            "--check '<b>$x$=1ms:3' --check idt=20us --seeds 2 --duration 5s --max-tasks 1,4",
            "bins policies bin-size bin-and-task-size bin-rate arrival-rate sweep-max_tasks",
        ),
        ("--watch 12MiB --budget 150us,1.5ms --share 1%,5%", "budget chance"),
    ],
)
def test_the_page_labels_every_figure_a_model(options, figures, tmp_path):
    result = simulate(options)
    (page,) = tmp_path.glob("results/rimm-simulate-*/index.html")
    assert "Model" in result.stdout
    assert {path.stem for path in page.parent.glob("figures/*.png")} == set(figures.split())
    html = page.read_text()
    assert html.count("<img") == html.count("Source: model.")
    assert "<b>" not in html
    if "--check" in options:
        bins = pd.read_csv(page.with_name("bins.csv"))
        assert (len(bins), bins.tasks.max()) == (60, 1)

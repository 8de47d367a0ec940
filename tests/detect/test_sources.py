# SPDX-License-Identifier: MIT
"""Pauses split by source, where the truth is known."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from smiscope.cli import main
from smiscope_analysis import load
from smiscope_analysis.report.sections import detect
from smiscope_analysis.stats.sources import split_hwlat
from smiscope_workloads.parsers import hwlat
from support import mixtures
from support.detections import detect_run, gap, stream, train
from support.mixtures import WINDOW_S, hwlat_mixture, joined, latency_log_of, periodic, sources_of


def periods_ms(split):
    return [source.period_us and source.period_us / 1000 for source in split.sources]


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=[pytest.mark.full] * (k != "all at once")) for k in mixtures.KINDS],
)
def test_mixtures_come_apart(kind):
    assert sum(mixtures.is_right(kind, seed) for seed in range(60)) >= 0.95 * 60


@pytest.mark.full
def test_random_streams_get_no_period():
    cases = [(kind, seed) for kind in mixtures.RANDOM_KINDS for seed in range(80)]
    assert sum(mixtures.is_given_a_period(*case) for case in cases) < 0.01 * len(cases)


def test_two_sources_half_a_period_apart_are_not_one():
    beats = np.arange(100) * 0.1
    found = sources_of(np.r_[beats, beats + 0.05], np.repeat([100e-6, 300e-6], 100))
    assert periods_ms(found) == pytest.approx([100, 100])


@pytest.mark.parametrize("long_share", [0.03, 0.25, 0.5])
def test_a_timer_whose_smis_are_sometimes_long_is_one_source(long_share):
    rng = np.random.default_rng(1)
    lengths = np.where(rng.random(400) < long_share, 900e-6, 100e-6)
    (source,) = sources_of(np.arange(400) * 0.064, lengths).sources
    assert (source.period_us, source.count, source.max_us) == (pytest.approx(64_000), 400, 900)


def test_a_rare_source_is_found_among_very_many_random_pauses():
    rng = np.random.default_rng(2)
    crowd = np.sort(rng.uniform(0, 2000, 200_000)), rng.normal(30e-6, 3e-6, 200_000)
    rare, rest = sources_of(*joined(crowd, periodic(rng, 2000, 64, 5e-3))).sources
    assert (rare.period_us, rare.count, rest.count) == (pytest.approx(64e6), 31, 200_000)


def test_a_timer_that_stops_for_a_while_stays_one_source():
    beats = np.r_[np.arange(200) * 0.016, 30.005 + np.arange(200) * 0.016]
    (source,) = sources_of(beats, np.full(400, 1e-4)).sources
    assert (source.period_us, source.count) == (pytest.approx(16_000), 400)


def test_two_timers_are_not_reported_as_one_period(tmp_path):
    gaps = sorted([*train(156, 64_000, 180), *train(40, 250_000, 200), gap(5_000_700, 2500)])
    run = load(detect_run(tmp_path / "run", stream(gaps)))
    found = detect.answers(run)[0].fields()
    assert (found["period_us"], found["regularity"]) == (None, "regular")
    assert [(s["period_us"], s["p50_us"], s["count"]) for s in found["sources"]] == [
        (64_000, 180, 156),
        (250_000, 200, 40),
        (None, 2500, 1),
    ]
    ax = Figure().subplots()
    detect.section(run).charts[0].draw(ax)
    assert [line.get_label() for line in ax.lines[:3]] == [
        "SMI, every 64 ms (156)",
        "SMI, every 250 ms (40)",
        "SMI, irregular (1)",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("stamped_at_end", [False, pytest.param(True, marks=pytest.mark.full)])
def test_hwlat_logs_come_apart(stamped_at_end):
    right = sum(mixtures.is_right_in_hwlat(seed, stamped_at_end) for seed in range(40))
    assert right >= 0.95 * 40


@pytest.mark.parametrize("stamped_at_end", [False, True])
def test_hwlats_own_beats_are_no_source(stamped_at_end):
    rng = np.random.default_rng(3)
    streams = [rng.exponential(mean_s, 600).cumsum() for mean_s in (0.05, 0.7, 2, 5, 40)]
    one_cpus_turns = (3 + 24 * np.arange(60)) * WINDOW_S + 0.1
    for times in (*streams, np.arange(9000) * 0.016, one_cpus_turns):
        text = latency_log_of(times, np.full(len(times), 1e-4), stamped_at_end, cpus=24)
        assert not split_hwlat(hwlat.read(text).runs[0]).periodic


def test_import_lists_the_sources(tmp_path):
    periods, times, lengths = hwlat_mixture(0)
    (tmp_path / "trace").write_text(latency_log_of(times, lengths))
    words = ["import", str(tmp_path / "trace"), "--json", "--out", str(tmp_path / "run")]
    (found,) = json.loads(CliRunner().invoke(main, words).stdout)
    expected = [*(pytest.approx(period * 1e6, rel=0.001) for period in periods), None]
    assert [source["period_us"] for source in found["sources"]] == expected
    assert "By source: " in (tmp_path / "run/report/index.html").read_text()

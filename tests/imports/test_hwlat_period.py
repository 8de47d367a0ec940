# SPDX-License-Identifier: MIT
"""The period of hwlat's gaps, against a model of its windows."""

import random
from itertools import accumulate

import pytest

from smiscope_analysis.readers.imports.files import FORMATS
from support.logs import codes, values, warnings

hwlat = FORMATS["hwlat"]

WINDOW_S, WIDTH_S = 1.008, 0.5


def seen(times_s, stamped_at_end=False, cpus=1, only_cpu=None):
    """The trace: each window's first gap, if it falls in the part that is watched."""
    windows = {}
    for time_s in times_s:
        number, phase_s = divmod(time_s, WINDOW_S)
        if phase_s < WIDTH_S and only_cpu in (None, number % cpus):
            windows.setdefault(int(number), number * WINDOW_S if stamped_at_end else time_s)
    count = len(windows)
    return (
        f"# tracer: hwlat\n# entries-in-buffer/entries-written: {count}/{count} #P:{cpus}\n"
        + "".join(
            f"<...>-9 [{number % cpus:03d}] d.... 5.000000: #1 inner/outer(us): 20/30 "
            f"ts:{1.7e9 + time_s:.9f}\n"
            for number, time_s in windows.items()
        )
    )


def period(text):
    return values(hwlat.parse(text)).get("gap_period")


@pytest.mark.parametrize("period_s", [4.35, 14.4, 33.0, 64.0])
@pytest.mark.parametrize("cpus", [1, 6])
def test_regular_gaps_are_named_though_half_go_unseen(period_s, cpus):
    found = period(seen([0.1 + n * period_s for n in range(120)], cpus=cpus))
    assert found == pytest.approx(period_s, rel=1e-3)


@pytest.mark.parametrize("stamped_at_end", [False, True])
@pytest.mark.parametrize("mean_s", [0.05, 0.7, 2, 5, 40])
def test_random_gaps_have_no_period(mean_s, stamped_at_end):
    for seed in range(60):
        generator = random.Random(seed)
        times = accumulate(generator.expovariate(1 / mean_s) for _ in range(8 + 5 * seed))
        assert period(seen(times, stamped_at_end)) is None, seed


@pytest.mark.parametrize("stamped_at_end", [False, True])
def test_the_window_is_no_period(stamped_at_end):
    assert period(seen([n * 0.016 for n in range(5000)], stamped_at_end)) is None


def test_a_longer_window_is_no_period_either():
    rows = "".join(f"ts: {1700000000 + 10 * n}.000000100, inner:20, outer:0\n" for n in range(30))
    assert period(rows) == 10
    assert period("Sample window: 10000000us\n" + rows) is None


def test_the_round_over_the_cpus_is_no_period():
    reading = hwlat.parse(seen([n * 0.1 for n in range(4000)], cpus=24, only_cpu=3))
    assert "gap_period" not in values(reading)
    assert "tracer-period" in codes(reading)


def test_one_stray_gap_does_not_split_the_period():
    beats = [0.1 + n * 10 * WINDOW_S for n in range(40)]
    for window in range(101, 110):
        assert period(seen(sorted([*beats, window * WINDOW_S + 0.37]))) == 10.08


@pytest.mark.parametrize("cpus", [1, 6])
def test_a_beat_of_one_second_is_not_the_windows(cpus):
    generator = random.Random(1)
    assert period(seen([n + generator.uniform(0, 2e-5) for n in range(300)], cpus=cpus)) == 1


@pytest.mark.parametrize("window_s", [1.001, 1.004, 1.024])
def test_a_gap_in_every_window_is_said_to_be_that(window_s):
    rows = "".join(
        f"ts: {1.7e9 + n * window_s:.9f}, inner:{12 + n % 3}, outer:0\n" for n in range(30)
    )
    assert period(rows) is None
    assert "every window has a gap, of 12 to 14 us" in warnings(hwlat.parse(rows))

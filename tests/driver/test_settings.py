# SPDX-License-Identifier: MIT
"""The driver's grammar, caps and schedule, run in this process."""

import errno
import itertools
import random
import re

import pytest
from scipy import stats

from smiscope import __version__
from smiscope_core.model import MS, SECOND, US, Periodic, format_time
from support.driver_fuzz import bad_settings
from support.driver_logic import DRIVER


def intervals(starts_ns):
    return [later - earlier for earlier, later in itertools.pairwise(starts_ns)]


@pytest.mark.parametrize(
    "words",
    [
        "generator=delay period=1s duration=5ms burst=8",
        "generator=delay period=1.1s duration=990ms",
        "generator=delay period=200ms duration=100ms timing=random seed=7",
        "generator=delay period=200us duration=110us timeout=3600s",
        "generator=blackbox period=10ms code=0xff phase=0s",
        "generator=chipset period=1.5ms duration=110us",
        "generator=stall period=20ms duration=100ms timing=gap",
    ],
)
def test_published_loads_read_back_as_written(logic, words):
    assert logic.read(words) == 0, logic.last_error()
    assert logic.formatted() == words
    assert logic.read(Periodic.from_args(words).driver_args()) == 0
    assert logic.formatted() == words


def test_case_spacing_and_line_ends_do_not_matter(logic):
    assert logic.read("  Period=.5S\tGENERATOR=BlackBox  code=018\r\n") == 0
    assert logic.formatted() == "generator=blackbox period=500ms code=0x12"


def test_times_agree_with_the_runners(logic):
    rng = random.Random(1)
    for _ in range(2000):
        time = format_time(rng.randrange(1, 10 ** rng.randrange(1, 8)) * 10 ** rng.randrange(3, 10))
        assert logic.read(f"generator=blackbox timeout={time}", once=True) == 0
        assert logic.formatted().endswith(f" timeout={time}")


@pytest.mark.parametrize(
    ("words", "code", "fix"),
    [
        ("period=1s", errno.EINVAL, "add generator="),
        ("generator=delay period=1 duration=1ms", errno.EINVAL, "like 150us"),
        ("generator=delay period=1s", errno.EINVAL, "duration=5ms"),
        ("generator=delay period=9s duration=2.1s", errno.ERANGE, "max_duration"),
        ("generator=delay period=9s duration=1s burst=3", errno.ERANGE, "max_duration"),
        ("generator=stall period=1s duration=901ms", errno.ERANGE, "max_share"),
        ("generator=blackbox period=99us", errno.ERANGE, "lengthen the period"),
        ("generator=blackbox period=1ms burst=11", errno.ERANGE, "lengthen the period"),
        ("generator=blackbox period=1s phase=0s timing=gap", errno.EINVAL, "timing=fixed"),
        ("generator=chipset period=2ms", errno.EINVAL, "1.5ms, 16ms"),
        ("generator=chipset period=16ms burst=2", errno.EINVAL, "remove burst"),
        ("generator=chipset period=16ms duration=15ms", errno.ERANGE, "max_share"),
    ],
)
def test_a_refusal_names_the_fix(logic, words, code, fix):
    assert logic.read(words) == code
    assert fix in logic.last_error()


def test_the_caps_can_be_raised(logic):
    words = "generator=delay period=65s duration=64s"
    assert logic.read(words, max_duration_ns=64 * SECOND, max_share=99) == 0


def test_malformed_settings_are_refused_in_one_printable_line(logic):
    rng = random.Random(2)
    for words in (bad_settings(rng) for _ in range(5000)):
        assert logic.read(words) in (errno.EINVAL, errno.ERANGE, errno.E2BIG), words
        assert re.fullmatch(r"[ -~]+; [ -~]+", logic.last_error())
        assert len(logic.last_error()) < 199


@pytest.mark.parametrize(
    ("words", "rate", "period"),
    [
        ("generator=blackbox period=1s", 0.5, "2s"),
        ("generator=delay period=1s duration=1ms burst=8", 10, "800ms"),
        ("generator=chipset period=8s", 666, "1.5ms"),
        ("generator=chipset period=8s", 15, "64ms"),
    ],
)
def test_rate_counts_smis_a_second(logic, words, rate, period):
    logic.read(words)
    assert logic.set_rate(int(rate * 1000)) == 0
    assert f" period={period}" in logic.formatted()


def test_lateness_does_not_add_up(logic):
    logic.read("generator=delay period=1ms duration=100us")
    starts_ns, missed = logic.starts(1000, 104 * US, latency_ns=300 * US)
    assert (starts_ns, missed) == ([800 * US + n * MS for n in range(1000)], 0)


def test_gap_counts_from_the_end_of_the_burst(logic):
    logic.read("generator=delay period=10ms duration=5ms burst=2 timing=gap")
    starts_ns, _ = logic.starts(5, 6 * MS)
    assert intervals(starts_ns) == [6050 * US, 16 * MS] * 2


def test_phase_follows_the_wall_clock(logic):
    logic.read("generator=blackbox period=1s phase=250ms")
    for wall_ns in (0, 250 * MS, 1_800_000_000_600 * MS):
        (start_ns,), _ = logic.starts(1, US, wall_ns=wall_ns)
        assert (wall_ns + start_ns) % SECOND == 250 * MS
        assert start_ns < SECOND


@pytest.mark.parametrize("timing", ["fixed", "random", "gap"])
def test_unexpectedly_long_smis_are_held_to_the_share_cap(logic, timing):
    logic.read(f"generator=blackbox period=1ms timing={timing}", max_share=25)
    starts_ns, missed = logic.starts(100, 10 * MS)
    assert min(intervals(starts_ns)) >= 40 * MS
    if timing == "fixed":
        assert missed + 100 == starts_ns[-1] // MS + 1


def test_random_arrivals_are_seeded_exponential_and_keep_the_mean(logic):
    def play(seed):
        logic.read(f"generator=delay period=10ms duration=1ms timing=random seed={seed}")
        return logic.starts(20_000, MS)

    starts_ns, missed = play(1)
    assert play(1) == (starts_ns, missed) != play(2)
    assert missed == 0
    assert starts_ns[-1] / len(starts_ns) == pytest.approx(10 * MS, rel=0.02)
    waits_ms = [interval / MS - 1 for interval in intervals(starts_ns)]
    # The rest after each SMI postpones the 1.2% that are shortest.
    assert stats.kstest(waits_ms, stats.expon(scale=9).cdf).statistic < 0.02


def test_dkms_knows_this_version():
    assert f'PACKAGE_VERSION="{__version__}"' in (DRIVER / "dkms.conf").read_text()

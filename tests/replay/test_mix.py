# SPDX-License-Identifier: MIT
"""Several --inject options, played as one load."""

import json
import re
import shlex
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope.cli.injection import parse_settings, read_trace
from smiscope_analysis.report.sections.replay import shortfalls
from smiscope_analysis.stats.distribution import Distribution
from smiscope_analysis.stats.replay import Played, Stretch
from smiscope_core.model import MS, SECOND, US
from smiscope_core.model.load import Mix
from support.cli import finish, start
from support.detections import detect_on

OFTEN = "generator=delay period=250ms duration=60us"
RARE = "generator=delay period=5s duration=1.2ms"


def mix(*settings):
    return Mix.of([parse_settings(text) for text in settings])


def options(*settings):
    return [word for text in settings for word in ("--inject", text)]


def starts_of(load, length_ns, loops=3):
    trace = load.pauses
    own = np.array(trace.starts_ns)[np.array(trace.lengths_ns) == length_ns]
    return np.concatenate([own + loop * trace.loop_ns for loop in range(loops)])


def test_each_source_keeps_its_period_across_the_loops_end():
    load = mix(OFTEN, RARE, "generator=delay period=64ms duration=200us")
    for length_ns, period_ns in ((60 * US, 250 * MS), (1200 * US, 5 * SECOND), (200 * US, 64 * MS)):
        assert set(np.diff(starts_of(load, length_ns))) == {period_ns}
    assert not load.recorded.notices


def test_pauses_that_fall_due_during_another_wait_for_it():
    load = mix(
        "generator=stall period=10ms duration=100us", "generator=stall period=1s duration=50ms"
    )
    (notice,) = load.recorded.notices
    starts_ns = starts_of(load, 100 * US, loops=1)
    late_ns = starts_ns - (starts_ns[0] + 10 * MS * np.arange(100))
    # Five fall due in the long pause, and one more may do so while those are played.
    assert np.count_nonzero(late_ns) in (5, 6)
    assert f"{np.count_nonzero(late_ns)} of every 101 pauses fall due during" in notice.text
    assert starts_ns[late_ns > 0][0] == starts_of(load, 50 * MS)[0] + 50 * MS + 50 * US


SOURCES = st.tuples(
    st.sampled_from([10, 16, 25, 100]),
    st.integers(1, 900),
    st.integers(1, 3),
    st.sampled_from(["fixed", "fixed", "fixed", "random"]),
)


@given(st.lists(SOURCES, min_size=2, max_size=3, unique=True))
def test_no_pause_is_lost_or_overlaps_another(sources):
    words = "generator=delay period={}ms duration={}us burst={} timing={}"
    trace = mix(*(words.format(*source) for source in sources)).pauses
    due = Counter()
    for period_ms, length_us, burst, _ in sources:
        due[length_us * US] += burst * trace.loop_ns / (period_ms * MS)
    assert Counter(trace.lengths_ns) == due
    starts_ns = np.r_[trace.starts_ns, trace.starts_ns[0] + trace.loop_ns]
    ends_ns = starts_ns[:-1] + trace.lengths_ns
    assert (starts_ns[1:] - ends_ns).min() >= 50 * US
    assert 0 <= starts_ns[0] < ends_ns[-1] <= trace.loop_ns


def test_a_random_source_has_exponential_intervals_and_comes_back_from_its_file(tmp_path):
    load = mix(OFTEN, f"{RARE} timing=random")
    intervals = np.diff(starts_of(load, 1200 * US, loops=1))
    assert (intervals.mean(), intervals.std()) == pytest.approx((5 * SECOND, 5 * SECOND), rel=0.15)
    assert load.recorded != mix(OFTEN, f"{RARE} timing=random seed=1").recorded
    (tmp_path / "t.csv").write_text("\n".join(load.pauses.csv_lines()))
    assert read_trace(tmp_path / "t.csv", "t").recording.sha256 == load.recorded.sha256


@pytest.mark.parametrize("command", ["detect", "monitor"])
@pytest.mark.parametrize(
    ("others", "said"),
    [
        (["generator=stall period=1s duration=1ms"], "delay and stall cannot be mixed"),
        (["generator=blackbox period=1s"], "blackbox cannot be mixed"),
        (["generator=chipset period=64ms"], "chipset cannot be mixed"),
        (["generator=delay trace=rack7"], "rack7 has a loop of its own"),
        ([f"{RARE} timing=gap"], "remove timing=gap"),
        ([f"{RARE} phase=1s"], "remove phase"),
        ([f"{RARE} timeout=1s"], "one timeout"),
        (
            [f"generator=delay period=1s duration={ms}ms" for ms in (500, 600)],
            "over 99% of the time",
        ),
        (["generator=delay period=1000.001ms duration=1ms"], "only after 1,250,001 pauses"),
        ([OFTEN], "given twice"),
        ([RARE] * 12, "up to 12 sources"),
    ],
)
def test_what_cannot_be_mixed_is_refused(command, others, said):
    result = CliRunner().invoke(main, [command, "--target", "vm", *options(OFTEN, *others)])
    assert result.exit_code == 2
    assert said in result.output


@pytest.mark.full
@pytest.mark.vm("own")
def test_detect_finds_the_sources_and_its_page_repeats_them(tmp_path):
    third = "generator=delay period=400ms duration=1.2ms"
    words = ("detect", "--target", "vm", "--duration", "6s", *options(OFTEN, third))
    status, printed = finish(start(*words, "--out", tmp_path / "run", "--json"))
    found, _ = json.JSONDecoder().raw_decode(printed, printed.index("{"))
    assert (status, found["smi_count"]) == (3, 24 + 15)
    sources = [(s["count"], s["period_us"], s["p50_us"]) for s in found["sources"]]
    assert np.array(sources) == pytest.approx(np.array([(24, 250e3, 60), (15, 400e3, 1200)]), 0.01)
    rows = sa.tables(sa.load(tmp_path / "run"))["detect-1-summary"].set_index("item")["value"]
    again = shlex.split(rows["To repeat it"])
    assert [again[n + 1] for n, word in enumerate(again) if word == "--inject"] == [OFTEN, third]


@pytest.mark.vm
@pytest.mark.parametrize(
    ("other", "verdict", "said"),
    [
        ("period=500ms duration=100us", "pass", "No SMI was over"),
        ("period=60s duration=1.2ms", None, "may have missed a source"),
        ("period=500ms duration=1us", None, "too short to be played"),
    ],
)
def test_a_pass_needs_every_source(vm, tmp_path, other, verdict, said):
    load = mix("generator=delay period=50ms duration=60us", f"generator=delay {other}")
    found, _ = detect_on(vm(), tmp_path, "1s", load)
    assert found["verdict"] == verdict
    assert said in found["reason"]


@pytest.mark.vm("own")
@pytest.mark.full
def test_monitor_counts_every_source_over_many_loops(tmp_path):
    path = tmp_path / "smi.prom"
    words = ("monitor", "--target", "vm", "--textfile", path, "--interval", "1s")
    assert finish(start(*words, "--duration", "5s", *options(OFTEN, RARE)))[0] == 0
    figures = {n: float(v) for n, v in re.findall(r"^(\w+){.*} (\S+)$", path.read_text(), re.M)}
    seconds = figures["smiscope_counted_seconds_total"]
    assert seconds > 50
    assert figures["smiscope_smi_total"] == pytest.approx(4.2 * seconds, abs=2)


@pytest.mark.parametrize("generator", ["delay", "stall"])
def test_only_smis_that_were_too_short_are_told_to_use_stall(generator):
    """Stored runs have stalls that an earlier driver found too short."""
    load = mix(*(text.replace("delay", generator) for text in (OFTEN, RARE)))
    pauses = Stretch(Distribution.from_samples(np.array([1200.0])), 5)
    left_out = {"too_short": 20, "too_close": 0, "missed": 0}
    (notice,) = shortfalls(Played(load, pauses, pauses, left_out, 70))
    assert ("stall" in notice.remedy, "entry and exit" in notice.text) == (load.is_smi,) * 2

# SPDX-License-Identifier: MIT
"""From raw files to figures, verdicts and the report's section."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from smiscope_analysis import load
from smiscope_analysis.readers.detect.gap_log import read_gaps
from smiscope_analysis.report.sections import detect
from smiscope_analysis.stats.measures.detect import measure
from smiscope_core.model import Facts, SmiscopeError
from smiscope_core.model.detection import COUNTS, GAPS, METHOD
from support.detections import HARDWARE, HEADER, detect_run, gap, stream, train

GUEST = Facts(platform="virtual")
SHORT = train(100, 100_000, 50)


@pytest.fixture
def answer(tmp_path):
    def of(files, facts=HARDWARE):
        return detect.answers(load(detect_run(tmp_path / "run", files, facts)))[0].fields()

    return of


def test_figures(answer):
    gaps = [*SHORT[:-2], gap(9_850_000, 60, "unseen"), gap(9_950_000, 400), gap(7, 30, "nmi")]
    found = answer(stream(gaps))
    expected = {"smi_count": 100, "gaps": 100, "smi_gaps": 99, "nmi_gaps": 1, "rate_per_s": 10}
    expected |= {"unseen": 1, "unbounded": 0, "p50_us": 50, "max_us": 400, "over_limit": 1}
    expected |= {"burst": 1, "coverage": 0.998, "other_max_us": 30, "verdict": "fail"}
    assert {key: found[key] for key in expected} == expected
    assert found["period_us"] == pytest.approx(100_000)
    assert found["smm_fraction"] == pytest.approx((98 * 50 + 400) / 99 * 100 / 10e6)


@pytest.mark.parametrize(
    ("text", "facts", "verdict"),
    [
        (stream([]), HARDWARE, "pass"),
        (stream([], coverage=0.1), HARDWARE, "pass"),
        (stream([gap(5, 150)]), HARDWARE, "pass"),
        (stream([gap(5, 150.001)]), HARDWARE, "fail"),
        (stream([gap(5, 200, "smi+nmi")]), HARDWARE, "fail"),
        (stream([gap(5, 900, "other"), gap(99_000, 900, "nmi")]), HARDWARE, "pass"),
        (stream([gap(5, 9000, "other"), gap(99_000, 9)]), HARDWARE, "pass"),
        (stream([gap(5, 9000, "other")]), HARDWARE, None),
        (stream(train(9, 1e6, 100, label="unseen")), HARDWARE, "pass"),
        (stream(train(9, 1e6, 1020, label="unseen")), HARDWARE, None),
        (stream([*SHORT, gap(1, 1020, "unseen")]), HARDWARE, None),
        (stream([*SHORT, gap(1, 1020, "unseen", smis=10)]), HARDWARE, None),
        (stream(SHORT, dropped=900, smi_count=1000), HARDWARE, None),
        (stream(SHORT, dropped=1, smi_count=101, smi_max_ns=10**6), HARDWARE, "fail"),
        (stream([gap(5, 20, "unknown")], smi_count="unknown"), HARDWARE, "pass"),
        (stream([], coverage=0.5, smi_count="unknown"), HARDWARE, None),
        (stream([gap(5, 900, "unknown")], smi_count="unknown"), HARDWARE, "fail"),
        (stream([gap(5, 900, "other")]), GUEST, None),
        (stream([gap(5, 900)]), GUEST, "fail"),
        (stream([], coverage=0.5), GUEST, None),
        (stream([], seconds=0), HARDWARE, None),
    ],
    ids=lambda value: "" if len(str(value)) > 4 else value,
)
def test_verdict(answer, text, facts, verdict):
    assert answer(text, facts)["verdict"] == verdict


def test_without_a_counter_nothing_about_smis_is_a_number(answer):
    found = answer(stream(train(10, 1e6, 900, label="unknown"), smi_count="unknown"))
    unknown = ("smi_count", "rate_per_s", "p50_us", "max_us", "smm_fraction", "unseen", "period_us")
    assert [found[key] for key in unknown] == [None] * len(unknown)
    assert (found["unknown_gaps"], found["other_period_us"]) == (10, 1e6)


def test_a_guest_is_told_about_its_host(answer):
    assert answer(stream([]), GUEST)["warning_codes"][0] == "virtual-machine"


def test_counting_alone_gives_no_verdict_but_names_suspects(answer):
    method = "no_lengths: No headers.\nmodules: ext4 dell_smm_hwmon\n"
    found = answer({COUNTS: "elapsed_s smi_count\n0 0\n2.5 10\n", METHOD: method})
    assert (found["smi_count"], found["rate_per_s"]) == (10, 4)
    assert [found[key] for key in ("verdict", "gaps", "smi_gaps", "coverage")] == [None] * 4
    assert "No headers." in found["reason"]
    assert "dell_smm_hwmon" in found["suggestions"][0]


def test_a_stream_that_broke_off_counts_up_to_its_last_totals(answer):
    found = answer(stream(SHORT, state="running") + "1 11000000000 50000 smi 1 0 watcher\n# sta")
    assert (found["smi_count"], found["smi_gaps"]) == (100, 100)


@pytest.mark.parametrize("text", ["", HEADER, stream(SHORT).replace(" 50000 ", " x ")], ids=len)
def test_a_damaged_stream_is_named(answer, text):
    with pytest.raises(SmiscopeError, match=rf"{GAPS} is damaged"):
        answer(text)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=3), min_size=1, max_size=20))
def test_a_broadcast_smi_is_one_smi_timed_by_whichever_cpu_saw_it(seen):
    gaps = [
        gap(1000 * beat + cpu, 100, cpu=cpu) if saw else gap(1000 * beat, 300, "unseen", cpu=cpu)
        for beat, cpus in enumerate(seen)
        for cpu, saw in enumerate(cpus)
    ]
    merged, _ = read_gaps(stream(gaps))
    assert list(merged["label"]) == ["smi" if any(cpus) else "unseen" for cpus in seen]


@pytest.mark.parametrize(
    "on_cpu_1",
    [
        [gap(150, 100), gap(1001, 100)],
        [gap(990, 120, smis=2)],
        [gap(150, 100, "unseen"), gap(1200, 100)],
    ],
    ids=["late", "joined with the next", "always late"],
)
def test_an_smi_that_one_cpu_took_late_is_no_second_smi(answer, on_cpu_1):
    found = answer(stream([gap(0, 100, cpu=0), gap(1000, 100, cpu=0), *on_cpu_1]))
    assert (found["smi_count"], found["smi_gaps"], found["unseen"]) == (2, 2, 0)
    assert found["joined_gaps"] == 0


def test_two_smis_that_one_cpu_saw_as_one_stay_two(answer):
    gaps = [gap(0, 210, cpu=0, smis=2), gap(1, 100), gap(110, 100)]
    found = answer(stream(gaps))
    assert (found["smi_count"], found["smi_gaps"], found["p50_us"]) == (2, 2, 100)


def test_the_section_draws_every_kind_of_gap_and_feeds_compare(tmp_path):
    kinds = ("smi+nmi", "nmi", "other", "unknown", "unseen")
    gaps = [*SHORT, *(gap(1000 * n, 20 * n, kind) for n, kind in enumerate(kinds, 1))]
    run = load(detect_run(tmp_path / "run", stream(gaps)))
    timeline, histogram = (Figure().subplots() for _ in range(2))
    for chart, ax in zip(detect.section(run).charts, (timeline, histogram), strict=True):
        chart.draw(ax)
    assert [len(line.get_xdata()) for line in timeline.lines[:-1]] == [100, 1, 1, 1, 1, 1]
    assert sum(patch.get_data().values.sum() for patch in histogram.patches) == 104
    metrics = {m.name: m.value for m in measure(run, run.finished[0]).metrics}
    assert (metrics["smi_rate"], metrics["smi_length_max"]) == (10.2, 50)
    assert detect.tails(run)["SMI length"].total == 101


def test_smis_in_a_row_are_counted_apart_and_their_gap_is_marked(answer):
    found = answer(stream([*SHORT[:3], gap(900_000, 160, smis=3)]))
    assert "run of SMIs took 160 us" in found["reason"]
    assert [found[key] for key in ("smi_count", "smi_gaps", "joined_gaps", "unseen")] == [
        6,
        4,
        1,
        0,
    ]

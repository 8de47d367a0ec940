# SPDX-License-Identifier: MIT
"""The manual's figures and claims, checked against the reference runs."""

import re
from pathlib import Path

import pytest

import smiscope_analysis as sa
from reference_figures import (
    GROUPS,
    Cells,
    Output,
    bench_steps,
    effect,
    queue_means,
    run,
    table,
)
from smiscope_analysis.report.sections.detect import answers
from write_figures import MARKER, ROOT, MarkerError, fill_in, read_pages, rewrite

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("reference-runs")]
SLOWEST = {"simgrid", "queue", "guests"}


@pytest.mark.parametrize(
    "group", [pytest.param(g, marks=pytest.mark.full) if g in SLOWEST else g for g in GROUPS]
)
def test_the_script_changes_no_page(group):
    """If this fails after a change that is meant, run `python benchmarks/write_figures.py`."""
    pages = read_pages()
    for path, text in rewrite(pages, [group]).items():
        assert pages[path].splitlines() == text.splitlines(), path.name


def test_no_figure_of_ours_among_the_published_goes_unmarked():
    rows = [line.split("|") for line in (ROOT / "docs/published.md").read_text().splitlines()]
    ours = [row[2] for row in rows if len(row) == 6 and "`" in row[3]]
    assert len(ours) > 30
    assert [cell for cell in ours if re.search("[0-9]", cell) and not MARKER.search(cell)] == []


@pytest.mark.parametrize(
    ("old", "figure", "new"),
    [
        ("Of 5 ms, -1,234.5 us", "7 ms", "Of 5 ms, 7 ms"),
        ("Only 7\nms", "7 ms", "Only 7\nms"),
        ("At 95%, 1 to 2% in dom0 and 3%", ("4", "5%", "6%"), "At 95%, 4 to 5% in dom0 and 6%"),
        ("| 3 ms | 1 | | 2", Cells("", "4", "5"), "| 3 ms | | 4 | 5"),
        ("```\n$ a\n```\n```\n$ b\n1\n```\n", Output("2\n"), "```\n$ a\n```\n```\n$ b\n2\n```\n"),
    ],
)
def test_only_the_marked_figure_is_replaced(old, figure, new):
    assert fill_in(f"{old}<!--a.b--> 9", {"a.b": figure}) == f"{new}<!--a.b--> 9"


@pytest.mark.parametrize(
    ("text", "figure"),
    [
        ("1<!--a.unknown-->", "1"),
        ("1 tick<!--a.b-->", "1"),
        ("1<!--a.b-->", ("1", "2")),
        ("| 1 |\n| 2<!--a.b-->", Cells("1", "2")),
        ("```\n1\n```\n<!--a.b-->", Output("1\n")),
    ],
)
def test_an_unknown_or_misplaced_marker_is_an_error(text, figure):
    with pytest.raises(MarkerError, match="The marker <!--a"):
        fill_in(text, {"a.b": figure})


def test_a_figure_that_no_page_uses_is_an_error():
    with pytest.raises(MarkerError, match=r"frames\.slow_20ms"):
        rewrite({Path("page.md"): "1%, 2%, 3%<!--frames.slow-->"}, ["frames"])


def test_every_late_tick_is_attributed_to_an_smi():
    ticks = table("ticks", "ticks")
    assert list(ticks.late) == list(ticks.late_smi)


def test_long_smis_do_not_change_the_billed_time():
    billed = effect("accounting", "long", metric="cpu_time_billed")
    assert f"{billed.value:.2f}" == f"{billed.baseline:.2f}"


def test_the_tsc_drifts_by_under_a_millisecond():
    assert table("drift", "drift").query("target == 'vm'").drift_ms.abs().max() < 1


def test_smis_on_the_sender_cause_no_retransmission():
    resent = sa.trials(run("network")).query("metric == 'retransmissions'")
    assert set(resent[resent.condition.str.startswith("sender")].value) == {0}


def test_audio_plays_on_and_only_the_clocksource_watchdog_warns():
    assert set(sa.effects(run("audio")).query("metric in ('underruns', 'stopped')").value) == {0}
    warned = sa.trials(run("audio")).query("metric == 'kernel_warnings' and value > 0")
    assert list(warned.condition) == ["one-second"]
    [notice] = sa.notices(run("audio"))
    assert "clocksource: Long readout interval" in notice.text


def test_the_longest_smi_brings_a_warning_from_the_clocksource_watchdog():
    warnings = [notice.text for notice in sa.notices(run("validate"))]
    assert any("delay-990ms" in text and "Long readout interval" in text for text in warnings)


def test_the_example_of_detect_is_a_failure():
    assert [answer.verdict.outcome for answer in answers(run("detect"))] == ["fail"]


def test_the_inspectors_fixed_cost_is_the_same_at_every_size():
    steps = bench_steps("rimm-bench")
    assert len(set((steps.smi_us - steps.hash_us - steps.walk_us).round())) == 1


def test_both_loads_of_rimm_hash_at_the_same_rate_within_one_percent():
    rates = table("rimm", "integrity").set_index("condition").kib_per_s
    assert rates["bins"] == pytest.approx(rates["one-smi"], rel=0.01)


@pytest.mark.full
def test_the_queues_means_of_100_seeds_match_the_published_tables():
    assert len(queue_means()) == 10
    for row in queue_means():
        for name, (theirs, ours) in row.items():
            assert ours == pytest.approx(theirs, rel=0.02 if name == "work_per_bin_us" else 0.05)


def test_short_asynchronous_smis_cost_more_sleep_than_long_ones_of_the_same_time_in_smm():
    rows = table("power", "power", "power-net").set_index("Condition")
    short, long = rows.loc["async every 1.5ms"], rows.loc["async-long"]
    assert short.smm_percent == pytest.approx(long.smm_percent, rel=0.05)
    assert short.net_points_high < long.net_points_low
    assert list(rows.index[rows.masked]) == ["short every 2ms"]

# SPDX-License-Identifier: MIT
"""Impossible figures, wide buckets and mangled text: what is unknown, and what is still good."""

import pytest

from smiscope_analysis.readers.imports.files import FORMATS
from smiscope_workloads.parsers import fio, lmbench, openssl
from support.logs import (
    FIO_NORMAL,
    HWLAT_TRACE,
    LMBENCH,
    OPENSSL,
    OSNOISE_TOP,
    TIMERLAT_HIST,
    bounds,
    codes,
    cyclictest_histogram,
    cyclictest_summary,
    mailed,
    timerlat_top,
    values,
    warnings,
)

cyclictest, hwlat, rtla = FORMATS["cyclictest"], FORMATS["hwlat"], FORMATS["rtla"]


@pytest.mark.parametrize("most", [-1, 2**31 - 1, 2**32 - 3, 2**64 - 1])
@pytest.mark.parametrize("pad", [5, 8])
def test_a_wrapped_maximum_takes_its_mean_along_and_no_other_thread(most, pad):
    text = cyclictest_summary(most=most, pad=pad) + cyclictest_summary(1, 701, most=40, pad=pad)
    reading = cyclictest.parse(text.replace("3000", "   3"))
    scale = 1000 if pad == 8 else 1
    expected = {"latency_max": None, "latency_mean": None, "thread0_latency_max": None}
    expected |= {"latency_max_at_least": 40 / scale, "thread1_latency_mean": 5 / scale}
    assert expected.items() <= values(reading).items()
    assert "impossible-figures" in codes(reading)


@pytest.mark.parametrize("least", ["     -3", "1000000"])
def test_an_impossible_minimum_leaves_the_rest(least):
    reading = cyclictest.parse(cyclictest_summary().replace("      3", least))
    found = values(reading)
    assert (found["latency_min"], found["latency_mean"], found["latency_max"]) == (None, 5, 40)
    assert "impossible-figures" in codes(reading)


@pytest.mark.parametrize(
    "text",
    [
        cyclictest_summary() + cyclictest_summary(1, 701, 0, 0).replace("      3", "1000000"),
        "000003 000009\t000000\n000040 000001\t000000\n# Min Latencies: 00003 1000000\n"
        "# Avg Latencies: 00006 00000\n# Max Latencies: 00040 00000\n"
        "# Histogram Overflows: 00000 00000\n",
    ],
)
def test_a_thread_without_samples_has_no_figures(text):
    reading = cyclictest.parse(text)
    expected = {"latency_max": 40, "latency_min": 3, "thread1_latency_max": None}
    assert expected.items() <= values(reading).items()
    assert "no samples" in warnings(reading)


def test_a_negative_sample_is_left_out_and_said():
    reading = cyclictest.parse("       0:       1:       7\n       0:       2:      -4\n")
    assert values(reading)["latency_min"] == 7
    assert "negative" in warnings(reading)


def test_a_histogram_without_its_hashes():
    text = cyclictest_histogram({3: 900, 9: 100}, [70], spikes=False)
    assert cyclictest.parse(text.replace("#", " ")) == cyclictest.parse(text)


def test_the_summary_stands_in_for_a_lost_footer():
    found = values(cyclictest.parse(cyclictest_summary() + "000003 000990\n"))
    assert (found["latency_max"], found["latency_mean"]) == (40, 5)


@pytest.mark.parametrize("threads", [12, 17, 19])
def test_a_wrapped_histogram(threads):
    rows = [f"{us:06d}" + f" {count:06d}" * threads for us, count in ((2, 0), (3, 90), (4, 10))]
    footer = {"Min Latencies": 3, "Avg Latencies": 3, "Max Latencies": 4, "Histogram Overflows": 0}
    rows += [f"# {name}:" + f" {figure:05d}" * threads for name, figure in footer.items()]
    text = "\n".join(rows) + "\n"
    assert cyclictest.parse(mailed(text, 72)) == cyclictest.parse(text)


def test_cyclicdeadline_and_the_latency_that_stopped_it():
    row = cyclictest_summary().replace("P:90 ", "")
    found = values(cyclictest.parse(f"{row}# Break thread: 700\n# Break value: 95\n"))
    assert (found["latency_max"], found["latency_max_before_break"]) == (95, 40)
    assert values(cyclictest.parse(f"{row}# Break value: 95")) == found
    assert cyclictest.parse(f"{row}# Break value: 40\n") == cyclictest.parse(row)
    assert cyclictest.parse(row.replace("T:", "^C")) == cyclictest.parse(row)


def test_an_rtla_column_without_samples():
    reading = rtla.parse(
        "Index Thr-001 Thr-002\n7 1 0\n8 1 0\nover: 0 0\ncount: 2 0\n"
        f"min: 7 {2**64 - 1}\navg: 7 -\nmax: 8 0\n"
    )
    expected = {"thread_latency_min": 7, "thread_latency_p99": 8, "cpu2_thread_latency_max": None}
    assert expected.items() <= values(reading).items()
    assert "no samples" in warnings(reading)
    assert values(rtla.parse(timerlat_top()))["cpu1_irq_latency_max"] is None


def test_quantiles_of_wide_buckets_are_upper_bounds_and_no_others():
    assert bounds(rtla.parse(TIMERLAT_HIST))["thread_latency_p50"] == "upper"
    assert not bounds(cyclictest.parse(cyclictest_histogram({3: 900, 9: 100})))


def test_osnoise_takes_its_closing_rows_from_the_buckets():
    text = "Index CPU-000\n0 50\n20 49\n40 1\nover: 0\ncount: 100\nmin: 0\navg: 10\nmax: 40\n"
    reading = rtla.parse(text)
    assert (values(reading)["noise_p999"], values(reading)["noise_mean"]) == (59, 10)
    assert bounds(reading).items() >= {"noise_max": "lower", "noise_mean": "lower"}.items()
    assert values(rtla.parse(text.replace("avg: 10", "avg: 0")))["noise_mean"] is None


@pytest.mark.parametrize("text", [OSNOISE_TOP, TIMERLAT_HIST.replace("   ", "      ")])
@pytest.mark.parametrize("width", [38, 60, 72])
def test_rtla_wrapped_by_a_mailer(text, width):
    assert rtla.parse(mailed(text, width)) == rtla.parse(text)


def test_the_analysis_of_a_stop_without_a_table():
    reading = rtla.parse("  IRQ latency:\t 12.50 us\n  Thread latency:\t 61.25 us (100%)\n")
    assert values(reading)["thread_latency_max"] == 61.25


def test_a_wrapped_gap_has_no_length():
    reading = hwlat.parse(HWLAT_TRACE.replace("305/0", f"{2**64 // 1000}/0"))
    expected = {"gap_max": None, "gap_max_at_least": 210, "gap_samples": 2, "gap_count": 4}
    assert values(reading) == expected
    assert "wrapped" in warnings(reading)


@pytest.mark.parametrize(
    ("parser", "text", "change", "unknown"),
    [
        (fio, FIO_NORMAL, ("1500k", f"{2**64 // 1000}k"), "write_latency_mean write_latency_max"),
        (lmbench, LMBENCH, ("31.2500", "-1.2500"), "tcp_latency"),
        (openssl, OPENSSL, ("50000.25k", "infk"), "aes_128_cbc_16B"),
    ],
    ids=["fio", "lmbench", "openssl"],
)
def test_a_benchmark_keeps_all_but_its_impossible_figures(parser, text, change, unknown):
    reading = parser.parse(text.replace(*change))
    assert values(reading) == values(parser.parse(text)) | dict.fromkeys(unknown.split())
    assert "impossible-figures" in codes(reading)


@pytest.mark.parametrize("stars", ["*", "**"])
def test_a_figure_in_bold_type(stars):
    text = cyclictest_summary(most=312)
    for words in ("312", "Max:     312"):
        bold = text.replace(words, stars + words + stars)
        assert bold != text
        assert cyclictest.parse(bold) == cyclictest.parse(text)


def test_a_damaged_row_may_have_held_the_maximum():
    damaged = cyclictest_summary(1, 701).partition("Max:")[0] + "[...]\n"
    reading = cyclictest.parse(cyclictest_summary() + damaged)
    expected = {"latency_max": None, "latency_max_at_least": 40, "thread0_latency_mean": 5}
    assert (expected | {"thread0_latency_min": 3}).items() <= values(reading).items()
    assert "thread 1 is damaged" in warnings(reading)


def test_threads_that_were_left_out_are_said():
    text = cyclictest_summary() + "...\n" + cyclictest_summary(7, 707)
    assert "rows are missing" in warnings(cyclictest.parse(text))


def test_runs_side_by_side_and_rows_on_one_line():
    before = cyclictest_summary(most=90) + cyclictest_summary(1, 701, most=70)
    after = cyclictest_summary(0, 800, most=12) + cyclictest_summary(1, 801, most=15)
    rows = zip(before.splitlines(), after.splitlines(), strict=True)
    assert cyclictest.parse("".join(f"{a} | {b}\n" for a, b in rows)) == cyclictest.parse(
        before + after
    )
    assert cyclictest.parse(before.replace("\n", " ", 1)) == cyclictest.parse(before)
    footers = "# Min Latencies: 00004  # Min Latencies: 00005\n"
    found = values(cyclictest.parse(footers + "# Max Latencies: 00900  # Max Latencies: 00030\n"))
    assert (found["latency_max"], found["latency_max_run2"]) == (900, 30)


@pytest.mark.parametrize(("printed", "mean"), [("16.875000", 16.875), ("2814377.000000", None)])
def test_a_footer_alone_whose_mean_has_decimals(printed, mean):
    text = f"# Min Latencies: 00013\n# Avg Latencies: {printed}\n# Max Latencies: 00043\n"
    found = values(cyclictest.parse(text))
    assert (found["latency_mean"], found["latency_max"]) == (mean, 43)


def test_the_last_row_of_a_shortened_rtla_table_holds_the_maximum():
    reading = rtla.parse(
        "CPU COUNT | cur min avg max | cur min avg max\n1 #900 | 0 0 1 2 | 3 2 6 12\n...\n"
        "ALL #119144 e4 | 0 5 4 | 2 28 16\n"
    )
    expected = {"thread_latency_max": 16, "irq_latency_max": 4, "thread_latency_mean": None}
    assert (expected | {"cpu1_thread_latency_mean": 6}).items() <= values(reading).items()
    assert "rows are missing" in warnings(reading)

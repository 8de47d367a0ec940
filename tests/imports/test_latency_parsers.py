# SPDX-License-Identifier: MIT
"""cyclictest, rtla and hwlat."""

import math
import textwrap
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smiscope_analysis.readers.imports.files import FORMATS
from support.logs import (
    HWLAT_TRACE,
    HWLATDETECT,
    TIMERLAT_HIST,
    cyclictest_histogram,
    cyclictest_json,
    cyclictest_summary,
    timerlat_top,
    values,
    warnings,
)

cyclictest, hwlat, rtla = FORMATS["cyclictest"], FORMATS["hwlat"], FORMATS["rtla"]


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 99), min_size=1, max_size=150),
    st.lists(st.integers(100, 10**6), max_size=20),
)
def test_quantiles_are_exact_with_spikes_and_never_low_without(inside, overflows):
    ordered = sorted(inside + overflows)
    measured, bounded = (
        values(cyclictest.parse(cyclictest_histogram(Counter(inside), overflows, spikes)))
        for spikes in (True, False)
    )
    for name, per_mille in (("p50", 500), ("p99", 990), ("p999", 999), ("max", 1000)):
        truth = ordered[math.ceil(per_mille * len(ordered) / 1000) - 1]
        assert measured[f"latency_{name}"] == truth
        assert bounded[f"latency_{name}"] == (truth if truth < 100 else ordered[-1])


def test_a_quantile_among_the_overflows_is_called_a_bound():
    reading = cyclictest.parse(cyclictest_histogram({3: 995}, [500] * 5, spikes=False))
    assert "upper bounds: latency_p999." in warnings(reading)


def test_a_histogram_without_its_footer_has_no_maximum_or_quantiles():
    found = values(cyclictest.parse("# Histogram\n000003 000090\n000008 000010\n"))
    assert found == {"latency_max": None, "latency_max_at_least": 8}


def test_a_shortened_histogram_has_no_quantiles():
    text = cyclictest_histogram({3: 9, 40: 1}).replace("000040 000001", "...")
    assert "latency_p99" not in values(cyclictest.parse(text))


def test_the_total_column_of_histofall_is_not_a_thread():
    reading = cyclictest.parse(
        "000003 000004\t000006\t000010\n# Total: 000000004 000000006 000000010\n"
        "# Min Latencies: 00003 00003\n# Avg Latencies: 00003 00003\n"
        "# Max Latencies: 00003 00003 00003\n# Histogram Overflows: 00000 00000 00000\n"
        "# SMIs: 00007 00007\n"
    )
    assert (values(reading)["latency_samples"], reading.smi_count) == (10, 7)


def test_a_refreshing_screen_is_one_run_and_new_threads_are_another():
    screens = "\x1b[3A".join(cyclictest_summary(cycles=n, most=n // 10) for n in (100, 200, 300))
    found = values(cyclictest.parse(screens + cyclictest_summary(tid=900, most=77)))
    assert (found["latency_max"], found["latency_samples"]) == (30, 300)
    assert found["latency_max_run2"] == 77


@pytest.mark.parametrize(
    "text",
    [
        cyclictest_summary(most=9000, pad=8),
        cyclictest_summary(most=9000, pad=8).replace("Avg:       5", "Avg:12345678"),
        "# cyclictest -mN -h 9999\n" + cyclictest_histogram({3000: 1, 9000: 1}),
        cyclictest_json(nanoseconds=1),
    ],
)
def test_nanoseconds(text):
    assert values(cyclictest.parse(text))["latency_max"] == 9


def test_a_doubtful_unit_is_said():
    assert "--nsecs" in warnings(cyclictest.parse(cyclictest_histogram({3000: 1})))


def test_verbose_lines_with_smis():
    lines = [(0, 7, 3, 0), (0, 8, 5000, 1), (1, 7, 4900, 1), (1, 8, 2, 0)]
    reading = cyclictest.parse("".join(f"{a:8d}:{b:8d}:{c:8d}{d:8d}\n" for a, b, c, d in lines))
    assert (values(reading)["latency_max"], reading.smi_count) == (5000, 1)


def test_rtla_top_refreshing_or_run_twice():
    screens = "".join(timerlat_top(seconds, most=30 + seconds) for seconds in (1, 2, 3, 3))
    found = values(rtla.parse(screens))
    assert found["thread_latency_max"] == 33
    assert "thread_latency_max_run2" not in found
    assert (
        values(rtla.parse(timerlat_top() + timerlat_top(most=50)))["thread_latency_max_run2"] == 50
    )


def test_rtla_in_nanoseconds():
    assert values(rtla.parse(timerlat_top(most=31500, unit="ns")))["thread_latency_max"] == 31.5
    text = TIMERLAT_HIST.replace("microseconds (us)", "nanoseconds (ns)")
    assert values(rtla.parse(text))["thread_latency_max"] == 0.48


def test_hwlatdetect_counts_a_broadcast_once_and_an_unread_counter_as_unknown():
    assert hwlat.parse(HWLATDETECT).smi_count == 4
    summary = "Max Latency: Below threshold\nSamples recorded: 0\nSMIs during run: 0\n"
    quiet = hwlat.parse(summary)
    assert (quiet.smi_count, values(quiet)) == (None, {"gap_max": None, "gap_samples": 0})
    assert hwlat.parse("rdmsr: CPU 0 cannot read MSR 0x00000034\n" + summary).smi_count is None
    assert hwlat.parse(summary.replace("run: 0", "run: 64")).smi_count is None


def test_early_versions_pad_microseconds_as_later_ones_pad_nanoseconds():
    row = "T: 0 (  700) P:80 I:    5000 C:    1000 Min:      11 Act:      12 Avg:      13 Max:      77\n"  # noqa: E501
    assert values(cyclictest.parse(row))["latency_max"] == 77


@pytest.mark.parametrize("mailed", ["Max:  1234=\n5", "Max:=\n=20\n  12345", "\nMax: 12345"])
def test_a_row_that_a_mailer_split_is_read_whole(mailed):
    row = cyclictest_summary(cycles=10**10, most=12345).replace("Max:   12345", mailed)
    assert values(cyclictest.parse(row))["latency_max"] == 12345


def test_a_thread_is_never_dropped_in_silence():
    negative = cyclictest_summary(1, 701, most=900).replace("Min:      3", "Min:     -3")
    assert values(cyclictest.parse(cyclictest_summary() + negative))["latency_max"] == 900
    damaged = negative.replace("Avg", "Abc")
    assert "thread 1 is damaged" in warnings(cyclictest.parse(cyclictest_summary() + damaged))


def test_rtla_top_wrapped_by_a_mailer():
    text = timerlat_top()
    wrapped = "".join(textwrap.fill(line, 70) + "\n" for line in text.splitlines())
    assert rtla.parse(wrapped) == rtla.parse(text)


def test_a_trace_that_was_read_twice_counts_each_sample_once():
    samples = HWLAT_TRACE.split("\n", 2)[2]
    assert values(hwlat.parse(samples * 2))["gap_samples"] == 2


def test_rtlas_analysis_gives_the_parts_of_the_spike():
    reading = rtla.parse(
        "## CPU 1 hit stop tracing, analyzing it ##\n"
        "  IRQ handler delay:  (exit from idle)     2.00 us (2.50 %)\n"
        "  IRQ latency:                             3.00 us\n"
        "  Blocking thread:                        10.00 us (12.50 %)\n"
        "                 make:4711                10.00 us\n"
        "  IRQ interference                        60.00 us (75.00 %)\n"
        "  Thread latency:                         80.00 us (100%)\n"
    )
    wanted = {"irq_latency_max": 3, "spike_irq_interference": 60, "spike_irq_handler_delay": 2}
    assert wanted.items() <= values(reading).items()
    assert "were: IRQ interference 60 us" in warnings(reading)
    assert "make:4711" in warnings(reading)

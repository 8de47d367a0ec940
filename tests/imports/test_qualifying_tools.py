# SPDX-License-Identifier: MIT
"""Xenomai's latency, oslat, rteval and BITS."""

import json
import re

import pytest

from smiscope_analysis.readers.imports.files import FORMATS, read_text
from smiscope_core.model import SmiscopeError
from support.logs import (
    BITS,
    OSLAT,
    RTEVAL,
    XENOMAI,
    bounds,
    codes,
    mailed,
    rteval_statistics,
    values,
    warnings,
)

bits, oslat, rteval, xenomai = (
    FORMATS["bits"],
    FORMATS["oslat"],
    FORMATS["rteval"],
    FORMATS["xenomai"],
)

SAMPLES = [(xenomai, XENOMAI), (oslat, OSLAT), (rteval, RTEVAL), (bits, BITS)]


@pytest.mark.parametrize(("parser", "text"), SAMPLES, ids=["xenomai", "oslat", "rteval", "bits"])
def test_wrapped_lines_and_a_second_run(parser, text):
    for width in (24, 41, 72):
        assert parser.parse(mailed(text, width)).metrics == parser.parse(text).metrics
    once = values(parser.parse(text))
    assert values(parser.parse(text * 2)) == once | {f"{k}_run2": v for k, v in once.items()}


def test_xenomai_2_has_no_column_for_mode_switches():
    found = values(xenomai.parse(XENOMAI.replace("|     0|", "|")))
    assert found | {"mode_switches": 0} == values(xenomai.parse(XENOMAI))


def test_xenomai_without_its_summary():
    reading = xenomai.parse(XENOMAI.partition("---|--param")[0])
    expected = {"latency_max": 140.25, "latency_mean": 2.5, "latency_min": 1.25}
    assert expected.items() <= values(reading).items()
    assert "RTS" in warnings(reading)


def test_xenomai_may_wake_early_but_a_mean_below_the_minimum_is_impossible():
    reading = xenomai.parse("RTS|  -2.250|  -1.500|   3.125|  0|  0|  00:00:05/00:00:05\n")
    assert values(reading)["latency_min"] == -2.25
    assert "negative" in warnings(reading)
    found = values(xenomai.parse("RTS| 500.250| -11.500| 9000.125| 7| 00:02:00/00:02:00\n"))
    assert (found["latency_mean"], found["latency_max"]) == (None, 9000.125)
    empty = xenomai.parse("RTS| 10000.000| 0.000| -10000.000| 0| 0| 00:00:00/00:00:00\n")
    assert values(empty)["latency_max"] is None


def test_xenomais_buckets_must_fit_the_summary():
    wide = XENOMAI.replace("140.250", "281.000").replace("1.250", "2.250")
    assert "latency_p99" not in values(xenomai.parse(wide))
    assert values(xenomai.parse("$ latency -h -B 2000\n" + wide))["latency_p99"] == 10
    full = XENOMAI.replace("140.250", "900.000").replace("140 -141", "299 -300")
    assert values(xenomai.parse(full))["latency_overflows"] == 1


def test_oslat_with_wide_buckets():
    wide = re.sub(r"00(\d) \(us\)", r"0\g<1>0 (us)", OSLAT).replace("73 4", "73 38")
    reading = oslat.parse(wide)
    assert (values(reading)["latency_p99"], bounds(reading)["latency_p99"]) == (20, "upper")
    assert not bounds(oslat.parse(OSLAT))


def test_oslat_may_omit_empty_rows_but_no_others():
    assert oslat.parse(OSLAT.replace("003 (us):\t 0 0", "")) == oslat.parse(OSLAT)
    found = values(oslat.parse(OSLAT.replace("002 (us):\t 900 90", "...")))
    assert (found["latency_max"], "latency_p99" in found) == (73, False)


@pytest.mark.parametrize(
    ("histogram", "least", "most", "expected"),
    [({"1": 990, "7": 10}, 1, 7, (7, 1)), ({"0.100": 990, "0.700": 10}, 20, 650, (0.65, 0.1))],
)
def test_oslats_json_changes_its_unit_with_the_buckets(histogram, least, most, expected):
    thread = {"cpu": 3, "freq": 2400, "min": least, "avg": 1, "max": most, "histogram": histogram}
    found = values(oslat.parse(json.dumps({"num_threads": 1, "thread": {"0": thread}}) + "\n"))
    assert (found["latency_max"], found["latency_p99"]) == expected


def test_oslat_stopped_by_its_threshold():
    reading = oslat.parse("oslat: Trace threshold (20 us) triggered on cpu 1 with 44 us!\n")
    assert values(reading) == {"latency_max": 44}


def test_rteval_with_timerlat_may_have_only_cores():
    cores = (
        rteval_statistics(f"CPU core {n}   Priority: 95", n * 500, most=n * 30) for n in range(3)
    )
    reading = rteval.parse("Command: rtla timerlat hist -p 100\n" + "".join(cores) + "=" * 40)
    expected = {"latency_max": 60, "latency_samples": 1500, "cpu0_latency_max": None}
    assert expected.items() <= values(reading).items()
    assert "no samples" in warnings(reading)


def test_rtevals_median_below_its_minimum_is_unknown():
    reading = rteval.parse(rteval_statistics("System:", median="0.0"))
    assert (values(reading)["latency_p50"], values(reading)["latency_max"]) == (None, 90)


def test_rtevals_maximum_at_the_histograms_end_is_a_lower_bound():
    assert bounds(rteval.parse(RTEVAL.replace("90us", "3490us"))) == {"latency_max": "lower"}
    assert not bounds(rteval.parse(RTEVAL.replace("90us", "7000us")))


def test_bits_counts_smis_only_where_it_has_the_counter():
    assert bits.parse(BITS).smi_count == 50
    assert bits.parse(re.sub(".*MSR_SMI.*", "", BITS)).smi_count is None
    assert bounds(bits.parse(BITS))["latency_p999"] == "upper"


def test_a_verdict_of_bits_alone_is_no_figure():
    with pytest.raises(SmiscopeError, match="no figures"):
        bits.parse("[assert] SMI latency < 150us to minimize risk of OS timeouts PASS\n")


def test_xenomai_2_0_prints_nanoseconds_but_rtai_is_another_tool():
    row = "RTD|  -2100|   3500|  41250|  7|  -2100|  41250\n"
    expected = {"latency_max": 41.25, "latency_mean": 3.5, "latency_min": -2.1, "overruns": 7}
    assert values(xenomai.parse(row)) == expected
    summary = "RTS|  -2100|   3500|  41250|  7|  00:01:00/00:01:00\n"
    assert values(read_text(row + summary)["xenomai"]) == expected | {"duration": 60}
    with pytest.raises(SmiscopeError):
        read_text("RTH| lat min| ovl min| lat avg| lat max| ovl max| overruns\n" + row)


def test_a_wrapped_count_leaves_the_extremes_and_no_quantiles():
    reading = oslat.parse(OSLAT.replace("9900", str(2**64 - 1)))
    assert (values(reading)["latency_max"], "latency_p99" in values(reading)) == (73, False)
    assert "impossible-figures" in codes(reading)


@pytest.mark.parametrize("mark", ["...", "[snip]", "  (30 rows left out)"])
def test_an_oslat_histogram_with_rows_left_out_has_no_quantiles(mark):
    rows = ["Core: 2", "001 (us): 900", mark, "009 (us): 1", "032 (us): 0 (including overflows)"]
    rows += ["Minimum: 1 (us)", "Average: 1.5 (us)", "Maximum: 9 (us)", ""]
    found = values(oslat.parse("\n".join(rows)))
    assert found == {"latency_max": 9, "latency_mean": 1.5, "latency_min": 1}
    assert values(oslat.parse("\n".join(rows).replace(mark, "")))["latency_samples"] == 901


@pytest.mark.parametrize(
    ("title", "least", "advice"),
    [
        ("warming up on CPU1...", -5, "Calibrate it with `latmus -t`"),
        ("warming up on CPU1...", -0.1, "does no harm"),
        ("warming up...", -5, "Calibrate it with autotune"),
        ("warming up...", -900, "Check the clock"),
    ],
)
def test_the_advice_on_an_early_timer_fits_the_tool_and_the_lead(title, least, advice):
    row = f"RTD|{least:.3f}|2.000|9.000|0|0|{least:.3f}|9.000"
    assert advice in warnings(xenomai.parse(f"{title}\n{row}\n"))

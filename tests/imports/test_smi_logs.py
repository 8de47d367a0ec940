# SPDX-License-Identifier: MIT
"""The kernel's log, rdmsr's readings, RTAI and sysjitter."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smiscope_analysis.readers.imports.files import FORMATS, read_text
from smiscope_analysis.stats.import_verdict import import_verdict
from smiscope_core.model import MS, SECOND, US, SmiscopeError
from smiscope_workloads.parsers import rdmsr
from support.logs import DMESG, RTAI, SYSJITTER, SYSJITTER_RAW, bounds, rtai_row, values, warnings

dmesg, rtai, sysjitter = FORMATS["dmesg"], FORMATS["rtai"], FORMATS["sysjitter"]


def outcome(reading, limit_ns):
    return import_verdict(reading, limit_ns).outcome


@pytest.mark.parametrize(
    "stamp",
    [
        "[ {s}.000000] ",
        "<7>[ {s}.000000] ",
        "[ {s}.000000][  T812] ",
        "[Tue Mar  5 06:07:{s} 2024] ",
        "2024-03-05T06:07:{s},000000+01:00 ",
        "Mar 05 06:07:{s} box kernel: ",
        "Mar  5 06:09:00 box kernel: [ {s}.000000] ",
        "7,812,{s}000000,-;",
    ],
)
def test_an_smm_calls_time_is_read_from_any_stamp(stamp):
    call = "i8k: smm(0x02a3 0x0000) = 0x0001  (took    1000 usecs)\n"
    (trace,) = dmesg.read_traces("".join(stamp.format(s=s) + call for s in (10, 13, 14)), "log")
    assert list(trace.starts_ns) == [0, 3 * SECOND, 4 * SECOND]


def test_calls_of_two_boots_give_figures_and_no_trace():
    assert values(dmesg.parse(DMESG * 2))["gap_samples"] == 6
    assert dmesg.read_traces(DMESG * 2, "log") == []


@pytest.mark.parametrize("words", ["SMM call", "[Firmware Bug]: SMM call 0x03a3"])
def test_the_warning_about_one_slow_call_is_a_lower_bound(words):
    reading = dmesg.parse(f"dell_smm_hwmon: {words} took 510000 usecs!\n")
    assert (values(reading)["gap_max"], bounds(reading)) == (510_000, {"gap_max": "lower"})


def test_a_kernel_log_names_the_call_and_can_fail_but_not_pass():
    reading = dmesg.parse(DMESG)
    assert "0x02a3, took 300,000 us. It reads a fan's speed" in warnings(reading)
    assert reading.smi_count is None
    assert [outcome(reading, limit) for limit in (MS, SECOND)] == ["fail", "unsure"]


def session(text):
    return text.replace(" / ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("# rdmsr 0x34 / 19 / # rdmsr 0x34 / 20", 7),
        ("$ sudo rdmsr -d 0x34 / 19 / $ sudo rdmsr 0x34 --decimal / 20", 1),
        ("# rdmsr -u 52 / 255 / # rdmsr -0cX 0x34 / 0x0000000000000101", 2),
        ("# rdmsr -o 0x34 / 7 / # rdmsr -o 0x34 / 11", 2),
        ("# rdmsr -a 0x34 / a / 9 / 9 / # rdmsr -a 0x34 / d / d / c", 4),
        ("# rdmsr -ad 0x34; sleep 9; rdmsr -ad 0x34 / 10 / 11 / 15 / 16", 5),
        ("# rdmsr -p1 0x34 / 5 / # rdmsr -p 2 0x34 / 50 / # rdmsr --cpu=1 0x34 / 8", 3),
        ("# while :; do rdmsr 0x34; sleep 1; done / e / f / 12", 4),
        ("# for c in 0 1; do rdmsr -p $c 0x34; done / 5 / 9 / " * 2, 0),
        ("# rdmsr 0x34 / 5 / # rdmsr 0x345 / 33c5 / # nproc / 8 / # rdmsr 0x34 / 5", 0),
        ("# rdmsr 0x34 / fffffffe / # rdmsr 0x34 / 3", 5),
        ("# rdmsr 0x34 / 1388 / # rdmsr 0x34 / 138a / # rdmsr 0x34 / 3", None),
        ("# rdmsr 0x34 / 1388", None),
        ("# rdmsr -p0 0x34 / 5 / # rdmsr -p1 0x34 / 9", None),
        ("# rdmsr 0x34 / 0 / # rdmsr 0x34 / 0", None),
    ],
)
def test_rdmsr_counts_by_each_commands_base_and_cpu(text, count):
    reading = read_text(session(text))["rdmsr"]
    assert reading.smi_count == count
    assert bool(reading.notices) == (count is None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("14e2 / 14e6", "not the output of a known tool"),
        ("# rdmsr 34 / 5 / # rdmsr 34 / 6", "not the output of a known tool"),
        ("# rdmsr 0x34 / 5 / 6", "not clear"),
        ("# while :; do rdmsr -a 0x34; sleep 1; done / 5 / 5 / 6 / 6", "not clear"),
        ("# echo $((0x$(rdmsr 0x34))) / 19 / # echo $((0x$(rdmsr 0x34))) / 20", "not clear"),
        ("# rdmsr -d 0x34 / 1f", "base 10"),
        ("# rdmsr -f 3:0 0x34 / 1", "not the whole counter"),
        ("me@a:~# rdmsr 0x34 / 1 / me@b:~# rdmsr 0x34 / 9", "several machines"),
        ("# rdmsr 0x34 / rdmsr: CPU 0 cannot read MSR 0x00000034", "no MSR 0x34"),
    ],
)
def test_rdmsr_guesses_nothing(text, cause):
    with pytest.raises(SmiscopeError, match=cause):
        read_text(session(text))


@given(st.integers(1, 2**32 - 1), st.lists(st.integers(0, 10**5), min_size=1, max_size=5))
def test_rdmsr_adds_up_the_rises(first, rises):
    readings = [(first + sum(rises[:n])) % 2**32 for n in range(len(rises) + 1)]
    assert rdmsr.parse("".join(f"# rdmsr 0x34\n{n:x}\n" for n in readings)).smi_count == sum(rises)


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("", (1000, 1000, 2000, 7000, 7000, 0)),
        ("RTH| lat min| lat avg| lat max| overruns| freq.cntr", (1000, 2000, 7000, 0, 10000)),
        ("RTH| lat min| lat avg| lat max| jit fast| jit slow", (1000, 2000, 7000, 9000, 9900)),
    ],
)
def test_rtai_goes_by_its_headings(heading, cells):
    found = values(read_text(f"{heading}\n{rtai_row(*cells)}")["rtai"])
    assert [found[f"latency_{name}"] for name in ("min", "mean", "max")] == [1, 2, 7]


def test_rtais_histogram_counts_only_if_it_fits_the_rows():
    rows = "\ncounts | latency\n    100 1\n   9800 3\n     99 8\n"
    found = values(rtai.parse(f"{RTAI}{rows}      1 240\n"))
    assert [found[f"latency_{name}"] for name in ("samples", "p50", "p999")] == [10_000, 3, 8]
    assert "latency_p50" not in values(rtai.parse(RTAI + rows))


def test_rtai_tells_runs_damage_and_spikes():
    assert values(rtai.parse(RTAI + rtai_row(1, 1, 2, 3000, 3000, 0)))["latency_max_run2"] == 3
    damaged = rtai.parse(RTAI + rtai_row(1300, 1100, 2000))
    assert [outcome(one, MS) for one in (rtai.parse(RTAI), damaged)] == ["pass", "unsure"]
    rows = [rtai_row(n, 0, 900, 5000 if n % 3 else 400_000, 400_000, 0) for n in range(13)]
    assert "5 spikes of 400 to 400 us come about 3 s apart" in warnings(rtai.parse("".join(rows)))


@pytest.mark.parametrize("text", [SYSJITTER, SYSJITTER_RAW], ids=["summary", "raw"])
def test_sysjitter_passes_only_while_it_has_its_maximum(text):
    assert [outcome(sysjitter.parse(text), us * US) for us in (50, 200)] == ["fail", "pass"]
    lines = [line for line in text.splitlines(True) if not ("max" in line or "150000" in line)]
    assert outcome(sysjitter.parse("".join(lines)), 200 * US) == "unsure"

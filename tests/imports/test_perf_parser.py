# SPDX-License-Identifier: MIT
"""`perf stat`: its layouts, and when its count is the machine's."""

import json

import pytest

from smiscope_analysis.readers.imports.files import read_text
from smiscope_core.model import SmiscopeError
from support.logs import bounds, codes, values, warnings


def read(text):
    readings = read_text(text)
    assert list(readings) == ["perf"]
    return readings["perf"]


def titled(rows, subject="'system wide'"):
    elapsed = "  2.500000000 seconds time elapsed"
    return f" Performance counter stats for {subject}:\n\n{rows}\n\n{elapsed}\n"


def json_row(cpu, count):
    row = {"interval": 1.0002, "cpu": cpu, "counter-value": count, "unit": "", "event": "msr/smi/"}
    return json.dumps(row, separators=(", ", " : ")) + "\n"


@pytest.mark.parametrize("mark", ["", ",", ".", "'", "\u2019", "\u202f", "\xa0"])
def test_any_locale(mark):
    reading = read(titled(f"   12{mark}345      msr/smi/"))
    assert (values(reading)["smis_all_cpus"], reading.smi_count) == (12345, None)
    assert "smi-count-ambiguous" in codes(reading)


@pytest.mark.parametrize(
    "text",
    [
        titled("CPU0   7      msr/smi/\nCPU1   6      msr/smi/\nCPU0  99      cycles"),
        titled("   7      msr/smi/", "'CPU(s) 3'"),
        titled("   7      smi", "'CPU(s) 3'"),
        titled("S0-D0-C0   1   7      msr/smi/\nS0-D0-C1   1   7      msr/smi/"),
        "CPU0,7,,msr/smi/,1000,100.00,,\nCPU1,7,,msr/smi/,1000,100.00,,\n",
        "CPU0;7;;msr/smi/;1000;100,00;;\n",
        "CPU0\t7\t\tmsr/smi/\t1000\t100.00\n",
        "".join(
            f"  {time}.000100000 CPU{cpu}   {count}      msr/smi/\n"
            for time, cpu, count in ((1, 0, 4), (1, 1, 3), (2, 0, 3), (2, 1, 4))
        ),
        "# perf stat -C 0 -I 1000 -x, -e msr/smi/ sleep 2\n"
        " 1.000100000,5,,msr/smi/,9,100.00,,\n^C 1.500100000,2,,msr/smi/,9,100.00,,\n"
        " summary,7,,msr/smi/,9,100.00,,\n",
        json_row("0", "7.000000") + json_row("1", "<not counted>"),
        titled("        SMI cycles%     SMI#\nCPU0    0.2%     7\nCPU1    0.4%     7"),
    ],
)
def test_one_cpus_total_is_the_machines_count(text):
    reading = read(text)
    assert (reading.smi_count, reading.metrics[0].name, reading.metrics[0].value) == (7, "smis", 7)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (titled("  0      msr/smi/"), 0),
        (titled("  0      msr/smi/", "'sleep 2'"), None),
        (titled("S0   8   16      msr/smi/"), None),
        ("$ perf stat -I 1000 -e msr/smi/\n 1.000100000   0      msr/smi/\n", 0),
        ("$ perf stat -a -x, -e msr/smi/ sleep 1\n0,,msr/smi/,9,100.00,,\n", 0),
        ("$ perf stat -x, -e msr/smi/ ls -a\n0,,msr/smi/,9,100.00,,\n", None),
        ("0,,msr/smi/,9,100.00,,\n", None),
    ],
)
def test_a_total_is_the_count_only_if_no_watched_cpu_had_any(text, count):
    assert read(text).smi_count == count


@pytest.mark.parametrize("cell", ["<not counted>", "<not supported>", f"{2**64 - 5:,}"])
def test_what_was_not_counted_is_unknown(cell):
    reading = read(titled(f"  {cell}      msr/smi/"))
    assert values(reading) == {"smis_all_cpus": None, "smis": None, "duration": 2.5}
    assert "unknown" in warnings(reading)


def test_an_interval_without_a_count_leaves_a_lower_bound():
    reading = read(" 1.000100000   8      msr/smi/\n 2.000100000  <not counted>      msr/smi/\n")
    assert (values(reading)["smis_all_cpus"], bounds(reading)) == (8, {"smis_all_cpus": "lower"})


def test_the_summary_of_intervals_is_not_counted_again_but_another_run_is():
    rows = " 1.000100000   8      msr/smi/\n 2.000100000   4      msr/smi/\n"
    assert read(rows + titled("  12      msr/smi/")).metrics == read(rows).metrics
    assert values(read(rows * 2))["smis_all_cpus_run2"] == 12


def test_the_mean_of_repeats_is_no_count():
    reading = read(titled("CPU0   3      msr/smi/    ( +-  9.10% )", "'system wide' (5 runs)"))
    assert (values(reading)["smis"], reading.smi_count) == (3, None)
    assert "mean-of-repeats" in codes(reading)


@pytest.mark.parametrize(
    "rows",
    [
        "   SMI cycles%      SMI#\n      0.3%       16",
        "   SMI#  smi_num    %  smi_cycles\n      16.0       0.3",
        "SMI cycles%,SMI#,\n0.3,16,",
        " 9,000  msr/aperf/  #  0,3% SMI cycles%\n  16  msr/smi/  #  16 SMI#\n 8,973  cycles",
    ],
)
def test_smi_cost(rows):
    reading = read(titled(rows))
    assert (values(reading)["smi_cycles"], values(reading)["smis_all_cpus"]) == (0.3, 16)
    assert (
        values(read(titled(rows.replace("0.3", "-0.3").replace("0,3", "-0,3"))))["smi_cycles"]
        is None
    )


def test_a_list_of_events_is_no_result():
    with pytest.raises(SmiscopeError, match="not the output of a known tool"):
        read_text("  msr/smi/          [Kernel PMU event]\n")

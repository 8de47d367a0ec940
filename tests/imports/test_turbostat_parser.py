# SPDX-License-Identifier: MIT
"""turbostat's layouts, and its SMI column."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smiscope_core.model import SmiscopeError
from smiscope_workloads.parsers import turbostat
from smiscope_workloads.parsers.turbostat.intervals import read
from support.logs import bounds, codes, mailed, turbostat_interval, values, warnings

OF_2013 = """\
cor CPU    %c0  GHz  TSC SMI    %c1    %c6   %pc6  Pkg_W
          2.50 3.10 2.90   0   7.50  90.00  60.00  21.50
  0   0   3.00 3.10 2.90   5   7.00  90.00  60.00  21.50
  0   1   2.00 3.10 2.90   5   8.00
10.000000 sec
"""


def test_the_2013_layout_whose_summary_has_no_smis():
    reading = turbostat.parse(OF_2013)
    expected = {"busy": 2.5, "bzy_mhz": 3100, "cpu_c6": 90, "pkg_pc6": 60, "pkg_power": 21.5}
    assert expected.items() <= values(reading).items()
    assert (reading.smi_count, reading.notices) == (5, ())
    summary_only = "  %c0  GHz  TSC SMI\n 2.50 3.10 2.90   0\n"
    assert turbostat.parse(summary_only).smi_count is None


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1, max_size=6))
def test_the_count_is_the_largest_total_of_a_cpu(intervals):
    log = read("".join(map(turbostat_interval, intervals)))
    assert log.smi_count == max(map(sum, zip(*intervals, strict=True)))
    assert len(log) == len(intervals)


def test_a_summary_alone_gives_no_count_unless_it_is_zero():
    reading = turbostat.parse("Busy%\tSMI\n1.00\t16\n3.00\t0\n8.00\t8\n")
    assert reading.smi_count is None
    assert {"busy": 4, "smis_all_cpus": 24, "intervals": 3}.items() <= values(reading).items()
    assert "smi-count-ambiguous" in codes(reading)
    assert turbostat.parse("Busy%\tSMI\n1.00\t0\n3.00\t0\n").smi_count == 0


def test_show_without_the_cpu_column():
    reading = turbostat.parse("Busy%\tSMI\n2.00\t6\n1.00\t3\n3.00\t3\n" * 2)
    assert (reading.smi_count, values(reading)["intervals"], values(reading)["busy"]) == (6, 2, 2)


def test_intervals_under_one_header():
    header, rows = turbostat_interval((1, 1)).split("\n", 1)
    reading = turbostat.parse(
        f"{header}\n{rows}Mon 12:00\n{rows}turbostat: cpu1 jitter 9 1\n{rows}"
    )
    assert (reading.smi_count, values(reading)["intervals"]) == (3, 3)


@pytest.mark.parametrize(
    "text",
    [
        "CPUID(0): AuthenticAMD 0x10 CPUID levels\n" + turbostat_interval(),
        "Avg_MHz\tSMI\tC1%\tC2%\n40\t0\t2.00\t97.00\n",
        "Busy%\tSMI\tCorWatt\tPkgWatt\n1.00\t0\t2.00\t50.00\n",
    ],
)
def test_zeros_on_amd_are_unknown(text):
    reading = turbostat.parse(text)
    assert reading.smi_count is None
    assert "no-smi-counter" in codes(reading)


def test_joules_become_watts_only_with_a_length():
    table = "Busy%\tPkg_J\n5.00\t50.00\n"
    assert values(turbostat.parse("4.000000 sec\n" + table))["pkg_power"] == 12.5
    unknown = turbostat.parse(table)
    assert "pkg_power" not in values(unknown)
    assert "watts-unknown" in codes(unknown)


def test_means_are_over_time():
    watts = ((10, 10), (11, 10), (12, 10), (15, 40))
    text = "".join(turbostat_interval(watts=w, time=time) for time, w in watts)
    assert values(turbostat.parse(text))["pkg_power"] == 25


def test_headings_without_a_tab_between_them():
    found = values(turbostat.parse("Busy%\tGFXWattRAMWatt\tPKG_%\n1.00\t0.25\t1.50\t0.00\n"))
    assert (found["gfx_power"], found["ram_power"]) == (0.25, 1.5)


def test_commas_from_a_spreadsheet():
    text = turbostat_interval((2, 2))
    assert turbostat.parse(text.replace("\t", ",")) == turbostat.parse(text)


def test_lines_wrapped_by_a_mailer():
    reading = turbostat.parse("Core CPU Busy%\nSMI PkgWatt\n- - 5.00\n8 12.00\n0 0 6.00\n4 12.00\n")
    assert (values(reading)["pkg_power"], reading.smi_count) == (12, 4)
    assert "wrapped" in warnings(reading)


def test_a_cut_summary_keeps_its_whole_cells():
    text = turbostat_interval((2, 2), c6=70) + turbostat_interval(c6=80, watts=123.45)
    reading = turbostat.parse(text[: text.index("123.45") + 2])
    assert (values(reading)["cpu_c6"], values(reading)["pkg_power"]) == (75, 12.5)
    assert reading.smi_count == 2
    assert "cut off" in warnings(reading)


def test_rows_lost_at_either_end_are_noticed():
    lines = (turbostat_interval() * 2).splitlines(keepends=True)
    assert "rows-missing" in codes(turbostat.parse("".join(lines[:3])))
    assert "rows-left-out" in codes(turbostat.parse("".join(lines[1:])))


@pytest.mark.parametrize("change", [("\t5.00", ""), ("\t5.00", "\t5.00\t1")])
def test_a_shifted_row_is_refused(change):
    with pytest.raises(SmiscopeError, match="header names 12 columns"):
        turbostat.parse(turbostat_interval().replace(*change))


def test_the_smi_column_alone_by_cpu_or_by_interval():
    by_cpu = turbostat.parse("SMI\n0\n0\n0\nSMI\n4\n2\n2\n")
    assert (by_cpu.smi_count, values(by_cpu)["intervals"]) == (2, 2)
    summaries = turbostat.parse("SMI\n8\n0\n8\n")
    assert (summaries.smi_count, values(summaries)["intervals"]) == (None, 3)


@pytest.mark.parametrize("width", [30, 40, 50, 60])
def test_wrapped_rows_give_the_same_figures(width):
    text = turbostat_interval((3, 4), c6=70) + turbostat_interval((1, 0))
    reading = turbostat.parse(mailed(text.replace("\t", " "), width))
    assert reading.metrics == turbostat.parse(text).metrics
    assert "wrapped" in warnings(reading)


def test_wrapped_rows_that_cannot_be_joined_do_not_blame_summary():
    reading = turbostat.parse("CPU Busy%\nSMI PkgWatt\n- 5.00\n8 12.00\n0 6.00\n4 12.00\n")
    assert (values(reading)["pkg_power"], reading.smi_count) == (12, None)
    assert "--Summary" not in warnings(reading)


def test_the_row_after_ctrl_c_counts():
    reading = turbostat.parse("Busy%\tSMI\n1.00\t0\n^C3.00\t24\n")
    assert (values(reading)["smis_all_cpus"], reading.smi_count) == (24, None)


@pytest.mark.parametrize("between", ["5.000100 sec\n", "$ sudo turbostat -n 1\n"])
def test_each_run_keeps_its_own_figures(between):
    first = turbostat_interval((5, 0), watts=10) + turbostat_interval((1, 0), watts=20)
    reading = turbostat.parse(first + between + turbostat_interval((0, 2), watts=30))
    expected = {"pkg_power": 20, "pkg_power_run1": 15, "pkg_power_run2": 30}
    assert (expected | {"smis_run1": 6, "smis_run2": 2}).items() <= values(reading).items()
    assert reading.smi_count == 8


@pytest.mark.parametrize(
    ("change", "name", "value"),
    [
        (("12.50", "65530.25"), "pkg_power", 20),
        (("12.50", "-3.00"), "pkg_power", 20),
        (("80.00", "612345.67"), "cpu_c6", 60),
        (("\t30\t", "\t4294967290\t"), "irq", 30),
    ],
)
def test_an_impossible_cell_is_left_out(change, name, value):
    text = turbostat_interval().replace(*change) + turbostat_interval(c6=60, watts=20)
    reading = turbostat.parse(text)
    assert values(reading)[name] == value
    assert "impossible-figures" in codes(reading)
    assert bounds(reading) == ({"irq": "lower"} if name == "irq" else {})


def test_a_wrapped_smi_count_is_no_count():
    reading = turbostat.parse(turbostat_interval((2, 2**32 - 7)))
    assert reading.smi_count == 2
    assert "impossible-figures" in codes(reading)


def test_one_shifted_row_does_not_hide_the_others():
    reading = turbostat.parse("Busy%\tSMI\tPkgWatt\n1.00\t0\t4.00\n0\t9.00\n3.00\t0\t6.00\n")
    assert (values(reading)["pkg_power"], reading.smi_count) == (5, None)
    assert "left out" in warnings(reading)


def test_a_table_in_markdown():
    text = turbostat_interval((3, 4))
    head, *rows = ("| " + line.replace("\t", " | ") + " |\n" for line in text.splitlines())
    assert turbostat.parse(head + "|---|:--|\n" + "".join(rows)) == turbostat.parse(text)

# SPDX-License-Identifier: MIT
"""Every pause has its time of day in pauses.csv, or an empty cell if that is not known."""

import csv
from decimal import Decimal

import pytest
from click.testing import CliRunner

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope_analysis.readers.detect.gap_log import parse_gap_log
from smiscope_analysis.readers.traces import read_trace
from smiscope_analysis.report.page import write_csv
from smiscope_analysis.stats.detect.traces import pause_table
from smiscope_core.model import MS, SECOND
from support.detections import detect_run, gap, stream
from support.driver_vm import drive

OFFSET_NS = 1_700_000_000 * SECOND
DATED = stream([gap(1_000_001, 100), gap(2_500_000, 100)], unix_offset_ns=OFFSET_NS)
HWLAT = """# tracer: hwlat
<...>-1 [003] d... 10.5: #1 inner/outer(us): 120/7 ts:1700000000.250000000 count:1
<...>-1 [001] d... 11.5: #2 inner/outer(us): 12/300 ts:1700000001.500000000 count:4
"""
HWLATDETECT = """hwlatdetect:  test duration 10 seconds
     Sample width: 950000us
Max Latency: 40us
Samples recorded: 1
Samples exceeding threshold: 1
ts: 1700000000.000050000, inner:40, outer:0
"""
KERNEL = "%s pc kernel: dell_smm_hwmon: smm(0x02a3 0x0000) = 0x0a00 (took 2000 usecs)\n"


def pauses_csv(folder):
    write_csv(pause_table(sa.load(folder)), path := folder.with_name("pauses.csv"))
    return path


def column(folder, name="start_unix_s"):
    return [row[name] for row in csv.DictReader(pauses_csv(folder).read_text().splitlines())]


def imported(text, folder):
    assert CliRunner().invoke(main, ["import", "-", "--out", str(folder)], text).exit_code == 0
    return folder


def test_the_table_has_microseconds_and_is_still_a_trace(tmp_path):
    run = detect_run(tmp_path / "run", DATED)
    assert column(run) == ["1700000001.000001", "1700000002.500000"]
    assert read_trace(pauses_csv(run), "csv") == read_trace(run, "run")


def test_a_run_without_a_clock_has_empty_cells(tmp_path):
    run = detect_run(tmp_path / "run", stream([gap(1000, 100), gap(9000, 100)]))
    assert column(run) == ["", ""]
    assert read_trace(pauses_csv(run), "csv") == read_trace(run, "run")


def test_an_unseen_smi_says_how_far_off_its_time_may_be(tmp_path):
    text = stream([gap(1000, 100), gap(10_000, 900, "unseen")], unix_offset_ns=OFFSET_NS)
    run = detect_run(tmp_path / "run", text)
    assert column(run)[1] == "1700000000.010400"
    assert column(run, "start_error_us") == ["0", "500"]


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_step_is_followed_and_no_time_is_guessed_around_it(tmp_path, step_s):
    gaps = [gap(at_s * 1e6, 100) for at_s in (0.5, 1.5, 2.5)]
    header, *lines = stream(gaps).splitlines(keepends=True)
    for second, offset_s in enumerate((0, step_s, step_s), 1):
        totals = stream(gaps[:second], second, unix_offset_ns=OFFSET_NS + offset_s * SECOND)
        header += lines[second - 1] + totals.splitlines(keepends=True)[-1]
    run = detect_run(tmp_path / "run", header)
    assert column(run) == ["1700000000.500000", "", f"{1700000002 + step_s}.500000"]


def test_a_step_before_the_modules_first_totals_is_noticed():
    clock = parse_gap_log(
        stream([], started_unix_ns=OFFSET_NS, now_ns=SECOND, unix_offset_ns=OFFSET_NS + SECOND)
    ).clock
    assert clock.is_certain([0, 500 * MS, SECOND, 2 * SECOND]).tolist() == [True, False, True, True]


@pytest.mark.parametrize(
    ("text", "starts", "errors_us"),
    [
        (HWLAT, ["1700000000.249880", "1700000001.499700"], ["2", "500300"]),
        (HWLATDETECT, ["1700000000.000010"], ["950040"]),
        (KERNEL % "2023-11-14T23:13:20.500000+0100", ["1700000000.498000"], ["1000000"]),
        (KERNEL % "2023-11-14T22:13:20,500000+00:00", ["1700000000.498000"], ["1000000"]),
        (KERNEL % "2023-11-14 22:13:20", [], []),
        (KERNEL % "Nov 14 22:13:20", [], []),
        (DATED, ["1700000001.000001", "1700000002.500000"], ["0", "0"]),
    ],
    ids=["tracer", "hwlatdetect", "journalctl", "dmesg", "no zone", "no year", "gaps.txt"],
)
def test_an_imported_log_keeps_its_times_of_day(tmp_path, text, starts, errors_us):
    run = imported(text, tmp_path / "run")
    assert (column(run), column(run, "start_error_us")) == (starts, errors_us)
    if starts:
        again = imported(pauses_csv(run).read_text(), tmp_path / "again")
        assert (column(again), column(again, "start_error_us")) == (starts, errors_us)


@pytest.mark.parametrize(
    ("name", "starts"), [("Start unix (s)", ["1700000000.500000"]), ("start_unix", [])]
)
def test_a_table_has_times_of_day_if_their_column_has_a_unit(tmp_path, name, starts):
    text = f"start_us,length_us,{name}\n5,100,1700000000.5\n"
    assert column(imported(text, tmp_path / "run")) == starts


def test_the_table_of_a_hwlat_log_gives_no_pass_as_a_trace(tmp_path):
    run = imported(HWLAT, tmp_path / "run")
    assert sa.pauses(sa.load(run))["cpu"].tolist() == [3, 1]
    assert any(notice.blocks_pass for notice in read_trace(pauses_csv(run), "csv").notices)


@pytest.mark.vm
def test_the_modules_times_agree_with_date_across_a_step(vm):
    """The stalls come every 100 ms, so some fall between each two readings of `date`."""
    script = """date +%s.%N > /tmp/dates
    control start generator=stall period=100ms duration=200us
    echo start timeout=1500ms interval=50ms threshold=100us > /proc/smidriver/detector
    cat /proc/smidriver/gaps > /tmp/gaps &
    sleep 0.6; { date +%s.%N; date -s '-1 hour' > /dev/null; date +%s.%N; } >> /tmp/dates
    wait; date +%s.%N >> /tmp/dates
    date -s '+1 hour' > /dev/null; control stop
    echo == dates; cat /tmp/dates; echo == gaps; cat /tmp/gaps"""
    out = drive(vm(), script)
    begin, before, after, end = (int(Decimal(word) * SECOND) for word in out["dates"].split())
    log = parse_gap_log(out["gaps"])
    starts_ns = log.column("start_ns")[log.clock.is_certain(log.column("start_ns"))]
    unix_ns = log.clock.unix_ns(starts_ns)
    early = (begin < unix_ns) & (unix_ns < after + 3600 * SECOND)
    late = (before - 3600 * SECOND < unix_ns) & (unix_ns < end)
    assert (early | late).all()
    assert min(early.sum(), late.sum()) >= 4
    first, last = log.clock.stretches
    assert abs(last.unix_offset_ns - first.unix_offset_ns + 3600 * SECOND) < SECOND

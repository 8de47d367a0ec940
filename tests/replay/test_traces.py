# SPDX-License-Identifier: MIT
"""Traces from each source, in plans and in `--inject`."""

import random

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope.cli.injection import read_trace
from smiscope.plan import read_plan
from smiscope_analysis.report.run_report import write_report
from smiscope_core.model import MS, SECOND, US, PauseTrace, SmiscopeError
from smiscope_workloads.parsers.pauses import traces
from support.detections import detect_run, gap, stream
from support.logs import DMESG, NETGAUGE, SYSJITTER_RAW

CLEAN = "start_us,length_us\n1000,150.5\n21000,2500\n41000,30\n"
PAUSES = [(MS, 150_500), (21 * MS, 2500 * US), (41 * MS, 30 * US)]
PLAN = '[[workloads]]\nname = "idle"\n[[conditions]]\nname = "rack"\ngenerator = "delay"\n'


def pairs(trace):
    return list(zip(trace.starts_ns, trace.lengths_ns, strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "trace.csv").write_bytes(text.encode(encoding))
        return read_trace(tmp_path / "trace.csv", "trace.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Rack 7, Tuesday\n\n" + CLEAN.upper() + ",\n\n",
        "$ cat trace.csv\n" + CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "start_us;length_us\n1 000;150,5\n21\u202f000;2\xa0500\n41 000;30\n",
        'Length (us),note,Start (ms)\n30,,41\n"2,500","a, b",21\n150.5,,1\n',
        "start,length\n1ms,150.5us\n21ms,2.5ms\n4.1E-2 s,30us\n",
    ],
)
def test_files_as_people_save_them(read, text):
    assert (pairs(read(text)), read(text).loop_ns) == (PAUSES, 60 * MS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1000,150\n2000,150\n", "no header with start_us"),
        ("start_us,length_us\n", "holds no pause"),
        ("start_us,length_us\n5,100\n", "recorded_us"),
        ("start,length\n5,100\n9,100\n", "line 2: 5 has no unit"),
        (CLEAN + "50000,-3\n", "line 5: '-3' is no length"),
        (CLEAN + "50000,oops\n", "line 5"),
        (CLEAN + "50000,1,5\n", "line 5: .* 2 cells, but 3"),
        ("start_us;length_us\n1.000;150\n21.000;150\n", "may be 1.000 or 1000"),
        ("start_us,length_us,target\n1,1,a\n9,1,a\n1,1,b\n9,1,b\n", "several recordings"),
        ("start_us,length_us\n" + "1,1\n" * 1_000_001, "over 1,000,000 pauses"),
    ],
    ids=lambda text: text[:40],
)
def test_faulty_files(read, text, message):
    with pytest.raises(SmiscopeError, match=message):
        read(text)


@given(st.lists(st.tuples(st.integers(0, 10**13), st.integers(1, 10**9)), min_size=1, max_size=20))
def test_a_runs_copy_reads_back_the_same(pauses):
    trace = PauseTrace.of("one", pauses, 10**13)
    assert pairs(trace) == sorted(pauses)
    assert traces("\n".join(trace.csv_lines()), "copy") == [trace]


def test_starts_by_the_wall_clock_keep_their_spacing():
    trace = PauseTrace.of("wall", [(1_700_000_000 * SECOND + at, length) for at, length in PAUSES])
    assert (list(trace.starts_ns), trace.loop_ns) == ([10 * MS, 30 * MS, 50 * MS], 60 * MS)


def test_a_detect_run_and_its_csv_give_its_smis_and_its_whole_time(tmp_path):
    gaps = [gap(1000, 200), gap(2000, 900, "other"), gap(5000, 3000, "unseen"), gap(9000, 200)]
    run = detect_run(tmp_path / "run", stream(gaps))
    trace = read_trace(run, "run")
    assert pairs(trace) == [(MS, 200 * US), (6400 * US, 200 * US), (9 * MS, 200 * US)]
    assert trace.loop_ns == 10 * SECOND
    assert "1 SMI that went unseen" in trace.notices[0].text
    assert read_trace(write_report(sa.load(run)).with_name("pauses.csv"), "csv") == trace


def test_a_hwlat_log_is_read_with_a_warning_imported_or_not(read, tmp_path):
    line = (
        "  <...>-7  [000] d...  {0}.0: #{0}  inner/outer(us):  {1}/12  ts:{0}.250000000 count:1\n"
    )
    trace = read("# tracer: hwlat\n" + "".join(line.format(n, 100 * n) for n in (1, 2, 4)))
    assert list(trace.lengths_ns) == [100 * US, 200 * US, 400 * US]
    assert [at - trace.starts_ns[0] for at in trace.starts_ns] == [0, 500 * MS, 1500 * MS]
    assert "only each window's longest gap" in trace.notices[0].text
    CliRunner().invoke(main, ["import", str(tmp_path / "trace.csv"), "--out", str(tmp_path / "r")])
    assert read_trace(tmp_path / "r", "r") == trace


def test_a_hwlat_logs_gaps_fill_the_share_that_they_did_of_the_time_watched(read):
    head = "hwlatdetect:  test duration 40 seconds\nLatency threshold: 20us\n"
    head += "Sample window: 1000000us\nSample width: 250000us\nSamples recorded: 4\n"
    row = "ts: {}.100000000, inner:5000, outer:0, cpu:0, count:{}\n"
    rows = "".join(row.format(1700000000 + at, n) for at, n in ((1, 1), (9, 101), (20, 1), (37, 1)))
    trace = read(head + rows)
    assert (len(trace.starts_ns), trace.loop_ns) == (104, 10 * SECOND)
    assert trace.recording.paused_ns == (4 * 5000 + 100 * 20) * US
    excerpt = read(head.replace("recorded: 4", "recorded: 400") + rows.replace(":101", ":1"))
    assert excerpt.loop_ns == pytest.approx(12 * SECOND)


@pytest.mark.parametrize(
    ("text", "pauses_us", "loop_us"),
    [
        (SYSJITTER_RAW, [(1000, 3), (500_000, 150)], 2_000_000),
        (NETGAUGE, [(0, 3), (4000, 150)], 8000),
        (DMESG, [(0, 2000), (1_000_000, 300_000), (2_000_000, 400)], 3_000_000),
    ],
    ids=["sysjitter", "netgauge", "dmesg"],
)
def test_other_tools_lists_of_pauses_are_traces(read, text, pauses_us, loop_us):
    assert pairs(read(text)) == [(start * US, length * US) for start, length in pauses_us]
    assert read(text).loop_ns == loop_us * US


@pytest.mark.parametrize("row", ["50000,nan", "50000,", ",900", "50000,#N/A"])
def test_a_pause_with_a_missing_value_stands_in_the_way_of_a_pass(read, row):
    trace = read(f"{CLEAN}{row}\n")
    assert (pairs(trace), [notice.blocks_pass for notice in trace.notices]) == (PAUSES, [True])


@pytest.fixture
def plan(tmp_path):
    def plan(keys, trace=CLEAN):
        (tmp_path / "rack.csv").write_text(trace)
        (tmp_path / "plan.toml").write_text(PLAN + keys)
        return read_plan(str(tmp_path / "plan.toml"), read_trace)[0]

    return plan


def test_each_trial_starts_at_a_seeded_offset(plan):
    load = plan('trace = "rack.csv"').conditions[0].load
    assert load.share == pytest.approx((150.5 + 2500 + 30) / 60_000)
    offsets = [load.for_trial(random.Random(seed)).offset for seed in (*range(200), 0)]
    assert offsets[0] == offsets[-1]
    assert {offset // (10 * MS) for offset in offsets} == set(range(6))


@pytest.mark.parametrize(
    ("keys", "trace", "message"),
    [
        ('trace = "rack.csv"\nperiod = "1s"', CLEAN, "remove period"),
        ('trace = "lost.csv"', CLEAN, "lost.csv"),
        ('trace = "rack.csv"\noffset = "1s"', CLEAN, "lower offset"),
        ('trace = "rack.csv"', "start_us,length_us\n0,1\n10,1\n", "over 10,000 pauses a second"),
        ('trace = "rack.csv"', "start_us,length_us\n0,1000\n1000,1000\n", "over 99%"),
    ],
)
def test_faulty_conditions(plan, keys, trace, message):
    with pytest.raises(SmiscopeError, match=message):
        plan(keys, trace)


def test_the_same_injection_twice_is_refused():
    load = ["--inject", "generator=stall period=1s duration=1ms"]
    result = CliRunner().invoke(main, ["detect", "--target", "vm", *load, *load])
    assert result.exit_code == 2
    assert "halve its period" in result.output

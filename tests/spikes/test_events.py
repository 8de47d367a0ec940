# SPDX-License-Identifier: MIT
"""Reads events as programs write them and people save them."""

import gzip

import numpy as np
import pytest

from smiscope_analysis.readers.events import EventOptions, read_slow_events, slow_events
from smiscope_core.model import MS, SECOND, US, SmiscopeError

# 2026-06-09 10:13:20.123456 UTC, by `date -ud @1781000000`.
START = 1_781_000_000_123_456_000


@pytest.fixture
def read(tmp_path):
    def read(text, over=MS, **options):
        path = tmp_path / "events"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_slow_events(path, over, EventOptions(**options))

    return read


@pytest.mark.parametrize(
    ("cell", "zone"),
    [
        ("1781000000.123456", None),
        ("1781000000123.456", None),
        ("1781000000123456", None),
        ("1781000000123456000", None),
        ("1.781000000123456E+09", None),
        ('"1781000000,123456"', None),
        ("2026-06-09T10:13:20.123456Z", None),
        ("2026-06-09t10:13:20.123456000z", None),
        ("2026-06-09 12:13:20.123456+02:00", "America/New_York"),
        ("2026-06-09 15:43:20.123456 +0530", None),
        ("2026-06-09 10:13:20.123456 UTC", None),
        ("20260609T101320.123456Z", None),
        ('"2026-06-09 12:13:20,123456"', "Europe/Berlin"),
        ("2026/06/09 06:13:20.123456", "-04:00"),
        ("2026-06-09 10:13:20.123456", "utc"),
    ],
)
def test_each_spelling_of_a_time(read, cell, zone):
    found = read(f"start,latency_us\n{cell},12\n{cell},1500.5\n", time_zone=zone)
    assert (found.start_ns.tolist(), found.latency_ns.tolist()) == ([START], [1_500_500])
    assert found.line.tolist() == [3]
    assert found.slack_ns <= US


TABLE = "id,start,latency_ms\n1,1781000001.5,0.2\n2,1781000000.123456,1.5\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (gzip.compress(TABLE.encode(), mtime=0), {}),
        (TABLE.encode("utf-16"), {}),
        (TABLE.replace("\n", "\r\n"), {}),
        (TABLE.replace(",", ";").replace(".", ","), {}),
        (TABLE.replace(",", "\t").upper(), {}),
        (TABLE.replace(",", "  "), {}),
        ("Last night\n\n" + TABLE.replace("\n2", "\n\n# restart\n3,1781000002,\n2"), {}),
        ("response_code,EndTime,Response time (ms)\n200,1781000000.124956,1.5\n", {}),
        ("Start (UTC),duration\n2026-06-09 10:13:20.123456,1.5ms\n", {}),
        ("ts,took\n1781000000.124956,0.0015\n", {"end": "TS", "column": "took", "unit": "s"}),
        ("1781000000.123456,1500\n", {"start": "1", "column": "2", "unit": "us"}),
    ],
)
def test_each_layout(read, text, options):
    found = read(text, **options)
    assert (found.start_ns.tolist(), found.latency_ns.tolist()) == ([START], [1_500_000])


@pytest.mark.parametrize(
    ("cell", "slack"),
    [
        ("1781000000", SECOND),
        ("1781000000123", MS),
        ("2026-06-09T10:13:20.123Z", MS),
        ("2026-06-09T10:13Z", 60 * SECOND),
        ("1.781E+09", 10**6 * SECOND),
    ],
)
def test_a_rounded_time_is_that_uncertain(read, cell, slack):
    assert read(f"start,latency_us\n{cell},1500\n").slack_ns == slack


def test_a_rounded_latency_makes_the_start_uncertain(read):
    found = read("end,latency_ms\n1781000000.123456,3\n1781000000.223456,1\n", over=2 * MS)
    assert found.slack_ns == MS + US
    assert [notice.code for notice in found.notices] == ["latencies-coarse"]


def test_the_hour_that_comes_twice_is_marked(read):
    rows = "".join(f"2026-10-25 0{hour}:30:00.5,1500\n" for hour in (1, 2, 3))
    found = read("start,latency_us\n" + rows, time_zone="Europe/Berlin")
    assert found.ambiguous.tolist() == [False, True, False]
    assert found.start_ns[2] - found.start_ns[0] == 3 * 3600 * SECOND


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("start,latency_us\n2026-06-09 10:13:20,5\n", {}, "line 2: .* --time-zone"),
        ("start,latency_us\n2026-03-29 02:30:00,5\n", {"time_zone": "Europe/Berlin"}, "skipped"),
        ("start,latency_us\n09/06/2026 10:13:20,5\n", {}, "year first"),
        ("start,latency_us\n2026-13-09T10:13:20Z,5\n", {}, "not a date and time"),
        ("start,latency_us\n8123.5,5\n", {}, "since the boot"),
        ("start,latency_us\n1781000000,5\n,5000\n", {}, "line 3"),
        ("timestamp,latency_us\n1781000000,5\n", {}, "--start or with --end.*timestamp"),
        ("start,latency\n1781000000,5\n", {}, "--unit"),
        ("start,latency_p99_ms\n1781000000,5\n", {}, "summary"),
        ("start,latency_us\n1781000000,-5\n", {}, "negative"),
        ("start,latency_s\n1781000000,1781000000\n", {}, "over a year"),
        ("start,latency_us\n", {}, "no rows"),
        ("", {}, "no numbers"),
        (gzip.compress(TABLE.encode(), mtime=0)[:-12], {}, "damaged"),
        ("       0:       0:      12\n       0:       1:      11\n", {}, "-v and --smi"),
        ("".join(f"0: {n * 9}: 12 0\n" for n in range(9)), {}, "after -o"),
        ("       0:       0:    9012       0\n", {}, "--unit ns"),
    ],
)
def test_bad_input_is_named(read, text, options, message):
    with pytest.raises(SmiscopeError, match=message):
        read(text, **options)


def test_too_many_spikes_are_refused(read, monkeypatch):
    monkeypatch.setattr(slow_events, "MAX_SPIKES", 1)
    with pytest.raises(SmiscopeError, match="Raise --over"):
        read(TABLE, over=US)


@pytest.mark.parametrize(("newline", "note"), [("\n", "x" * 90), ("\r\n", f'"a\n{"x" * 90}"')])
def test_a_long_file_keeps_each_spike_with_its_time_and_line(read, newline, note):
    latencies = np.random.default_rng(0).integers(1, 1010, 22_000)
    rows = [f"{START + n},{us},{note}" for n, us in enumerate(latencies)]
    found = read(newline.join(["start,latency_us,note", *rows]))
    over = np.flatnonzero(latencies > 1000)
    assert (found.start_ns - START).tolist() == over.tolist()
    assert found.line.tolist() == (2 + over * (1 + note.count("\n"))).tolist()
    values, counts = found.latencies.counts()
    assert values @ counts == latencies.sum()


@pytest.mark.parametrize(
    ("header", "options", "intervals_us"),
    [
        ("Thread 0 Interval: 700\nThread 1 Interval: 1200\n", {}, [200, 700]),
        ("Thread 0 Interval: 200\nThread 1 Interval: 200\n", {}, [200, 200]),
        ("", {}, [1000, 1500]),
        ("", {"interval_ns": 100 * US}, [100, 600]),
    ],
)
def test_cyclictest(read, header, options, intervals_us):
    rows = [(0, 0, 9, 0), (1, 0, 8, 1), (0, 1, 1207, 1), (1, 1, 1807, 0), (0, 2, 9, 2)]
    lines = "".join("{:8}:{:8}:{:8}{:8}\n".format(*row) for row in rows)
    found = read(f"Max CPUs = 2\n{header}{lines}       0:       3:    19", **options)
    assert found.latency_ns.tolist() == [1207 * US, 1807 * US]
    assert found.counts.smis.tolist() == [1, 0]
    assert (found.counts.interval_ns // US).tolist() == intervals_us
    assert found.counts.smi_count == 3
    assert "1 line" in found.notices[0].text

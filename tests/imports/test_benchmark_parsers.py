# SPDX-License-Identifier: MIT
"""The forms of netperf, openssl, lmbench and fio output beyond their usual ones."""

import pytest

from smiscope_core.model import SmiscopeError
from smiscope_workloads.parsers import fio, lmbench, netperf, openssl
from support.logs import (
    FIO_NORMAL,
    LMBENCH_SUMMARY,
    NETPERF_STREAM,
    codes,
    fio_job,
    fio_json,
    values,
    warnings,
)

RR = "MIGRATED TCP REQUEST/RESPONSE TEST from a to b\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            RR + "bytes bytes bytes bytes secs. per sec % S % S us/Tr us/Tr\n\n"
            "16384 87380 1 1 10.00 25000.50 12.00 13.00 9.100 9.900\n16384 87380\n",
            {"transaction_rate": 25000.5, "local_cpu": 12, "remote_cpu": 13},
        ),
        (NETPERF_STREAM.replace("10^6bits/sec", "MBytes/sec"), {"throughput": 941.25 * 8 * 2**20}),
        (
            "PROTOCOL=UDP\nTHROUGHPUT=90.00\nTHROUGHPUT_UNITS=10^9bits/s\nTRANSACTION_RATE=1.000\n"
            "LOCAL_SEND_THROUGHPUT=100.00\nLOCAL_BYTES_SENT=1000\nREMOTE_BYTES_RECVD=900\n"
            "LOCAL_TRANSPORT_RETRANS=-1\nP99_LATENCY=41\n",
            {"throughput": 90e9, "send_throughput": 100e9, "loss": 10, "latency_p99": 41},
        ),
        (
            "Throughput,Throughput Units,Local Transport Retransmissions\n8.50,10^6bits/s,3\n",
            {"throughput": 8.5e6, "retransmissions": 3},
        ),
        (
            RR + "Throughput Throughput Mean\n           Units      Latency\n"
            "                      Microseconds\n700.25     Trans/s    14.50\n",
            {"transaction_rate": 700.25, "latency_mean": 14.5},
        ),
        (
            RR + "Send Recv Size Size Time 10^6bits local remote\n"
            "bytes bytes bytes bytes secs. per sec % S % S us/KB us/KB\n"
            "16384 87380 1 1 10.00 0.50 12.00 13.00 9.100 9.900\n",
            {"throughput": 0.5e6, "local_cpu": 12, "remote_cpu": 13},
        ),
        (
            RR + "Throughput Throughput\n           Units\n7.25       Trans/s\n\n"
            "Mean\nLatency\nMicroseconds\n14.50\n",
            {"transaction_rate": 7.25, "latency_mean": 14.5},
        ),
        (RR + "700.25\n", {"transaction_rate": 700.25}),
        (NETPERF_STREAM * 2, {"throughput": 941.25e6, "throughput_run2": 941.25e6}),
    ],
)
def test_netperf(text, expected):
    assert values(netperf.parse(text)) == pytest.approx(expected)


def test_netperf_without_a_unit_says_what_it_took():
    assert "default is Trans/s" in warnings(netperf.parse(RR + "THROUGHPUT=5.00\n"))
    with pytest.raises(SmiscopeError, match="THROUGHPUT_UNITS"):
        netperf.parse("THROUGHPUT=5.00\n")


MULTI = """\
Forked child 0
+DT:sha512:1:64
+DT:sha512:1:64
+R:1000:sha512:1.000000
+DT:sha512:1:256
+R:1100:sha512:1.010000
Got: +H:64:256 from 0
Got: +F:7:sha512:64000.00:90000.00 from 0
Got: +F:7:sha512:70000.00:95000.00 from 1
"""


@pytest.mark.parametrize("total", ["+F:7:sha512:134000.00:185000.00", "sha512 134.00k 185.00k"])
def test_openssl_multi_gives_the_total_and_never_one_child(total):
    found = values(openssl.parse(f"{MULTI}{total}\n"))
    assert found == {"sha512_64B": 134_000, "sha512_256B": 185_000}
    with pytest.raises(SmiscopeError, match="closing table is missing"):
        openssl.parse(MULTI)


def test_openssl_timings_pair_interleaved_lines():
    found = [(t.block_bytes, t.operations, t.seconds) for t in openssl.timings(MULTI)]
    assert found == [(64, 1000, 1), (64, 1100, 1.01)]


@pytest.mark.parametrize("cells", ["2000.000000:50000.000000", "0.000500:0.000020"])
def test_openssl_mr_has_rates_or_in_old_versions_times(cells):
    found = values(openssl.parse(f"+F2:2:2048:{cells}\n"))
    assert found == {"rsa_2048_sign": 2000, "rsa_2048_verify": 50000}


def test_lmbench_keeps_a_bare_pair_out_of_the_curve_above():
    found = values(lmbench.parse('"size=0k ovr=1.10\n2 4.40\n8.39 9000.00\n'))
    assert found == {"context_switch_0k_2p": 4.4}


def test_lmbench_summary_without_its_spacing_is_refused():
    squeezed = "".join(" ".join(line.split()) + "\n" for line in LMBENCH_SUMMARY.splitlines())
    with pytest.raises(SmiscopeError, match="out of line"):
        lmbench.parse(squeezed)


def test_fio_totals_a_group_over_its_longest_job():
    jobs = fio_job(bandwidth=100, runtime=1000), fio_job(bandwidth=300), fio_job("later", group=1)
    found = values(fio.parse("note: both iodepth >= 1 and sync\n" + fio_json(*jobs)))
    assert (found["group0_read_bandwidth"], found["disk.2_read_bandwidth"]) == (350, 300)
    assert found["later_read_bandwidth"] == 4_096_000


def test_fio_2_counts_in_kibibytes_and_microseconds():
    old = {"jobname": "a", "read": {"io_bytes": 9, "bw": 100, "clat": {"max": 70, "mean": 5.5}}}
    expected = {"read_bandwidth": 102_400, "read_latency_mean": 5.5, "read_latency_max": 70}
    assert values(fio.parse(fio_json(old))) == expected
    normal = (
        "a: (groupid=0, jobs=1): err= 5: pid=1\n"
        "  read : io=1024.0MB, bw=100KB/s, iops=25 , runt=  5314msec\n"
        "    clat (usec): min=2 , max=70 , avg= 5.50, stdev= 1.00\n"
    )
    assert values(fio.parse(normal)) == expected | {"read_iops": 25}
    assert "error 5" in warnings(fio.parse(normal))


@pytest.mark.parametrize(("head", "rest"), [("2", 9), ("3;fio-3.39", 9), ("5;fio-3.39", 15)])
def test_fio_terse(head, rest):
    def side(kib):
        percentiles = ["99.000000%=61", *["0%=0"] * 19]
        return [kib, 100, 25, 2000, 0, 0, 0.0, 0.0, 2, 70, 5.5, 1.0, *percentiles, *[0] * rest]

    line = ";".join(map(str, [head, "a", 0, 0, *side(0), *side(200), "1.0%", "vda"]))
    found = values(fio.parse(line + "\n"))
    assert (found["write_bandwidth"], found["write_latency_p99"]) == (102_400, 61)


def test_of_fios_interim_reports_the_last_counts():
    later = FIO_NORMAL.replace("12.5k", "13.0k")
    assert fio.parse(FIO_NORMAL + later) == fio.parse(later)
    assert "write_iops_run2" in values(fio.parse(FIO_NORMAL + later.replace("pid=9", "pid=10")))
    first, last = (fio_json(fio_job(bandwidth=n) | {"job_start": 5000}) for n in (100, 200))
    assert fio.parse(first + last) == fio.parse(last)


def test_fio_with_clients_gives_their_total_once():
    total = "All clients: (groupid=0, jobs=2): err= 0: pid=0\n write: IOPS=25k, BW=100Mi (105M)\n"
    found = values(fio.parse(FIO_NORMAL + total))
    assert found == {"write_bandwidth": 100 * 2**20, "write_iops": 25_000}


@pytest.mark.parametrize("lines", [slice(1, 2), slice(-2, None), slice(-1, None)])
def test_fio_in_the_parts_that_people_post(lines):
    part = "".join(FIO_NORMAL.splitlines(keepends=True)[lines])
    assert fio.SIGNATURE.search(part)
    assert values(fio.parse(part))["write_bandwidth"] == 50 * 2**20


def test_a_blank_cell_does_not_move_the_next_row_of_lmbench_up():
    found = values(lmbench.parse(LMBENCH_SUMMARY + "other     Linux 6.12.0  1400 2000\n"))
    assert found["local_communication_bandwidths_af_unix_run2"] == 2000e6


def test_a_netperf_row_without_its_line_break_loses_only_its_last_cell():
    reading = netperf.parse(RR + "Transaction Rate Tran/s,Maximum Latency Microseconds\n70.250,41")
    assert values(reading) == {"transaction_rate": 70.25}
    assert "output-cut-short" in codes(reading)


def test_lmbench_cut_between_two_lines_is_noticed():
    raw = "[lmbench3.0 results for Linux box]\n" + "Simple read: 0.2500 microseconds\n" * 6
    assert "cut off" in warnings(lmbench.parse(raw))
    assert "cut off" not in warnings(lmbench.parse(raw + "[Mon Jan  1 00:00:00 UTC 2024]\n"))

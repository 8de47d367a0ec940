# SPDX-License-Identifier: MIT
"""Small logs in the tools' formats, with made-up figures."""

import json
import textwrap

TURBOSTAT_HEADER = "Core CPU Avg_MHz Busy% Bzy_MHz TSC_MHz IRQ SMI C6% CPU%c1 CPU%c6 PkgWatt"


def turbostat_interval(smis=(0, 0), c6=80.0, watts=12.5, time=None):
    """Two threads of one core, of which the second's row stops early."""
    rows = [
        TURBOSTAT_HEADER,
        f"- - 100 5.00 2000 2400 30 {sum(smis)} 90.00 {95 - c6:.2f} {c6:.2f} {watts:.2f}",
        f"0 0 120 6.00 2000 2400 20 {smis[0]} 89.00 {94 - c6:.2f} {c6:.2f} {watts:.2f}",
        f"0 1 80 4.00 2000 2400 10 {smis[1]} 91.00 {96 - c6:.2f}",
    ]
    if time is not None:
        rows = [f"Time_Of_Day_Seconds {rows[0]}", *(f"{time:.6f} {row}" for row in rows[1:])]
    return "".join(row.replace(" ", "\t") + "\n" for row in rows)


def cyclictest_summary(thread=0, tid=700, cycles=1000, most=40, smis=None, pad=5):
    line = f"T:{thread:2d} ({tid:5d}) P:90 I:1000 C:{cycles:7d} Min:{3000 if pad == 8 else 3:7d}"
    line += f" Act:{4:{pad}d} Avg:{5:{pad}d} Max:{most:8d}"
    return line + ("" if smis is None else f" SMI:{smis:8d}") + "\n"


def cyclictest_histogram(counts, overflows=(), spikes=True):
    """One thread: counts by latency, and the latencies past the histogram."""
    lines = [f"T: 0 Spike:{us:8d}: TS: {n:12d}" for n, us in enumerate(overflows) if spikes]
    lines += ["# Histogram", *(f"{us:06d} {count:06d}" for us, count in sorted(counts.items()))]
    return "\n".join(
        [
            *lines,
            f"# Min Latencies: {min(counts):05d}",
            "# Avg Latencies: 00007",
            f"# Max Latencies: {max([*counts, *overflows]):05d}",
            f"# Histogram Overflows: {len(overflows):05d}",
            "# Histogram Overflow at cycle number:",
            "# Thread 0:\n",
        ]
    )


def cyclictest_json(nanoseconds=0):
    thread = {"histogram": {"3": 90, "5": 8}, "cycles": 100, "min": 3, "max": 9000, "avg": 4.5}
    document = {"num_threads": 1, "resolution_in_ns": nanoseconds, "thread": {"0": thread}}
    return json.dumps(document, indent=2) + "\n"


def fio_json(*jobs):
    return json.dumps({"fio version": "fio-3.39", "jobs": jobs}, indent=2) + "\n"


def fio_job(name="disk", group=0, bandwidth=4_096_000, runtime=2000):
    times = {"max": 90_000, "mean": 20_500.0, "percentile": {"99.000000": 61_000}}
    read = {"io_bytes": 1, "bw_bytes": bandwidth, "iops": 1000.5, "runtime": runtime}
    return {"jobname": name, "groupid": group, "error": 0, "read": read | {"clat_ns": times}}


HWLATDETECT = """\
hwlatdetect:  test duration 30 seconds
        Latency threshold: 10us
Max Latency: 131us
Samples recorded: 2
Samples exceeding threshold: 2
3 SMIs occured on cpu 0
4 SMIs occured on cpu 1
SMIs during run: 7
ts: 1700000001.000000100, inner:131, outer:2, cpu:0
ts: 1700000009.000000200, inner:0, outer:118, cpu:1
"""

HWLAT_TRACE = """\
# tracer: hwlat
# entries-in-buffer/entries-written: 2/2   #P:2
  <...>-90  [000] d....  50.100000: #1   inner/outer(us):   14/210   ts:1700000001.000000100 count:3
  <...>-90  [001] d....  51.100000: #2   inner/outer(us):  305/0     ts:1700000002.000000100 count:1
"""

TIMERLAT_HIST = """\
# RTLA timerlat histogram
# Time unit is microseconds (us)
# Duration:   0 00:01:05
Index   IRQ-002   Thr-002
0           100        60
10            0        30
20            0         9
over:         0         1
count:      100       100
min:          1         4
avg:          2        14
max:          7       480
ALL:        IRQ       Thr
count:      100       100
max:          7       480
"""


def timerlat_top(seconds=9, most=31, unit="us"):
    return f"""\
  0 00:00:{seconds:02d}   |      IRQ Timer Latency ({unit})    |    Thread Timer Latency ({unit})
CPU COUNT      |      cur       min       avg       max |      cur       min       avg       max
  0 #{seconds * 1000:<9d} |        1         0         1        12 |        5         2         6 {most:9d}
  1 #0         |        -         -         -         - |        4         3         6        20
"""  # noqa: E501


OSNOISE_TOP = """\
duration:   0 00:02:00 | time is in us
CPU Period    Runtime   Noise  % CPU Aval  Max Noise  Max Single    HW   NMI   IRQ  Softirq  Thread
  2 #119    119000000    5000    99.99579        140          61     7     0   900       12       3
  3 #119    119000000    4000    99.99663        150          55     5     0   800       10       1
"""

NETPERF_STREAM = """\
MIGRATED TCP STREAM TEST from 0.0.0.0 () port 0 AF_INET to peer () port 0 AF_INET
Recv   Send    Send
Socket Socket  Message  Elapsed
Size   Size    Size     Time     Throughput
bytes  bytes   bytes    secs.    10^6bits/sec

131072  16384  16384    10.00     941.25
"""

NETPERF_UDP = """\
MIGRATED UDP STREAM TEST from 0.0.0.0 () port 0 AF_INET to peer () port 0 AF_INET
Socket  Message  Elapsed      Messages
Size    Size     Time         Okay Errors   Throughput
bytes   bytes    secs            #      #   10^6bits/sec

212992    1000   10.00     1000000      0     800.00
212992           10.00      750000            600.00
"""

OPENSSL = """\
The 'numbers' are in 1000s of bytes per second processed.
type             16 bytes   1024 bytes
md2                  0.00         0.00
aes-128 cbc      50000.25k   700000.50k
                  sign    verify    sign/s verify/s
rsa 2048 bits 0.000500s 0.000020s   2000.0  50000.5
"""

NBENCH = """\
TEST                : Iterations/sec.  : Old Index   : New Index
NUMERIC SORT        :          1500.5  :      38.48  :      12.64
BITFIELD            :
** WARNING: The current test result is NOT 95 % statistically certain.
                    :      5.1234e+08  :      87.88  :      18.36
==========================ORIGINAL BYTEMARK RESULTS==========================
INTEGER INDEX       : 120.500
==============================LINUX DATA BELOW===============================
INTEGER INDEX       : 30.250
FLOATING-POINT INDEX: 41.125
"""

LMBENCH = """\
Process fork+exit: 210.5000 microseconds
TCP latency using 10.0.0.1: 31.2500 microseconds
Pipe bandwidth: 1900.50 MB/sec
"size=16k ovr=1.20
2 4.40
"stride=128
0.00049 1.256
"Mmap read bandwidth
1.05 9000.25
"""

LMBENCH_SUMMARY = """\
*Local* Communication bandwidths in MB/s - bigger is better
-----------------------------------------------------------
Host                OS  Pipe AF    TCP  File   Mmap
                             UNIX      reread reread
--------- ------------- ---- ---- ---- ------ ------
box       Linux 6.12.0  1500      91.          12.5K
"""

FIO_NORMAL = """\
disk: (groupid=0, jobs=1): err= 0: pid=9: Mon Jan  1 00:00:00 2024
  write: IOPS=12.5k, BW=50.0MiB/s (52.4MB/s)(100MiB/2000msec); 0 zone resets
    slat (usec): min=1, max=9, avg= 2.00, stdev= 1.00
    clat (nsec): min=900, max=1500k, avg=70500.00, stdev=20.00
    clat percentiles (usec):
     | 50.00th=[   60], 99.00th=[  210], 99.90th=[ 1400]
  cpu          : usr=1.00%, sys=2.00%, ctx=5, majf=0, minf=1

Run status group 0 (all jobs):
  WRITE: bw=50.0MiB/s (52.4MB/s), io=100MiB (105MB), run=2000-2000msec
"""

XENOMAI = """\
== Sampling period: 100 us
RTT|  00:00:01  (periodic user-mode task, 100 us period, priority 99)
RTH|----lat min|----lat avg|----lat max|-overrun|---msw|---lat best|--lat worst
RTD|      1.250|      2.000|     11.500|       0|     0|      1.250|     11.500
RTD|      1.500|      3.000|    140.250|       1|     0|      1.250|    140.250
---|--param|----range-|--samples
HSD|    avg|   1 -  2 |    15000
HSD|    avg|   4 -  5 |     4900
HSD|    avg|  11 - 12 |       99
HSD|    avg| 140 -141 |        1
HSH|--param|--samples-|--average--|---stddev--
HSS|    avg|     20000|      1.792|      1.750
---|-----------|-----------|-----------|--------|------|-------------------------
RTS|      1.250|      2.500|    140.250|       1|     0|    00:01:02/00:01:02
"""

OSLAT = """\
        Core:\t 2 5
Counter Freq:\t 2400 2400 (MHz)
    001 (us):\t 9000 9900
    002 (us):\t 900 90
    003 (us):\t 0 0
    004 (us):\t 97 10
    005 (us):\t 3 0 (including overflows)
     Minimum:\t 1 1 (us)
     Average:\t 1.150 1.012 (us)
     Maximum:\t 73 4 (us)
     Max-Min:\t 72 3 (us)
    Duration:\t 9.998 9.998 (sec)
"""


def rteval_statistics(heading, samples=1000, median="6", most=90):
    figures = {"Mean": 7.5, "Median": median, "Min": 2, "Max": most, "Mean Absolute Dev": 1.5}
    rows = [f"  {name + ':':19}{us}us" for name, us in figures.items() if samples]
    return "\n".join([heading, "Statistics:", f"  Samples:           {samples}", *rows, "\n"])


RTEVAL = (
    "rteval (v3.7) report\nLatency test\nStarted: 2024-01-01 10:00:00.5\n"
    "Command: cyclictest -i100 -qmu -h 3500 -p95 -t -a\n"
    + rteval_statistics("System:", 2000)
    + rteval_statistics("CPU core 0       Priority: 95", most=41)
    + rteval_statistics("CPU core 1       Priority: 95")
    + "=" * 40
    + "\n"
)

BITS = """\
==== SMI latency test ====
Starting test. Wait here, I will be back in 15 seconds.
[assert] SMI latency < 150us to minimize risk of OS timeouts FAIL
  0     < t <=   1us; average = 40ns; count = 9950
   Times between first few observations:   41ns   40ns   39ns
  1ms   < t <=  10ms; average = 2000us; count = 50
   Times between first few observations:  300ms  300ms  300ms
  50 SMI detected using MSR_SMI_COUNT (MSR 0x34)
  Summary of impact: observed maximum latency = 2400us
Summary: 0 passed, 1 failed
"""

PERF = """\
 Performance counter stats for 'system wide':

CPU0                    1,204      msr/smi/
CPU1                    1,205      msr/smi/

      60.001250000 seconds time elapsed
"""

DMESG = """\
[   20.000000] usb 1-1: new device
[   20.002000] dell_smm_hwmon: smm(0x10a3 0x0000) = 0x0031  (took    2000 usecs)
[   21.300000] dell_smm_hwmon: smm(0x02a3 0x0001) = 0x0a28 carry: 0 (took  300000 usecs)
[   21.300010] dell_smm_hwmon: SMM call took 300000 usecs!
[   22.000400] dell_smm_hwmon: SMM(0x10a3 0x0001) = 0xffff status: -22 (took     400 usecs)
[   30.000000] INFO: NMI handler (perf_event_nmi_handler) took too long to run: 1.250 msecs
"""

RDMSR = """\
root@rack:~# rdmsr 0x34
1f9
root@rack:~# sleep 60
root@rack:~# rdmsr 0x34
203
"""


def rtai_row(*cells):
    return "RTD" + "".join(f"|{cell:11}" for cell in cells) + "\n"


RTAI = (
    "RTAI Testsuite - KERNEL latency (all data in nanoseconds)\n"
    "RTH|    lat min|    ovl min|    lat avg|    lat max|    ovl max|   overruns\n"
    + rtai_row(1200, 1200, 3000, 8000, 8000, 0)
    + rtai_row(1100, 1100, 4000, 240500, 240500, 2)
    + rtai_row(1300, 1100, 2000, 9000, 240500, 2)
)

SYSJITTER = """\
core_i: 2 3
threshold(ns): 500 500
cpu_mhz: 2000 2000
runtime(ns): 5000000000 5000000100
runtime(s): 5.000 5.000
int_n: 100 300
int_n_per_sec: 20.000 60.000
int_min(ns): 900 800
int_median(ns): 1000 1500
int_mean(ns): 2000 4000
int_99(ns): 7000 6000
int_max(ns): 90000 12000
int_total(ns): 200000 1200000
int_total(%): 0.004 0.024
"""

SYSJITTER_RAW = """\
# cpu_mhz: 2000
# threshold: 500ns
# n_interruptions: 2
# total_runtime: 4000000000 cycles
# total_runtime: 2.000000000 seconds
#
#      Timestamp      delta   <== interruption =>
#         (nsec)     (usec)   (cycles)     (nsec)
         1003000          0       6000       3000
       500150000     499147     300000     150000
"""

NETGAUGE = """\
# Selfish Benchmark
# Minimal cycle length [ns]: 9.000000
# Time [ns]\tselfish duration [ns]
0.00\t3000.00
4000000.00\t150000.00
# CPU overhead due to noise: 3.69%
# Measurement period: 0.00 s
"""

EXAMPLES = {
    "dmesg": (
        DMESG,
        {"gap_max": 300_000, "gap_samples": 3, "smm_10a3_gap_max": 2000, "nmi_max": 1250},
    ),
    "rdmsr": (RDMSR, {"smis": 10, "smis_since_reset": 515}),
    "rtai": (RTAI, {"latency_max": 240.5, "latency_min": 1.1, "latency_mean": 3, "overruns": 2}),
    "sysjitter": (
        SYSJITTER,
        {"noise_max": 90, "noise_mean": 3.5, "noise_p99": 7, "cpu_available_min": 99.976},
    ),
    "sysjitter raw": (SYSJITTER_RAW, {"noise_max": 150, "noise_samples": 2, "duration": 2}),
    "netgauge": (NETGAUGE, {"noise_max": 150, "noise_min": 3}),
    "perf": (PERF, {"smis": 1205, "cpu0_smis": 1204, "duration": 60.00125}),
    "xenomai": (
        XENOMAI,
        {"latency_max": 140.25, "latency_p99": 5, "overruns": 1, "duration": 62},
    ),
    "oslat": (
        OSLAT,
        {"latency_max": 73, "latency_p99": 2, "latency_samples": 20000, "cpu5_latency_max": 4},
    ),
    "rteval": (RTEVAL, {"latency_max": 90, "latency_p50": 6, "cpu0_latency_max": 41}),
    "bits": (BITS, {"latency_max": 2400, "latency_p99": 1, "latency_mean": 10.0398}),
    "turbostat": (
        turbostat_interval((3, 3), 70, 14) + turbostat_interval((1, 1), 80, 12),
        {"cpu_c6": 75, "pkg_power": 13, "idle_c6": 90, "bzy_mhz": 2000, "irq": 60, "smis": 4},
    ),
    "cyclictest summary": (
        cyclictest_summary(smis=2) + cyclictest_summary(1, 701, most=12345, smis=2),
        {"latency_max": 12345, "latency_min": 3, "latency_samples": 2000},
    ),
    "cyclictest histogram": (
        cyclictest_histogram({3: 900, 9: 100}),
        {"latency_p50": 3, "latency_p99": 9, "latency_max": 9},
    ),
    "cyclictest json": (cyclictest_json(), {"latency_p99": 9000, "latency_overflows": 2}),
    "hwlat detect": (HWLATDETECT, {"gap_max": 131, "gap_min": 118, "duration": 30}),
    "hwlat trace": (HWLAT_TRACE, {"gap_max": 305, "gap_min": 210, "gap_samples": 2}),
    "rtla hist": (
        TIMERLAT_HIST,
        {"thread_latency_p50": 9, "thread_latency_p999": 480, "irq_latency_p99": 7, "duration": 65},
    ),
    "rtla top": (timerlat_top(), {"thread_latency_max": 31, "irq_latency_max": 12}),
    "rtla noise": (OSNOISE_TOP, {"noise_max": 61, "noise_period_max": 150, "hw_events": 12}),
    "netperf stream": (NETPERF_STREAM, {"throughput": 941.25e6}),
    "netperf udp": (NETPERF_UDP, {"throughput": 600e6, "send_throughput": 800e6, "loss": 25}),
    "openssl": (OPENSSL, {"aes_128_cbc_1024B": 700_000_500, "rsa_2048_bits_verify": 50000.5}),
    "nbench": (
        NBENCH,
        {"bitfield": 5.1234e8, "integer_index": 30.25, "original_integer_index": 120.5},
    ),
    "lmbench raw": (
        LMBENCH,
        {
            "tcp_latency": 31.25,
            "pipe_bandwidth": 1900.5e6,
            "context_switch_16k_2p": 4.4,
            "memory_load_stride128_0.00049MB": 0.001256,
            "mmap_read_bandwidth_1.05MB": 9000.25e6,
        },
    ),
    "lmbench summary": (
        LMBENCH_SUMMARY,
        {
            "local_communication_bandwidths_tcp": 91e6,
            "local_communication_bandwidths_mmap_reread": 12.5e9,
        },
    ),
    "fio json": (fio_json(fio_job()), {"read_bandwidth": 4_096_000, "read_latency_p99": 61}),
    "fio normal": (
        FIO_NORMAL,
        {
            "write_bandwidth": 50 * 2**20,
            "write_iops": 12_500,
            "write_latency_max": 1500,
            "write_latency_p999": 1400,
        },
    ),
}
"""By tool and format: a log, and some of its metrics."""


def values(reading):
    return {metric.name: metric.value for metric in reading.metrics}


def bounds(reading):
    return {metric.name: metric.bound for metric in reading.metrics if metric.bound}


def mailed(text, width=60):
    """With its long lines wrapped."""
    return "".join(textwrap.fill(line, width) + "\n" for line in text.splitlines())


def codes(reading):
    return {notice.code for notice in reading.notices}


def warnings(reading):
    return " ".join(f"{notice.text} {notice.remedy}" for notice in reading.notices)

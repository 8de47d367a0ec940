# SPDX-License-Identifier: MIT
"""The agent on its own, with plain files in place of the msr devices."""

import errno
import hashlib
import os
import shutil
import subprocess
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smiscope import agent
from smiscope.agent.counter import CounterReading, explain_no_count
from smiscope.detect.counting import Totals
from smiscope.monitor.watcher import Account
from smiscope_analysis.readers.detect.gap_log import read_gaps
from smiscope_core.model import SECOND, Facts

INTEL, AMD = Facts(cpu_vendor="GenuineIntel"), Facts(cpu_vendor="AuthenticAMD")
# Linux keeps the CPU's number in the low bits of what RDTSCP gives beside the TSC.
SKEWED_TSC = """static inline unsigned long long skewed_tsc(void)
{
    unsigned int cpu;
    unsigned long long tsc = __builtin_ia32_rdtscp(&cpu);

    return tsc + (cpu & 0xfff) * 5000000000ULL;
}
#define __builtin_ia32_rdtsc skewed_tsc
"""


@pytest.fixture
def kept(tmp_path):
    shutil.copyfile(agent.FOLDER / "agent.bin", tmp_path / "agent")
    (tmp_path / "agent").chmod(0o755)
    return tmp_path / "agent"


def build(path, *options):
    subprocess.run(["sh", agent.FOLDER / "build.sh", path, *options], check=True)
    return path


def set_counter(folder, cpu, value):
    (folder / str(cpu)).mkdir(exist_ok=True)
    device = os.open(folder / f"{cpu}/msr", os.O_WRONLY | os.O_CREAT)
    os.pwrite(device, value.to_bytes(8, "little"), 0x34)
    os.close(device)


def test_the_agent_that_is_kept_is_built_from_its_sources(tmp_path, kept):
    files = [*sorted(agent.FOLDER.glob("*.[ch]")), agent.FOLDER / "build.sh"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    fresh = build(tmp_path / "fresh")
    versions = [subprocess.check_output([one, "--version"], text=True) for one in (fresh, kept)]
    assert all(version.startswith(f"smiscope agent {digest},") for version in versions)
    # The version names the tools too, and only the same tools give the same bytes.
    assert (fresh.read_bytes() == kept.read_bytes()) == (versions[0] == versions[1])


def test_it_spins_alone_from_a_plain_shell(tmp_path, kept):
    script = "./agent spin --duration 1s --msr-folder . </dev/null >gaps.txt; echo survived $?"
    assert subprocess.check_output(["sh", "-c", script], cwd=tmp_path) == b"survived 0\n"
    _, totals = read_gaps(tmp_path / "gaps.txt")
    assert int(totals["elapsed_ns"]) >= SECOND
    assert (totals["state"], totals["smi_count"]) == ("stopped", "unknown")


@pytest.mark.parametrize(
    "words",
    ["", "sing", "spin now", "spin --cpus 3-1", "spin --cpus 1,", "count --duration 5", "spin -x"],
)
def test_wrong_usage_is_refused(kept, words):
    done = subprocess.run([kept, *words.split()], capture_output=True, check=False, timeout=20)
    assert (done.returncode, done.stdout, bool(done.stderr)) == (2, b"", True)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_times_are_right_where_the_cpus_tscs_differ(tmp_path, order):
    (tmp_path / "skew.h").write_text(SKEWED_TSC)
    skewed = build(tmp_path / "skewed", "-include", tmp_path / "skew.h")
    first, second = sorted(os.sched_getaffinity(0))[:2][::order]
    set_counter(tmp_path, first, 7)
    words = f"spin --cpus {first} --duration 1s --interval 100ms --msr-folder {tmp_path}".split()
    with (tmp_path / "gaps.txt").open("w") as output:
        began_ns = time.monotonic_ns()
        process = subprocess.Popen(["taskset", "-c", str(first), skewed, *words], stdout=output)
        while "#" not in (tmp_path / "gaps.txt").read_text():
            time.sleep(0.01)
        os.sched_setaffinity(process.pid, {second})
        raised_ns = time.monotonic_ns()
        set_counter(tmp_path, first, 8)
        after_ns = time.monotonic_ns()
        assert process.wait() == 0
        ended_ns = time.monotonic_ns()
    gaps, totals = read_gaps(tmp_path / "gaps.txt")
    assert SECOND <= int(totals["elapsed_ns"]) <= ended_ns - began_ns
    ((start_ns, length_ns),) = gaps[gaps["smis"] > 0][["start_ns", "length_ns"]].to_numpy()
    assert raised_ns - 100_000 <= start_ns + length_ns
    assert start_ns <= after_ns + 100_000


def test_counting_prints_each_cpu_and_ends_with_its_input(tmp_path, kept):
    for cpu in (0, 5):
        set_counter(tmp_path, cpu, 40 + cpu)
    words = f"count --cpus 0,5 --duration 1h --interval 1h --until-eof --msr-folder {tmp_path}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([kept, *words.split()], **pipes) as process:
        watchdog = threading.Timer(20, process.kill)
        watchdog.start()
        lines = [process.stdout.readline() for _ in range(2)]
        set_counter(tmp_path, 0, 43)
        set_counter(tmp_path, 5, 49)
        process.stdin.close()
        lines += process.stdout.readlines()
        watchdog.cancel()
    totals = Totals()
    for line in lines:
        totals.add(CounterReading.parse(line))
    assert (process.returncode, totals.progress().smi_count, totals.has_hole) == (0, 4, False)


def both_counts(values):
    totals, account = Totals(), Account()
    for second, value in enumerate(values):
        reading = CounterReading.parse(f"0 msr 1 {value} {second * SECOND} 0")
        totals.add(reading)
        account = account.with_reading(reading)
    return totals.progress().smi_count, account.smis, totals.has_hole


@pytest.mark.parametrize(
    ("values", "smis", "has_hole"),
    [([5000, 5002, 3], 2, True), ([4321, 4321, 37], 0, True), ([2**32 - 5, 7, 9], 14, False)],
)
def test_a_reset_is_no_wrap_in_detect_or_monitor(values, smis, has_hole):
    assert both_counts(values) == (smis, smis, has_hole)


@given(st.integers(0, 2**32 - 1), st.lists(st.integers(0, 10**6), min_size=1, max_size=20))
def test_any_real_rise_is_counted_across_a_wrap(first, rises):
    values = [(first + sum(rises[:n])) % 2**32 for n in range(len(rises) + 1)]
    assert both_counts(values) == (sum(rises), sum(rises), False)


@pytest.mark.parametrize(
    ("perf_errno", "facts", "as_root", "said", "not_said"),
    [
        (errno.ENODEV, INTEL, True, "Linux 7.1", "paranoid"),
        (errno.ENODEV, INTEL, False, "root with `modprobe msr`", "paranoid"),
        (errno.EACCES, INTEL, False, "paranoid", "7.1"),
        (errno.EOPNOTSUPP, AMD, True, "mediated PMU", "msr"),
        (errno.ENODEV, AMD, True, "Zen 2", "modprobe"),
        (0, AMD, True, "went offline", "Zen"),
    ],
)
def test_the_advice_fits_the_reason_for_having_no_counter(
    perf_errno, facts, as_root, said, not_said
):
    text = explain_no_count("none", perf_errno, facts, as_root=as_root)
    assert (said in text, not_said in text) == (True, False)

# SPDX-License-Identifier: MIT
"""Makes up the sampler's output, and writes journals from it."""

from smiscope.monitor.journal import Journal, JournalWriter
from smiscope.monitor.samples import batches
from smiscope_core.model import MS, SECOND, US
from smiscope_core.model.sampling import SMIS_HEADER

OFFSET_NS = 1_700_000_000 * SECOND
STARTED_NS = 100 * SECOND


def totals(second, **changes):
    """Returns the totals after so many seconds of four SMIs a second, of 200 us each."""
    words = {
        "state": "running",
        "cpus": 0,
        "counter": "msr",
        "perf_errno": 0,
        "smi_count": 4 * second,
        "timer": "perf",
        "period_ns": 10 * MS,
        "started_ns": STARTED_NS,
        "elapsed_ns": second * SECOND,
        "watched_ns": second * SECOND,
        "samples": 100 * second,
        "noise_ns": 5 * US,
        "smm_ns": 800 * US * second,
        "chance_ns": 0,
        "hidden_ns": 20 * US * second,
        "smi_max_ns": 150 * US,
        "other_max_ns": 0,
        "unix_offset_ns": OFFSET_NS,
    } | changes
    return "# " + " ".join(f"{key}={value}" for key, value in words.items())


def windows(second):
    """Returns the four windows of the second that ends then."""
    starts_ns = (STARTED_NS + (second - 1) * SECOND + n * 250 * MS for n in range(4))
    return [(ns, ns + 10 * MS, 1, 160 * US, 150 * US) for ns in starts_ns]


def output(seconds, changes=lambda second: {}):
    lines = [SMIS_HEADER, totals(0, **changes(0))]
    for second in range(1, seconds + 1):
        lines += [" ".join(map(str, window)) for window in windows(second)]
        lines.append(totals(second, **changes(second)))
    return lines


def write_journal(folder, lines, target="local", platform="hardware", max_bytes=10**9):
    journal = Journal(folder, max_bytes)
    writer = JournalWriter(journal, target, print)
    for batch in batches(lines):
        assert writer.record(batch, platform, "boot")
    journal.close()

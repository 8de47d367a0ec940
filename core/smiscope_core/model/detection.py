# SPDX-License-Identifier: MIT
"""The raw files of a `detect` trial, which docs/detect.md describes."""

GAPS = "gaps.txt"
"""What /proc/smidriver/gaps gave: a header, a line per gap, and `#` lines of totals."""
COUNTS = "counts.txt"
"""Where only counting was done: a header, then seconds since the start and SMIs so far."""
COUNTS_HEADER = "elapsed_s smi_count"
METHOD = "method.txt"
"""`key: value` lines: `counter`, `no_lengths` and `no_count` (reasons), `modules`."""
INJECTION = "injection.txt"
"""The driver's status at the end, where a trace was replayed. events.txt then has its pauses."""
UNKNOWN = "unknown"


def parse_totals(line: str) -> dict[str, str]:
    """The `key=value` words of a line of totals."""
    pairs = (word.partition("=") for word in line.split())
    return {key: value for key, equals, value in pairs if equals}

# SPDX-License-Identifier: MIT
"""Parses NBench, the Linux port of BYTEmark."""

import re

from smiscope_core.model import Metric, Notice, Reading, Unit
from smiscope_workloads.parsers.metrics import build_reading, slug
from smiscope_workloads.parsers.truncation import complete_lines, cut_short

_TESTS = (
    "NUMERIC SORT|STRING SORT|BITFIELD|FP EMULATION|FOURIER|ASSIGNMENT|IDEA|HUFFMAN|NEURAL NET"
    "|LU DECOMPOSITION"
)
UNITS: dict[str, Unit] = {
    **{slug(test): "op/s" for test in _TESTS.split("|")},
    **{f"{kind}_index": "index" for kind in ("memory", "integer", "floating_point")},
    **{f"original_{kind}_index": "index" for kind in ("integer", "floating_point")},
}
SIGNATURE = re.compile(rf"BYTEmark\* Native|Iterations/sec\.\s+: Old|^ *(?:{_TESTS})\s+:", re.M)
_ROW = re.compile(rf"\s*({_TESTS})?\s*:\s*(?:(\d+(?:\.\d+)?(?:e[+-]\d+)?)\s*:)?", re.I)
_INDEX = re.compile(r"\s*((?:MEMORY|INTEGER|FLOATING-POINT) INDEX)\s*:\s*(\d+\.\d{3})", re.I)
_COMPLETE_LINE = re.compile(
    r"holder\.|INDEX\s*:\s*\d+\.\d{3}|\d\s*:\s*[\d.]+\s*:\s*\d+\.\d\d", re.I
)


def parse(text: str) -> Reading:
    """Returns each test's iterations a second, then the indexes.

    Indexes are against an AMD K6/233, and those named `original_...` against a Pentium 90.
    """
    lines, notices = complete_lines(text, _COMPLETE_LINE, closes=True)
    metrics = []
    test, baseline, ended = "", "", True
    for line in lines:
        if row := _ROW.match(" ".join(line.split())):
            # A warning comes between a test's name and its result.
            test = row[1] or test
            if row[2] and test:
                metrics.append(Metric(slug(test), float(row[2]), "op/s", "higher"))
                test, ended = "", False
        elif "statistically certain" in line:
            notices.append(
                Notice(
                    "noisy-result", f"NBench found its {test} result too variable to be certain."
                )
            )
        elif line.lstrip().startswith("====="):
            baseline = "original_" if "ORIGINAL" in line.upper() else ""
        elif index := _INDEX.match(line):
            metrics.append(Metric(baseline + slug(index[1]), float(index[2]), "index", "higher"))
            ended = not baseline and "FLOATING" in index[1].upper()
    if not ended:
        notices.append(cut_short("NBench's closing indexes are missing"))
    return build_reading("NBench", metrics, notices)

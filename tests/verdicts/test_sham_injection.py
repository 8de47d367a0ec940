# SPDX-License-Identifier: MIT
"""A sham under `detect --inject` must have fired, and otherwise leaves the verdict alone."""

import pytest

from smiscope_core.model.detection import GAPS, METHOD
from support.detections import detect_on, gap, stream
from support.truths import injection

SHAM = "generator=sham period=10ms duration=1ms"


@pytest.mark.parametrize(
    ("sham_fired", "missed", "smis", "status"),
    [(1000, 0, [], 0), (1000, 0, [gap(5000, 900)], 3), (0, 0, [], 4), (500, 500, [], 4)],
    ids=["quiet", "a long SMI of the machine's own", "never fired", "half missed"],
)
def test_the_verdict_under_a_sham(smiscope, sham_fired, missed, smis, status):
    files = injection(0, missed, generator="sham")
    files["injection.txt"] += f"sham_fired: {sham_fired}\n"
    files |= {GAPS: stream(smis, 10), METHOD: "counter: msr\n"}
    assert smiscope.detect(files, "--inject", SHAM, "--limit", "150us").status == status


@pytest.mark.vm
@pytest.mark.parametrize("inject", [SHAM, "generator=sham imitates=stall trace={}"])
def test_the_detector_sees_no_pause_under_a_sham(vm, tmp_path, inject):
    (tmp_path / "trace.csv").write_text("start_us,length_us\n0,900\n5000,2000\n20000,900\n")
    found, gaps = detect_on(vm(), tmp_path, "300ms", inject.format(tmp_path / "trace.csv"))
    assert (found["smi_count"], found["verdict"], len(gaps)) == (0, "pass", 0)

# SPDX-License-Identifier: MIT
"""What a trial's result says of the kernel's warnings."""

import pytest

from smiscope.run.outcome import trial_result
from smiscope_core.raw_files import RawFiles
from smiscope_workloads import WORKLOADS


def warnings(folder, log):
    (folder / "kernel-log.txt").write_text(log)
    idle = WORKLOADS["idle"].model_validate({"name": "idle"})
    return [notice.text for notice in trial_result(idle, {"pc": RawFiles(folder)}, 1, []).notices]


@pytest.mark.parametrize(
    ("ns", "took", "put_off"),
    [(43_000, "0.043", "0.043"), (30_500_000, "30.500", "30.500"), (10**9, "1,000.000", "100.000")],
)
def test_a_timer_hang_is_explained(tmp_path, ns, took, put_off):
    [text] = warnings(tmp_path, f"[   9.000001] hrtimer: interrupt took {ns} ns\n")
    assert f"took {took} ms" in text
    assert f"another {put_off} ms" in text


def test_a_timer_hang_hides_no_other_warning(tmp_path):
    log = "[ 1.5] hrtimer: interrupt took 7000 ns\n[ 2.5] usb 1-1: timeout\n[ 3.5] more\n"
    other, hang = warnings(tmp_path, log)
    assert other == 'The kernel of pc warned: "usb 1-1: timeout".'
    assert "timers off" in hang


def test_a_quiet_kernel_gives_no_warning(tmp_path):
    assert warnings(tmp_path, "") == []

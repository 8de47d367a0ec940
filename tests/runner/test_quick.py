# SPDX-License-Identifier: MIT
"""The plans `quick` and `tour`, end to end, from a wheel and outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from support.cli import finish, start


def test_the_wheel_holds_the_assets_and_no_strays(wheel):
    packed = zipfile.ZipFile(wheel).namelist()
    built = r"\.(o|ko|cmd|mod|mod\.c|order|symvers|ffs|fd|efi|pyc)$"
    unpacked = r"/_assets/results/.*/(trials|report)/"
    assert [name for name in packed if re.search(f"{built}|{unpacked}", name)] == []
    # Code grows by the file; anything else that strayed in would add hundreds that are not code.
    assert len([name for name in packed if not name.endswith(".py")]) < 260
    assert {"agent.bin", "alerts.yml"} <= {Path(name).name for name in packed}


@pytest.mark.full
@pytest.mark.vm("own")
def test_quick_from_a_wheel(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    (tmp_path / "else where").mkdir()
    outside = {
        "cwd": tmp_path / "else where",
        "env": os.environ | {"PYTHONPATH": str(tmp_path / "installed")},
    }
    where = "from smiscope_core.assets import asset; print(asset('firmware'))"
    assert b"/installed/" in subprocess.check_output([sys.executable, "-c", where], **outside)

    status, printed = finish(start("run", "quick", **outside))
    (page,) = outside["cwd"].glob("results/quick-*/report/index.html")
    assert status == 0
    assert str(page.relative_to(outside["cwd"])) in printed
    assert str(tmp_path) not in (page.parents[1] / "manifest.json").read_text()

    effects = pd.read_csv(page.with_name("effects.csv")).set_index(["metric", "condition"])
    for condition in ("short", "burst", "long"):
        effect = effects.loc["throughput", condition]
        assert effect.ratio == pytest.approx(1 - effect.smm_fraction, abs=0.01)
        assert effect.ci_high < 1 - effect.smm_fraction / 2
        assert effect.ci_low > 1 - effect.smm_fraction * 2
    assert effects.ratio["throughput", "long"] == pytest.approx(0.9, abs=0.01)
    assert 100_000 <= effects.value["tick_gap_max", "long"] <= 106_000
    assert effects.baseline["tick_gap_max", "long"] < 4_500


@pytest.mark.vm("own")
def test_the_tour_shows_three_effects_and_no_warning(tmp_path):
    status, printed = finish(start("run", "tour", "--out", tmp_path / "run"))
    assert status == 0
    assert "warning" not in printed.lower()
    assert len(printed[printed.index("Done  ") :].splitlines()) <= 24
    effects = pd.read_csv(tmp_path / "run/report/effects.csv")
    effects = effects.set_index(["metric", "condition"])
    assert effects.ratio["frame_rate", "short"] == pytest.approx(0.94, abs=0.01)
    assert 4_060 < effects.value["tick_gap_max", "short"] < 4_150
    frame_us = 1e6 / effects.value["frame_rate", "baseline"]
    assert -100 < effects.value["frame_time_max", "long"] - 100_000 - frame_us < 1_000
    assert re.findall(r"\((held|missed)\)", printed) == ["held", "held", "missed"]

# SPDX-License-Identifier: MIT
"""Runs that earlier releases stored, in tests/formats/FORMAT/. They are never made again.

Beside each is a CSV of the figures that it must give. New metrics may join them.
"""

import shutil
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest

from smiscope_analysis import load, trials, write_report
from smiscope_core.model.records import RunKind
from smiscope_core.store import FORMAT, Store

FORMATS = Path(__file__).parents[1] / "formats"
SAVED = sorted(path.parent for path in FORMATS.glob("*/*/manifest.json"))
each_saved = pytest.mark.parametrize("folder", SAVED, ids=lambda f: f"{f.parent.name}-{f.name}")


def test_every_format_has_a_run_of_every_kind():
    found = {(load(folder).manifest.format, load(folder).manifest.kind) for folder in SAVED}
    since = dict.fromkeys(("plan", "detect", "scan", "import"), 1) | {"rimm": 2, "explain": 2}
    assert set(since) == set(get_args(RunKind))
    assert found == {(n, kind) for kind, first in since.items() for n in range(first, FORMAT + 1)}


@each_saved
def test_a_saved_run_gives_its_figures(folder):
    expected = pd.read_csv(folder.with_suffix(".csv")).set_index(["trial", "metric"])
    assert not any(stored.damage() for stored in Store.open(folder).trials())
    read = trials(load(folder)).set_index(["trial", "metric"])
    pd.testing.assert_frame_equal(
        read.loc[expected.index, expected.columns], expected, check_dtype=False
    )


@pytest.mark.slow
@each_saved
def test_a_saved_run_gives_a_report(folder, tmp_path):
    page = write_report(load(shutil.copytree(folder, tmp_path / "run")))
    assert any(page.parent.glob("figures/*.png"))

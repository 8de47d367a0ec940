# SPDX-License-Identifier: MIT
"""The values that options take, as users write them."""

import json

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope_core.model.detection import GAPS
from support.commands import Commands
from support.detections import stream

RATES = {
    "10": 10,
    "10/s": 10,
    "2.5 / S": 2.5,
    ".5": 0.5,
    "1/3600": 1 / 3600,
    "3/60s": 0.05,
    # A report's "To repeat it" writes a stored rate in these forms.
    str(1 / 3600): 1 / 3600,
    str(1 / 86_400): 1 / 86_400,
}


@pytest.mark.parametrize(("text", "per_s"), RATES.items())
def test_every_rate_option_takes_the_same_spellings(tmp_path, monkeypatch, text, per_s):
    smiscope = Commands(tmp_path, monkeypatch)
    detected = smiscope.detect({GAPS: stream([])}, "--max-rate", text).json
    rates = ["--bins-per-second", text, "--checks-per-second", text]
    size = ["--duration", f"{5 / per_s:.1f}s", "--seeds", "1"]
    simulated = json.loads(
        CliRunner().invoke(main, ["rimm", "simulate", "--json", *size, *rates]).stdout
    )
    found = detected["max_rate_per_s"], simulated["bins_per_second"], simulated["checks_per_second"]
    assert found == pytest.approx((per_s,) * 3)


@pytest.mark.parametrize("text", ["", "-1", "1/0", "nan", "10/min", "1/", "1e9", "1/2/3"])
@pytest.mark.parametrize(
    "args", ["detect --target vm --max-rate", "rimm simulate --bins-per-second"]
)
def test_what_is_no_rate_is_refused_with_examples(args, text):
    result = CliRunner().invoke(main, [*args.split(), text])
    assert result.exit_code == 2
    assert "is not a rate; write one like 12, 0.5/s or 1/3600" in result.output


def test_the_help_does_not_say_that_rimm_only_simulates():
    assert "Run or simulate EPA-RIMM" in CliRunner().invoke(main, ["--help"]).stdout

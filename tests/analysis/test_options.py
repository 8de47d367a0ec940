# SPDX-License-Identifier: MIT
"""The typed options of a run give back the JSON that every release has stored."""

import json
from pathlib import Path

import pytest

from smiscope.cli.injection import parse_settings
from smiscope.detect import Request
from smiscope_core.model import Manifest, SmiscopeError
from smiscope_core.model.load import Mix
from smiscope_core.model.options import DetectOptions, ImportOptions, RimmOptions, ScanOptions

ROOT = Path(__file__).parents[2]
KINDS = {model.kind: model for model in (DetectOptions, ImportOptions, RimmOptions, ScanOptions)}
MANIFESTS = {
    str(path.parent.relative_to(ROOT)): Manifest.model_validate_json(path.read_bytes())
    for pattern in ("tests/formats/*/*", "results/reference/*")
    for path in sorted(ROOT.glob(f"{pattern}/manifest.json"))
}


@pytest.mark.parametrize("run", [run for run, m in MANIFESTS.items() if m.kind in KINDS and m.plan])
def test_stored_options_come_back_as_they_were(run):
    manifest = MANIFESTS[run]
    assert json.dumps(KINDS[manifest.kind].of(manifest).stored()) == json.dumps(manifest.plan)


def test_a_mix_keeps_its_sources_and_a_rate_of_zero_is_kept():
    periods = ("10ms", "1s")
    mix = Mix.of([parse_settings(f"generator=stall duration=1ms period={p}") for p in periods])
    stored = Request(inject=mix, max_rate=0.0).options().stored()
    assert list(stored)[-3:] == ["inject", "max_rate", "replay"]
    assert stored["replay"] == mix.model_dump(mode="json", exclude={"imitates"})
    options = DetectOptions.model_validate(stored)
    assert (options.injects_stalls, options.replay.sources) == (True, mix.sources)


def test_a_detection_that_has_lost_its_limit_is_refused():
    manifest = MANIFESTS["tests/formats/2/detect"].model_copy(update={"plan": {"duration": "1s"}})
    with pytest.raises(SmiscopeError, match=r"damaged manifest\.json"):
        DetectOptions.of(manifest)

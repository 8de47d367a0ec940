# SPDX-License-Identifier: MIT
"""`predict` on one `detect` run of a whole fleet."""

import json

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope_core.model import Result, Trial
from smiscope_core.model.detection import GAPS, METHOD
from smiscope_core.store import Store
from support.detections import HARDWARE, stream, train
from support.runs import write_trial

PAUSED, QUIET = stream(train(100, 100_000, 10_000)), stream([])
UNCOUNTED = stream([], smi_count="unknown", counter="none")


def fleet_run(folder, streams):
    """A stream of None is a node that failed."""
    names = [f"slurm://n{number}" for number, _ in enumerate(streams, 1)]
    trials = [Trial(index=n, target=name, workload="detect") for n, name in enumerate(names, 1)]
    store = Store.create(folder, "detect", "detect", {"limit": "150us"}, trials)
    for stored, gaps in zip(store.trials(), streams, strict=True):
        if gaps is None:
            stored.start()
            stored.finish(Result(status="failed", error="It is down."))
        else:
            store.record_facts(stored.trial.target, HARDWARE)
            write_trial(stored, {GAPS: gaps, METHOD: "counter: msr\n"})
    return folder


@pytest.mark.parametrize("model", ["closed-form", pytest.param("simgrid", marks=pytest.mark.full)])
def test_quiet_nodes_stay_quiet_and_unknown_ones_are_named(tmp_path, model):
    run = fleet_run(tmp_path / "run", [QUIET, None, QUIET, PAUSED, UNCOUNTED, QUIET])
    options = ["--nodes", "2,4,8", "--step", "100us", "--model", model, "--json"]
    done = CliRunner().invoke(main, ["predict", str(run), *options], catch_exceptions=False)
    found = json.loads(done.stdout)
    # One node in four loses a tenth of its time.
    speeds = [row["speed"] for row in found["predictions"]]
    assert speeds == pytest.approx([1, 0.9, 0.81], abs=0.015)
    assert [trace["pauses"] for trace in found["traces"]] == [0, 0, 100, 0]
    assert any("slurm://n2 and slurm://n5" in warning for warning in found["warnings"])

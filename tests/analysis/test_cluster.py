# SPDX-License-Identifier: MIT
import numpy as np
import pytest
from matplotlib.figure import Figure

import smiscope_analysis as sa
from smiscope_analysis.models import cluster
from smiscope_analysis.readers.tables import published_names
from smiscope_analysis.report.sections import cluster as section
from smiscope_core.model import SmiscopeError
from support.runs import LONG, plan_run


def stepped_through(phases, pause, step, periods=30):
    """The same job, advanced by one node and one pause at a time."""

    def finish(phase, now):
        left = step
        while True:
            into = (now - phase) % 1
            now += max(pause - into, 0)
            room = 1 - max(into, pause)
            if left <= room:
                return now + left
            now, left = now + room + 1e-12, left - room

    now, steps = 0.0, 0
    while now < periods:
        now, steps = max(finish(phase, now) for phase in phases), steps + 1
    return steps * step / now


@pytest.mark.parametrize("step", [0.013, 0.17, 2.3])
def test_the_model_agrees_with_a_plain_simulation(step):
    phases = np.sort(np.random.default_rng(5).random((1, 6)))
    expected = stepped_through(phases[0], 0.1, step)
    assert cluster._speeds(phases, 0.1, step)[0] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("nodes", [1, 2, 4, 8])
def test_short_steps_lose_each_nodes_share(nodes):
    assert sa.cluster_speed(nodes, 0.1, 1, 1e-5) == pytest.approx(0.9**nodes, abs=0.015)


def test_on_very_many_nodes_every_step_waits_out_a_pause():
    assert sa.cluster_speed(100_000, 0.005, 1, 0.01) == pytest.approx(0.01 / 0.015, abs=1e-3)


def test_impossible_loads_are_refused():
    with pytest.raises(SmiscopeError, match="shorter than its period"):
        sa.cluster_speed(2, 1, 1, 0.01)


def test_an_mpi_run_is_drawn_with_the_model_and_the_published_figures(tmp_path, monkeypatch):
    def files(trial):
        operations = 1000 if trial.condition == "baseline" else 810
        return {"stdout.txt": f"operations: {operations}\nelapsed_ns: 1000\nlongest_ns: 9\n"}

    monkeypatch.setattr(section, "_NODES", (2, 8, 100_000))
    monkeypatch.setattr(section, "_STEPS_S", (0.01,))
    everywhere = LONG | {"on": "all", "phases": "independent"}
    plan_run(tmp_path, files, workloads=[{"name": "mpi"}], conditions=[everywhere], peers=["b"])
    run = sa.load(tmp_path)
    ax = sa.draw(run, "cluster", Figure().add_subplot())
    lines = {line.get_label(): line.get_xydata().round(3).tolist() for line in ax.lines}
    assert lines["published"] == [[2, 90], [4, 61], [8, 47]]
    assert lines["measured at independent phases"] == [[2, 81]]
    assert lines["model: step of 10 ms"][-1] == pytest.approx([100_000, 100 / 11], abs=0.1)
    assert sa.findings(run, "cluster")[0].startswith("Model, not measured")
    beside = sa.tables(run)["published"]
    assert beside[["ours", "published"]].round(3).to_numpy().tolist() == [[81, 90]]


def test_every_published_row_names_its_source():
    assert "network" in published_names()
    for name in published_names():
        assert sa.published(name)["source"].str.contains("table|section").all()

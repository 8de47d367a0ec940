# SPDX-License-Identifier: MIT
"""Debian's Slurm on this machine, with only the methods that need no root."""

import json
import subprocess
import sys

import pytest

import smiscope_analysis as sa
from smiscope.targets import parse_targets
from smiscope_core.model import SmiscopeError
from support.cli import finish, wait_for
from support.slurm import cluster

SMISCOPE = (sys.executable, "-m", "smiscope")
DETECT = (*SMISCOPE, "detect", "--without-module", "--no-causes")
ON_N1 = """import sys
from smiscope.targets import connect, parse_targets
with connect(*parse_targets(["slurm://n1"]), print, as_root=False) as node:
    done = node.shell.run(sys.argv[1], check=False)
    print(done.status, done.text, done.stderr)
"""


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("slurm")) as running:
        yield running


@pytest.fixture
def job(slurm):
    yield (number := slurm.allocate("n[1-3]"))
    slurm.run("scancel", number)


def errors_of(folder):
    return {stored.trial.target: result.error for stored, result in sa.load(folder).outcomes}


@pytest.mark.parametrize(
    ("text", "which"), [("slurm:", "--nodes=4"), ("slurm://n[1-3],n7", r"--nodelist='n\[1-3,7\]'")]
)
def test_outside_an_allocation_the_error_has_the_salloc(monkeypatch, text, which):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with pytest.raises(SmiscopeError, match=f"`salloc --exclusive --no-kill --time=30 {which}`"):
        parse_targets([text])


@pytest.mark.slow
def test_every_node_is_measured_at_once_and_one_outside_costs_only_itself(slurm, job, tmp_path):
    targets = ("--target", "slurm:", "--target", "slurm://n4")
    done = slurm.run(*DETECT, *targets, "--duration", "1s", "--out", tmp_path / "run", job=job)
    assert done.returncode == 1, done.stderr
    errors = errors_of(tmp_path / "run")
    assert "not in this allocation, which has n[1-3]" in errors.pop("slurm://n4")
    assert errors == {f"slurm://n{number}": None for number in (1, 2, 3)}
    times = [stored.times for stored, _ in sa.load(tmp_path / "run").outcomes[:3]]
    assert max(began for began, _ in times) < min(ended for _, ended in times)
    assert slurm.run("squeue", "--steps", "--noheader").stdout == ""


@pytest.mark.slow
def test_neither_the_users_variables_nor_sruns_messages_get_through(slurm, job):
    variables = ("API_KEY=hunter22", "SLURM_JWT=hunter22", "SLURM_LABELIO=1", "SLURM_NTASKS=3")
    script = "env; echo mine >&2; exit 3"
    printed = slurm.run("env", *variables, sys.executable, "-c", ON_N1, script, job=job).stdout
    assert printed.startswith("3 ")
    assert printed.split()[-1] == "mine"
    assert "HOME=/" in printed
    assert not any(word in printed for word in ("hunter22", "SLURM", "srun"))


@pytest.mark.full
def test_doctor_and_a_job_that_has_ended(slurm, job):
    done = slurm.run(*SMISCOPE, "doctor", "--target", "slurm://n[1-2]", "--json", job=job)
    found = [(one["target"], one["error"]) for one in json.loads(done.stdout)]
    assert found == [("slurm://n1", None), ("slurm://n2", None)]
    slurm.run("scancel", job)
    done = slurm.run(*SMISCOPE, "doctor", "--target", "slurm:", job=job)
    assert f"job {job} is not running" in done.stderr
    assert "salloc" in done.stderr


@pytest.mark.full
def test_nodes_that_are_dead_or_fail_midway_cost_only_their_own_results(slurm, job, tmp_path):
    """It leaves n2 and n3 down, so it comes last."""
    slurm.run("sh", "-c", "kill -KILL $(cat n3.pid)")
    asked = ("--target", "slurm:", "--duration", "6s", "--out", tmp_path / "run")
    command = slurm.command(*DETECT, *asked, job=job)
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    wait_for(lambda: len(list(tmp_path.glob("run/trials/*/raw/gaps.txt"))) == 2, process, 60)
    slurm.run("scontrol", "update", "nodename=n2", "state=down", "reason=test")
    assert finish(process)[0] == 1
    errors = errors_of(tmp_path / "run")
    assert errors["slurm://n1"] is None
    assert "connection to slurm://n2 was lost" in errors["slurm://n2"]
    assert "Cannot reach slurm://n3" in errors["slurm://n3"]

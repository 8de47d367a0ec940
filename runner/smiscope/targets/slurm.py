# SPDX-License-Identifier: MIT
"""Reaches the nodes of the current Slurm allocation, with a job step for each script."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from threading import Lock

from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

from smiscope.targets.command import Transport
from smiscope_core.model import SmiscopeError, last_lines

_ANSWER_WITHIN_S = 60
_STEP_OPTIONS = (
    *("--nodes=1", "--ntasks=1", "--job-name=smiscope", "--quiet", "--chdir=/", "--mpi=none"),
    "--overlap",  # The lock's step lasts as long as all of the others.
    "--whole",
    "--cpu-bind=none",
    "--propagate=NONE",  # The login node's limits are not the node's.
    f"--immediate={_ANSWER_WITHIN_S}",
)
_PATH = "PATH=/usr/local/bin:/usr/bin:/bin"
_HOME = 'export HOME="$(getent passwd "$(id -u)" | cut -d : -f 6)"\n'
_FINDS_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_WORKING_CLUSTER")
"""srun takes Slurm's other variables as options, or sends them to the node."""
_RUNNING = ("RUNNING", "CONFIGURING", "RESIZING", "SIGNALING")
"""A running job passes through the last two when it loses a node or a step is killed."""
_ADVICE = "See `sinfo -R` for the node's state, and `squeue --me` for the allocation's."
_USUAL_CAUSES = "Slurm ends a step if its job is cancelled or out of time, or if its node fails."

_asking = Lock()


def _salloc(nodes: Sequence[str] = ()) -> str:
    folded = NodeSet.fromlist(nodes, resolver=RESOLVER_NOGROUP)
    which = f"--nodelist='{folded}'" if nodes else "--nodes=4"
    return f"`salloc --exclusive --no-kill --time=30 {which}`"


def require_job(nodes: Sequence[str] = ()) -> str:
    """Returns the current job's number. The error says how to allocate `nodes`."""
    job = os.environ.get("SLURM_JOB_ID", "")
    if not job.isdecimal():
        raise SmiscopeError(
            f"Slurm's nodes are reached within an allocation, and this is none. Type "
            f"{_salloc(nodes)}, with the minutes that you need, and run smiscope in the shell "
            "that it opens."
        )
    return job


def allocated_nodes() -> str:
    """Returns the current job's nodes, such as `node[01-64]`."""
    with _asking:
        return _nodes_of(require_job())


@cache
def _nodes_of(job: str) -> str:
    if not (shutil.which("squeue") and shutil.which("srun")):
        raise SmiscopeError("Slurm's squeue and srun are not on the PATH. Use a login node.")
    argv = ["squeue", "--noheader", f"--jobs={job}", "--states=all", "--format=%T %N"]
    try:
        done = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=_environment(),
            timeout=_ANSWER_WITHIN_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SmiscopeError("Slurm's controller does not answer. See `scontrol ping`.") from None
    listed = (line.partition(" ") for line in done.stdout.splitlines())
    if not (nodes := ",".join(names.strip() for state, _, names in listed if state in _RUNNING)):
        said = f" ({last_lines(done.stderr, 1)})" if done.stderr.strip() else ""
        raise SmiscopeError(
            f"Slurm's job {job} is not running{said}. Leave its shell, and type {_salloc()}."
        )
    return nodes


def _environment() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if name in _FINDS_THE_CLUSTER or not name.startswith(("SLURM_", "SRUN_", "SQUEUE_"))
    }


def slurm_transport(node: str) -> Transport:
    job, nodes = require_job([node]), allocated_nodes()
    if node not in NodeSet(nodes, resolver=RESOLVER_NOGROUP):
        raise SmiscopeError(
            f"{node} is not in this allocation, which has {nodes}. Leave it out, or allocate it "
            f"with {_salloc([node])}."
        )
    step = ["srun", f"--jobid={job}", f"--nodelist={node}", *_STEP_OPTIONS, f"--export={_PATH}"]
    # Slurm's own variables would confine a workload's mpirun to this one step.
    return Transport(
        [*step, "/usr/bin/env", "-i", _PATH],
        _ADVICE,
        _environment(),
        _HOME,
        joins_arguments=False,
        kills_daemons=True,
        usual_causes=_USUAL_CAUSES,
    )

# SPDX-License-Identifier: MIT
"""Recognises a run of `smiscope qualify`, which is stored as the run of any other plan is."""

from smiscope_analysis.readers.run import Run
from smiscope_analysis.readers.workload import workload_of
from smiscope_core.model import US, SmiscopeError
from smiscope_core.model.records import QUALIFY
from smiscope_core.model.sampling import SMIS_PROBE
from smiscope_workloads.cyclictest import Cyclictest


def qualifying_test(run: Run) -> Cyclictest | None:
    """Returns the run's one workload, or None if the run is no qualification."""
    return run.cached(QUALIFY, lambda: _recognise(run))


def _recognise(run: Run) -> Cyclictest | None:
    shape = run.kind, run.manifest.name, run.probes, run.workloads, len(run.manifest.schedule)
    if shape != ("plan", QUALIFY, [SMIS_PROBE], ["cyclictest"], len(run.targets)):
        return None
    try:
        test = workload_of(run, "cyclictest")
    except SmiscopeError:  # Its trials say why they cannot be read.
        return None
    if not (isinstance(test, Cyclictest) and test.deadline and test.seconds):
        return None
    if [limit.metric for limit in run.limits] != ["latency_max"]:
        return None
    return test if run.limits[0].figures("us") == {"max": test.deadline / US} else None

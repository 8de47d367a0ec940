# SPDX-License-Identifier: MIT
"""What the manual has told users to import, and the lists that a new module must join."""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import smiscope_analysis as sa
from smiscope.probes import PROBES
from smiscope_analysis.report import sections
from smiscope_analysis.stats import measures
from support.runs import twin
from support.ticking import TICK, simulate, systemtap_blocks

FIRST_RELEASE = {
    *("load", "Run", "reference", "trials", "effects", "compare", "Comparison", "findings"),
    *("notices", "tables", "charts", "draw", "show", "write_report", "published", "cluster_speed"),
}
MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()


def modules(package):
    return {found.name for found in pkgutil.iter_modules(package.__path__)}


def test_every_section_is_a_topic_that_the_manual_names():
    listed = [topic.section.__module__.rpartition(".")[2] for topic in sections.TOPICS]
    assert sorted(listed) == sorted(modules(sections))
    for topic in sections.TOPICS:
        assert f"`{topic.name}`" in MANUAL


def test_every_measure_is_listed_and_every_probe_has_one():
    listed = [one.measure.__module__.rpartition(".")[2] for one in measures.MEASURES]
    assert sorted(listed) == sorted(modules(measures))
    assert sorted(p for measure in measures.MEASURES for p in measure.probes) == sorted(PROBES)


def test_the_public_names_are_those_of_the_manual_and_none_has_gone():
    named = set(re.findall(r"`(\w+)\(", MANUAL)) - {"facts", "source"}
    assert FIRST_RELEASE <= named | {"Run", "Comparison", "Explanation"} == set(sa.__all__)
    assert all(callable(getattr(sa, name)) for name in sa.__all__)


def test_runs_and_comparisons_keep_their_attributes(tmp_path):
    from smiscope.model import SmiscopeError

    run = sa.load(sa.reference("quick"))
    assert (run.targets, run.workloads, run.conditions[0]) == (["vm"], ["openssl"], "baseline")
    assert (run.facts("vm").hz, run.source()) == (250, "emulated, exact clock")
    comparison = sa.compare(
        run, twin(sa.reference("quick"), tmp_path / "b"), limit=0.1, metrics=("throughput",)
    )
    assert (len(comparison.table), len(comparison.facts), comparison.verdict) == (4, 0, "pass")
    with pytest.raises(SmiscopeError):
        sa.load("nowhere")


def test_the_names_for_writing_a_workload_are_kept():
    kept = {
        "smiscope.model": ("SmiscopeError",),
        "smiscope_core.model": ("Metric", "Need", "Reading"),
        "smiscope_workloads.base": ("Job", "Output", "Site"),
        "smiscope_workloads.programs": ("build_from",),
        "smiscope_workloads.servers": ("with_server",),
        "smiscope_workloads.shell": ("between_lines",),
        "smiscope_workloads.sizes": ("Sized", "Timed"),
    }
    for module, names in kept.items():
        assert all(callable(pkgutil.resolve_name(f"{module}:{name}")) for name in names)


def test_ticks_are_read_from_a_file(tmp_path):
    from smiscope.model import SmiscopeError

    path, events = tmp_path / "ticks.bin", simulate(keeps_time=False)
    path.write_bytes(b"".join(systemtap_blocks(0, events)))
    cpu = sa.read_ticks(path).cpus[0]
    assert cpu.tsc[cpu.kind == TICK].tolist() == [tsc for tsc, _, _ in events]
    assert cpu.value[1] == 1000
    for bad, words in ((tmp_path / "absent", "No such file"), (__file__, "no tick records")):
        with pytest.raises(SmiscopeError, match=words):
            sa.read_ticks(bad)


def test_opening_a_run_or_a_log_loads_neither_pandas_nor_matplotlib():
    code = "import sys, smiscope_analysis, smiscope.cli.import_logs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "smiscope_analysis.readers.run" in loaded
    assert not {"pandas", "matplotlib"} & set(loaded)

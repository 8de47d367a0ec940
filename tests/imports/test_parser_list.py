# SPDX-License-Identifier: MIT
"""The list of parsers, and what their metrics say of themselves."""

import importlib
import pkgutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope_analysis.readers.imports import files
from smiscope_core.model import Quantile, SmiscopeError
from smiscope_workloads import parsers
from support.logs import EXAMPLES


def test_every_parser_is_listed():
    names = (module.name for module in pkgutil.iter_modules(parsers.__path__))
    modules = {name: importlib.import_module(f"{parsers.__name__}.{name}") for name in names}
    assert {(p.tool, p.signature, p.read_latencies or p.parse) for p in parsers.PARSERS} == {
        (name, module.SIGNATURE, getattr(module, "parse", None) or module.read)
        for name, module in modules.items()
        if hasattr(module, "SIGNATURE")
    }
    replayable = {parser.tool for parser in parsers.PARSERS if parser.read_traces}
    assert replayable == {"dmesg", "hwlat", "netgauge", "pauses", "sysjitter"}


def test_the_help_names_every_parser():
    printed = CliRunner().invoke(main, ["import", "--help"]).stdout
    assert all(parser.tool in printed for parser in parsers.PARSERS)


def test_the_refusal_names_every_parser():
    with pytest.raises(SmiscopeError) as refusal:
        files.read_text("Dear diary\n")
    assert all(parser.tool in str(refusal.value) for parser in parsers.PARSERS)


def test_the_list_loads_without_numpy():
    code = "import sys, smiscope_workloads.parsers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("example", "name", "statistic", "latency"),
    [
        ("cyclictest histogram", "latency_p999", Quantile("latency", 0.999), True),
        ("cyclictest histogram", "latency_p50_run2", Quantile("latency_run2", 0.5), True),
        ("cyclictest histogram", "latency_max_run2", "max", True),
        ("cyclictest histogram", "latency_min", "min", True),
        ("cyclictest histogram", "latency_mean", "mean", True),
        ("cyclictest summary", "thread1_latency_max", "max", True),
        ("rtla noise", "cpu_available_min", "min", False),
        ("fio normal", "write_latency_p999", Quantile("write_latency", 0.999), True),
        ("fio normal", "write_latency_max", "max", True),
        ("lmbench raw", "tcp_latency", "mean", True),
    ],
)
def test_a_metric_says_how_it_is_summed_up(example, name, statistic, latency):
    text = EXAMPLES[example][0] * (2 if "run2" in name else 1)
    (reading,) = files.read_text(text).values()
    metric = next(metric for metric in reading.metrics if metric.name == name)
    assert (metric.statistic, metric.latency) == (statistic, latency)

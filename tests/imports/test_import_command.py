# SPDX-License-Identifier: MIT
"""`smiscope import`, and the run that it makes."""

import json
import subprocess
import sys

import pandas as pd
from click.testing import CliRunner

from smiscope.cli import main
from support.logs import NETPERF_STREAM, turbostat_interval


def smiscope(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def test_json_has_an_object_for_each_file(tmp_path):
    (tmp_path / "idle.txt").write_text(turbostat_interval((3, 3)))
    done = smiscope("import", tmp_path / "idle.txt", "-", "--json", stdin=NETPERF_STREAM)
    first, second = json.loads(done.stdout)
    assert (first["tool"], first["smi_count"], first["warnings"]) == ("turbostat", 3, [])
    assert second["smi_count"] is None
    assert second["metrics"] == [{"name": "throughput", "value": 941.25e6, "unit": "bit/s"}]


def test_prints_names_as_text(tmp_path):
    (tmp_path / "[red]a").write_text(NETPERF_STREAM)
    printed = smiscope("import", tmp_path / "[red]a").stdout
    assert "[red]a: netperf, SMIs: unknown" in printed
    assert "941,250,000" in printed


def test_names_every_bad_file_and_makes_no_run(tmp_path):
    (tmp_path / "good").write_text(NETPERF_STREAM)
    (tmp_path / "empty").touch()
    paths = [tmp_path / name for name in ("good", "empty", "absent", ".")]
    done = smiscope("import", *paths, "--json", "--out", tmp_path / "run")
    assert (done.exit_code, done.stdout) == (1, "")
    assert all(cause in done.stderr for cause in ("It is empty", "No such file", "Is a directory"))
    assert not (tmp_path / "run").exists()


def test_runs_hold_no_paths_and_can_be_compared(tmp_path):
    for run, rates in (("a", ("941.25", "942.25")), ("b", ("500.25", "501.25"))):
        paths = [tmp_path / f"<b>{rate}" for rate in rates]
        for path, rate in zip(paths, rates, strict=True):
            path.write_text(NETPERF_STREAM.replace("941.25", rate))
        done = smiscope("import", *paths, "--json", "--out", tmp_path / run)
        assert len(json.loads(done.stdout)) == 2
    stored = [path for path in (tmp_path / "a").rglob("*") if path.is_file()]
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in stored)
    assert "&lt;b&gt;941.25" in (tmp_path / "a/report/index.html").read_text()
    assert list(pd.read_csv(tmp_path / "a/report/trials.csv")["value"]) == [941.25e6, 942.25e6]
    compared = smiscope("compare", tmp_path / "a", tmp_path / "b", "--fail-above", "10%", "--json")
    assert compared.exit_code == 3


def test_reading_a_file_loads_neither_pandas_nor_matplotlib():
    script = (
        "import sys, smiscope.cli.import_logs; print({'pandas', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

# SPDX-License-Identifier: MIT
"""`smiscope import`, and the run that it makes."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope_analysis import compare
from smiscope_analysis.readers.imports.files import imported_file
from smiscope_analysis.readers.imports.runs import save_run
from support.logs import HWLAT_TRACE, HWLATDETECT, NETPERF_STREAM, TIMERLAT_HIST, turbostat_interval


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


def test_a_bound_is_marked_in_the_terminal_in_json_and_on_the_page(tmp_path):
    assert "at most 9" in smiscope("import", "-", stdin=TIMERLAT_HIST).stdout
    done = smiscope("import", "-", "--json", "--out", tmp_path / "run", stdin=TIMERLAT_HIST)
    median = {"name": "thread_latency_p50", "value": 9, "unit": "us", "bound": "upper"}
    assert median in json.loads(done.stdout)[0]["metrics"]
    page = (tmp_path / "run/report/index.html").read_text()
    assert "at most 9 us" in page
    assert "Only upper bounds" in page


def test_the_report_names_a_period(tmp_path):
    log = "".join(f"ts: {1700000000 + 32 * n}.250000000, inner:90, outer:0\n" for n in range(8))
    smiscope("import", "-", "--out", tmp_path / "run", stdin=log)
    assert "the gaps have a period of 32 s" in (tmp_path / "run/report/index.html").read_text()


@pytest.mark.parametrize(
    ("gaps", "clean"),
    [
        (HWLAT_TRACE, "# tracer: hwlat\n# entries-in-buffer/entries-written: 0/0   #P:2\n"),
        (HWLATDETECT, "Max Latency: Below threshold\nSamples recorded: 0\n"),
    ],
    ids=["tracer", "hwlatdetect"],
)
def test_a_clean_hwlat_run_is_judged(tmp_path, gaps, clean):
    cut = "# tracer: hwlat\n# entries-in-buffer/entries-written: 2/2   #P:2\n"
    for name, log in {"gaps": gaps, "clean": clean, "again": clean, "cut": cut}.items():
        save_run([imported_file(log, name, None)], tmp_path / name)
    pairs = [("gaps", "clean"), ("clean", "gaps"), ("clean", "again"), ("gaps", "cut")]
    done = [compare(tmp_path / a, tmp_path / b, 0.1) for a, b in pairs]
    assert [one.verdict for one in done] == ["pass", "fail", "pass", "incomplete"]
    assert not any((one.table["unit"] == "us").any() for one in done)


@pytest.mark.parametrize("text", [NETPERF_STREAM, "Dear diary\n"], ids=["read", "refused"])
@pytest.mark.parametrize("options", [[], ["--limit", "1ms"], ["--as", "latency"]])
def test_a_files_name_cannot_drive_the_terminal(tmp_path, text, options):
    (path := tmp_path / "b\x1b[2J.txt").write_text(text)
    done = CliRunner().invoke(main, ["import", str(path), *options], color=True)
    assert "[2J.txt" in done.output
    assert "\x1b[2J" not in done.output


def test_the_report_says_which_interval_had_the_smis(tmp_path):
    log = turbostat_interval() + turbostat_interval((5, 5)) + turbostat_interval()
    smiscope("import", "-", "--out", tmp_path / "run", stdin=log)
    assert "all in 1 of them (number 2)" in (tmp_path / "run/report/index.html").read_text()

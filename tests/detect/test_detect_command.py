# SPDX-License-Identifier: MIT
"""`smiscope detect` as it is typed. Always with a vm target: the default would load a module."""

import json
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from smiscope.cli.detect import command
from support.cli import finish, start, wait_for

INJECT = "generator=delay period=50ms duration=1ms"


@pytest.mark.parametrize(
    ("option", "value", "fix"),
    [
        ("--duration", "60", "unit"),
        ("--window", "1s", "from 100us to 100ms"),
        ("--cpus", "3-1", "like 3, 2,4-7 or all"),
        ("--inject", "generator=delay period=1ms", "duration"),
    ],
)
def test_bad_options_are_refused_before_anything_boots(tmp_path, option, value, fix):
    arguments = ["--target", "vm", "--out", str(tmp_path / "run"), option, value]
    result = CliRunner().invoke(command, arguments)
    assert result.exit_code == 2
    assert fix in result.output
    assert not (tmp_path / "run").exists()


@pytest.mark.vm("own")
@pytest.mark.full
def test_json_ranks_hosts_and_one_that_fails_costs_no_other(tmp_path):
    targets = ["--target", "vm:firmware=nosmm", "--target", "vm"]
    options = ["--duration", "1s", "--inject", INJECT, "--json", "--out", tmp_path / "run"]
    argv = [sys.executable, "-m", "smiscope", "detect", *targets, *options]
    done = subprocess.run(argv, stdout=subprocess.PIPE, timeout=1500, check=False)
    measured, refused = json.loads(done.stdout)
    assert (done.returncode, measured["verdict"], measured["smi_gaps"]) == (3, "fail", 20)
    assert (refused["smi_count"], refused["verdict"]) == (None, None)
    assert "no SMM" in refused["error"]


@pytest.mark.vm("own")
def test_ctrl_c_keeps_what_was_measured(tmp_path):
    run = tmp_path / "run"
    options = ["--duration", "36000s", "--limit", "2ms", "--inject", INJECT, "--out", run]
    process = start("detect", "--target", "vm", *options)
    wait_for(lambda: any("# " in gaps.read_text() for gaps in run.rglob("gaps.txt")), process)
    process.send_signal(signal.SIGINT)
    status, printed = finish(process)
    assert status == 4
    assert [word in printed for word in ("NONE", "one every 50 ms", "Interrupted")] == [True] * 3
    assert finish(start("report", run))[0] == 0
    assert (run / "report/figures/detect-1-timeline.png").exists()

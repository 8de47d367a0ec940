# SPDX-License-Identifier: MIT
"""Clients that are not Debian: few open files, no bubblewrap, or no user namespaces."""

import json
import os
import resource

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope.targets import fan_out, parse_targets
from smiscope.targets.vm.tree import tree
from smiscope_core.model import SmiscopeError
from support.cli import finish, start


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Leaves an empty cache, and only the given scripts on PATH."""

    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    return install


def test_refused_user_namespaces_are_found_before_the_download(programs, tmp_path):
    refuse = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"
    programs(bwrap=refuse, ssh="", newuidmap="", mmdebstrap="", tar="", setpriv=f">{tmp_path}/ran")
    with pytest.raises(SmiscopeError, match=r"(?s)uid map: Permission.*bwrap-userns-restrict"):
        tree(print)
    assert not (tmp_path / "ran").exists()


def test_predict_answers_without_simgrid_unless_that_was_asked_for(programs, tmp_path):
    programs()
    rows = "".join(f"{n * 1_000_000},100000\n" for n in range(20))
    (tmp_path / "trace.csv").write_text(f"start_us,length_us\n{rows}")
    words = ["predict", str(tmp_path / "trace.csv"), "--nodes", "2", "--step", "100us", "--json"]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)
    (row,) = found["predictions"]
    assert (row["speed"], row["model"]) == (pytest.approx(0.9**2, abs=0.01), "closed-form")
    assert "no network" in found["warnings"][0]
    assert "bubblewrap" in result.stderr

    result = CliRunner().invoke(main, [*words, "--model", "simgrid"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--model closed-form" in result.stderr


@pytest.mark.parametrize("hard", [128, 4096])
def test_many_hosts_are_reached_with_few_open_files(tmp_path, hard):
    (tmp_path / "ssh").write_text(
        """#!/bin/sh
        case "$*" in
        *'-O exit'*) ;;
        *-G*) echo hostname there ;;
        *"id -u'") echo 0 ;;
        *) sleep 0.5; echo reached >&2; exit 1 ;;
        esac"""
    )
    (tmp_path / "ssh").chmod(0o755)
    process = start(
        *("doctor", "--target", "ssh://node[01-32]", "--json"),
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard)),
    )
    assert ["reached" in host["error"] for host in json.loads(finish(process)[1])] == [True] * 32


def test_an_error_of_the_system_costs_only_one_host():
    def work(target):
        if target.host == "b":
            raise OSError(24, "Too many open files")
        return target.host

    a, b, c = (result for _, result in fan_out(parse_targets(["ssh://a,b,c"]), work))
    assert (a, c, type(b)) == ("a", "c", SmiscopeError)
    assert "Too many open files" in str(b)


def test_monitor_starts_where_the_limit_on_open_files_cannot_be_raised(tmp_path, monkeypatch):
    def refuse(*_):
        raise ValueError("current limit exceeds maximum limit")

    monkeypatch.setattr(resource, "getrlimit", lambda _: (32, resource.RLIM_INFINITY))
    monkeypatch.setattr(resource, "setrlimit", refuse)
    monkeypatch.setattr("smiscope.monitor.watcher.Monitor.run", lambda *_: None)
    CliRunner().invoke(main, ["monitor", "--textfile", str(tmp_path / "smi.prom")])
    assert "smiscope_target_up" in (tmp_path / "smi.prom").read_text()

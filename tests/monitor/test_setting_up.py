# SPDX-License-Identifier: MIT
"""What Prometheus, node_exporter and systemd expect of the monitor."""

import os
import stat

import pytest
from click.testing import CliRunner

from smiscope.cli import main


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    """Runs the command in an empty folder, without reaching any machine."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("smiscope.monitor.watcher.Monitor.run", lambda *_: None)
    return lambda *words: CliRunner().invoke(main, ["monitor", *words])


def test_node_exporter_can_read_the_file_whatever_the_umask(monitor, tmp_path):
    before = os.umask(0o077)
    try:
        monitor("--textfile", "smi.prom")
    finally:
        os.umask(before)
    (file,) = tmp_path.iterdir()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("smi.prom", 0o644)
    assert 'smiscope_target_up{target="local"} 0' in file.read_text()


def test_a_name_that_node_exporter_would_ignore_is_refused(monitor, tmp_path):
    assert "smi.txt.prom" in monitor("--textfile", "smi.txt").stderr
    assert not any(tmp_path.iterdir())


def test_an_empty_host_is_refused_as_exporters_take_it_for_every_interface(monitor):
    result = monitor("--listen", ":0")
    assert (result.exit_code, "0.0.0.0:0" in result.stderr) == (2, True)
    assert "http://127.0.0.1:" in monitor("--listen", "0").stderr


@pytest.mark.parametrize(
    ("python", "package", "shown"),
    [
        ("/usr/my 100%/python", "/usr/lib", "'/usr/my 100%%/python'"),
        ("/home/me/venv/bin/python", "/usr/lib", None),
        ("/usr/bin/python3", "/root/smiscope", None),
        ("/usr/bin/python3", "/var/tmp/smiscope", None),
    ],
)
def test_the_unit_names_a_python_that_it_can_run(monitor, monkeypatch, python, package, shown):
    monkeypatch.setattr("sys.executable", python)
    monkeypatch.setattr("sys.base_prefix", "/usr")
    monkeypatch.setattr("smiscope.__file__", package)
    result = monitor("--example", "systemd")
    assert f"ExecStart={shown or '/opt/smiscope/bin/python'} -m smiscope monitor" in result.stdout
    assert ("venv /opt/smiscope" in result.stderr) == (shown is None)

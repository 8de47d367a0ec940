# SPDX-License-Identifier: MIT
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from smiscope.cli import main, notebooks
from smiscope_analysis.report import notebook
from smiscope_analysis.report.elements import Section, Table
from smiscope_core.model import Notice
from support.runs import plan_run

ROOT = Path(__file__).parents[2]
KEPT = sorted(ROOT.glob("notebooks/*.ipynb"))


def write(*words):
    return CliRunner().invoke(main, ["notebooks", *map(str, words)])


def sources(path):
    return ["".join(cell["source"]) for cell in json.loads(path.read_text())["cells"]]


def execute(folder, texts=None):
    """Runs every notebook in one kernel, emptied in between. Returns each one's figure count.

    `texts` is a dict that gets what each one printed.
    """
    import nbclient
    import nbformat

    cells, owners = [], []
    for path in sorted(folder.glob("*.ipynb")):
        code = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        own = [nbformat.v4.new_code_cell(source) for source in ("%reset -f", *code)]
        cells += own
        owners += [path.stem] * len(own)
    done = nbclient.execute(nbformat.v4.new_notebook(cells=cells), cwd=folder, timeout=120)
    figures = dict.fromkeys(owners, 0)
    for owner, cell in zip(owners, done.cells, strict=True):
        figures[owner] += sum("image/png" in o.get("data", ()) for o in cell.get("outputs", ()))
        for output in cell.get("outputs", ()) if texts is not None else ():
            text = output.get("text") or output.get("data", {}).get("text/plain", "")
            texts[owner] = texts.get(owner, "") + text
    return figures


@pytest.mark.slow
def test_notebooks_run_on_a_users_runs(tmp_path):
    a, b = (plan_run(tmp_path / name, seed=len(name)) for name in ("it's $a", "b"))
    folder = tmp_path / "copies"
    said = write(a, b, "--out", folder, "--no-open").stderr
    own = {path.stem for path in folder.iterdir() if f"RUN = {str(a)!r}" in "".join(sources(path))}
    assert own == {"report", "smi_throughput", "kernel_comparison"}
    for path in list(folder.iterdir()):
        assert (f"{path.stem} is not pointed" in said) == (path.stem not in own)
        assert ("image/png" in path.read_text()) == (path.stem not in own)
        if path.stem not in own:
            path.unlink()
    texts = {}
    assert execute(folder, texts) == dict.fromkeys(own, 1)
    # Two loads give slopes, and the reason why they cannot test a line.
    assert "NaN" not in texts["smi_throughput"]
    assert "needs 3 loads" in texts["smi_throughput"]
    slopes = re.search(
        r"100 ms SMIs: (\S+)% lost for each a second, (\S+)%", texts["smi_throughput"]
    )
    assert list(map(float, slopes.groups())) == pytest.approx([10, 1], rel=0.02)


@pytest.mark.slow
def test_the_notebook_of_c_states_draws_a_logs_residency(tmp_path):
    log = ROOT / "tests/formats/1/import"
    assert write(log, "--out", tmp_path, "--no-open").exit_code == 0
    for path in list(tmp_path.iterdir()):
        if str(log) not in path.read_text():
            path.unlink()
    assert execute(tmp_path) == {"cstates_power": 2, "report": 1}


@pytest.mark.full
def test_every_notebook_draws_from_a_wheel_what_it_is_kept_with(wheel, tmp_path, monkeypatch):
    zipfile.ZipFile(wheel).extractall(tmp_path / "installed")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    command = [sys.executable, "-m", "smiscope", "notebooks", "--no-open"]
    subprocess.run(command, cwd=tmp_path, check=True)
    kept = {path.stem: path.read_text().count('"image/png"') for path in KEPT}
    assert execute(tmp_path / "smiscope-notebooks") == kept
    assert len(kept) == 11
    assert all(kept.values())


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_a_notebook_is_kept_small_and_executed(path):
    code = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    outputs = [output for cell in code for output in cell["outputs"]]
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert path.stat().st_size < 150_000


def test_names_stay_text_in_a_notebook():
    table = Table("t", "<b>", pd.DataFrame({"<b>": ["<b>$x$"]}))
    shown = notebook.outputs([Section("", ("<b>",), tables=(table,))], [Notice("markup", "<b>")])
    pages = [output["text/html"] for output in shown]
    assert sum("&lt;b&gt;" in html for html in pages) == 4
    assert all("<b>" not in html and "mathjax_ignore" in html for html in pages)


@pytest.mark.slow
def test_a_new_run_keeps_the_users_changes(tmp_path):
    folder, run = tmp_path / "copies", plan_run(tmp_path / "run", blocks=1)
    write("--out", folder, "--no-open")
    copy = folder / "report.ipynb"
    copy.write_text(copy.read_text().replace("# What did the SMIs cost?", "# My notes"))
    write(run, "--out", folder, "--no-open")
    assert "# My notes" in sources(copy)[0]
    assert f"RUN = {str(run)!r}" in sources(copy)


def test_jupyter_listens_on_loopback(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(notebooks, "find_spec", lambda name: True)
    monkeypatch.setattr(notebooks, "_write", lambda *args: None)
    monkeypatch.setattr(os, "execv", lambda program, words: started.extend(words))
    assert write("--out", tmp_path).exit_code == 0
    assert started[1:5] == ["-m", "jupyterlab", "--ip=127.0.0.1", f"--notebook-dir={tmp_path}"]


def test_a_missing_jupyter_is_named_with_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(notebooks, "find_spec", lambda name: None if name == "jupyterlab" else True)
    result = write("--out", tmp_path)
    assert result.exit_code == 1
    assert "pip install ipykernel jupyterlab" in result.stderr

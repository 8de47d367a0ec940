# SPDX-License-Identifier: MIT
"""Reports replace only what smiscope wrote, and follow no symbolic link out of a run."""

import json
import os

import pytest
from click.testing import CliRunner

from smiscope.cli import main
from smiscope_analysis.report import figures
from support.runs import LONG, plan_run, twin

FIRST_RELEASE = """<!doctype html>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>SMI report: test</title>
<a href="figures/gone.png">PNG</a> <a href="figures/gone.svg">SVG</a>
<a href="gone.csv">CSV</a> <a href="effects.csv">effects.csv</a> <a href="../mine.csv">CSV</a>
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "save", lambda chart, png, svg: (png.touch(), svg.touch()))
    return plan_run(tmp_path / "run", conditions=[LONG], blocks=1)


def smiscope(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def put(folder, *names, text="mine"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_the_users_files_in_the_report_folder_stay(run):
    assert smiscope("report", run).exit_code == 0
    before = contents(put(run / "report", "notes.csv", "figures/photo.png"))
    assert smiscope("report", run).exit_code == 0
    assert contents(run / "report") == before


def test_a_report_of_the_first_release_is_replaced_whole(run):
    put(run / "report", "gone.csv", "effects.csv", "figures/gone.png", "../mine.csv", text="old")
    put(run / "report", "index.html", text=FIRST_RELEASE)
    assert smiscope("report", run).exit_code == 0
    assert [name for name, text in contents(run).items() if text == "old"] == ["mine.csv"]


def test_a_report_whose_page_was_moved_away_is_written_again(run):
    smiscope("report", run)
    before = contents(run / "report")
    (run / "report/index.html").unlink()
    assert smiscope("report", run).exit_code == 0
    assert contents(run / "report") == before


@pytest.mark.parametrize("name", ["index.html", "summary.csv", "figures/differences.png"])
def test_a_file_that_is_in_the_way_is_named_and_kept(run, tmp_path, name):
    site = put(tmp_path / "site", name)
    result = smiscope("compare", run, run, "--out", site)
    assert result.exit_code == 1
    assert f"{site / name} is in the way" in result.stderr
    assert contents(site) == {name: "mine"}


def test_a_comparison_replaces_an_earlier_one_beside_other_files(run, tmp_path):
    site = put(tmp_path / "site", "other.csv")
    assert [smiscope("compare", run, run, "--out", site).exit_code for _ in "12"] == [0, 0]
    assert {"other.csv", "index.html", "differences.csv"} <= set(contents(site))


@pytest.mark.parametrize("link", ["report", "report/figures"])
def test_a_linked_folder_is_not_followed(run, tmp_path, link):
    elsewhere = put(tmp_path / "elsewhere", "accounts.csv", "photo.png")
    (run / link).parent.mkdir(exist_ok=True)
    (run / link).symlink_to(elsewhere)
    result = smiscope("report", run)
    assert result.exit_code == 1
    assert "is a symbolic link" in result.stderr
    assert contents(elsewhere) == {"accounts.csv": "mine", "photo.png": "mine"}


@pytest.mark.parametrize("link", ["report", "report/against-run"])
def test_a_comparison_gives_its_verdict_without_following_a_link(run, tmp_path, link):
    elsewhere = put(tmp_path / "elsewhere", "differences.csv")
    before = twin(run, tmp_path / "before/run")
    (run / link).parent.mkdir(exist_ok=True)
    (run / link).symlink_to(elsewhere)
    result = smiscope("compare", before, run, "--fail-above", "10%")
    assert (result.exit_code, "The page was not written" in result.stderr) == (4, True)
    assert "One figure shows no spread" in result.stderr
    assert contents(elsewhere) == {"differences.csv": "mine"}


@pytest.mark.parametrize("name", ["index.html", "effects.csv"])
@pytest.mark.parametrize("kind", ["link", "fifo"])
def test_what_took_a_files_place_is_neither_read_nor_written(run, tmp_path, name, kind):
    smiscope("report", run)
    path, elsewhere = run / "report" / name, put(tmp_path / "elsewhere", "file")
    path.unlink()
    path.symlink_to(elsewhere / "file") if kind == "link" else os.mkfifo(path)
    assert f"{name} is in the way" in smiscope("report", run).stderr
    assert contents(elsewhere) == {"file": "mine"}


@pytest.mark.slow
def test_notebooks_leave_other_notebooks_and_links_alone(run, tmp_path):
    cell = {"cell_type": "code", "id": "a", "source": "RUN = 7", "outputs": []}
    cell |= {"execution_count": None, "metadata": {"tags": ["parameters"]}}
    theirs = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    folder = put(tmp_path / "copies", "report.ipynb", text=theirs)
    command = ("notebooks", run, "--out", folder, "--no-open")
    assert "report.ipynb is not one of smiscope's notebooks" in smiscope(*command).stderr
    assert contents(folder)["report.ipynb"] == theirs

    elsewhere = put(tmp_path / "elsewhere", "file")
    (folder / "report.ipynb").unlink()
    (folder / "report.ipynb").symlink_to(elsewhere / "new")
    assert "report.ipynb is not one of smiscope's notebooks" in smiscope(*command).stderr
    (folder / "report.ipynb").unlink()
    (folder / ".report.ipynb").symlink_to(elsewhere / "file")
    assert smiscope(*command).exit_code == 0
    assert contents(elsewhere) == {"file": "mine"}

# SPDX-License-Identifier: MIT
import csv
import shutil
from html.parser import HTMLParser

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import smiscope_analysis as sa
from smiscope.cli import main
from smiscope.cli.terminal import out
from smiscope_analysis.report import figures, page
from smiscope_analysis.report.elements import Headline, Section, Table
from smiscope_analysis.text import quantity
from smiscope_core.model import SmiscopeError
from support.runs import COMMAND, LONG, SHORT, plan_run, simple_run

SCRIPT = '<script src="//x">$\\frac{$</script>'
FORMULA = "=1+$(id)/../../[red]\x1b"


class Elements(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def report(*words):
    return CliRunner().invoke(main, ["report", *map(str, words)])


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(figures, "save", lambda chart, png, svg: png.touch())


def test_hostile_names_stay_text_and_the_page_is_offline(tmp_path):
    conditions = [LONG | {"name": SCRIPT}, SHORT | {"name": "_hidden"}]
    run = plan_run(tmp_path, workloads=[COMMAND | {"label": FORMULA}], conditions=conditions)
    result = report(run)
    assert result.exit_code == 0
    assert "[red]" in result.stdout
    assert "\x1b" not in result.stdout
    folder = run / "report"
    html = Elements(folder / "index.html")
    assert not html.tags & {"script", "iframe", "object"}
    assert SCRIPT in html.text
    assert all(link.startswith(("data:", "#")) or (folder / link).is_file() for link in html.links)
    assert {path.name for path in (folder / "figures").iterdir()} == {
        f"{stem}.{kind}" for stem in ("throughput", "smi-count-1-id-red") for kind in ("png", "svg")
    }
    for path in folder.glob("*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith("=") for cell in cells)
    assert set(pd.read_csv(folder / "effects.csv")["workload"]) == {f"'{FORMULA}"}
    legend = sa.draw(sa.load(run), "throughput", Figure().add_subplot()).get_legend()
    assert any("_hidden" in text.get_text() for text in legend.get_texts())


@pytest.mark.slow
def test_regenerating_elsewhere_gives_the_same_bytes_and_drops_stale_files(tmp_path):
    first = plan_run(tmp_path / "first", targets=["vm", "vm:kernel=rt"])
    sa.write_report(first)
    second = shutil.copytree(first, tmp_path / "second")
    sa.write_report(second)
    assert contents(first) == contents(second)
    shutil.rmtree(second / "trials")
    sa.write_report(second)
    assert not list((second / "report/figures").iterdir())


def test_the_terminal_table_fits_80_columns_with_no_figure_cut(tmp_path, undrawn, monkeypatch):
    monkeypatch.setattr(out, "_width", 80)
    plan_run(tmp_path, conditions=[LONG | {"name": "a-name-that-goes-on-" * 4}], noise=0)
    lines = report(tmp_path).stdout.splitlines()
    assert max(len(line) for line in lines if not line.startswith("Report:")) <= 80
    assert any("+11.11% to +11.11%" in line for line in lines)


def test_a_bad_run_does_not_stop_the_others(tmp_path, undrawn):
    empty = plan_run(tmp_path / "empty", lambda trial: None)
    logs = simple_run(tmp_path / "logs", "import", [])
    result = report(tmp_path / "nowhere", empty, logs)
    assert result.exit_code == 1
    assert "is not a run" in result.stderr
    assert "9 of 9 trials have no result" in Elements(empty / "report/index.html").text
    assert pd.read_csv(logs / "report/effects.csv").empty
    assert (logs / "report/index.html").is_file()


def test_names_that_collide_get_files_of_their_own():
    tables = tuple(Table(name, "", pd.DataFrame()) for name in ("a b", "A/b", "effects", "日本"))
    named = page.with_file_names({"one": Section("", tables=tables)}, ["effects"])
    assert [table.name for table in named["one"].tables] == ["a-b", "a-b-2", "effects-2", "unnamed"]


def test_csv_guards_formulas_and_leaves_numbers(tmp_path):
    texts = ["=A1", " @x", "-2+3", "+cmd", "-10.5%", None]
    page.write_csv(pd.DataFrame({"=head": texts, "n": -1.5}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert [line.removesuffix(",-1.5") for line in lines] == [
        *("'=head,n", "'=A1", "' @x", "'-2+3", "'+cmd", "-10.5%", ""),
    ]


def test_a_large_csv_is_guarded_alike(tmp_path):
    frame = pd.DataFrame({"name": ["=A1", None, 7] * 7_000, "n": [0.1, float("nan"), 3] * 7_000})
    page.write_csv(frame, tmp_path / "t.csv")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows[:4] == [["name", "n"], ["'=A1", "0.1"], ["", ""], ["7", "3"]]


def test_a_figure_has_units_and_a_source_and_unknown_names_list_the_known(tmp_path):
    run = sa.load(plan_run(tmp_path, blocks=1))
    for name in sa.charts(run):
        ax = sa.draw(run, name, Figure().add_subplot())
        assert ax.get_xlabel().endswith(")")
        assert ax.get_ylabel().endswith(")")
        assert "Source: emulated, exact clock" in [text.get_text() for text in ax.texts]
    with pytest.raises(SmiscopeError, match="choose from throughput"):
        sa.draw(run, "nothing")
    with pytest.raises(SmiscopeError, match="no topic 'nothing'"):
        sa.charts(run, "nothing")


def test_tables_get_readable_headings_and_long_ones_are_folded(tmp_path):
    frame = pd.DataFrame({"target": "vm", "workload": "fio", "smi_gap_us": range(30)})
    parts = [Section("Gaps", tables=(Table("gaps", "Gaps", frame),)), Section("Setup")]
    html = Elements(page.write_page(tmp_path, Headline("", ""), "", parts, [], {}))
    assert "WorkloadSMI gap" in html.text
    assert "29 us" in html.text
    assert (html.text.count("fio"), html.text.count("vm"), "details" in html.tags) == (1, 0, True)
    assert pd.read_csv(tmp_path / "gaps.csv").equals(frame)


def test_a_share_just_short_of_the_whole_is_not_rounded_up_to_it():
    assert [quantity(x, "%") for x in (99.99997, 100, 99.5)] == [*("99.99997%", "100%", "99.5%")]

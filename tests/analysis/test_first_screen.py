# SPDX-License-Identifier: MIT
"""What the top of a page says, and how its names and tables are put into words."""

import itertools
from html import unescape

import click
import pandas as pd
import pytest

import smiscope_analysis as sa
from smiscope.cli.terminal import exit_with
from smiscope_analysis.names import in_words, shortened
from smiscope_analysis.report import figures
from smiscope_analysis.report.elements import Headline, Table
from smiscope_analysis.report.first_screen import banner, split_notices
from smiscope_analysis.report.page_tables import parts
from smiscope_analysis.report.run_report import report_sections, run_headline
from smiscope_analysis.text import duration
from smiscope_core.model import Notice, Verdict
from smiscope_core.model.detection import GAPS
from support.detections import detect_run, gap, stream, train
from support.pages import SERVER
from support.runs import LONG, plan_run

LOOKS = {0: ("pass", "answer"), 1: ("error",), 3: ("fail",), 4: ("unsure",)}


def key_figures(folder):
    return {one.label: one.value for one in run_headline(sa.load(folder)).figures}


@pytest.mark.parametrize(
    ("outcome", "error"), list(itertools.product(("pass", "fail", "unsure", None), ("Lost.", None)))
)
def test_the_banner_is_the_exit_status(outcome, error):
    answer = Verdict(outcome, "Because.") if outcome else "It took 3 SMIs."
    shown = banner(Headline("", answer, error=error))
    with pytest.raises(click.exceptions.Exit) as ended:
        exit_with(outcome, error=bool(error))
    assert shown.look in LOOKS[ended.value.exit_code]
    assert (shown.look == "pass") == (outcome == "pass" and not error)
    assert ("Lost." in shown.sentences) == bool(error)
    assert ("Because." in shown.sentences) == bool(outcome and (outcome != "pass" or not error))


def test_the_warning_box_has_only_what_could_change_the_conclusion_and_nothing_is_lost():
    codes = ("emulated-machine", "low-coverage", "a-code-of-a-later-release")
    notices = [Notice(code, f"Of {code}.") for code in codes]
    notices.append(Notice("gaps-dropped", "Evidence is missing.", blocks_pass=True))
    for outcome, boxed in (("pass", notices[1:]), ("fail", notices[2:])):
        warnings, notes = split_notices(notices, Headline("", Verdict(outcome, "Because.")))
        assert (warnings, {*warnings, *notes}) == (boxed, {*notices})


def test_the_figures_of_detect_are_those_that_were_measured(tmp_path):
    detect_run(tmp_path, stream([*train(39, 250_000, 60), gap(9_900_000, 1660)]), SERVER)
    assert key_figures(tmp_path) == {
        "Longest SMI": "1.66 ms",
        "SMIs": "40",
        "Time lost to SMIs": "0.04%",
        "Measured for": "10 s",
    }
    facts = run_headline(sa.load(tmp_path)).facts
    assert (facts["BIOS"], facts["Kernel"]) == (SERVER.bios, SERVER.kernel)
    assert SERVER.hostname not in facts["Machine"]
    assert facts["Start"] <= facts["End"] < "3"


def test_a_count_that_is_unknown_is_not_shown_as_none(tmp_path):
    detect_run(tmp_path, {GAPS: stream([gap(5, 90, "unknown")], smi_count="unknown")})
    found = key_figures(tmp_path)
    assert (found["SMIs"], found["Longest pause"]) == ("unknown", "90 us")
    assert "Longest SMI" not in found


def test_one_quiet_machine_has_no_chart_or_ranking_but_keeps_its_files(tmp_path):
    page = sa.write_report(detect_run(tmp_path, stream([]))).read_text()
    assert "<img" not in page
    assert "the worst first" not in page
    assert pd.read_csv(tmp_path / "report/detect.csv")["rate_per_s"].tolist() == [0]
    sa.write_report(tmp_path)  # The page must know the file that it does not show as its own.


def test_the_cost_on_the_first_screen_is_the_share_in_smm(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "save", lambda chart, png, svg: png.touch())
    page = unescape(sa.write_report(plan_run(tmp_path, conditions=[LONG], noise=0)).read_text())
    assert "The elapsed time of command rose by 11.11% under 100 ms SMIs, 1 a second." in page
    assert key_figures(tmp_path)["Time in SMM"] == "10%"
    (costs,) = report_sections(sa.load(tmp_path))["throughput"].tables
    assert "loss_per_smm" in costs.saved()
    assert costs.view["Speed lost for each 1% in SMM"][0].startswith("1.000%")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("smi_length_p99", "99th-percentile SMI length"),
        ("read_latency_p9999 (closed loop)", "99.99th-percentile read latency (closed loop)"),
        ("latency_p50", "median latency"),
        ("latency_min", "minimum latency"),
        ("latency_max_cpu3", "maximum latency on CPU3"),
        ("requests_per_min", "requests per min"),
        ("cpuidle_c1e_entries", "C1E entries"),
        ("smiles", "smiles"),
    ],
)
def test_names_are_put_into_words(name, words):
    assert in_words(name) == words


def test_long_names_of_machines_keep_what_tells_them_apart():
    names = [f"ssh://root@node-{number}.rack1.dc2.example.com" for number in (11, 21)]
    assert list(shortened(names).values()) == ["node-11", "node-21"]
    names.append("ssh://root@node-11.rack2.dc2.example.com")
    assert list(shortened(names).values()) == ["node-11.rack1", "node-21.rack1", "node-11.rack2"]
    assert shortened(["a.txt", "b.txt"]) == {"a.txt": "a.txt", "b.txt": "b.txt"}


def test_durations_are_in_the_units_that_people_use():
    texts = [duration(seconds) for seconds in (0.25, 99, 125, 3600, 43_199.8, 45_030)]
    assert texts == ["250 ms", "99 s", "2 min 5 s", "1 h", "12 h", "12 h 30 min"]


def test_a_wide_table_is_split_whole_and_a_users_names_stay_as_they_are():
    loads = {f"burst_{number}_us": [number, 1] for number in range(30)}
    frame = pd.DataFrame({"Metric": ["latency_max", "rate"], "Blank": ["", None], **loads})
    pieces = list(parts(Table("wide", "", frame)))
    assert len(pieces) > 1
    assert all(piece[0].cells == ["Maximum latency", "Rate"] for piece in pieces)
    shown = {column.title: column.cells for piece in pieces for column in piece[1:]}
    assert shown == {name: list(map(str, cells)) for name, cells in loads.items()}

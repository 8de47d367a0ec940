# SPDX-License-Identifier: MIT
"""The codes of warnings, which programs rely on."""

import ast
import json
import re
from pathlib import Path

import smiscope_analysis as sa
from smiscope_core.model import Notice
from smiscope_core.model.detection import GAPS
from support.detections import detect_run, stream

ROOT = Path(__file__).parents[2]
LISTED = Path(__file__).with_name("notice-codes.txt")


def codes():
    """Yields the place and the code's expression of each Notice that the product builds."""
    for folder in ("core", "workloads", "analysis", "runner"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Notice":
                    named = [keyword.value for keyword in node.keywords if keyword.arg == "code"]
                    yield f"{path}:{node.lineno}", [*node.args, *named][0]


def test_every_code_is_a_listed_literal_or_that_of_another_notice():
    found = set()
    for place, code in codes():
        if not (isinstance(code, ast.Attribute) and code.attr == "code"):
            assert isinstance(code, ast.Constant), place
            assert re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", code.value), place
            found.add(code.value)
    assert LISTED.read_text().split() == sorted(found), "A released code must keep its name."


def test_a_warning_that_was_stored_without_a_code_opens_as_uncoded(tmp_path):
    run = sa.load(detect_run(tmp_path / "run", {GAPS: stream([])}))
    path = run.finished[0].folder / "result.json"
    stored = json.loads(path.read_text()) | {"notices": [{"text": "Odd.", "remedy": "Look."}]}
    path.write_text(json.dumps(stored))
    reopened = sa.load(tmp_path / "run")
    assert reopened.finished[0].result.notices == (Notice("uncoded", "Odd.", "Look."),)
    assert "uncoded" in [notice.code for notice in sa.notices(reopened)]

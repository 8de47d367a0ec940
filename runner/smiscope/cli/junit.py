# SPDX-License-Identifier: MIT
"""Writes the JUnit XML of `qualify`, in which only a pass is green."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from smiscope_core.model import Verdict
from smiscope_core.model.errors import printable

_SUITE = "smiscope.qualify"


@dataclass(frozen=True)
class Case:
    name: str
    verdict: Verdict
    error: str | None = None
    seconds: float = 0
    output: str = ""


def write_junit(path: Path, cases: Sequence[Case]) -> None:
    """No verdict is an error and not a skip, as CI systems count a skipped test as green."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_SUITE)
    for case in cases:
        names = {"classname": _SUITE, "name": printable(case.name)}
        element = ElementTree.SubElement(suite, "testcase", names, time=f"{case.seconds:.3f}")
        if problem := _problem(case):
            tag, kind, text = map(printable, problem)
            ElementTree.SubElement(element, tag, type=kind, message=text).text = text
        if case.output:
            ElementTree.SubElement(element, "system-out").text = printable(case.output)
    for totals in (root, suite):
        totals.set("tests", str(len(cases)))
        for tag in ("failure", "error"):
            totals.set(f"{tag}s", str(len(suite.findall(f"testcase/{tag}"))))
        totals.set("time", f"{max((case.seconds for case in cases), default=0):.3f}")
    suite.set("skipped", "0")
    ElementTree.indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _problem(case: Case) -> tuple[str, str, str] | None:
    """Returns the element's tag, type and message. A failure outranks an error."""
    if case.verdict.outcome == "fail":
        return "failure", "limit exceeded", case.verdict.message
    if case.error:
        return "error", "error", case.error
    if case.verdict.outcome == "unsure":
        return "error", "no verdict", case.verdict.message
    return None

# SPDX-License-Identifier: MIT
"""This is the command `smiscope compare`."""

import json
from pathlib import Path
from typing import Any

import click

from smiscope.cli import values
from smiscope.cli.tables import print_notices, print_tables
from smiscope.cli.terminal import exit_with, out, print_json, print_page_path, print_verdict
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report.comparison import brief, write_comparison
from smiscope_analysis.report.comparison_wording import conclusion, own_verdict, source_findings
from smiscope_analysis.stats.comparison import Comparison, compare
from smiscope_core.model import Notice, SmiscopeError, Verdict
from smiscope_core.model.errors import printable
from smiscope_core.model.metrics import warnings_json


@click.command("compare")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option(
    "--fail-above",
    type=values.percent,
    metavar="PERCENT",
    help="Pass only if no metric of B is worse than A's by more than this. Exit status 3 means "
    "that one is, and 4 that the evidence is not enough.",
)
@click.option("--metric", "metrics", multiple=True, help="Compare only this metric. Repeatable.")
@values.page_option("B/report/against-A")
@values.json_option("Print the result as JSON.")
def command(
    a: Path,
    b: Path,
    fail_above: float | None,
    metrics: tuple[str, ...],
    folder: Path | None,
    as_json: bool,
) -> None:
    """Judge run B against run A: differences with intervals, tails, and the facts that differ."""
    comparison = compare(a, b, fail_above, metrics)
    page = _write(comparison, folder)
    verdict = conclusion(comparison)
    if as_json:
        print_json(_fields(comparison, verdict, page))
    else:
        _print(comparison, verdict, page)
    if verdict and verdict.outcome == "unsure":
        print_verdict(verdict)
    exit_with(verdict.outcome if verdict else None)


def _write(comparison: Comparison, folder: Path | None) -> Path | None:
    """Writes the page if it can, since a run on a read-only disk can still be judged."""
    try:
        return write_comparison(comparison, folder)
    except (OSError, SmiscopeError) as error:
        if folder is not None:
            raise
        text = f"The page was not written: {str(error).removesuffix('.')}."
        print_notices([Notice("page-not-written", text, "Name a folder with --out.")])
        return None


def _print(comparison: Comparison, verdict: Verdict | None, page: Path | None) -> None:
    for letter, run in (("A", comparison.a), ("B", comparison.b)):
        out.print(printable(f"{letter}: {run.store.folder} ({run.source()})"), soft_wrap=True)
    out.print()
    print_tables(brief(comparison))
    for line in source_findings(comparison):
        out.print(printable(line))
    print_notices(comparison.notices)
    if page:
        print_page_path(page)
    if verdict and verdict.outcome != "unsure":
        print_verdict(verdict, out)


def _fields(comparison: Comparison, verdict: Verdict | None, page: Path | None) -> dict[str, Any]:
    runs = {"a": comparison.a, "b": comparison.b}
    frames = {"differences": comparison.table, "facts": comparison.facts}
    frames["sources"] = comparison.sources
    return {
        **{key: _run_fields(run) for key, run in runs.items()},
        "fail_above": comparison.limit,
        "verdict": comparison.verdict,
        "reason": verdict.message if verdict else None,
        # By way of pandas' own JSON, which turns NaN into null.
        **{key: json.loads(frame.to_json(orient="records")) for key, frame in frames.items()},
        **warnings_json(comparison.notices),
        "report": page and str(page),
    }


def _run_fields(run: Run) -> dict[str, str | None]:
    verdict = own_verdict(run)
    return {
        "path": str(run.store.folder),
        "name": run.manifest.name,
        "source": run.source(),
        "verdict": verdict.outcome if verdict else None,
        "reason": verdict.message if verdict else None,
    }

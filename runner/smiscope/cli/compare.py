# SPDX-License-Identifier: MIT
"""`smiscope compare`."""

import json
from pathlib import Path
from typing import Any

import click

from smiscope.cli import LIMIT_EXCEEDED
from smiscope.cli.tables import print_notices, print_tables, printable
from smiscope.cli.terminal import out
from smiscope.cli.values import Percent
from smiscope_analysis.report.comparison import brief, conclusion, write_comparison
from smiscope_analysis.stats.comparison import Comparison, compare
from smiscope_core.model import Notice, SmiscopeError


@click.command("compare")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option(
    "--fail-above",
    type=Percent(),
    help="Exit with status 3 if a metric of B is clearly worse than A's by more than this.",
)
@click.option("--metric", "metrics", multiple=True, help="Compare only this metric. Repeatable.")
@click.option(
    "--out",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder for the page.  [default: B/report/against-A]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.pass_context
def command(
    ctx: click.Context,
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
    if as_json:
        click.echo(json.dumps(_fields(comparison, page), indent=1))
    else:
        _print(comparison, page)
    if comparison.verdict == "incomplete":
        raise SmiscopeError(conclusion(comparison))
    ctx.exit(LIMIT_EXCEEDED if comparison.verdict == "fail" else 0)


def _write(comparison: Comparison, folder: Path | None) -> Path | None:
    """A run on a read-only disk can still be judged."""
    try:
        return write_comparison(comparison, folder)
    except (OSError, SmiscopeError) as error:
        if folder is not None:
            raise
        text = f"The page was not written: {str(error).removesuffix('.')}."
        print_notices([Notice(text, "Name a folder with --out.")])
        return None


def _print(comparison: Comparison, page: Path | None) -> None:
    for letter, run in (("A", comparison.a), ("B", comparison.b)):
        out.print(printable(f"{letter}: {run.store.folder} ({run.source()})"), soft_wrap=True)
    out.print()
    print_tables(brief(comparison))
    print_notices(comparison.notices)
    if page:
        out.print(printable(f"Report: {page}"), soft_wrap=True)
    if comparison.verdict in ("pass", "fail"):
        color = "green" if comparison.verdict == "pass" else "red"
        out.print(printable(conclusion(comparison) or ""), style=color, soft_wrap=True)


def _fields(comparison: Comparison, page: Path | None) -> dict[str, Any]:
    runs = {"a": comparison.a, "b": comparison.b}
    frames = {"differences": comparison.table, "facts": comparison.facts}
    return {
        **{
            key: {"path": str(run.store.folder), "name": run.manifest.name, "source": run.source()}
            for key, run in runs.items()
        },
        "fail_above": comparison.limit,
        "verdict": comparison.verdict,
        # By way of pandas' own JSON, which turns NaN into null.
        **{key: json.loads(frame.to_json(orient="records")) for key, frame in frames.items()},
        "warnings": [f"{notice.text} {notice.remedy}".strip() for notice in comparison.notices],
        "report": page and str(page),
    }

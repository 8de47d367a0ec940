# SPDX-License-Identifier: MIT
"""This is the command `smiscope rimm simulate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from smiscope.cli import values
from smiscope.cli.rimm.scenarios import Given, named_check, scenarios, watches
from smiscope.cli.terminal import print_json, print_page_path, say
from smiscope_analysis.stats.rimm import (
    MAX_STEPS,
    default_seeds,
    estimate,
    estimate_row,
    require_feasible,
    steps,
    watch_row,
)
from smiscope_core.model import SECOND, parse_time
from smiscope_core.store import default_folder

if TYPE_CHECKING:
    from smiscope_analysis.report.elements import Section

_COUNT = click.IntRange(1, 1_000_000_000)
_SLOW_STEPS = 5_000_000


def _times(names: str, text: str) -> values.Decorator:
    return values.list_option(names, values.positive_time, "TIME", text)


def _counts(flag: str, text: str, each: Any = _COUNT) -> values.Decorator:
    return values.list_option(flag, each, "N", text)


def _choices(flag: str, choices: Sequence[str], text: str) -> values.Decorator:
    each = click.Choice(choices, case_sensitive=False)
    return values.list_option(flag, each, "|".join(choices), text)


@click.command("simulate")
@_choices("--policy", ("fcfs", "priority"), "[default: fcfs, or as the next five options imply]")
@click.option("--backfill", is_flag=True, help="Pass over a Task that does not fit the Bin.")
@click.option("--aging", is_flag=True, help="Raise each waiting Task's priority after every Bin.")
@_counts("--max-priority", "Each Check draws a priority from 1 to this.  [default: 10]")
@_counts("--priority", "Each Check gets this priority, unless --check names its own.")
@click.option("--lowest-priority", is_flag=True, help="Queue each new Task behind all others.")
@_times("--bin bin_ns", "The most work in a Bin.  [default: 100us]")
@_counts("--max-tasks", "The most Tasks in a Bin.  [default: no limit]")
@_counts("--bins-per-second", "[default: 12]", values.positive_rate)
@_counts(
    "--checks-per-second", "[default: 10; with --watch, one after another]", values.positive_rate
)
@_counts("--tasks-per-check", "[default: 5]")
@_choices("--sizes", ("uniform", "normal", "fixed"), "Of a Check's Tasks.  [default: uniform]")
@_times("--task-size task_size_ns", "The largest Task.  [default: the Bin's size]")
@click.option(
    "--check",
    "checks",
    multiple=True,
    type=named_check,
    metavar="NAME=TIME[:PRIORITY]",
    help="A Check and its whole cost. Repeat it; these then arrive in turn.",
)
@_times("--duration duration_ns", "[default: 60s]")
@values.list_option(
    "--cpu-frequency cpu_frequency_hz",
    values.frequency,
    "HZ",
    "For the times in cycles.  [default: 3GHz]",
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 10_000),
    help="Runs of each case.  [default: 3 to 100, by their size]",
)
@click.option("--seed", type=values.seed, metavar="N|random", help="The first run's.  [default: 1]")
@values.list_option(
    "--watch",
    values.byte_size,
    "SIZE",
    "Instead, work out how soon a change in so many bytes is seen.",
)
@_times("--budget", "With --watch: the longest SMI.  [default: 1.5ms]")
@values.list_option(
    "--share",
    values.share_of_time,
    "PERCENT",
    "With --watch: the time that SMIs may take.  [default: 1%]",
)
@_times("--change", "With --watch: how long the change lasts.  [default: 1s]")
@_times("--hash-cost", "With --watch: for 1 KiB.  [default: 33.8us, published]")
@values.list_option(
    "--overhead",
    parse_time,
    "TIME",
    "With --watch: the rest of each SMI.  [default: 260us, published]",
)
@click.option(
    "--costs",
    type=click.Path(path_type=Path, exists=True, file_okay=False),
    metavar="RUN",
    help="With --watch: take those two from a run of `rimm bench` or `rimm check`.",
)
@click.option(
    "--changes",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="With --watch: give the range in which the share seen of N changes lies.",
)
@values.page_option("results/rimm-simulate-DATE-TIME")
@click.option("--no-report", is_flag=True, help="Write no page.")
@values.json_option("Print JSON, and a page only with --out.")
@click.pass_context
def command(
    ctx: click.Context, /, folder: Path | None, no_report: bool, as_json: bool, **params: Any
) -> None:
    """RIMM-SIM: simulates how Checks are cut into Tasks, queued, and packed into Bins, one for
    each SMI. Every figure is a model's.

    Values with commas between them, like --bin 100us,700us, make a sweep.
    """
    if no_report and folder:
        raise click.UsageError("--out names a folder for the page that --no-report leaves out.")
    if not (no_report or as_json):
        folder = folder or default_folder("rimm-simulate")
    given = {name: v for name, v in params.items() if v not in (None, ()) and v is not False}
    answer = _watch if "watch" in given else _queue
    rows, summary, page = answer(ctx, given, folder, not as_json)
    if summary:
        from smiscope.cli.tables import print_section

        print_section(summary)
        if page:
            print_page_path(page)
    else:
        fields = rows[0] if len(rows) == 1 else {"source": "model"}
        print_json(fields | {"results": rows, "report": page and str(page)})


_Answer = tuple[list[dict[str, Any]], "Section | None", Path | None]


def _queue(ctx: click.Context, given: Given, folder: Path | None, in_words: bool) -> _Answer:
    cases = scenarios(ctx, given)
    count, first = given.get("seeds") or default_seeds(cases), given.get("seed", 1)
    require_feasible(cases, count)
    if (total := count * steps(cases)) > _SLOW_STEPS:
        say(f"Simulating {total:,} Tasks and Bins, of {MAX_STEPS:,} at most")
    estimates = [estimate(case, range(first, first + count)) for case in cases]
    rows = list(map(estimate_row, estimates))
    if not (folder or in_words):
        return rows, None, None
    from smiscope_analysis.report.rimm import queue_page  # It loads matplotlib.

    page = folder and queue_page.write_queue_page(estimates, folder)
    return rows, queue_page.summary(estimates) if in_words else None, page


def _watch(ctx: click.Context, given: Given, folder: Path | None, in_words: bool) -> _Answer:
    from smiscope_analysis.report.rimm import watch_page

    cases, lasting_ns = watches(ctx, given), given.get("change", (SECOND,))
    rows = [watch_row(case, ns, given.get("changes")) for case in cases for ns in lasting_ns]
    page = folder and watch_page.write_watch_page(cases, lasting_ns, folder)
    summary = watch_page.summary(cases, lasting_ns, given.get("changes")) if in_words else None
    return rows, summary, page

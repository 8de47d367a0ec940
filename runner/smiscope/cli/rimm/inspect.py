# SPDX-License-Identifier: MIT
"""These are the commands `smiscope rimm check` and `smiscope rimm bench`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from smiscope.cli import options, values
from smiscope.cli.terminal import exit_with, say
from smiscope.rimm import runs
from smiscope.rimm.channel import MAX_BINS
from smiscope.rimm.checks import choose
from smiscope.targets import Machine, Target, connect
from smiscope_core.model import SECOND, Periodic, Trial, format_time
from smiscope_core.model.errors import format_validation_errors
from smiscope_core.model.options import RimmOptions
from smiscope_core.store import Store, default_folder

_TARGET = "vm:firmware=rimm"
_PHASES = {"provision": "Provisioning", "measure": "Measuring"}
_out_option = values.out_option("results/rimm-COMMAND-DATE-TIME")


@contextmanager
def _new_run(
    name: str, targets: list[Target], out: Path | None, asked: Mapping[str, Any]
) -> Iterator[tuple[Store, Machine]]:
    target, *others = targets
    if others:
        raise click.UsageError("Give one --target at a time.")
    trial = Trial(index=1, target=target.name, workload=name)
    store = Store.create(
        out or default_folder(f"rimm-{name}"), "rimm", f"rimm-{name}", asked, [trial]
    )
    try:
        with store.writing(), connect(target, say) as machine:
            yield store, machine
    finally:
        store.discard_if_unused()


def _finish(store: Store, as_json: bool) -> dict[str, Any]:
    from smiscope.cli import report  # These load pandas.
    from smiscope_analysis.stats.rimm_runs import figures

    return figures(report.finish(store.folder, figures if as_json else None))


@click.command("check")
@options.target_option(_TARGET)
@values.time_option("--bin", "The budget for each whole SMI.", values.positive_time, "1500us")
@values.time_option(
    "--period", "From one Bin to the next.  [default: 10 times --bin]", values.positive_time
)
@click.option("--during", metavar="CMD", help="A shell command to run on the target in between.")
@values.time_option(
    "--watch",
    "Also measure again and again for this long, or until --during ends.",
    values.positive_time,
)
@click.option(
    "--checks",
    "path",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="A file of further Checks and triggers.",
)
@values.list_option("--only", str, "NAME", "These Checks, and no others.")
@click.option("--triggers", is_flag=True, help="Hash the text only if CR0 has not changed.")
@_out_option
@values.json_option()
@options.permit_options("yes", "allow_heavy")
def check(
    targets: list[Target],
    bin_ns: int,
    period_ns: int | None,
    during: str | None,
    watch_ns: int | None,
    path: Path | None,
    only: tuple[str, ...],
    triggers: bool,
    out: Path | None,
    as_json: bool,
    flags: options.PermitFlags,
) -> None:
    """Hashes the kernel from SMM, runs --during, hashes it again, and names what changed.

    Exits 3 if anything changed or a Result never came, 1 if --during failed, and 4 if it
    outlasted --watch or over 1% of the watch measured nothing.
    """
    times = {"duration": format_time(bin_ns), "period": format_time(period_ns or 10 * bin_ns)}
    try:
        pace = Periodic.model_validate({"generator": "integrity", **times})
    except ValidationError as error:
        reasons = "; ".join(format_validation_errors(error, Periodic))
        raise click.UsageError(f"--bin and --period: {reasons}") from None
    if watch_ns and not during and watch_ns / SECOND * pace.rate_hz > MAX_BINS:
        raise click.UsageError(
            f"A watch has at most {MAX_BINS:,} Bins. Shorten --watch or lengthen --period."
        )
    request = runs.RimmRequest(choose(path, only, published=triggers), pace, during, watch_ns)
    asked = RimmOptions(
        bin_ns=bin_ns,
        period_ns=pace.period,
        during=during,
        watch_ns=watch_ns,
        checks=tuple(
            c.model_dump(by_alias=True, exclude_defaults=True) for c in request.choice.checks
        ),
        triggers=tuple(trigger.model_dump() for trigger in request.choice.triggers),
    ).stored()

    def progress(phase: str, done: int, total: int) -> None:
        say(f"{_PHASES[phase]}: {done:,} of {total:,} Bins")

    with _new_run("check", targets, out, asked) as (store, machine):
        runs.check(store, machine, request, flags.permits(), say, progress)
    found = _finish(store, as_json)
    exit_with(found["verdict"], error=bool(found["error"]))


@click.command("bench")
@options.target_option(_TARGET)
@_out_option
@values.json_option()
@options.permit_options("yes")
def bench(
    targets: list[Target], out: Path | None, as_json: bool, flags: options.PermitFlags
) -> None:
    """EPA-RIMM Bench: times each step of an SMI by the size hashed, and fits the cost model."""
    with _new_run("bench", targets, out, {}) as (store, machine):
        runs.bench(store, machine, flags.permits(), say)
    _finish(store, as_json)

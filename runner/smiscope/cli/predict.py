# SPDX-License-Identifier: MIT
"""This is the command `smiscope predict`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

import click

from smiscope.cli import values
from smiscope.cli.terminal import print_json, print_page_path, say, warn
from smiscope.predict.simgrid import SimGrid, SimGridUnavailable
from smiscope_analysis.models.cluster import MAX_NODES
from smiscope_analysis.readers.fleet import read_fleet
from smiscope_analysis.stats.predict.scaling import Phases, forecast
from smiscope_core.model import SECOND, US, PauseTrace, SmiscopeError, parse_time
from smiscope_core.model.cluster_job import ClusterJob, Test
from smiscope_core.store import default_folder

_DEFAULT_NODES = (1, 2, 4, 8, 16, 64, 256)
_MAX_COUNTS = 32
_STEP = values.time_between(US, 86_400 * SECOND)
_MAX_TRACES, _MAX_PAUSES = 4096, 10_000_000


def _choice(flag: str, choices: Sequence[str], text: str) -> values.Decorator:
    choice = click.Choice(choices, case_sensitive=False)
    return click.option(flag, type=choice, default=choices[0], show_default=True, help=text)


def _value(flag: str, parse: Any, default: str, metavar: str, text: str) -> values.Decorator:
    return click.option(
        flag, type=parse, default=default, show_default=True, metavar=metavar, help=text
    )


@click.command("predict")
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...")
@values.list_option(
    "--nodes",
    click.IntRange(1, MAX_NODES),
    "N",
    f"Sizes of the job.  [default: {','.join(map(str, _DEFAULT_NODES))}]",
)
@values.time_option("--step", "The work between two operations.", _STEP, "10ms")
@_choice("--test", sorted(get_args(Test)), "The operation after each step.")
@_choice("--phases", get_args(Phases), "Of the nodes' pauses. The other is shown beside it.")
@_value("--message-bytes", values.message_size, "8", "SIZE", "Of each message.")
@values.time_option("--latency", "From one node to another.", parse_time, "2us")
@_value("--bandwidth", values.bandwidth, "100Gbit/s", "RATE", "Of each node's link.")
@click.option(
    "--blocking",
    is_flag=True,
    help="A paused node also holds up the messages that it should pass on.",
)
@_choice(
    "--model", ("simgrid", "closed-form"), "The closed form needs nothing, and has no network."
)
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="Of the phases.")
@values.page_option("results/predict-DATE-TIME")
@values.json_option("Print JSON, and a page only with --out.")
def command(
    traces: Sequence[str],
    nodes: Sequence[int],
    phases: Phases,
    model: str,
    seed: int,
    folder: Path | None,
    as_json: bool,
    **job: Any,
) -> None:
    """Models a synchronising MPI job on nodes that are each paused by a TRACE.

    A TRACE is a run of `smiscope detect`, a log that lists pauses (hwlat, sysjitter, Netgauge,
    dell_smm_hwmon), or a CSV file with the columns start_us and length_us. The nodes take several
    in turn. Every figure is a model's.
    """
    if len(nodes) > _MAX_COUNTS:
        raise click.UsageError(f"--nodes takes up to {_MAX_COUNTS} sizes. Name fewer.")
    simgrid = cache(lambda: SimGrid.fetched(say))
    simulate = (lambda *asked: simgrid().run(*asked)) if model == "simgrid" else None
    sizes = sorted(nodes or _DEFAULT_NODES)
    forecast_by = partial(forecast, _fleet(traces), ClusterJob(**job), sizes, phases, seed)
    try:
        found = forecast_by(simulate, say)
    except SimGridUnavailable as error:
        if values.was_given("model"):
            raise
        say(str(error))
        found = replace(forecast_by(None, say), lacks_simgrid=True)
    page = None
    if folder or not as_json:
        from smiscope.cli.tables import print_section  # These load matplotlib.
        from smiscope_analysis.report import forecast_page

        if not as_json:
            print_section(forecast_page.speeds(found))
        page = forecast_page.write_forecast_page(found, folder or default_folder("predict"))
    if as_json:
        warn(found.notices())
        print_json(found.fields() | {"report": page and str(page)})
    elif page:
        print_page_path(page)


def _fleet(names: Sequence[str]) -> list[PauseTrace]:
    fleet: list[PauseTrace] = []
    for name in names:
        fleet += read_fleet(Path(name), name)
        if len(fleet) > _MAX_TRACES or sum(len(t.starts_ns) for t in fleet) > _MAX_PAUSES:
            raise SmiscopeError(
                f"A fleet holds up to {_MAX_TRACES:,} traces and {_MAX_PAUSES:,} pauses. "
                "Name one machine of each kind."
            )
    return fleet

# SPDX-License-Identifier: MIT
"""`smiscope predict`."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args

import click
from click.core import ParameterSource

from smiscope.cli.terminal import out, say, warn
from smiscope.cli.values import F, byte_size, list_option, positive_time
from smiscope.predict.simgrid import SimGrid, SimGridUnavailable
from smiscope_analysis.models.cluster import MAX_NODES
from smiscope_analysis.readers.traces import read_traces
from smiscope_analysis.stats.predict.scaling import Forecast, Phases, forecast
from smiscope_core.model import SECOND, US, Notice, PauseTrace, SmiscopeError, parse_time
from smiscope_core.model.cluster_job import ClusterJob, Test
from smiscope_core.store import default_folder

_USUAL_NODES = (1, 2, 4, 8, 16, 64, 256)
_MAX_COUNTS = 32
_MAX_TRACES, _MAX_PAUSES = 1024, 10_000_000
_BANDWIDTH = re.compile(r"([0-9]{1,12}(?:\.[0-9]*)?) *([kKmMgGtT]?)(?i:bit/s|bps|bit)")


@dataclass(frozen=True)
class _WithoutSimGrid(Forecast):
    """The closed form's forecast, where SimGrid's was due."""

    def notices(self) -> list[Notice]:
        instead = Notice(
            "closed-form-model",
            "The figures are the closed-form model's, as SimGrid cannot run on this machine. It "
            "has no network, and ignores --blocking.",
            "For SimGrid, use Debian or Ubuntu on x86-64.",
        )
        return [instead, *super().notices()]


def _bandwidth(written: str) -> int:
    found = _BANDWIDTH.fullmatch(written.strip())
    if found and "Bps" not in written:  # That would be bytes.
        rate = round(
            float(found[1]) * {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}[found[2].lower()]
        )
        if rate >= 1000:
            return rate
    raise ValueError(f"{written!r} is no link's speed; write it in bits, like 1Gbit/s or 100Gbit/s")


def _step(written: str) -> int:
    if not US <= (step_ns := positive_time(written)) <= 86_400 * SECOND:
        raise ValueError(f"{written} is out of range; write a time from 1us to 24h")
    return step_ns


def _message(written: str) -> int:
    if (size := byte_size(written)) > 2**30:
        raise ValueError(f"{written} is over 1 GiB, the most that one message may hold")
    return size


def _word(flag: str, words: Sequence[str], text: str) -> Callable[[F], F]:
    choice = click.Choice(words, case_sensitive=False)
    return click.option(flag, type=choice, default=words[0], show_default=True, help=text)


def _value(
    flag: str, name: str, each: Any, default: str, metavar: str, text: str
) -> Callable[[F], F]:
    return click.option(
        flag, name, type=each, default=default, show_default=True, metavar=metavar, help=text
    )


@click.command("predict")
@click.argument("traces", nargs=-1, required=True, metavar="TRACE...")
@list_option(
    "--nodes",
    each=click.IntRange(1, MAX_NODES),
    metavar="N",
    help=f"Sizes of the job.  [default: {','.join(map(str, _USUAL_NODES))}]",
)
@_value("--step", "step_ns", _step, "10ms", "TIME", "The work between two operations.")
@_word("--test", sorted(get_args(Test)), "The operation after each step.")
@_word("--phases", get_args(Phases), "Of the nodes' pauses. The other is shown beside it.")
@_value("--message-bytes", "message_bytes", _message, "8", "SIZE", "Of each message.")
@_value("--latency", "latency_ns", parse_time, "2us", "TIME", "From one node to another.")
@_value("--bandwidth", "bandwidth", _bandwidth, "100Gbit/s", "RATE", "Of each node's link.")
@click.option(
    "--blocking",
    is_flag=True,
    help="A paused node also holds up the messages that it should pass on.",
)
@_word("--model", ("simgrid", "closed-form"), "The closed form needs nothing, and has no network.")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True, help="Of the phases.")
@click.option(
    "--out",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    help="The folder for the page.  [default: results/predict-DATE-TIME]",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and a page only with --out.")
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
    sizes = sorted(nodes or _USUAL_NODES)
    forecast_by = partial(forecast, _fleet(traces), ClusterJob(**job), sizes, phases, seed)
    try:
        found = forecast_by(simulate, say)
    except SimGridUnavailable as error:
        if click.get_current_context().get_parameter_source("model") != ParameterSource.DEFAULT:
            raise
        say(str(error))
        found = _WithoutSimGrid(**vars(forecast_by(None, say)))
    if as_json:
        page = folder and _write_page(found, folder)
        warn(found.notices())
        click.echo(json.dumps(found.fields() | {"report": page and str(page)}, indent=1))
    else:
        _print(found)
        page = _write_page(found, folder or default_folder("predict"))
        out.print(f"Report: {page}", soft_wrap=True)


def _fleet(names: Sequence[str]) -> list[PauseTrace]:
    fleet: list[PauseTrace] = []
    for name in names:
        fleet += read_traces(Path(name), name)
        if len(fleet) > _MAX_TRACES or sum(len(t.starts_ns) for t in fleet) > _MAX_PAUSES:
            raise SmiscopeError(
                f"A fleet holds up to {_MAX_TRACES:,} traces and {_MAX_PAUSES:,} pauses. "
                "Name one machine of each kind."
            )
    return fleet


def _write_page(found: Forecast, folder: Path) -> Path:
    from smiscope_analysis.report import forecast_page  # It loads matplotlib.

    return forecast_page.write_forecast_page(found, folder)


def _print(found: Forecast) -> None:
    from smiscope.cli.tables import print_section
    from smiscope_analysis.report import forecast_page

    print_section(forecast_page.speeds(found))

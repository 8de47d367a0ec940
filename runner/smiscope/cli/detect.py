# SPDX-License-Identifier: MIT
"""`smiscope detect`."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from smiscope.cli import options
from smiscope.cli.consent import Consent
from smiscope.cli.detect_progress import Display, supervising
from smiscope.cli.injection import inject_option
from smiscope.cli.terminal import exit_with
from smiscope.detect import Request, create_run, measure_all
from smiscope.detect.request import DURATION_NS, THRESHOLD_NS, WINDOW_NS
from smiscope.session import Permits
from smiscope.targets import Target
from smiscope.targets.connection import name_injectors
from smiscope_core.model import format_time, parse_time, worst_outcome
from smiscope_core.model.cpus import format_cpus, parse_cpus
from smiscope_core.store import default_folder

_LONGEST_CPU_LIST = 400


class _Time(click.ParamType[int]):
    name = "time"

    def __init__(self, bounds_ns: tuple[int, int]) -> None:
        self._least_ns, self._most_ns = bounds_ns

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> int:
        try:
            time_ns = parse_time(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if not self._least_ns <= time_ns <= self._most_ns:
            bounds = f"{format_time(self._least_ns)} to {format_time(self._most_ns)}"
            self.fail(f"{value} is out of range; use {bounds}", param, ctx)
        return time_ns


def _cpu_list(text: str) -> str:
    if text.strip().lower() == "all":
        return "all"
    try:
        cpus = format_cpus(parse_cpus(text))
    except ValueError:
        raise ValueError(
            f"{text[:60]!r} is not a list of CPUs; write one like 3, 2,4-7 or all"
        ) from None
    if len(cpus) > _LONGEST_CPU_LIST:
        raise ValueError(f"the list is over {_LONGEST_CPU_LIST} characters; write ranges, or all")
    return cpus


def _rate(text: str) -> float:
    if not (found := re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)\s*(?:/ *s)?\s*", text)):
        raise ValueError(f"{text[:60]!r} is not a rate; write SMIs a second, like 10, 0.5 or 0")
    return float(found[1])


def _time_option(name: str, bounds_ns: tuple[int, int], text: str) -> click.Option:
    default = format_time(getattr(Request, f"{name}_ns"))
    names = [f"--{name}", f"{name}_ns"]
    return click.Option(names, type=_Time(bounds_ns), default=default, show_default=True, help=text)


@click.command(
    params=[
        _time_option("duration", DURATION_NS, "How long to measure. Ctrl-C ends it sooner."),
        _time_option("limit", (THRESHOLD_NS[0], DURATION_NS[1]), "The longest SMI that passes."),
        _time_option("threshold", THRESHOLD_NS, "The shortest gap kept, unless it is an SMI."),
    ]
)
@options.target_option("local")
@options.injector_option
@click.option(
    "--cpus",
    type=_cpu_list,
    metavar="LIST",
    help="The CPUs to watch, such as 2,4-7 or all.  [default: one that is not isolated]",
)
@click.option(
    "--window",
    "window_ns",
    type=_Time(WINDOW_NS),
    help="The longest time with interrupts off.  [default: 10ms; emulated, 100ms]",
)
@click.option("--count-only", is_flag=True, help="Only count, with next to no load.")
@click.option(
    "--without-module",
    is_flag=True,
    help="Time the pauses from user space, as on a locked-down machine. It needs no root.",
)
@click.option("--max-rate", type=_rate, metavar="N", help="Fail above N SMIs a second.")
@click.option("--during", metavar="CMD", help="Run a shell command on the target meanwhile.")
@click.option("--no-causes", is_flag=True, help="Put no probe on the kernel's firmware calls.")
@inject_option
@click.option("--out", type=click.Path(path_type=Path), help="[default: results/detect-DATE-TIME]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON: a list, for several targets.")
@options.yes_option
@options.allow_chipset_option
@options.allow_code_option
@options.allow_heavy_option
def command(
    targets: list[Target],
    injector: Target | None,
    out: Path | None,
    as_json: bool,
    yes: bool,
    allow_chipset: bool,
    allow_codes: tuple[int, ...],
    allow_heavy: bool,
    **asked: Any,
) -> None:
    """Finds the SMIs that a machine takes: how many, how long, and from what.

    It keeps one CPU busy, and uses sudo to read the SMI counter. On a real machine it asks before
    it loads its module, which taints the kernel and turns interrupts off for a --window at a
    time, or sets kprobes. Without a terminal or --yes, it measures from user space.

    Exit status 3 means that a limit was exceeded, and 4 that the evidence was not enough for a
    pass. Several targets give a table that ranks them.
    """
    request = Request(**asked)
    names = [target.name for target in targets]
    injectors = name_injectors(targets, injector)
    store = create_run(out or default_folder("detect"), request, names, injectors)
    display = Display(request, len(targets))
    consent = Consent(yes, display.hide)
    permits = Permits(consent, allow_chipset, allow_codes, allow_heavy, consent.may_instrument)
    with supervising(display, permits) as supervisor:
        measure_all(store, targets, request, supervisor, injector)
    # Imported only now, so that pandas does not sit in a measured machine's memory.
    answers = import_module("smiscope.cli.detect_summary").conclude(store.folder, as_json)
    outcomes = [answer.verdict.outcome for answer in answers if answer.is_judged]
    error = any(answer.error for answer in answers)
    exit_with(worst_outcome(outcomes) if outcomes else None, error=error)

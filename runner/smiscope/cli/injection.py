# SPDX-License-Identifier: MIT
"""This module has the option `--inject`, and reads the traces that loads replay."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import click
from pydantic import ValidationError

from smiscope.cli.terminal import warn
from smiscope_core.model import Load, PauseTrace, Replay, SmiscopeError
from smiscope_core.model.errors import format_validation_errors
from smiscope_core.model.load import Mix, kind_of


def parse_settings(text: str) -> Load:
    """Parses `generator=delay period=1s ...`, or `generator=delay trace='rack 7.csv'`."""
    args = shlex.split(re.sub(r"(?i)^\s*start\s+", "", re.sub(r"\s*=\s*", "=", text)))
    settings = (part for arg in args for part in re.split(r",(?=\w+=|$)", arg) if part)
    pairs = [(key.lower(), value) for key, _, value in (s.partition("=") for s in settings)]
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a setting is given twice; keep one")
    kind = kind_of(fields)
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise ValueError("; ".join(format_validation_errors(error, kind))) from None


def _combined(ctx: click.Context, param: click.Parameter, loads: Sequence[Load]) -> Load | None:
    if len(loads) > 1:
        try:
            mix = Mix.of(loads)
        except SmiscopeError as error:
            raise click.BadParameter(str(error)) from None
        warn(mix.recorded.notices)
        return mix
    load = loads[0] if loads else None
    if isinstance(load, Replay):
        trace = read_trace(Path(load.trace).expanduser(), load.trace)
        warn(trace.notices)
        return load.with_pauses(trace)
    return load


inject_option = click.option(
    "--inject",
    multiple=True,
    type=parse_settings,
    callback=_combined,
    metavar="SETTINGS",
    help='Run a generator meanwhile: "generator=delay period=100ms duration=1ms", or '
    '"generator=delay trace=FILE". Repeat it to mix several periodic sources.',
)


def read_trace(path: Path, name: str) -> PauseTrace:
    # It loads pandas, which most plans do without.
    """Reads a load's trace for the layers that may not call the analysis."""
    from smiscope_analysis.stats.detect.traces import read_checked_trace

    return read_checked_trace(path, name)

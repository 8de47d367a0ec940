# SPDX-License-Identifier: MIT
"""Gives a plan's conditions the traces that they name."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

from smiscope.plan.schema import Plan
from smiscope_core.model import Condition, Notice, PauseTrace, Replay, SmiscopeError

TraceReader = Callable[[Path, str], PauseTrace]
"""Given a path, and that path as the user wrote it."""


def with_traces(plan: Plan, folder: Path, read_trace: TraceReader) -> tuple[Plan, list[Notice]]:
    """Also returns what the traces leave in doubt."""
    notices: list[Notice] = []
    read = cache(lambda name: read_trace(folder / Path(name).expanduser(), name))

    def filled(condition: Condition) -> Condition:
        if not isinstance(condition.load, Replay):
            return condition
        try:
            trace = read(condition.load.trace)
            notices.extend(trace.notices)
            return replace(condition, load=condition.load.with_pauses(trace))
        except SmiscopeError as error:
            raise SmiscopeError(f'the trace of "{condition.name}": {error}') from None

    return replace(plan, conditions=tuple(map(filled, plan.conditions))), notices

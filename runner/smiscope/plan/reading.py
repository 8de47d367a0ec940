# SPDX-License-Identifier: MIT
"""Reads a plan file, and reports all of its faults at once, each with its place."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from smiscope.plan.schema import Plan, PlanFile, resolve_limit
from smiscope.plan.sweeps import expand_sweeps
from smiscope.plan.toml_text import find_confusable_characters, parse_toml, without_title
from smiscope.plan.twins import with_twins
from smiscope.plan.user_files import TraceReader, pack_user_files, with_traces
from smiscope_core.model import Limit, Notice, SmiscopeError
from smiscope_core.model.condition import Condition, table_of
from smiscope_core.model.errors import format_validation_errors, suggest_choices
from smiscope_workloads import WORKLOADS
from smiscope_workloads.base import Workload

MAX_BYTES = 1_000_000
MAX_CONDITIONS = 1000

Table = dict[str, Any]
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class _Faults(Exception):
    """Each argument of this exception is one fault of a table."""


def builtin_plans() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parents[1].glob("plans/*.toml"))}


def read_plan(name: str, read_trace: TraceReader | None = None) -> tuple[Plan, list[Notice]]:
    """Reads the built-in plan or the file of that name.

    Without `read_trace`, its conditions are only validated: they get no traces and no sham twins.
    """
    builtin = builtin_plans()
    path = Path(name) if Path(name).is_file() else builtin.get(name.lower(), Path(name))
    if not path.exists() or path.is_dir():
        raise SmiscopeError(
            f'"{name}" is no file and no built-in plan; {suggest_choices(name, builtin)}'
        )
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise SmiscopeError(f"{name} is not UTF-8 text. Save the plan as UTF-8.") from None
    if len(text) > MAX_BYTES:
        raise SmiscopeError(f"{name} is over 1 MB, too large for a plan. Use lists to sweep.")
    text, notices = without_title(text, name)
    try:
        plan = check_plan(path.stem, parse_toml(text, name), name, text)
    except SmiscopeError as error:
        causes = [f"In {name}, {n.message}" for n in find_confusable_characters(text, quotes=True)]
        raise SmiscopeError("\n".join([*causes, str(error)])) from None
    plan = _with_user_files(plan, path, name)
    if read_trace:
        try:
            plan, trace_notices = with_traces(plan, path.parent, read_trace)
            plan = with_twins(plan)
        except SmiscopeError as error:
            raise _plan_error(name, [str(error)]) from None
        notices += trace_notices
    # In a command or a pattern, one would fail only on the machine.
    unseen = find_confusable_characters(text, quotes=False)
    return plan, notices + [Notice(n.code, f"In {name}, {n.text}", n.remedy) for n in unseen]


def check_plan(name: str, fields: Table, source: str, text: str = "") -> Plan:
    """Validates a plan's fields. `source` and `text` serve to name the place of a fault."""
    try:
        head = _validate(PlanFile, fields)
    except _Faults as faults:
        raise _plan_error(source, list(faults.args)) from None
    found: list[str] = []

    def each(kind: str, tables: list[Table], read: Callable[[Table], list[T]]) -> Iterator[T]:
        headers = re.finditer(rf"^[ \t]*\[\[\s*{kind}\s*\]\]", text, re.MULTILINE | re.IGNORECASE)
        for number, (table, header) in enumerate(itertools.zip_longest(tables, headers), start=1):
            try:
                yield from read(table) if table is not None else ()
            except _Faults as faults:
                place = f"[[{kind}]] {number}"
                if header:
                    line = text.count("\n", 0, header.start()) + 1
                    place = f"line {line}, {place}"
                place += f" ({table['name']})" if "name" in table else ""
                found.extend(f"{place}: {fault}" for fault in faults.args)

    workloads = tuple(each("workloads", head.workloads, _workload))
    # A faulty workload's metrics are unknown, so its limits would seem faulty too.
    all_known = not found
    tables = head.limits if all_known else []
    limits = tuple(each("limits", tables, lambda table: _limits(table, workloads, head.probes)))
    labels = [workload.title for workload in workloads] if all_known else None
    every = each("conditions", head.conditions, lambda table: _conditions(table, labels))
    # In a stored plan, each may have a twin.
    conditions = tuple(itertools.islice(every, 2 * MAX_CONDITIONS + 1))
    twins = {condition.sham_of for condition in conditions} - {None}
    if len(conditions) - min(len(twins), MAX_CONDITIONS) > MAX_CONDITIONS:
        found.append(f"there are over {MAX_CONDITIONS} conditions; split the plan")
    for kind, names, fix in (
        ("workloads", [w.title for w in workloads], "give each its own label"),
        ("conditions", [c.name for c in conditions], "give each its own name"),
    ):
        found += [f'{n} {kind} are "{same}"; {fix}' for same, n in Counter(names).items() if n > 1]
    if found:
        raise _plan_error(source, found)
    probes, targets = tuple(head.probes), tuple(head.targets)
    return Plan(name, head.blocks, head.seed, probes, workloads, conditions, limits, targets)


def _plan_error(source: str, faults: list[str]) -> SmiscopeError:
    return SmiscopeError("\n  ".join([f"{source} is not a valid plan:", *faults[:20]]))


def _lower_keys(table: Table) -> Table:
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise _Faults("a key is there twice, in different letter case; keep one")
    return lowered


def _validate(model: type[M], table: Table) -> M:
    table = _lower_keys(table)
    if misplaced := sorted(set(table) & set(PlanFile.model_fields) - set(model.model_fields)):
        raise _Faults(f"{misplaced[0]} belongs to the whole plan; move it above the first table")
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise _Faults(*format_validation_errors(error, model)) from None


def _workload(table: Table) -> list[Workload]:
    table = _lower_keys(table)
    name = str(table.get("name", "")).strip().lower()
    if name not in WORKLOADS:
        fault = f'unknown workload "{name}"' if name else 'the key "name" is missing'
        raise _Faults(f"{fault}; {suggest_choices(name, WORKLOADS)}")
    if "deadline" in table and "deadline" not in WORKLOADS[name].model_fields:
        raise _Faults(
            f"{name} does not keep each latency, so it cannot count deadline misses; put a "
            "[[limits]] table on one of its metrics instead"
        )
    return [_validate(WORKLOADS[name], table | {"name": name})]


def _conditions(table: Table, labels: Sequence[str] | None) -> list[Condition]:
    try:
        table = _lower_keys(table)
        sweep = [table] if "trace" in table else expand_sweeps(table)
        points = list(itertools.islice(sweep, MAX_CONDITIONS + 1))
    except ValueError as error:
        raise _Faults(str(error)) from None
    conditions = [_validate(table_of(point), point).condition() for point in points]
    for label in (label for one in conditions[:1] for label in one.workloads or ()):
        if labels is not None and label not in labels:
            raise _Faults(f'workloads: the plan has no "{label}"; {suggest_choices(label, labels)}')
    return conditions


def _limits(table: Table, workloads: Sequence[Workload], probes: Sequence[str]) -> list[Limit]:
    try:
        return resolve_limit(_validate(Limit, table), workloads, probes)
    except ValueError as error:
        raise _Faults(str(error)) from None


def _with_user_files(plan: Plan, path: Path, source: str) -> Plan:
    try:
        archives = {
            workload.title: pack_user_files(workload.user_files(), path.parent)
            for workload in plan.workloads
            if workload.user_files()
        }
    except SmiscopeError as error:
        raise _plan_error(source, [str(error)]) from None
    return replace(plan, user_files=archives)

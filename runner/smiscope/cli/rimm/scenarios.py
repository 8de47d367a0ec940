# SPDX-License-Identifier: MIT
"""This module turns the options of `rimm simulate` into the cases that it works out."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from itertools import product
from typing import Any

import click

from smiscope.cli.values import positive_time
from smiscope_analysis.models.rimm.coverage import EMPIRICAL_LIMIT_NS, TURBOT, CoverageModel
from smiscope_analysis.models.rimm.scenario import NamedCheck, Scenario
from smiscope_analysis.readers.rimm import costs_of
from smiscope_analysis.readers.run import load
from smiscope_analysis.stats.rimm import min_budget_ns
from smiscope_core.model import US, SmiscopeError
from smiscope_core.model.times import time_in_words
from smiscope_core.rimm.tasks import CostModel

MAX_CASES = 500
_CHECK = re.compile(r"([^=]+)=([^:]+)(?:: *([1-9][0-9]{0,8}))? *")
QUEUE_OPTIONS = {field.name for field in fields(Scenario)} | {"seeds", "seed"}
WATCH_OPTIONS = {"watch", "budget", "share", "change", "hash_cost", "overhead", "checks_per_second"}
WATCH_OPTIONS |= {"costs", "changes"}

Given = Mapping[str, Any]
"""These are the options that were typed, by their parameters' names."""


def named_check(text: str) -> NamedCheck:
    if not (found := _CHECK.fullmatch(text)) or not found[1].strip():
        raise ValueError(
            f"{text!r} is not a Check; write its name and cost, like text=416ms, or with a "
            "priority from 1, like idt=135us:10"
        )
    priority = int(found[3]) if found[3] else None
    return NamedCheck(found[1].strip(), positive_time(found[2]), priority)


def refuse(ctx: click.Context, given: Given, names: set[str], reason: str) -> None:
    for param in ctx.command.params:
        if param.name in names and param.name in given:
            raise click.UsageError(f"{param.opts[0]} {reason}.")


def _combinations(lists: Mapping[str, tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    if (count := math.prod(map(len, lists.values()))) > MAX_CASES:
        raise click.UsageError(f"The lists make {count:,} cases; list up to {MAX_CASES}.")
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def scenarios(ctx: click.Context, given: Given) -> list[Scenario]:
    refuse(ctx, given, WATCH_OPTIONS - QUEUE_OPTIONS, "goes with --watch, the bytes to be checked")
    priority_options = {"backfill", "aging", "priority", "max_priority", "lowest_priority"}
    ranked = priority_options & given.keys() or any(c.priority for c in given.get("checks", ()))
    given = {"policy": ("priority" if ranked else "fcfs",), **given}
    if "priority" not in given["policy"]:
        refuse(ctx, given, priority_options, "needs --policy priority")
    if "checks" in given:
        refuse(ctx, given, {"tasks_per_check", "sizes"}, "is for random Checks; leave out --check")
    if "lowest_priority" in given:
        refuse(ctx, given, {"priority", "max_priority"}, "contradicts --lowest-priority")
    if "priority" in given:
        refuse(ctx, given, {"max_priority"}, "is for random priorities; leave out --priority")
    singles = {"checks", "backfill", "aging", "lowest_priority"} & given.keys()
    base = Scenario(**{name: given[name] for name in singles})
    lists = {name: given[name] for name in given if name not in (*singles, "seeds", "seed")}
    # A list of priorities makes no further cases of first come, first served.
    firsts = {name: lists[name][0] for name in ("priority", "max_priority") if name in lists}
    cases = (replace(base, **case) for case in _combinations(lists))
    return list(dict.fromkeys(replace(c, **firsts) if c.policy == "fcfs" else c for c in cases))


def watches(ctx: click.Context, given: Given) -> list[CoverageModel]:
    refuse(
        ctx, given, QUEUE_OPTIONS - WATCH_OPTIONS, "is for the simulated queue; leave out --watch"
    )
    defaults = costs_of(load(given["costs"])) if "costs" in given else TURBOT
    lists: dict[str, tuple[Any, ...]] = {
        "watch": given["watch"],
        "hash_cost": given.get("hash_cost", (defaults.per_byte_ns * 1024,)),
        "overhead": given.get("overhead", (defaults.per_bin_ns + defaults.per_task_ns,)),
        "checks_per_second": tuple(map(float, given.get("checks_per_second", ()))) or (None,),
        "share": given.get("share", (0.01,)),
        "budget": given.get("budget", (EMPIRICAL_LIMIT_NS,)),
        "change": given.get("change", (None,)),
    }
    every = (
        CoverageModel(
            case["watch"],
            case["budget"],
            case["share"],
            CostModel(case["hash_cost"] / 1024, per_bin_ns=case["overhead"]),
            case["checks_per_second"],
        )
        for case in _combinations(lists)
    )
    found = list(dict.fromkeys(every))
    if not any(watch.task_bytes for watch in found):
        costs = found[0].costs
        min_ns = math.ceil(min_budget_ns(costs) / US) * US
        raise SmiscopeError(
            f"No Task fits a budget of {time_in_words(found[0].budget_ns)}, as each SMI has an "
            f"overhead of {time_in_words(costs.per_bin_ns)}. Raise --budget to "
            f"{time_in_words(min_ns)} or more, or give your machine's --overhead."
        )
    return found

# SPDX-License-Identifier: MIT
"""This module varies a scenario's policy, sizes and rates as the dissertation does."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from smiscope_analysis.models.rimm.scenario import Scenario
from smiscope_analysis.stats.rimm import Estimate, default_seeds, estimate, input_row, steps

_STEPS_PER_SEED = 400_000
"""Longer comparisons are cut short, so that a page takes seconds."""


@dataclass(frozen=True)
class Variation:
    name: str
    varied: str
    """This is a column of `input_row`."""
    estimates: Sequence[Estimate]
    note: str = ""


def varied_inputs(estimates: Sequence[Estimate]) -> list[str]:
    """Returns the columns of `input_row` that differ, except those that only follow another."""
    rows = [input_row(one.scenario) for one in estimates]
    varied = [name for name in rows[0] if len({row[name] for row in rows} - {None}) > 1]
    follows = {"backfill", "aging"}
    follows |= {"task_size_us"} if estimates[0].scenario.task_size_ns is None else set()
    return [name for name in varied if name not in follows]


def sweeps(estimates: Sequence[Estimate]) -> Iterator[Variation]:
    """Yields a sweep of each option that the user listed, with the others at their first values."""
    rows, varied = [input_row(one.scenario) for one in estimates], varied_inputs(estimates)
    for name in varied:
        others = [other for other in varied if other != name]
        pairs = zip(estimates, rows, strict=True)
        line = [one for one, row in pairs if all(row[o] in (rows[0][o], None) for o in others)]
        if len(line) > 1:
            yield Variation(f"sweep-{name}", name, line, "Other options have their first value.")


def standard_variations(first: Estimate, swept: Sequence[str]) -> Iterator[Variation]:
    """Yields those of the dissertation's figures 9.8 to 9.21 that the user's sweeps lack."""
    lines = {key: line for key, line in _lines(first.scenario).items() if key[1] not in swept}
    lines["policies", "policy"] = _policies(first.scenario)
    share = min(_STEPS_PER_SEED / steps([s for line in lines.values() for s in line]), 1)
    duration_ns = round(first.scenario.duration_ns * share)
    if share < 1:
        duration_ns = round(float(f"{duration_ns:.1g}"))
    lines = {key: [replace(s, duration_ns=duration_ns) for s in ss] for key, ss in lines.items()}
    every = dict.fromkeys(scenario for line in lines.values() for scenario in line)
    if not all(scenario.bins for scenario in every) or steps([*every]) > 3 * _STEPS_PER_SEED:
        return
    seeds = first.seeds[: default_seeds([*every])]
    done = {scenario: estimate(scenario, seeds) for scenario in every}
    for (name, varied), line in sorted(lines.items(), key=lambda item: item[0][0] != "policies"):
        yield Variation(name, varied, [done[scenario] for scenario in line], _NOTES.get(name, ""))


_NOTES = {
    "bin-size": "The Tasks stay as they are.",
    "bin-and-task-size": "The largest Task grows with the Bin.",
}


def _policies(base: Scenario) -> list[Scenario]:
    switches = ((False, False), (False, True), (True, False), (True, True))
    queues = (replace(base, policy="priority", backfill=b, aging=a) for b, a in switches)
    return [replace(base, policy="fcfs", backfill=False, aging=False), *queues]


def _lines(base: Scenario) -> dict[tuple[str, str], list[Scenario]]:
    """Scales the scenario by the factors of tables 9.9 to 9.11, and by some between them."""
    task_ns = base.largest_task_ns
    sized = [replace(base, bin_ns=n * base.bin_ns, task_size_ns=task_ns) for n in (1, 2, 4, 7, 14)]
    return {
        ("bin-size", "bin_us"): sized,
        ("bin-and-task-size", "bin_us"): [
            replace(one, task_size_ns=task_ns * one.bin_ns // base.bin_ns) for one in sized
        ],
        ("bin-rate", "bins_per_second"): [
            replace(base, bins_per_second=n * base.bins_per_second) for n in (1, 2, 4, 8)
        ],
        ("arrival-rate", "checks_per_second"): [
            replace(base, checks_per_second=n * base.checks_per_second) for n in (1, 2, 4)
        ],
    }

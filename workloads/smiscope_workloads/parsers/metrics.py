# SPDX-License-Identifier: MIT
"""Turns a tool's figures into a Reading: it names the metrics, and rejects impossible values."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from smiscope_core.model import Metric, Notice, Quantile, Reading, SmiscopeError


def impossible_figures(figures: Sequence[str]) -> Notice:
    return Notice(
        "impossible-figures",
        f"These figures are impossible, and count as unknown: {shorten_list(figures)}.",
    )


def shorten_list(items: Sequence[str], max_items: int = 4) -> str:
    more = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + more


def is_wrapped(number: float) -> bool:
    """Returns whether a time in us, or a count, is an integer's limit or a wrapped negative."""
    if number % 1 and number < 2**32 / 1000:  # It was printed in ns.
        return round(number * 1000) == 2**31 - 1 or number > 2**32 / 1000 - 100
    return number == 2**31 - 1 or 2**32 - 10**6 <= number < 2**32 or number >= 10**13


def _is_possible(value: float, unit: str, signed: bool) -> bool:
    if not math.isfinite(value) or (value < 0 and not signed):
        return False
    return not is_wrapped(value) if unit == "us" else value < 10**15


def slug(words: str) -> str:
    """Turns a tool's label into a part of a metric's name."""
    return re.sub(r"[^a-z0-9.]+", "_", words.lower()).strip("_.")


def run_suffix(number: int) -> str:
    return f"_run{number}" if number > 1 else ""


def with_run_suffix(metric: Metric, number: int) -> Metric:
    """A later run's metric has a name of its own, and so have the samples behind it."""
    statistic = metric.statistic
    if isinstance(statistic, Quantile):
        statistic = replace(statistic, of=statistic.of + run_suffix(number))
    return replace(metric, name=metric.name + run_suffix(number), statistic=statistic)


def join_runs(runs: Iterable[Sequence[Metric]]) -> list[Metric]:
    """Joins the metrics of successive runs. Those after the first end in `_run2` and so on."""
    return [
        with_run_suffix(metric, number)
        for number, run in enumerate(filter(None, runs), start=1)
        for metric in run
    ]


def build_reading(
    tool: str,
    metrics: Iterable[Metric],
    notices: Iterable[Notice] = (),
    smi_count: int | None = None,
    *,
    signed: bool = False,
) -> Reading:
    """Returns a parser's result, in which a name that comes again gets its run's number.

    Impossible values become unknown. Negative ones are among them unless the tool is `signed`.
    """
    seen: Counter[str] = Counter()
    named, impossible = [], []
    for read in metrics:
        seen[read.name] += 1
        metric = with_run_suffix(read, seen[read.name])
        # Changing a unit leaves noise in a float's last digits.
        value = None if metric.value is None else float(f"{metric.value:.14g}")
        if value is not None and not _is_possible(value, metric.unit, signed):
            impossible.append(f"{metric.name} ({value:.10g})")
            value = None
        named.append(replace(metric, value=value, bound=None if value is None else metric.bound))
    notes = list(dict.fromkeys(notices))
    if impossible:
        notes.append(impossible_figures(impossible))
    if all(metric.value is None for metric in named):
        why = " ".join(note.message for note in notes)
        raise SmiscopeError(
            f"There is no whole {tool} result in the output. "
            + (why or "Let the tool finish, and keep both its standard output and standard error.")
        )
    runs = {found[0] for metric in named if (found := re.search(r"_run\d+$", metric.name))}
    if runs and "_run1" not in runs:
        notes.append(
            Notice(
                "several-runs",
                f"There are several {tool} runs; later ones' metrics end in _run2 and so on.",
                "Save each run in its own file to have them treated as replicates.",
            )
        )
    return Reading(tuple(named), tuple(notes), smi_count)

# SPDX-License-Identifier: MIT
"""What all parsers share: a cut last line, impossible numbers, and several runs in a file."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from smiscope_core.model import Metric, Notice, Quantile, Reading, SmiscopeError
from smiscope_workloads.parsers.pasted import plain

_OBJECT = re.compile(r'\{\s*"')
_CLOSING = re.compile(r"(?:[@:\]~].*[$#>]|^\$|</\w+>|```)\s*$")
"""A last line that is a prompt or closes a pasted block, and so is no sign of a cut."""


def each_line(text: str) -> Iterator[str]:
    """The lines that are not blank, without holding all of a large file's at once."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + 2**20) + 1 or len(text)
        yield from filter(None, map(str.rstrip, text[start:end].split("\n")))
        start = end


def uncut(
    text: str, whole: re.Pattern[str], *, aligned: bool = False, closes: bool = False
) -> tuple[str, list[Notice]]:
    """Plain text, less a last line that may have been cut.

    A file that was cut and one that was saved without its last line break look alike, so such a
    line counts only if it has the shape `whole` or, in a table that is `aligned` to the right, is
    laid out like the line above it. `closes` is for formats that show their own end.
    """
    text = plain(text)
    start = text.rfind("\n") + 1
    last = text[start:]
    if not last or _CLOSING.search(last[-1000:]):
        return text[:start], []
    above = text[max(start - 2 * len(last) - 10, 0) : start].rstrip().rpartition("\n")[2]
    fits = aligned and "  " in last and _layout(last) == _layout(above)
    if fits or last.isspace() or whole.search(last[-1000:]):
        doubt = "The last line has no line break. If the file was cut off, results are missing."
        return text, [] if closes else [Notice("output-cut-short", doubt)]
    cut = missing_data(
        f"The file seems cut off: its last line, ending {last.strip()[-30:]!r}, was left out.",
        "If that line is whole, add a line break after it.",
    )
    return text[:start], [cut]


def _layout(line: str) -> tuple[int, int]:
    return len(line.rstrip()), len(line.split())


def whole_lines(
    text: str, whole: re.Pattern[str], *, aligned: bool = False, closes: bool = False
) -> tuple[list[str], list[Notice]]:
    """The lines of `uncut`."""
    text, notices = uncut(text, whole, aligned=aligned, closes=closes)
    return list(each_line(text)), notices


def json_objects(text: str, key: str, notices: list[Notice]) -> Iterator[dict[str, Any]]:
    """The JSON objects with that key among other output; of a cut one, what is whole."""
    position = 0 if f'"{key}"' in text else len(text)
    while start := _OBJECT.search(text, position):
        try:
            found, position = json.JSONDecoder().raw_decode(text, start.start())
        except ValueError:
            position = text.find("\n{", start.end()) + 1 or len(text)
            notices.append(cut_short("its JSON does not end"))
            # A value is whole only once its comma has come.
            part = text[start.start() : position].rpartition(",")[0]
            found = from_json(part or "{}", allow_partial=True)
        if key in found:
            yield found


@contextmanager
def checked_json(tool: str) -> Iterator[None]:
    """Around code that takes a tool's JSON to have the types that the tool gives it."""
    try:
        yield
    except (TypeError, AttributeError, ValueError, RecursionError, OverflowError) as error:
        raise SmiscopeError(
            f"The JSON is not as {tool} writes it ({error}). Use the file as it was written."
        ) from None


def cut_short(what: str) -> Notice:
    return missing_data(f"The output is cut off: {what}.")


def missing_data(text: str, remedy: str = "Import the whole output if you have it.") -> Notice:
    """Returns a warning about a part of a log that may have held its worst figure."""
    return Notice("log-incomplete", text, remedy, blocks_pass=True)


def impossible_figures(figures: Sequence[str]) -> Notice:
    return Notice(
        "impossible-figures", f"These figures are impossible, and count as unknown: {few(figures)}."
    )


def few(items: Sequence[str], most: int = 4) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def is_wrapped(number: float) -> bool:
    """Whether a time in us, or a count, is the end of an integer's range or a wrapped negative."""
    if number % 1 and number < 2**32 / 1000:  # It was printed in ns.
        return round(number * 1000) == 2**31 - 1 or number > 2**32 / 1000 - 100
    return number == 2**31 - 1 or 2**32 - 10**6 <= number < 2**32 or number >= 10**13


def _is_possible(value: float, unit: str, signed: bool) -> bool:
    if not math.isfinite(value) or (value < 0 and not signed):
        return False
    return not is_wrapped(value) if unit == "us" else value < 10**15


def slug(words: str) -> str:
    """A tool's label as part of a metric's name."""
    return re.sub(r"[^a-z0-9.]+", "_", words.lower()).strip("_.")


def run_suffix(number: int) -> str:
    return f"_run{number}" if number > 1 else ""


def of_run(metric: Metric, number: int) -> Metric:
    """A later run's metric has a name of its own, and so have the samples behind it."""
    statistic = metric.statistic
    if isinstance(statistic, Quantile):
        statistic = replace(statistic, of=statistic.of + run_suffix(number))
    return replace(metric, name=metric.name + run_suffix(number), statistic=statistic)


def join_runs(runs: Iterable[Sequence[Metric]]) -> list[Metric]:
    """The metrics of successive runs, those after the first with `_run2` and so on."""
    return [
        of_run(metric, number)
        for number, run in enumerate(filter(None, runs), start=1)
        for metric in run
    ]


def reading(
    tool: str,
    metrics: Iterable[Metric],
    notices: Iterable[Notice] = (),
    smi_count: int | None = None,
    *,
    signed: bool = False,
) -> Reading:
    """A parser's result, in which a name that comes again gets its run's number.

    Impossible values become unknown. Negative ones are among them unless the tool is `signed`.
    """
    seen: Counter[str] = Counter()
    named, impossible = [], []
    for read in metrics:
        seen[read.name] += 1
        metric = of_run(read, seen[read.name])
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

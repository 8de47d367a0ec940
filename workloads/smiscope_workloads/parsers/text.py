# SPDX-License-Identifier: MIT
"""What all parsers share: pasted text made plain, a cut last line, and several runs in a file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from smiscope.model import Metric, Notice, Reading, SmiscopeError

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1bc")
_QUOTE = re.compile(r"\n(?:> ?)+")
_CLOSING = re.compile(r"(?:[$#>]|```)\s*$")
"""A last line that is a prompt or closes a pasted block, and so is no sign of a cut."""


def plain(text: str) -> str:
    """The text without terminal escapes, mail quoting and other systems' line ends."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").replace("\ufeff", "")
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if text.startswith(">") or "\n>" in text:
        text = _QUOTE.sub("\n", "\n" + text)[1:]
    return text


def whole_lines(text: str, is_whole: Callable[[str], object]) -> tuple[list[str], list[Notice]]:
    """The lines that are not blank, less a last one that may have been cut.

    A file that was cut and one that was saved without its last line break look alike, so such a
    line counts only if `is_whole` knows it by its shape.
    """
    *ended, last = plain(text).split("\n")
    lines = [line.rstrip() for line in ended if line and not line.isspace()]
    if not last.strip():
        return lines, []
    if is_whole(last):
        return [*lines, last.rstrip()], []
    return lines, [] if _CLOSING.search(last) else [cut_line(last)]


def cut_line(line: str) -> Notice:
    return Notice(
        f"The file is cut off: its last line, ending {line.strip()[-30:]!r}, was left out.",
        "If that line is whole, add a line break after it.",
    )


def cut_short(what: str) -> Notice:
    return Notice(f"The output is cut off: {what}.", "Import the whole output if you have it.")


def slug(words: str) -> str:
    """A tool's label as part of a metric's name."""
    return re.sub(r"[^a-z0-9.]+", "_", words.lower()).strip("_.")


def join_runs(runs: Iterable[Sequence[Metric]]) -> list[Metric]:
    """The metrics of successive runs, those after the first with `_run2` and so on."""
    return [
        metric if number == 1 else replace(metric, name=f"{metric.name}_run{number}")
        for number, run in enumerate(filter(None, runs), start=1)
        for metric in run
    ]


def reading(
    tool: str,
    metrics: Iterable[Metric],
    notices: Iterable[Notice] = (),
    smi_count: int | None = None,
) -> Reading:
    """A parser's result, in which a name that comes again gets its run's number."""
    seen: Counter[str] = Counter()
    named = []
    for metric in metrics:
        seen[metric.name] += 1
        repeat = seen[metric.name]
        name = metric.name if repeat == 1 else f"{metric.name}_run{repeat}"
        # Changing a unit leaves noise in a float's last digits.
        value = metric.value and float(f"{metric.value:.14g}")
        named.append(replace(metric, name=name, value=value))
    notes = list(dict.fromkeys(notices))
    if all(metric.value is None for metric in named):
        why = " ".join(f"{note.text} {note.remedy}".strip() for note in notes)
        raise SmiscopeError(
            f"There is no whole {tool} result in the output. "
            + (why or "Let the tool finish, and keep both its standard output and standard error.")
        )
    if any(re.search(r"_run\d+$", metric.name) for metric in named):
        notes.append(
            Notice(
                f"There are several {tool} runs; later ones' metrics end in _run2 and so on.",
                "Save each run in its own file to have them treated as replicates.",
            )
        )
    return Reading(tuple(named), tuple(notes), smi_count)

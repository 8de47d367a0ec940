# SPDX-License-Identifier: MIT
"""Recognises the tools whose output a file holds, and returns their readings."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import webencodings

from smiscope_analysis.readers.imports import gaps
from smiscope_core.model import Notice, Reading, SmiscopeError
from smiscope_workloads.deadlines import samples_of
from smiscope_workloads.parsers import PARSERS, Parser, latency_parser
from smiscope_workloads.parsers.column import read_column
from smiscope_workloads.parsers.pasted import normalise_text, strip_markup

MAX_FILE_BYTES = 512 * 2**20
COLUMN_TOOL = "latency"
"""This stands for the tool of a plain column of latencies, which has no signature."""

_NOT_TEXT = re.compile("[\\x01-\\x06\\ue000-\\uf8ff\\ufffd]")

_GAPS = latency_parser("gaps", gaps, "gaps.txt")
FORMATS = {parser.tool: parser for parser in (_GAPS, *PARSERS)}
TITLES = ", ".join(sorted(parser.title or tool for tool, parser in FORMATS.items()))

_FORMAT_HINT = (
    f"smiscope reads {TITLES}. "
    "Keep the output's headings, and its standard error too. For a plain column of latencies, "
    "add --as latency."
)
_SEARCHED_CHARS = 500_000
"""So many characters at each end of a file are searched for a tool's signature."""


@dataclass(frozen=True)
class ColumnOptions:
    """These options say how to read a plain column of latencies."""

    unit: str | None = None
    column: str | None = None
    deadline_ns: int | None = None

    def read(self, text: str, name: str, *, stored: bool = True) -> Reading:
        values_us, notices = read_column(text, name, self.unit, self.column, stored=stored)
        return Reading((), tuple(notices), samples=samples_of(values_us, self.deadline_ns))


@dataclass(frozen=True)
class ImportedFile:
    name: str
    """The name is without its folder."""
    text: str
    readings: dict[str, Reading]
    """There is a reading for each tool, and so several if, say, turbostat ran a benchmark."""

    @property
    def tool(self) -> str:
        return next(iter(self.readings))

    def combined(self) -> Reading:
        """Returns the first tool's reading, with the others' metrics under their tools' names."""
        (_, first), *others = self.readings.items()
        if not others:
            return first
        metrics, notices = list(first.metrics), list(first.notices)
        for tool, reading in others:
            metrics += [replace(metric, name=f"{tool}.{metric.name}") for metric in reading.metrics]
            notices += [
                Notice(
                    "several-tools",
                    f"The file also holds {tool} output, whose metrics start with `{tool}.`.",
                ),
                *reading.notices,
            ]
        counts = (r.smi_count for r in self.readings.values() if r.smi_count is not None)
        return Reading(tuple(metrics), tuple(dict.fromkeys(notices)), next(counts, None))


def text_of_file(path: Path) -> str:
    """Raises SmiscopeError, which gives the cause but not the file's path."""
    try:
        _check_size(path.stat().st_size)
        with path.open("rb") as stream:
            return text_of_stream(stream)
    except OSError as error:
        raise SmiscopeError(f"{error.strerror}. Name a file that you can read.") from None


def imported_file(text: str, name: str, column: ColumnOptions | None) -> ImportedFile:
    readings = {COLUMN_TOOL: _read_column(text, name, column)} if column else read_text(text)
    return ImportedFile(name, text, readings)


def _read_column(text: str, name: str, column: ColumnOptions) -> Reading:
    """A known tool's log counts as a column only if the column is that of all its samples."""
    tools: dict[str, Reading] = {}
    with suppress(SmiscopeError):
        tools = read_text(text)
    if not tools:
        return column.read(text, name, stored=False)
    counts = [m.value for r in tools.values() for m in r.metrics if m.name.endswith("_samples")]
    with suppress(SmiscopeError):
        reading = column.read(text, name, stored=False)
        if reading.samples and len(reading.samples.values_us) in counts:
            return reading
    raise SmiscopeError(
        f"{name}: it is {next(iter(tools))} output, not a plain column of latencies. Import it "
        "without --as."
    )


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise SmiscopeError(
            f"It is over the limit of {MAX_FILE_BYTES >> 20} MiB. Split it and import the parts."
        )


def text_of_stream(stream: BinaryIO) -> str:
    data = bytearray()
    while chunk := stream.read(2**20):  # One large read would ask for all of the limit's memory.
        data += chunk
        _check_size(len(data))
    text = normalise_text(webencodings.decode(data, "utf-8")[0])
    if not text or text.isspace():
        raise SmiscopeError(
            "It is empty. Several of these tools write to standard error; save that with `2>&1`."
        )
    start = text[:4096]
    if len(_NOT_TEXT.findall(start)) > len(start) / 20 + 1:
        raise SmiscopeError("It is binary, not text. If it is compressed, unpack it first.")
    return text


def read_text(text: str) -> dict[str, Reading]:
    """Returns the reading of each tool that has a whole result in the text."""
    readings, errors = {}, {}
    for parser in formats_in(text):
        try:
            readings[parser.tool] = parser.parse(text)
        except SmiscopeError as error:
            errors[parser.tool] = error
        except (ValueError, OverflowError) as error:  # Numbers too long for any machine.
            errors[parser.tool] = SmiscopeError(f"Its {parser.tool} output is damaged: {error}")
    if not readings:
        unknown = SmiscopeError(f"It is not the output of a known tool. {_FORMAT_HINT}")
        raise next(iter(errors.values()), unknown)
    tool, first = next(iter(readings.items()))
    skipped = (
        Notice("output-left-out", f"What looks like {t} output was left out.", str(e))
        for t, e in errors.items()
    )
    return readings | {tool: replace(first, notices=(*first.notices, *skipped))}


def formats_in(text: str) -> list[Parser]:
    if len(text) > 2 * _SEARCHED_CHARS:
        text = f"{text[:_SEARCHED_CHARS]}\n{text[-_SEARCHED_CHARS:]}"
    ends = strip_markup(text)
    return [parser for parser in FORMATS.values() if parser.signature.search(ends)]

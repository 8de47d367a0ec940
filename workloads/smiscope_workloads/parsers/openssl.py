# SPDX-License-Identifier: MIT
"""Parses `openssl speed` from 0.9.8 on: its tables, `-mr` lines and `-multi`."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from smiscope_core.model import Metric, Notice, Reading
from smiscope_workloads.parsers.metrics import build_reading, slug
from smiscope_workloads.parsers.truncation import complete_lines, cut_short

SIGNATURE = re.compile(
    r"1000s of bytes per second|^ *type\s+\d+ bytes|\+F\d*:\d+:|\+DT:\S|sign/s\s+verify/s|encaps/s"
    r"|\bop\s+op/s|Doing .{1,60} for \d+s on \d+ size|\d\.\d\dk +\d+\.\d\dk\s*$",
    re.M,
)
_COMPLETE_LINE = re.compile(
    r"(?:\d\.\d\dk|\s0\.00|\d\.\d\d |s\s[\d.\s]*\.\d|\.\d{6}|:\d+\.\d\d|\ds)\s*$"
)
_BYTES_ROW = re.compile(
    r"\s*([A-Za-z]\S*(?: [A-Za-z(]\S*){0,2})((?:\s+(?:\d+\.\d\dk?|infk|-?nank?))+)"
)
_KEY_ROW = re.compile(r"\s*(\S.{0,60}?)((?:\s+(?:\d+\.\d+|inf)s)+)((?:\s+(?:\d+\.\d|inf\b))+)")
_MACHINE_ROW = re.compile(r"\s*(Got: )?\+F(\d*):(\d+):(\S+)(?: from (\d+))?")
_DOING = re.compile(r"Doing (.+?)(?: ops)? for \d+s on (\d+) size blocks: (\d+) .* in ([\d.]+)s")
_KEY_KINDS = {
    "2": ("rsa", ("sign", "verify", "encr", "decr")),
    "3": ("dsa", ("sign", "verify")),
    "4": ("ecdsa", ("sign", "verify")),
    "5": ("ecdh", ("op",)),
    "6": ("eddsa", ("sign", "verify")),
    "7": ("sm2", ("sign", "verify")),
    "8": ("ffdh", ("op",)),
    "9": ("kem", ("keygens", "encaps", "decaps")),
    "10": ("signature", ("keygens", "sign", "verify")),
}


@dataclass(frozen=True)
class Timing:
    """This is one process's work on one block size."""

    algorithm: str
    block_bytes: int
    operations: int
    seconds: float
    """This is by openssl's own clock, which ticks every 10 ms."""


def timings(text: str) -> list[Timing]:
    """Returns what the progress lines on standard error say, with or without `-mr`."""
    begun: defaultdict[str, deque[int]] = defaultdict(deque)
    found = []
    for line in complete_lines(text, _COMPLETE_LINE)[0]:
        if start := re.search(r"\+DT:(.+):\d+:(\d+)$", line):
            begun[start[1]].append(int(start[2]))
        elif (end := re.search(r"\+R:(\d+):(.+):(\d+\.\d+)$", line)) and begun[end[2]]:
            found.append(Timing(end[2], begun[end[2]].popleft(), int(end[1]), float(end[3])))
        elif done := _DOING.search(line):
            found.append(Timing(done[1], int(done[2]), int(done[3]), float(done[4])))
    return found


def parse(text: str) -> Reading:
    """Returns `ALGORITHM_SIZEB` in B/s and `ALGORITHM_OPERATION` in op/s, summed over `-multi`."""
    lines, notices = complete_lines(text, _COMPLETE_LINE)
    metrics = list(_results(lines, notices))
    if not metrics and not any("Forked child" in line for line in lines):
        metrics = [
            _rate(f"{t.algorithm}_{t.block_bytes}", t.operations * t.block_bytes / t.seconds)
            for t in timings(text)
            if t.seconds
        ]
    if not metrics or not any(map(_is_result, lines)):
        notices.append(cut_short("openssl's closing table is missing"))
    return build_reading("openssl speed", metrics, notices)


def _is_result(line: str) -> bool:
    return any(row.fullmatch(line) for row in (_BYTES_ROW, _KEY_ROW, _MACHINE_ROW))


def _rate(name: str, bytes_per_s: float) -> Metric:
    return Metric(f"{slug(name)}B", bytes_per_s, "B/s", "higher")


def _results(lines: Sequence[str], notices: list[Notice]) -> Iterator[Metric]:
    sizes: list[str] = []
    operations: list[str] = []
    for line in lines:
        if header := re.search(r"\+H((?::\d+)+)|^\s*type((?:\s+\d+ bytes)+)", line):
            sizes = re.findall(r"\d+", header[1] or header[2])
        elif re.search(r"\s(?:verify|op|decaps|decr\.)/s$", line):
            operations = re.findall(r"(\S+)/s", line)
        elif row := _MACHINE_ROW.fullmatch(line):
            # A child's share comes behind "Got:"; the parent prints the total afterwards.
            if not row[1]:
                yield from _machine_row(row[2], row[3], row[4].split(":"), sizes, notices)
        elif row := _KEY_ROW.fullmatch(line):
            yield from _key_row(row[1], len(row[2].split()), row[3].split(), operations, notices)
        elif (row := _BYTES_ROW.fullmatch(line)) and (sizes or row[2].endswith("k")):
            yield from _bytes_row(row[1], row[2].split(), sizes, notices)


def _bytes_row(
    name: str, cells: Sequence[str], sizes: Sequence[str], notices: list[Notice]
) -> Iterator[Metric]:
    if len(cells) < len(sizes):
        notices.append(cut_short(f"{name} has {len(cells)} of {len(sizes)} block sizes"))
    for column, cell in enumerate(cells):
        value = float(cell.replace("k", "e3" if "." in cell else ""))
        if not value:  # An algorithm that was compiled out.
            continue
        if len(cells) <= len(sizes):
            yield _rate(f"{name}_{sizes[column]}", value)
        else:
            yield Metric(f"{slug(name)}_column{column + 1}", value, "B/s", "higher")


def _key_row(
    name: str, columns: int, cells: Sequence[str], operations: Sequence[str], notices: list[Notice]
) -> Iterator[Metric]:
    if len(cells) < max(columns, len(operations)):
        notices.append(cut_short(f"the row of {name} lacks rates"))
    if columns < len(operations):  # What looks like a rate is the start of a time.
        return
    if len(operations) != columns:
        operations = [f"column{number}" for number in range(1, columns + 1)]
    # One key size is in up to three tables, which only their operations tell apart.
    table = {"encaps": "kem_", "sign": "signature_"}.get(operations[1], "") if columns == 3 else ""
    for operation, cell in zip(operations, cells, strict=False):
        yield Metric(slug(f"{table}{name} {operation}"), float(cell), "op/s", "higher")


def _machine_row(
    kind: str, index: str, cells: Sequence[str], sizes: Sequence[str], notices: list[Notice]
) -> Iterator[Metric]:
    if not kind:
        rates = [cell for cell in cells[1:] if re.fullmatch(r"\d+\.\d\d", cell)]
        yield from _bytes_row(cells[0], rates, sizes, notices)
        return
    values = [float(cell) for cell in cells if re.fullmatch(r"\d+\.\d{6}", cell)]
    if kind not in _KEY_KINDS or not values or not min(values):
        return
    family, operations = _KEY_KINDS[kind]
    if operations == ("op",):
        values = [max(values)]  # A rate and its inverse, in an order that depends on the version.
    elif max(values) < 1:
        values = [1 / value for value in values]  # Before 1.1.0: seconds for each operation.
    label = [cell for cell in cells if "." not in cell]
    if family not in ("rsa", "dsa", "ffdh", "eddsa", "sm2"):
        label.append(
            f"number{index}"
        )  # Several curves share a size, and their names are not given.
    for operation, value in zip(operations, values, strict=False):
        yield Metric(slug(" ".join([family, *label, operation])), value, "op/s", "higher")

# SPDX-License-Identifier: MIT
"""Parses readings of MSR_SMI_COUNT by `rdmsr 0x34`, in a session that shows the commands.

The numbers themselves show neither their base nor their CPU, so both come from the command.
"""

import getopt
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from smiscope_core.model import Events, Metric, Notice, Reading, SmiscopeError
from smiscope_workloads.parsers.metrics import build_reading
from smiscope_workloads.parsers.pasted import strip_markup
from smiscope_workloads.parsers.truncation import complete_lines, missing_data

SIGNATURE = re.compile(r"\brdmsr[ \t][^\n]{0,80}?(?<![\w:])(?:0x0*34|52)(?![\w:])", re.I)
_COMMAND = re.compile(r"\brdmsr[ \t]+([^;&|#)`\n]*)")
_VALUE = re.compile(r"\s*(?:CPU ?\d+: *)?(?:0x)?([0-9a-f]{1,20})U?\s*$", re.I)
_PROMPT = re.compile(r"\s*(?:[$#%>](?:\s|$)|\[?[\w.-]+@[\w.-]+|\S+[$#>]\s)")
_HOST = re.compile(r"\s*\[?[\w.-]+@([\w.-]+)|.*?\bssh\s+(?:\S+@)?([\w.-]+)")
_BASES = {"x": 16, "X": 16, "d": 10, "u": 10, "o": 8}
_LONG_OPTIONS = {
    "hexadecimal": "x",
    "capital-hexadecimal": "X",
    "decimal": "d",
    "signed-decimal": "d",
    "unsigned-decimal": "u",
    "octal": "o",
    "c-language": "c",
    "zero-fill": "0",
    "zero-pad": "0",
    "all": "a",
    "processor=": "p",
    "cpu=": "p",
    "bitfield=": "f",
}
_WRAP, _NEAR_WRAP = 2**32, 2**20
"""The counter has 32 bits. A fall is a wrap only if that takes fewer SMIs than the second."""
_AGAIN = "Run `rdmsr 0x34` by itself, before and after, and keep both commands."


@dataclass(frozen=True)
class _Command:
    base: int
    cpu: str | None
    """None stands for several, as from -a or a loop over -p."""


def parse(text: str) -> Reading:
    """Returns `smis`, the largest rise on one CPU, and `smis_since_reset`, the last reading."""
    # A last number is whole if it is as long as the one before it.
    earlier = filter(_VALUE.match, reversed(strip_markup(text[-2000:]).split("\n")[:-1]))
    lines, notices = complete_lines(
        text, re.compile(rf"\S.{{{len(next(earlier, '0').strip()) - 1}}}")
    )
    series: defaultdict[str, list[int]] = defaultdict(list)
    for command, values in _readings(lines):
        for place, value in enumerate(values):
            series[command.cpu or f"{place} of {len(values)}"].append(value)
    if not series:
        raise SmiscopeError(
            "rdmsr gave no reading. It needs root and the module msr, and AMD's processors and "
            "Intel's before Nehalem have no MSR 0x34; `smiscope detect` works without it."
        )
    last = Metric("smis_since_reset", max(values[-1] for values in series.values()), "count")
    rises = [[_rise(a, b) for a, b in pairwise(v)] for v in series.values() if len(v) > 1]
    count = max((sum(filter(None, some)) for some in rises), default=None)
    if count is None:
        warning = Notice(
            "single-reading",
            "No CPU was read twice, so the SMIs of no known time were counted.",
            _AGAIN,
        )
    elif not any(map(any, series.values())):
        text = "The counter reads 0, as it also does in a virtual machine, so the count is unknown."
        warning, count = (
            Notice("smi-count-ambiguous", text, "`smiscope doctor` shows whether it works."),
            None,
        )
    elif any(None in some for some in rises):
        text = "The counter fell, so a reboot or a suspend reset it, and the count is unknown."
        warning = missing_data(text, _AGAIN)
    else:
        smis = Metric("smis", count, "count", "lower", events=Events.singles(count, None))
        return build_reading("rdmsr", [smis, last], notices, count)
    smis = Metric("smis", count or None, "count", "lower", bound="lower")
    return build_reading("rdmsr", [smis, last], [*notices, warning])


def _rise(before: int, after: int) -> int | None:
    rise = (after - before) % _WRAP
    return rise if after >= before or rise < _NEAR_WRAP else None


def _readings(lines: Sequence[str]) -> Iterator[tuple[_Command, list[int]]]:
    """Yields each call's values: one, or one for each CPU."""
    starts = [n for n, line in enumerate(lines) if _COMMAND.search(line)]
    hosts = set()
    for start, end in pairwise([*starts, len(lines)]):
        line = lines[start]
        commands = [_command(words) for words in _COMMAND.findall(line)]
        below = list(takewhile(lambda one: not _PROMPT.match(one), lines[start + 1 : end]))
        is_list = re.search(r";|&&", line)
        values = [
            m[1] for m in (filter if is_list else takewhile)(bool, map(_VALUE.match, below)) if m
        ]
        if not (values and any(commands)):
            continue
        hosts.add((host := _HOST.match(line)) and (host[1] or host[2]))
        if len(hosts - {None}) > 1:
            raise SmiscopeError("Its readings are of several machines. Save each one's apart.")
        for command, own in _assign_values(line, commands, values):
            if command:
                yield command, [_number(value, command.base) for value in own]


def _assign_values(
    line: str, commands: Sequence[_Command | None], values: list[str]
) -> Iterator[tuple[_Command | None, list[str]]]:
    several = {bool(command and not command.cpu) for command in commands}
    loop = re.search(r"\b(?:while|for|until)\b.*\bdo\b", line)
    each, odd = divmod(len(values), len(commands))
    if several == {False} and loop and len(commands) == 1:
        commands, each = [commands[0]] * len(values), 1
    # A pipe or a substitution may change the numbers, and a loop hides where each call's end.
    is_changed = re.search(r"\brdmsr[^;&]*[|)`]", line)
    repeats = (
        loop and several != {False} and ("$" not in _COMMAND.findall(line)[0] or "sleep" in line)
    )
    if is_changed or repeats or odd or len(several) > 1 or (several == {False} and each != 1):
        raise SmiscopeError(
            f"It is not clear which number is which reading after {line.strip()[:80]!r}. {_AGAIN}"
        )
    return ((command, values[n * each : (n + 1) * each]) for n, command in enumerate(commands))


def _command(text: str) -> _Command | None:
    """Returns None for a command that reads another register, and for prose."""
    words = re.sub(r"\d?>\s*\S*", "", text).replace('"', "").replace("'", "").split()
    try:
        pairs, registers = getopt.gnu_getopt(words, "xXduoc0ap:f:", list(_LONG_OPTIONS))
    except getopt.GetoptError:
        return None
    if len(registers) != 1 or not re.fullmatch(r"0[xX]0*34|52", registers[0]):
        return None
    base, cpu = 16, "0"
    for flag, value in pairs:
        letter = _LONG_OPTIONS.get(flag[2:]) or _LONG_OPTIONS.get(f"{flag[2:]}=") or flag[1:]
        base = _BASES.get(letter, base)
        cpu = {"a": "$all", "p": value}.get(letter, cpu)
        if letter == "f" and value not in ("31:0", "63:0"):
            raise SmiscopeError(f"The bits {value[:20]} are not the whole counter. {_AGAIN}")
    return _Command(base, None if "$" in cpu else cpu)


def _number(digits: str, base: int) -> int:
    try:
        if (value := int(digits, base)) < _WRAP:
            return value
    except ValueError:
        pass
    raise SmiscopeError(f"{digits} is no count of 32 bits in base {base}, as asked for. {_AGAIN}")

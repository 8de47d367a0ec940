# SPDX-License-Identifier: MIT
"""This module parses the values of options, and has the options that need no machine.

Each parser raises ValueError with the fix.
"""

import math
import re
import secrets
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from pydantic import ByteSize, TypeAdapter, ValidationError

from smiscope_core.model import format_time, parse_time
from smiscope_core.model.cpus import format_cpus, parse_cpus

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

_MAX_BYTES = 2**50
_MAX_CPU_LIST_LENGTH = 400
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_DECIMAL = r"[0-9]{1,12}(?:\.[0-9]{0,24})?|\.[0-9]{1,24}"
_RATE = re.compile(rf"((?:{_DECIMAL})(?:e-[0-9]{{1,2}})?) *(?:/ *(?:s|({_DECIMAL}) *s?))?", re.I)
_FREQUENCY = re.compile(rf"({_DECIMAL}) *([kmg]?)hz", re.I)
_BANDWIDTH = re.compile(rf"({_DECIMAL}) *([kmgt]?)(?:bit/s|bps|bit)", re.I)


def positive_time(text: str) -> int:
    if not (time_ns := parse_time(text)):
        raise ValueError("a time of zero makes no sense here; write one like 100us or 60s")
    return time_ns


def time_between(min_ns: int, max_ns: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not min_ns <= (time_ns := parse_time(text)) <= max_ns:
            bounds = f"{format_time(min_ns)} to {format_time(max_ns)}"
            raise ValueError(f"{text} is out of range; write a time from {bounds}")
        return time_ns

    return parse


def rate(text: str) -> Fraction:
    """Returns a number of events a second, which is written like 10, 10/s or 1/3600."""
    found = _RATE.fullmatch(text.strip())
    if not found or not (seconds := Fraction(found[2] or 1)):
        raise ValueError(f"{text[:60]!r} is not a rate; write one like 12, 0.5/s or 1/3600")
    return Fraction(found[1]) / seconds


def positive_rate(text: str) -> Fraction:
    if not (per_s := rate(text)):
        raise ValueError("nothing happens at a rate of zero; write one like 12 or 0.5")
    return per_s


def frequency(text: str) -> float:
    if not (found := _FREQUENCY.fullmatch(text)) or not float(found[1]):
        raise ValueError(f"{text!r} is not a frequency; write one like 3GHz or 1460MHz")
    return float(found[1]) * _PREFIXES[found[2].lower()]


def bandwidth(text: str) -> int:
    found = _BANDWIDTH.fullmatch(text.strip())
    bits_per_s = round(float(found[1]) * _PREFIXES[found[2].lower()]) if found else 0
    if bits_per_s < 1000 or "Bps" in text:  # That would be bytes.
        raise ValueError(
            f"{text!r} is no link's speed; write it in bits, like 1Gbit/s or 100Gbit/s"
        )
    return bits_per_s


def byte_size(text: str) -> int:
    try:
        found = int(text, 16) if text.lower().startswith("0x") else text
        size_bytes = int(TypeAdapter(ByteSize).validate_python(found))
    except (ValidationError, ValueError, OverflowError):
        size_bytes = 0
    if not 0 < size_bytes <= _MAX_BYTES:
        raise ValueError(f"{text!r} is no size up to 1 PiB; write one like 4096, 64KiB or 12MiB")
    return size_bytes


def message_size(text: str) -> int:
    if (size_bytes := byte_size(text)) > 2**30:
        raise ValueError(f"{text} is over 1 GiB, the most that one message may hold")
    return size_bytes


def percent(text: str) -> float:
    """Returns `10%` as 0.1. A bare number is refused, since 0.1 could be either."""
    digits, sign, rest = text.partition("%")
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not sign or rest.strip() or not 0 <= number < math.inf:
        raise ValueError(f"{text!r} is not a percentage; write one like 10% or 0.5%")
    return number / 100


def share_of_time(text: str) -> float:
    if not 1e-12 <= (share := percent(text)) <= 1:
        raise ValueError(f"{text} is no share of the time; write one above 0% and up to 100%")
    return share


def cpu_list(text: str) -> str:
    if text.strip().lower() == "all":
        return "all"
    try:
        cpus = format_cpus(parse_cpus(text))
    except ValueError:
        message = f"{text[:60]!r} is not a list of CPUs; write one like 3, 2,4-7 or all"
        raise ValueError(message) from None
    if len(cpus) > _MAX_CPU_LIST_LENGTH:
        raise ValueError(
            f"the list is over {_MAX_CPU_LIST_LENGTH} characters; write ranges, or all"
        )
    return cpus


def address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"\s*(?:(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):)?([0-9]{1,5})\s*", text)
    if not found or int(found[3]) > 65_535:
        raise ValueError(f"{text!r} is no address; write one like 127.0.0.1:9946 or [::1]:9946")
    if found[2] == "":  # To other exporters that means every interface.
        raise ValueError(
            f"{text!r} names no host; write 127.0.0.1:{found[3]} for this machine alone, or "
            f"0.0.0.0:{found[3]} for every interface"
        )
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def seed(text: str) -> int:
    if text.lower() != "random" and not text.isdecimal():
        raise ValueError(f"{text!r} is no seed; write a whole number, or random")
    return int(text) if text.isdecimal() else secrets.randbits(32)


def was_given(name: str) -> bool:
    """Tells whether the user gave the current command's parameter of that name."""
    return click.get_current_context().get_parameter_source(name) != ParameterSource.DEFAULT


def time_option(flag: str, text: str, parse: Callable[[str], int], default: str = "") -> Decorator:
    """Returns an option such as `--bin`, which the command gets as `bin_ns`."""
    settings: dict[str, Any] = {"default": default, "show_default": True} if default else {}
    return click.option(flag, f"{flag[2:]}_ns", type=parse, metavar="TIME", help=text, **settings)


def list_option(names: str, each: Any, metavar: str, text: str) -> Decorator:
    """Returns an option that takes values of the type `each`, separated by commas or repeated.

    The command gets a tuple without repeats, which is empty if the option was not given. `names`
    is the flag, and then the parameter's name if that differs.
    """
    kind = click.types.convert_type(each)

    def parse(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> tuple[Any, ...]:
        parts = (part.strip() for typed in texts for part in typed.split(","))
        return tuple(dict.fromkeys(kind.convert(part, param, ctx) for part in parts))

    return click.option(*names.split(), multiple=True, callback=parse, metavar=metavar, help=text)


def out_option(default: str) -> Decorator:
    """Returns `--out` for a command that stores a run."""
    return click.option("--out", type=click.Path(path_type=Path), help=f"[default: {default}]")


def page_option(default: str) -> Decorator:
    """Returns `--out` for a command that only writes a page. The command gets it as `folder`."""
    text = f"The folder for the page.  [default: {default}]"
    return click.option(
        "--out", "folder", type=click.Path(path_type=Path, file_okay=False), help=text
    )


def json_option(text: str = "Print JSON.") -> Decorator:
    return click.option("--json", "as_json", is_flag=True, help=text)

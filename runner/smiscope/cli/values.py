# SPDX-License-Identifier: MIT
"""The kinds of value that options take, and lists of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click
from pydantic import ByteSize, TypeAdapter, ValidationError

from smiscope_core.model import parse_time

F = TypeVar("F", bound=Callable[..., Any])
_LARGEST_BYTES = 2**50


def positive_time(written: str) -> int:
    if not (time_ns := parse_time(written)):
        raise ValueError("a time of zero makes no sense here; write one like 100us or 60s")
    return time_ns


def byte_size(written: str) -> int:
    try:
        found = int(written, 16) if written.lower().startswith("0x") else written
        size_bytes = int(TypeAdapter(ByteSize).validate_python(found))
    except (ValidationError, ValueError, OverflowError):
        size_bytes = 0
    if not 0 < size_bytes <= _LARGEST_BYTES:
        raise ValueError(f"{written!r} is no size up to 1 PiB; write one like 4096, 64KiB or 12MiB")
    return size_bytes


def parse_percent(written: object) -> float:
    """`10%` as 0.1. A bare number is refused: 0.1 could be either."""
    digits, sign, rest = str(written).partition("%")
    try:
        number = float(digits)
    except ValueError:
        number = math.nan
    if not sign or rest.strip() or not 0 <= number < math.inf:
        raise ValueError(f"{written!r} is not a percentage; write one like 10% or 0.5%")
    return number / 100


class Percent(click.ParamType[float]):
    name = "percent"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            return parse_percent(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def list_option(*names: str, each: Any, metavar: str, help: str) -> Callable[[F], F]:
    """An option whose values, of the type `each`, come with commas between them or by repeating it.

    The command gets a tuple without repeats, which is empty if the option was not given.
    """
    kind = click.types.convert_type(each)

    def read(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> tuple[Any, ...]:
        words = (word.strip() for text in texts for word in text.split(","))
        return tuple(dict.fromkeys(kind.convert(word, param, ctx) for word in words))

    return click.option(*names, multiple=True, callback=read, metavar=metavar, help=help)

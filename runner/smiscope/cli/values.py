# SPDX-License-Identifier: MIT
"""The kinds of value that options take, and lists of them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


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

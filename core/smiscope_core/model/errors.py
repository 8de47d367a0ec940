# SPDX-License-Identifier: MIT
"""These are the errors that users see, and the functions that word them."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches

from pydantic import BaseModel, ValidationError

Say = Callable[[str], None]
"""Reports a step that takes a while."""


class SmiscopeError(Exception):
    """A failure that the user can act on. Its text names the cause and the fix."""


class MachineLost(SmiscopeError):
    """A machine hung or crashed, or the link to it broke."""


def last_lines(text: str, count: int = 15) -> str:
    """The end of a program's output, indented for a message."""
    lines = [line.rstrip()[:300] for line in text[-20_000:].splitlines() if line.strip()]
    return "\n".join(f"  {line}" for line in lines[-count:])


def choices(word: str, known: Iterable[str]) -> str:
    """The fix for a word that is not among the known ones."""
    known = sorted(known)
    close = get_close_matches(word.lower(), known, n=1)
    return (f'did you mean "{close[0]}"? ' if close else "") + f"Choose from: {', '.join(known)}"


def explain(error: ValidationError, model: type[BaseModel]) -> list[str]:
    lines = []
    for fault in error.errors():
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            known = (name for name, field in model.model_fields.items() if field.repr)
            lines.append(f'unknown key "{key}"; {choices(key, known)}')
        elif fault["type"] == "missing":
            lines.append(f'the key "{key}" is missing; add it')
        elif fault["type"] == "value_error":
            message = fault["msg"].removeprefix("Value error, ")
            lines.append(f"{key}: {message}" if key else message)
        else:
            wanted = fault["msg"].removeprefix("Input ")
            lines.append(f"{key}: {wanted}, not {str(fault['input'])[:60]!r}")
    return lines

# SPDX-License-Identifier: MIT
"""Parses a plan's text, which may have been copied from a web page, a PDF or a terminal."""

import re
import tomllib
import unicodedata
from typing import Any

from smiscope_core.model import Notice, SmiscopeError

_INVISIBLE = "\u00a0\u00ad\u1680\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff"
"""This regular expression class has the characters that show as a space, or not at all."""
_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_MAX_NOTICES = 3
_BLANK = f"[ \t{_INVISIBLE}]"
_FIRST_TOML_LINE = re.compile(
    rf"""^{_BLANK}*(\[+[\w {_INVISIBLE}]+\]*{_BLANK}*(\#.*)?$"""
    rf"""|["'\w.-]+{_BLANK}*=|(blocks|probes|seed|targets)\b)""",
    re.MULTILINE | re.IGNORECASE,
)
_BARE_TIME = re.compile(r"=\s*([\d.]+\s*[a-z]+)\s*(#.*)?$", re.IGNORECASE)


def without_title(text: str, source: str) -> tuple[str, list[Notice]]:
    """Blanks a pasted prompt or a title, keeping the line numbers."""
    start = match.start() if (match := _FIRST_TOML_LINE.search(text)) else 0
    title = [line for line in map(str.strip, text[:start].splitlines()) if line[:1] not in "#"]
    notices = [
        Notice(
            "text-above-plan",
            f"{source}: {line[:80]!r}, above the plan, is ignored.",
            "Put # before it.",
        )
        for line in title[:3]
    ]
    return "\n" * text.count("\n", 0, start) + text[start:], notices


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1].strip()[:200]
        bare = _BARE_TIME.search(line)
        fix = f'Put the time in quotes: "{bare[1]}".' if bare else "See `smiscope plans quick`."
        raise SmiscopeError(f"{source} is not TOML: {error}\n  {line}\n{fix}") from None


def find_confusable_characters(text: str, *, quotes: bool) -> list[Notice]:
    """Reports the first few, outside comments. `quotes` adds typographic quotes."""
    odd = re.compile(f"[{_INVISIBLE}{_QUOTES}]" if quotes else f"[{_INVISIBLE}]")
    notices = []
    for number, line in enumerate(text.split("\n"), start=1):
        found = odd.search(line)
        if found and not _in_comment(line, found.start()):
            notices.append(_notice(found[0], f"line {number}, column {found.start() + 1}"))
            if len(notices) == _MAX_NOTICES:
                break
    return notices


def _in_comment(line: str, column: int) -> bool:
    """Tells whether the column comes after a `#` that is outside quotes."""
    code, comment, _ = line[:column].partition("#")
    return bool(comment) and not (code.count('"') % 2 or code.count("'") % 2)


def _notice(character: str, place: str) -> Notice:
    name = unicodedata.name(character).lower().replace("no-break", "non-breaking")
    if character in _QUOTES:
        remedy = "Type a plain \" or ' in its place."
    elif character.isspace():
        remedy = "Type an ordinary space in its place."
    else:
        remedy = "Delete it; it is invisible."
    return Notice("confusable-character", f"{place} has a {name} (U+{ord(character):04X}).", remedy)

# SPDX-License-Identifier: MIT
"""Characters that come with text copied from a web page, a PDF or a word processor."""

import re
import unicodedata

from smiscope_core.model import Notice

UNSEEN = "\u00a0\u00ad\u1680\u2000-\u200f\u2028-\u202f\u205f\u2060\u3000\ufeff"
"""For a regular expression's class: they show as a space, or not at all."""
_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_MAX_NOTICES = 3


def find_confusable_characters(text: str, *, quotes: bool) -> list[Notice]:
    """The first lines that have one, outside comments. `quotes` adds typographic quotes."""
    odd = re.compile(f"[{UNSEEN}{_QUOTES * quotes}]")
    notices = []
    for number, line in enumerate(text.split("\n"), start=1):
        found = odd.search(line)
        if found and not _in_comment(line, found.start()):
            notices.append(_notice(found[0], f"line {number}, column {found.start() + 1}"))
            if len(notices) == _MAX_NOTICES:
                break
    return notices


def _in_comment(line: str, column: int) -> bool:
    """After a `#` that no quote leaves open."""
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

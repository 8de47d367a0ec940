# SPDX-License-Identifier: MIT
"""Undoes what terminals, mailers and loggers do to a tool's output."""

import re
from collections import Counter

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1bc")
_SOFT_BREAK = re.compile(r"=\n(?<=[^\n]{70}[^=\n]=\n)")
"""This matches where a mailer split a long line, even inside a number."""
_MAIL_CODES = {"=20\n": "\n", "=09": "\t", "=C2=A0": " ", "=3D": "="}
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_DATED = rf"\d{{4}}-\d\d-\d\d[T ]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
_SYSLOG = rf"[A-Z][a-z]{{2}} [ \d]\d {_CLOCK}"
_PREFIXES = (
    r"[ \t]{0,16}(?:[A-Z]{2,3}>|>|&gt;)",
    rf"(?:{_DATED}|{_SYSLOG})(?: [a-z][\w.-]* [a-z][\w./-]*(?:\[\d+\])?:(?=\s))?",
    rf"\[(?: *\d+\.\d{{6}}|{_CLOCK}|{_DATED})\]",
)
_PREFIX = re.compile(rf"\n(?:(?:{'|'.join(_PREFIXES)}) ?)+")
"""This matches quoting, and the stamps of build servers, the journal and serial consoles."""
_MARK = re.compile(r"\n[ \t]*(#|\||//|\*|\+(?![A-Z]+\d*:\S)|\[[a-z][\w.-]*\]|[a-z][\w.-]* +\|)")
"""This marks a comment, a patch or a container. Tools start only a minority of lines so."""
_BOLD = re.compile(r"(?<![\w*])(\*\*?)(\w(?:[^*\n]{0,200}[\w%)])?)\1(?![\w*])")
"""This matches bold type in mail and Markdown, which people give to a figure that worries them."""
_BLANK_LINES = re.compile(r"\n(?:[ \t]*\n){3,}")
_MAX_BLANKS = 200
_SAMPLED_CHARS = 100_000


def normalise_text(text: str) -> str:
    """Returns the text with plain line ends and spaces, and without marks that show nothing."""
    # Serial consoles, crashes and log rotation leave zeros in a log.
    text = text.replace("\0", "").replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\xa0", " ").replace("\u202f", " ")


def strip_markup(text: str, *, keep_stamps: bool = False) -> str:
    """Removes escapes, echoed keys, quoting, prefixes and other systems' line ends."""
    text = normalise_text(text)
    if "^" in text:
        text = text.replace("^C", "").replace("^Z", "").replace("^\\", "")
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "*" in text:
        text = _BOLD.sub(r"\2", text)
    if "=3D" in text or ("=\n" in text and _SOFT_BREAK.search(text)):
        # Not quopri, which would take fio's `min=12` for an escape if the file only looks mailed.
        text = _SOFT_BREAK.sub("", text)
        for code, meaning in _MAIL_CODES.items():
            text = text.replace(code, meaning)
    if not keep_stamps and _PREFIX.search(f"\n{text[:_SAMPLED_CHARS]}\n{text[-_SAMPLED_CHARS:]}"):
        text = _PREFIX.sub("\n", "\n" + text)[1:]
    return _collapse_blanks(_strip_line_marks(text))


def _collapse_blanks(text: str) -> str:
    """Patterns that allow any white space would take the square of a long stretch's length."""
    for blank in " \t":
        if blank * _MAX_BLANKS in text:
            text = re.sub(f"{blank}{{{_MAX_BLANKS},}}", blank * _MAX_BLANKS, text)
    return _BLANK_LINES.sub("\n\n\n", text)


def _strip_line_marks(text: str) -> str:
    start = "\n" + text[:_SAMPLED_CHARS]
    lines = sum(not line.isspace() for line in start.splitlines(keepends=True))
    for mark, count in Counter(_MARK.findall(start)).most_common(1):
        if count > max(2 * lines / 3, 2):
            return re.sub(rf"\n[ \t]*{re.escape(mark)} ?", "\n", "\n" + text)[1:]
    return text

# SPDX-License-Identifier: MIT
"""Terminal output. Markup is off, so names and tools' output stay text."""

from collections.abc import Iterable

from rich.console import Console

from smiscope_core.model import Notice

out = Console(markup=False, emoji=False, highlight=False)
"""Results."""
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
"""Progress, warnings and questions."""


def printable(text: str) -> str:
    """Keeps control characters in a stored run or a target's output from driving the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " " for letter in text)


def say(text: str) -> None:
    """Tells the user what is going on."""
    err.print(printable(text), style="dim", soft_wrap=True)


def warn(notices: Iterable[Notice]) -> None:
    for notice in dict.fromkeys(notices):
        # After a tool's own lines, the remedy would read as one more of its words.
        between = "\n" if "\n" in notice.text else " "
        text = f"Warning: {notice.text}{between}{notice.remedy}"
        err.print(text.strip(), style="yellow", soft_wrap=True)

# SPDX-License-Identifier: MIT
"""These are the parts that reports and notebooks are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from smiscope_core.model import Notice, Verdict

Row = Mapping[Any, Any]
Format = Callable[[Row], str]
"""This makes a cell's text from the numbers in its row."""


def formatted(frame: pd.DataFrame, formats: Mapping[str, Format | None]) -> pd.DataFrame:
    """Returns a column for each format, by heading. None takes the frame's own column."""
    rows = frame.to_dict("records")
    columns = {
        heading: list(map(text, rows)) if text else frame.get(heading)
        for heading, text in formats.items()
    }
    return pd.DataFrame(columns, index=frame.index)


@dataclass(frozen=True)
class Chart:
    """A chart is one panel. Whoever shows it adds the title and the source."""

    name: str
    """It is unique in the report, and the file's name is made from it."""
    title: str
    caption: str
    source: str
    """The data came from hardware, a virtual machine, emulation, a model or a publication."""
    draw: Callable[[Axes], None]
    height: float = 1
    """A chart of a few bars needs only this share of the usual height."""


@dataclass(frozen=True)
class Table:
    """A table is shown on the page, and saved as NAME.csv."""

    name: str
    title: str
    frame: pd.DataFrame
    caption: str = ""
    folded: bool | None = None
    """If set, the page shows the table only on a click. By default it folds a long one."""
    formats: Mapping[str, Format | None] = field(default_factory=dict)
    """These are the columns to show, by heading; None takes the frame's own.

    If there are none, the frame is shown.
    """
    view: pd.DataFrame | None = None
    """The page shows this in the table's place, under its titles as they are. It does not change
    the CSV file, and if it is empty the table is only saved."""

    @property
    def is_shown(self) -> bool:
        return not (self.frame if self.view is None else self.view).empty

    def shown(self) -> pd.DataFrame:
        """Returns the formatted columns that people see."""
        return formatted(self.frame, self.formats) if self.formats else self.frame

    def saved(self) -> pd.DataFrame:
        """Returns the CSV file's columns: those that are shown, then the numbers behind them."""
        if not self.formats:
            return self.frame.copy()
        rest = [name for name in self.frame if name not in self.formats]
        return pd.concat([self.shown(), self.frame[rest]], axis="columns")


@dataclass(frozen=True)
class KeyFigure:
    """This is one of the three or four numbers behind a page's answer."""

    label: str
    value: str
    """It is short, as it stands in large type: `1.2 ms` or `unknown`."""
    note: str = ""
    """This small text sets the value in context, as in `limit 20 us`."""


@dataclass(frozen=True)
class Headline:
    """A Headline is the first screen of a page: what was asked, the answer, and its evidence."""

    question: str
    answer: Verdict | str
    """This is the verdict that gave the command's exit status or, if there was nothing to judge,
    one short sentence."""
    figures: tuple[KeyFigure, ...] = ()
    detail: str = ""
    """This sentence or two follow the answer in ordinary type."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """These say what was measured. A run's page adds the machine, BIOS, kernel, load and times,
    unless they are given here. An empty text leaves a fact out."""
    error: str | None = None
    """This says why the command ended with an error. Only a failure outranks it."""
    replaces: tuple[str, ...] = ()
    """These findings say what the headline says, so only the terminal and notebooks give them."""
    beside_the_point: frozenset[str] = frozenset()
    """The warnings with these codes concern other figures than the answer's."""


@dataclass(frozen=True)
class Section:
    """A section is one topic of a report. Its findings and notices go to the top of the page."""

    title: str
    findings: tuple[str, ...] = ()
    charts: tuple[Chart, ...] = ()
    tables: tuple[Table, ...] = ()
    notices: tuple[Notice, ...] = ()
    opens: bool = False
    """If set, it holds the answer that the run was made for, and precedes the findings."""
    headline: Headline | None = None
    """The first section that has one heads the page, and its first chart is the lead plot."""

# SPDX-License-Identifier: MIT
"""The parts that reports and notebooks are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from smiscope_core.model import Notice

Row = Mapping[Any, Any]
Format = Callable[[Row], str]
"""Makes a cell's text from the numbers in its row."""


@dataclass(frozen=True)
class Chart:
    """One panel. Whoever shows it adds the title and the source."""

    name: str
    """Unique in the report; the file's name is made from it."""
    title: str
    caption: str
    source: str
    """Where the data came from: hardware, virtual machine, emulated, model or published."""
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Table:
    """Shown on the page, and saved as NAME.csv."""

    name: str
    title: str
    frame: pd.DataFrame
    caption: str = ""
    folded: bool | None = None
    """Whether the page shows it only on a click; by default, if it is long."""
    formats: Mapping[str, Format | None] = field(default_factory=dict)
    """The columns to show, by heading; None takes the frame's own. If empty, the frame is shown."""

    def shown(self) -> pd.DataFrame:
        """What people see."""
        if not self.formats:
            return self.frame
        rows = self.frame.to_dict("records")
        columns = {
            heading: list(map(text, rows)) if text else self.frame.get(heading)
            for heading, text in self.formats.items()
        }
        return pd.DataFrame(columns, index=self.frame.index)

    def saved(self) -> pd.DataFrame:
        """What programs get: the columns that are shown, then the numbers behind them."""
        if not self.formats:
            return self.frame.copy()
        rest = [name for name in self.frame if name not in self.formats]
        return pd.concat([self.shown(), self.frame[rest]], axis="columns")


@dataclass(frozen=True)
class Section:
    """One topic of a report. Findings and notices are gathered at the top of the page."""

    title: str
    findings: tuple[str, ...] = ()
    charts: tuple[Chart, ...] = ()
    tables: tuple[Table, ...] = ()
    notices: tuple[Notice, ...] = ()
    opens: bool = False
    """Whether it holds the answer that the run was made for, and so stands before the findings."""

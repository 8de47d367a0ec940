# SPDX-License-Identifier: MIT
"""This section shows the length of the SMI that each blackbox code gives."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MultipleLocator

from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Format, Headline, KeyFigure, Section, Table
from smiscope_analysis.report.formats import cell
from smiscope_analysis.stats.trials import Measured, measured
from smiscope_analysis.text import listed, quantity, span
from smiscope_core.model.options import ScanOptions

_LENGTHS = {"Median": "median_us", "Shortest": "min_us", "Longest": "max_us"}


def length_table(run: Run) -> Table:
    columns = ["Code", *_LENGTHS.values(), "smi_count", "Note"]
    frame = pd.DataFrame(map(_row, measured(run)), columns=columns).astype({"smi_count": "Int64"})
    formats: dict[str, Format | None] = {
        "Code": None,
        **{heading: cell(column, span, "") for heading, column in _LENGTHS.items()},
        "SMIs": lambda row: "" if pd.isna(row["median_us"]) else cell("smi_count", str)(row),
        "Note": None,
    }
    title = f"SMI length by code, {ScanOptions.of(run.manifest).repeats} tries each"
    return Table("scan", title, frame, formats=formats)


def _row(one: Measured) -> dict[str, object]:
    row: dict[str, object] = {"Code": one.trial.condition}
    if reading := one.readings.get("scan"):
        row |= dict(zip(_LENGTHS.values(), (m.value for m in reading.metrics), strict=True))
        note = "raised no SMI" if reading.smi_count == 0 else ""
        return row | {"smi_count": reading.smi_count, "Note": note}
    unfinished = {"interrupted": "never came back", "not run": "not tried"}
    trouble = one.error or " ".join(notice.text for notice in one.notices)
    return row | {"Note": unfinished.get(one.status, trouble)}


def section(run: Run) -> Section:
    table = length_table(run)
    raised = table.frame[table.frame["smi_count"].fillna(1) != 0].dropna(subset="median_us")
    timed = {
        int(row["Code"], 16): [row[column] for column in _LENGTHS.values()]
        for row in raised.to_dict("records")
    }
    if not timed:
        finding = "No code raised an SMI." if run.finished else "No code was timed."
        headline = _headline(run, finding, timed)
        return Section("Command codes", (finding,), tables=(table,), headline=headline)

    def draw(ax: Axes) -> None:
        medians, shortest, longest = zip(*timed.values(), strict=True)
        ax.vlines(list(timed), shortest, longest, color=style.BLUE)
        ax.plot(list(timed), medians, "o", color=style.BLUE, clip_on=False)
        if max(longest) > 30 * min(shortest):
            ax.set_yscale("log")
        else:
            ax.set_ylim(0, max(longest) * 1.1)
        ax.set_xlim(max(min(timed) - 1, -0.5), min(max(timed) + 1, 255.5))
        step = 1 << ((max(timed) - min(timed)) // 8).bit_length()
        ax.xaxis.set_major_locator(MultipleLocator(step))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda code, _: f"{int(code):#04x}"))
        ax.set(xlabel="Command code (hexadecimal)", ylabel="SMI length (us)")

    slowest = max(timed, key=lambda code: timed[code][0])
    finding = (
        f"{len(timed)} of {len(run.outcomes)} codes were timed. The slowest is {slowest:#04x}, "
        f"at {quantity(timed[slowest][0], 'us')}."
    )
    caption = "The median of the tries; the line runs from the shortest to the longest."
    chart = Chart("scan", "SMI length by command code", caption, run.source(), draw)
    headline = _headline(run, finding, timed)
    return Section("Command codes", (finding,), (chart,), (table,), headline=headline)


def _headline(run: Run, finding: str, timed: dict[int, list[float]]) -> Headline:
    figures = [KeyFigure("Codes that raised an SMI", f"{len(timed)} of {len(run.outcomes)}")]
    by_median = sorted(timed, key=lambda code: -timed[code][0])
    for label, codes in (("Slowest code", by_median[:1]), ("Fastest code", by_median[1:][-1:])):
        figures += [KeyFigure(label, span(timed[code][0]), f"{code:#04x}") for code in codes]
    figures.append(KeyFigure("Tries of each", f"{ScanOptions.of(run.manifest).repeats:,}"))
    hung = [one.trial.condition for one in measured(run) if one.status == "interrupted"]
    detail = f"These never came back, and may hang the machine: {listed(hung)}." if hung else ""
    question = "How long an SMI does each command code raise?"
    return Headline(question, finding, tuple(figures), detail)

# SPDX-License-Identifier: MIT
"""This module makes the findings, table and page on how soon a change is detected."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.models.rimm.coverage import EMPIRICAL_LIMIT_NS, TURBOT, CoverageModel
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Format, Headline, KeyFigure, Section, Table
from smiscope_analysis.report.formats import cell
from smiscope_analysis.report.page import write_model_page
from smiscope_analysis.stats.rimm import min_budget_ns, watch_row
from smiscope_analysis.text import number, percent, quantity, span
from smiscope_core.model import BITS_LIMIT_NS, SECOND, US, Notice

_MAX_SENTENCES = 4
_MAX_LINES = 8
_NO_TASK_FITS = "too short"


def size_in_words(size_bytes: float) -> str:
    power = min(max(int(size_bytes).bit_length() - 1, 0) // 10, 4)
    return f"{number(size_bytes / 1024**power, 3)} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _seconds(time_s: float) -> str:
    return quantity(time_s, "s", 3)


def summary(
    watches: Sequence[CoverageModel], lasting_ns: Sequence[int], changes: int | None = None
) -> Section:
    fitting = [watch for watch in watches if watch.task_bytes]
    findings = [_finding(watch, lasting_ns[0]) for watch in fitting[:_MAX_SENTENCES]]
    if changes and fitting:
        low, high = map(percent, fitting[0].share_seen(lasting_ns[0] / SECOND, changes))
        text = f"Model: of {changes:,} such changes, {low} to {high} are seen, 95 times in 100."
        findings.insert(1, text)
    if unfit := [watch for watch in watches if not watch.task_bytes]:
        shortest = span(min_budget_ns(unfit[0].costs) / US)
        findings.append(f"Model: no Task fits a budget under {shortest}.")
    notices = []
    costs = [watch.costs for watch in watches]
    if any(c.per_byte_ns == TURBOT.per_byte_ns or c.per_bin_ns == TURBOT.per_bin_ns for c in costs):
        text = "Costs that were not given are those published for a 1.46 GHz Atom."
        remedy = "Give your machine's with `--costs`, from `smiscope rimm bench`."
        notices.append(Notice("published-costs", text, remedy))
    tables = (_table(watches, lasting_ns),)
    return Section("Time to detection (model)", (*findings,), (), tables, (*notices,))


def _finding(watch: CoverageModel, lasting_ns: int) -> str:
    text = (
        f"Model: with SMIs of up to {span(watch.budget_ns / US)} in {percent(watch.share)} of the "
        f"time, one pass over {size_in_words(watch.length_bytes)} takes {_seconds(watch.pass_s)}. "
        f"A lasting change is seen within {_seconds(watch.revisit_s)}, and one that lasts "
        f"{_seconds(lasting_ns / SECOND)} with a chance of "
        f"{percent(watch.chance_seen(lasting_ns / SECOND))}."
    )
    if watch.grows:
        text += (
            f" The queue grows without end: passes are asked for every "
            f"{_seconds(1 / (watch.passes_per_second or 1))}."
        )
    return text


def _table(watches: Sequence[CoverageModel], lasting_ns: Sequence[int]) -> Table:
    frame = pd.DataFrame(watch_row(watch, ns) for watch in watches for ns in lasting_ns)
    optional: dict[str, tuple[str, Format]] = {
        "watch_bytes": ("Watched", cell("watch_bytes", size_in_words)),
        "hash_cost_us": ("Hashing 1 KiB", cell("hash_cost_us", span)),
        "overhead_us": ("Overhead", cell("overhead_us", span)),
        "checks_per_second": ("Passes asked a second", cell("checks_per_second", number)),
    }
    formats = dict(shown for name, shown in optional.items() if frame[name].nunique() > 1) | {
        "Budget": cell("budget_us", span),
        "Share": cell("share", percent),
        "SMIs a second": cell("bins_per_second", partial(number, digits=3), ""),
        "Hashed in each": cell("task_bytes", size_in_words, ""),
        "One pass": cell("pass_s", _seconds, _NO_TASK_FITS),
        "Change lasts": cell("change_s", _seconds),
        "Chance seen": cell("chance_seen", percent, ""),
    }
    if watches[0].passes_per_second:
        formats["Queue"] = cell("queue", str, "")
    caption = "For a change in one place, by someone who does not know when it will be read."
    return Table("detection", "One pass, and what it sees (model)", frame, caption, None, formats)


def _label(watch: CoverageModel, every: Sequence[CoverageModel]) -> str:
    """Labels a case by what tells it from the others."""

    def parts(one: CoverageModel) -> tuple[str, ...]:
        return (
            f"{size_in_words(one.length_bytes)} in {percent(one.share)} of the time",
            f"SMIs of {span(one.budget_ns / US)}",
            f"{span(one.costs.per_byte_ns * 1024 / US)} a KiB",
            f"overhead {span(one.costs.per_bin_ns / US)}",
            f"{one.passes_per_second} passes a second",
        )

    columns = zip(parts(watch), zip(*map(parts, every), strict=True), strict=True)
    return ", ".join(own for n, (own, all_) in enumerate(columns) if not n or len(set(all_)) > 1)


def _draw_budgets(watches: Sequence[CoverageModel], ax: Axes) -> None:
    asked_ns = [watch.budget_ns for watch in watches]
    low_ns, high_ns = min(100 * US, *asked_ns) / 1.1, max(20_000 * US, *asked_ns) * 1.1
    lines = list(dict.fromkeys(replace(watch, budget_ns=0) for watch in watches))[:_MAX_LINES]
    for place, line in enumerate(lines):
        start_ns = max(min_budget_ns(line.costs) * 1.03, low_ns)
        budgets_ns = np.geomspace(start_ns, max(high_ns, 2 * start_ns), 300).astype(int).tolist()
        times_s = [replace(line, budget_ns=ns).revisit_s for ns in budgets_ns]
        color = style.color(place)
        ax.plot(np.array(budgets_ns) / US, times_s, color=color, label=_label(line, lines))
        own = [w for w in watches if replace(w, budget_ns=0) == line and w.task_bytes]
        ax.plot([w.budget_ns / US for w in own], [w.revisit_s for w in own], "o", color=color)
    min_ns = min(min_budget_ns(line.costs) for line in lines)
    if min_ns > low_ns:
        ax.axvspan(low_ns / US, min_ns / US, color=style.GREY, alpha=0.15, label="no Task fits")
    for limit_ns, name, dashes in (
        (BITS_LIMIT_NS, "150 us: BITS' limit", "--"),
        (EMPIRICAL_LIMIT_NS, "1.5 ms: the dissertation's limit", ":"),
    ):
        ax.axvline(limit_ns / US, color=style.BLACK, linestyle=dashes, linewidth=1, label=name)
    ax.set(xscale="log", yscale="log", xlim=(low_ns / US, None))
    ax.set(xlabel="Pause budget (us)", ylabel="Longest time to detection (s)")
    style.legend_below(ax)


def _draw_chances(watches: Sequence[CoverageModel], ax: Axes) -> None:
    revisits_s = [watch.revisit_s for watch in watches]
    span_s = np.geomspace(min(revisits_s) / 1000, max(revisits_s) * 3, 200)
    for place, watch in enumerate(watches):
        lasting_s = sorted([*span_s, watch.revisit_s])
        chances = [100 * watch.chance_seen(time_s) for time_s in lasting_s]
        ax.plot(lasting_s, chances, color=style.color(place), label=_label(watch, watches))
    ax.set(xscale="log", xlabel="How long the change lasts (s)", ylabel="Chance to see it (%)")
    style.legend_below(ax)


def write_watch_page(
    watches: Sequence[CoverageModel], lasting_ns: Sequence[int], folder: Path
) -> Path:
    fitting = [watch for watch in watches if watch.task_bytes]
    some = f" At most {_MAX_LINES} cases are drawn." if len(watches) > _MAX_LINES else ""
    charts = (
        Chart(
            "budget",
            "Time to detection against the pause budget",
            "The mean is half of the longest. Dots mark the budgets that were asked for. At a "
            f"fixed share of the time, a longer SMI helps only by spreading its overhead.{some}",
            "model",
            partial(_draw_budgets, watches),
        ),
        Chart(
            "chance",
            "The chance of seeing a brief change",
            f"Each byte is read once in a pass.{some}",
            "model",
            partial(_draw_chances, fitting[:_MAX_LINES]),
        ),
    )
    costs = pd.DataFrame(watch_row(watch, 0) for watch in watches)[["hash_cost_us", "overhead_us"]]
    costs = costs.drop_duplicates().set_axis(["Hashing 1 KiB (us)", "Overhead (us)"], axis=1)
    closing = Section("Inputs", tables=(Table("costs", "The cost of an SMI", costs),))
    sections = [
        replace(summary(watches, lasting_ns), charts=charts[: 2 if fitting else 1]),
        closing,
    ]
    return write_model_page(folder, _headline(watches, lasting_ns[0]), sections, {})


def _headline(watches: Sequence[CoverageModel], lasting_ns: int) -> Headline:
    question = "How soon would EPA-RIMM see a change?"
    watch = next((watch for watch in watches if watch.task_bytes), None)
    if watch is None:
        shortest = span(min_budget_ns(watches[0].costs) / US)
        return Headline(question, f"Never: no Task fits a budget under {shortest}.")
    lasting = f"if it lasts {_seconds(lasting_ns / SECOND)}"
    return Headline(
        question,
        f"A lasting change would be seen within {_seconds(watch.revisit_s)}.",
        (
            KeyFigure(
                "One pass", _seconds(watch.pass_s), f"over {size_in_words(watch.length_bytes)}"
            ),
            KeyFigure("Chance to see it", percent(watch.chance_seen(lasting_ns / SECOND)), lasting),
            KeyFigure("Longest SMI", span(watch.budget_ns / US)),
            KeyFigure("Time in SMM", percent(watch.share)),
        ),
        f"That is the first that fits of {len(watches):,} cases." if watches[1:] else "",
        replaces=() if watch.grows else (_finding(watch, lasting_ns),),
    )

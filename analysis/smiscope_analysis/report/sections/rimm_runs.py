# SPDX-License-Identifier: MIT
"""This section shows what `rimm check` found, or what `rimm bench` measured."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from smiscope_analysis.models.rimm.coverage import EMPIRICAL_LIMIT_NS, TURBOT, CoverageModel
from smiscope_analysis.names import capitalised
from smiscope_analysis.readers.rimm import costs_of, read_bins, rimm_files
from smiscope_analysis.readers.run import Run
from smiscope_analysis.report import style
from smiscope_analysis.report.elements import Chart, Format, Headline, KeyFigure, Section, Table
from smiscope_analysis.report.formats import cell
from smiscope_analysis.stats.rimm_runs import check_verdict, figures, step_table
from smiscope_analysis.text import counted, fine_percent, listed, number, percent, span
from smiscope_core.model import BITS_LIMIT_NS, US, Notice

_PATCHING = Notice(
    "kernel-patches-itself",
    "The kernel patches its own text for tracing, kprobes, static keys and live patches, so a "
    "change there need not be an attack.",
    "Start such tools before the check, and leave them running through it.",
)
_GROUPS = {
    "in, out": ("entry", "exit"),
    "verify": ("copy", "verify"),
    "decrypt": ("decrypt",),
    "hash": ("hash",),
    "walk": ("walk",),
    "seal": ("encrypt", "sign"),
}


def section(run: Run) -> Section:
    return _check(run) if run.workloads == ["check"] else _bench(run)


def _check(run: Run) -> Section:
    found = figures(run)
    tables = [Table("checks", "Checks", pd.DataFrame(found["checks"]))]
    captions = {
        "changed": "Where a change is not exact, it lies somewhere in those bytes, from that "
        "symbol on. A sighting is a time that a Task went from its first hash to another.",
        "missing": "No authentic Result came for these, so they may have changed.",
    }
    for kind, title in (("changed", "What changed"), ("missing", "Results that never came")):
        if found[kind]:
            tables.append(Table(kind, title, pd.DataFrame(found[kind]), captions[kind]))
    chart = Chart(
        "bins",
        "The length of each SMI",
        "Timed by the module, from before the port is written until the kernel runs again.",
        run.source(),
        partial(_draw_lengths, read_bins(rimm_files(run)), found["budget_us"]),
    )
    notices = (_PATCHING,) if any(one["check"] == "text" for one in found["changed"]) else ()
    findings = tuple(_check_findings(found))
    alerts = " ".join(text.removeprefix("ALERT: ") for text in findings if "ALERT: " in text)
    budget = f"budget {span(found['budget_us'])}"
    headline = Headline(
        "Did the kernel stay unchanged?",
        check_verdict(run),
        (
            KeyFigure("Changes found", f"{len(found['changed']):,}"),
            KeyFigure("Results missing", f"{len(found['missing']):,}"),
            KeyFigure("Bytes in a pass", f"{found['bytes']:,}", counted(found["tasks"], "Task")),
            KeyFigure("Longest SMI", span(found["longest_smi_us"]), budget),
        ),
        alerts,
        error=found["error"],
        replaces=findings[:-1],
    )
    return Section("Integrity", findings, (chart,), tuple(tables), notices, True, headline)


def _check_findings(found: Mapping[str, Any]) -> Iterator[str]:
    if changed := found["changed"]:
        checks = list(dict.fromkeys(one["check"] for one in changed))
        symbols = list(dict.fromkeys(one["symbol"] for one in changed if one["exact"]))
        yield f"ALERT: {listed(checks)} changed{f', in {listed(symbols, 8)}' if symbols else ''}."
    if missing := found["missing"]:
        yield f"ALERT: no Result came for {counted(len(missing), 'Task')}."
    if not (changed or missing):
        yield f"No verdict: {found['reason']}" if found["verdict"] == "unsure" else found["reason"]
    yield (
        f"One pass is {found['bytes']:,} bytes in {counted(found['tasks'], 'Task')} and "
        f"{counted(found['bins'], 'Bin')}. Of {counted(found['smis'], 'SMI')}, "
        f"{fine_percent(found['within_budget'])} kept to {span(found['budget_us'])}; the longest "
        f"took {span(found['longest_smi_us'])}. {percent(found['hashing_share'])} of their time "
        "went to hashing."
    )


def _draw_lengths(bins: pd.DataFrame, budget_us: float, ax: Axes) -> None:
    for order, (phase, own) in enumerate(bins.groupby("phase", sort=False)):
        lengths_us, color = own["length_ns"] / US, style.color(order)
        ax.plot(own.index + 1, lengths_us, ".", color=color, label=phase, rasterized=True)
    ax.axhline(budget_us, color=style.BLACK, linewidth=1, linestyle="--", label="budget")
    ax.set(xlabel="SMI number", ylabel="SMI length (us)")
    ax.set_ylim(0, 1.1 * max(budget_us, bins["length_ns"].max() / US))
    style.legend_below(ax)


def _bench(run: Run) -> Section:
    steps, found = step_table(run), figures(run)
    for group, own in _GROUPS.items():
        steps[group] = steps[[f"{step}_us" for step in own]].sum(axis=1)
    steps["published_hash_us"] = steps["bytes"] * TURBOT.per_byte_ns / US
    shown = {group.capitalize(): group for group in _GROUPS}
    shown |= {"SMI": "smi_us", "Published": "published_hash_us"}
    formats: dict[str, Format | None] = {"tasks": None, "bytes": None}
    formats |= {head: cell(column, partial(number, digits=3)) for head, column in shown.items()}
    caption = (
        "Means. In, out: entering and leaving SMM. Walk: finding the pages. Published: the hashing "
        "alone at the rate of a 1.46 GHz Atom, 135.3 us for 4 KiB (Delgado 2020, table 4.5). That "
        "prototype's shortest SMI took 260 us (table 2.1)."
    )
    has = [name.upper() for name in ("sha", "aes") if found[f"{name}_instructions"]]
    findings = (
        f"An SMI takes {span(found['per_bin_us'])}, and for each Task {span(found['per_task_us'])} "
        f"and {span(found['hash_cost_us'])} a KiB. The processor has "
        f"{' and '.join(has) or 'no SHA or AES'} instructions.",
        *(_fits(run, budget_ns) for budget_ns in (BITS_LIMIT_NS, EMPIRICAL_LIMIT_NS)),
        "For detection times, give this run to `smiscope rimm simulate --watch SIZE --costs`.",
    )
    chart = Chart(
        "steps",
        "Where the time of an SMI goes",
        "Means over Bins of one Task.",
        run.source(),
        partial(_draw_steps, steps[steps["tasks"] == 1]),
    )
    table = Table("steps", "The steps of an SMI, in us", steps, caption, formats=formats)
    table = replace(table, view=table.shown().rename(columns=capitalised))
    headline = Headline(
        "How much of the kernel can one SMI check?",
        findings[1].replace("By that model", "By the measured costs"),
        (
            KeyFigure("Cost of an SMI", span(found["per_bin_us"]), "without any Task"),
            KeyFigure("Cost of a Task", span(found["per_task_us"]), "without its hashing"),
            KeyFigure("Cost of hashing", span(found["hash_cost_us"]), "for each KiB"),
        ),
        replaces=findings[1:2],
    )
    return Section("EPA-RIMM Bench", findings, (chart,), (table,), opens=True, headline=headline)


def _fits(run: Run, budget_ns: int) -> str:
    watch, budget = CoverageModel(1 << 40, budget_ns, 1, costs_of(run)), span(budget_ns / US)
    if not watch.task_bytes:
        return f"By that model, nothing fits an SMI of {budget}."
    share = percent(watch.hashing_share)
    return f"By that model, an SMI of {budget} hashes {watch.task_bytes:,} bytes, in {share} of it."


def _draw_steps(steps: pd.DataFrame, ax: Axes) -> None:
    names = [
        f"{size:,} ({span(us)})" for size, us in zip(steps["bytes"], steps["smi_us"], strict=True)
    ]
    below = 0 * steps["smi_us"]
    for order, group in enumerate(_GROUPS):
        shares = 100 * steps[group] / steps["smi_us"]
        ax.bar(names, shares, bottom=below, color=style.color(order), label=group)
        below = below + shares
    ax.set(xlabel="Bytes hashed (and the length of the SMI)", ylabel="Share of the SMI (%)")
    ax.set_ylim(0, 100)
    ax.grid(axis="x", visible=False)
    ax.tick_params(axis="x", labelsize=8)
    style.legend_below(ax)
